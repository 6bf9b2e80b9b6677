//! Minidumps and cores, told apart by their contents.

mod core;
mod minidump;
mod packed;
mod zstd;

use std::path::Path;

use barewalk_files::file;
use memmap2::Mmap;
use packed::Packing;

use crate::{Error, linux::elf, search::Binaries, snapshot::Snapshot};

const MINIDUMP_MAGIC: &[u8] = b"MDMP";
/// What else people hand in, so that they can be told.
const OTHER_KINDS: &[(&[u8], &str)] = &[
    (b"MZ", "a Windows executable"),
    (b"PAGEDU", "a Windows kernel dump"),
    (b"ProblemType:", "a report of apport's; `apport-unpack FILE FOLDER` takes its CoreDump out"),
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
        || Packing::of(first_bytes).is_some()
        || core::is_core(first_bytes)
}

impl DumpFile {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let bytes = file::map(path).map_err(|cause| Error::io("read the file", &cause))?;
        let Some(packing) = Packing::of(&bytes) else { return Ok(Self { bytes, warning: None }) };
        let (bytes, warning) = packed::unpack(path, packing)?;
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
    Error::Unsupported(format!(
        "unsupported CPU: {name}; barewalk walks x86, x86-64, 32-bit Arm and AArch64"
    ))
}
