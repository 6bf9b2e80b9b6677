//! Minidumps and cores, told apart by their contents.

mod core;
mod minidump;
mod zstd;

use std::path::Path;

use memmap2::Mmap;

use crate::{Error, file, linux::elf, search::Binaries, snapshot::Snapshot};

const MINIDUMP_MAGIC: &[u8] = b"MDMP";
/// What else people hand in, so that they can be told.
const OTHER_KINDS: &[(&[u8], &str)] = &[
    (b"MZ", "a Windows executable"),
    (b"PAGEDU", "a Windows kernel dump"),
    (b"\x1f\x8b", "compressed with gzip; unpack it first"),
    (b"\xfd7zXZ", "compressed with xz; unpack it first"),
    (b"\x04\x22\x4d\x18", "compressed with lz4; unpack it first"),
    (b"PK\x03\x04", "a zip archive; unpack it first"),
    (b"\xcf\xfa\xed\xfe", "a Mach-O file"),
    (b"{", "JSON; `barewalk symbolize` reads reports"),
];

pub(crate) struct DumpFile {
    bytes: Mmap,
    warning: Option<String>,
}

/// Whether a file that begins so is for [`Inspector::dump`](crate::Inspector::dump).
pub fn is_dump(first_bytes: &[u8]) -> bool {
    first_bytes.starts_with(MINIDUMP_MAGIC)
        || zstd::is_compressed(first_bytes)
        || core::is_core(first_bytes)
}

impl DumpFile {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let bytes = file::map(path).map_err(|cause| Error::io("read the file", &cause))?;
        if !zstd::is_compressed(&bytes) {
            return Ok(Self { bytes, warning: None });
        }
        let (bytes, warning) = zstd::unpack(path)?;
        Ok(Self { bytes, warning })
    }

    pub(crate) fn snapshot(&self, binaries: &Binaries) -> Result<Snapshot<'_>, Error> {
        let mut snapshot = parse(&self.bytes, binaries)?;
        snapshot.is_salvaged |= self.warning.is_some();
        snapshot.warnings.extend(self.warning.clone());
        Ok(snapshot)
    }
}

pub(crate) fn parse<'a>(bytes: &'a [u8], binaries: &Binaries) -> Result<Snapshot<'a>, Error> {
    if bytes.starts_with(MINIDUMP_MAGIC) {
        return minidump::parse(bytes);
    }
    if bytes.starts_with(elf::MAGIC) {
        return core::parse(bytes, binaries);
    }
    Err(Error::BadFile(match OTHER_KINDS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        _ if bytes.is_empty() => "the file is empty".into(),
        Some((_, kind)) => format!("not a minidump or an ELF core: it is {kind}"),
        None => "not a minidump or an ELF core".into(),
    }))
}

fn unsupported_cpu(name: impl std::fmt::Display) -> Error {
    Error::Unsupported(format!("unsupported CPU: {name}; barewalk walks x86, x86-64 and AArch64"))
}
