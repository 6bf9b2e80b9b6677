//! Links an unwinder statically.

mod own_unwinder;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    own_unwinder::link()
}
