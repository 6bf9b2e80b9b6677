//! Tells what a file is, from its first bytes and its headers.

pub mod breakpad;
pub mod image;
mod pdb;

use std::{
    error::Error,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
};

use memmap2::Mmap;

use crate::{Identity, file};

/// An error completes the sentence "the file was refused, because".
pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Parsers of foreign files have been known to panic, and one bad file must not end a whole run.
pub fn guarded<T>(parse: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(parse)).unwrap_or_else(|_| Err("it is damaged".into()))
}

/// Maps a file and tells what it is.
pub fn open(path: &Path) -> Result<(Mmap, Identity)> {
    let bytes = file::map(path)?;
    let mut identity = guarded(|| match &bytes[..] {
        [0x7f, b'E', b'L', b'F', ..] | [b'M', b'Z', ..] => image::identify(&bytes),
        _ if bytes.starts_with(b"Microsoft C/C++ MSF") => pdb::identify(&bytes),
        _ => Ok(breakpad::identify(&bytes).ok_or("it is no ELF, PE, PDB or Breakpad file")?),
    })?;
    identity.file_name = path.file_name().map(|name| name.to_string_lossy().into());
    Ok((bytes, identity))
}
