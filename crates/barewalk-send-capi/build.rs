//! Names the shared library.

mod own_unwinder;

fn main() -> std::io::Result<()> {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libbarewalk_send.so");
    }
    println!("cargo::rerun-if-changed=build.rs");
    own_unwinder::link()
}
