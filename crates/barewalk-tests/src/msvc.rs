//! Building for the MSVC targets without Microsoft's SDK. Wine's headers and `msvc/` stand in for it.

use std::{path::PathBuf, process::Command};

use crate::{Target, installed_tool, workspace};

/// The C runtime, and what the programs and a static Rust library need.
const LIBRARIES: &str = "msvcrt kernel32 ntdll userenv ws2_32 dbghelp advapi32 shell32 user32";

/// The symbol table is for [`crate::Symbols`], and the PDB for barewalk. It is found by its name alone.
pub(crate) const LINKER_OPTIONS: [&str; 5] =
    ["/debug:full,symtab", "/pdbaltpath:%_PDB%", "/opt:ref,noicf", "/safeseh:no", "/ignore:4099"];

/// The folder for `LIB`.
pub(crate) fn libraries(target: Target) -> PathBuf {
    installed_tool(&format!("../{}", target.triple))
}

/// `clang-cl`, which takes GCC's `options` too.
pub(crate) fn compiler(target: Target, options: &[&str]) -> Command {
    let mut cl = Command::new("clang-cl-19");
    cl.arg(format!("--target={}", target.triple)).env("LIB", libraries(target));
    cl.args(["-fuse-ld=lld", "/O2", "/Z7", "/W3", "/EHs", "/GS-", "/GR-", "/Zl", "/D_UCRT"]);
    // Only GCC has this attribute.
    cl.arg("/Dnoipa=noinline,used");
    cl.arg("/imsvc").arg(workspace().join("crates/barewalk-tests/msvc"));
    for folder in ["msvcrt", "windows"] {
        cl.arg(format!("/imsvc/usr/include/wine/wine/{folder}"));
    }
    cl.args(options.iter().map(|option| format!("/clang:{option}")));
    cl
}

/// What follows the files on the command line of [`compiler`].
pub(crate) fn linker_arguments() -> impl Iterator<Item = String> {
    let options = ["/link"].into_iter().chain(LINKER_OPTIONS).map(String::from);
    options.chain(LIBRARIES.split(' ').map(|name| format!("{name}.lib")))
}
