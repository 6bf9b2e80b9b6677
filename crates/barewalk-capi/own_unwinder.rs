//! For the shared libraries' build scripts. A library that needed `libgcc_s` would load the system's,
//! and a plug-in of the program's that brings a newer one could then not be loaded. Alpine has none.

use std::{env, fs, io, path::Path, process::Command};

/// Links an unwinder statically, on Linux.
pub(crate) fn link() -> io::Result<()> {
    let variable = |name| env::var(name).map_err(io::Error::other);
    if variable("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    // rustc always asks for `-lgcc_s`. The linker finds this script in its place.
    let folder = variable("OUT_DIR")?;
    fs::write(Path::new(&folder).join("libgcc_s.so"), "INPUT(-lgcc)")?;
    println!("cargo::rustc-cdylib-link-arg=-L{folder}");
    // A cross compiler's own is built for glibc, so musl gets the one that Rust ships for it.
    let mut rustc = Command::new(variable("RUSTC")?);
    let libraries =
        rustc.args(["--print", "target-libdir", "--target", &variable("TARGET")?]).output()?;
    let shipped = format!(
        "{}/self-contained/libunwind.a",
        String::from_utf8_lossy(&libraries.stdout).trim_end()
    );
    let unwinder = if Path::new(&shipped).exists() { &shipped } else { "-lgcc_eh" };
    // Whole, or on x86 a part would come from the C library's old copy.
    for argument in ["-Wl,--whole-archive", unwinder, "-Wl,--no-whole-archive", "-lgcc"] {
        println!("cargo::rustc-cdylib-link-arg={argument}");
    }
    Ok(())
}
