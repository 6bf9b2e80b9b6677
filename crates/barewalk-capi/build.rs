//! Names the shared library, and keeps it mapped for the threads that start in it.

mod own_unwinder;

use std::{env, io};

fn main() -> io::Result<()> {
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libbarewalk.so,-z,nodelete");
    }
    println!("cargo::rerun-if-changed=build.rs");
    own_unwinder::link()
}
