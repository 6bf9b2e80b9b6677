//! Names the shared library, and keeps it mapped for the threads that start in it.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libbarewalk.so,-z,nodelete");
        // No `libgcc_s`, for the reason that the preload library's build script gives.
        let folder = env::var("OUT_DIR").map_err(io::Error::other)?;
        fs::write(Path::new(&folder).join("libgcc_s.so"), "INPUT(-lgcc)")?;
        println!("cargo::rustc-cdylib-link-arg=-L{folder}");
        println!(
            "cargo::rustc-cdylib-link-arg=-Wl,--whole-archive,-lgcc_eh,--no-whole-archive,-lgcc"
        );
    }
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
