//! Links GCC's unwinder statically. A library that needed `libgcc_s` would load the system's, and a
//! plug-in of the program's that brings a newer one could then not be loaded.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // rustc always asks for `-lgcc_s`. The linker finds this script in its place.
        let folder = env::var("OUT_DIR").map_err(io::Error::other)?;
        fs::write(Path::new(&folder).join("libgcc_s.so"), "INPUT(-lgcc)")?;
        println!("cargo::rustc-cdylib-link-arg=-L{folder}");
        // Whole, or on x86 a part would come from the C library's old copy.
        println!(
            "cargo::rustc-cdylib-link-arg=-Wl,--whole-archive,-lgcc_eh,--no-whole-archive,-lgcc"
        );
    }
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
