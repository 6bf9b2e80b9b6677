//! ELF cores, as the kernel, gdb and QEMU write them.

mod notes;

use barewalk_unwind::{Arch, Os};

use notes::Notes;

use super::unsupported_cpu;
use crate::{
    Error,
    bytes::Fields,
    linux::{
        elf::{self, ET_CORE, PT_LOAD, PT_NOTE},
        modules,
    },
    search::Binaries,
    snapshot::{Mapping, SavedMemory, Snapshot},
};

/// The size of the smaller of the two ELF headers.
const HEADER_BYTES: usize = 52;
const BIG_ENDIAN: u8 = 2;
/// One is usual. Without a limit, many could name the same long list of notes.
const MAX_NOTE_SEGMENTS: usize = 16;

pub(super) fn is_core(file: &[u8]) -> bool {
    file.starts_with(elf::MAGIC) && half_word(file, 16) == Some(ET_CORE)
}

pub(super) fn parse<'a>(file: &'a [u8], binaries: &Binaries) -> Result<Snapshot<'a>, Error> {
    let arch = arch(file)?;
    let mut snapshot = Snapshot::new(Os::Linux, arch);
    let (mut note_segments, mut is_truncated) = (Vec::new(), false);
    for header in elf::program_headers(file, arch) {
        let bytes = file.up_to(header.file_offset, header.file_bytes);
        is_truncated |= (bytes.len() as u64) < header.file_bytes;
        if header.kind == PT_NOTE {
            note_segments.push(bytes);
        } else if header.kind == PT_LOAD {
            let addresses = header.address..header.address.saturating_add(header.memory_bytes);
            snapshot.mappings.push(Mapping {
                addresses,
                executable: header.executable,
                readable: header.readable,
            });
            snapshot.saved.push(SavedMemory { start: header.address, bytes: bytes.into() });
        }
    }
    if note_segments.len() > MAX_NOTE_SEGMENTS {
        let message =
            format!("the core is damaged: it has over {MAX_NOTE_SEGMENTS} lists of notes");
        return Err(Error::BadFile(message));
    }
    let mut notes = Notes::read(&note_segments, arch);
    if notes.threads.is_empty() {
        return Err(Error::BadFile(match is_truncated || note_segments.is_empty() {
            true => "the core is truncated or damaged, and no thread's registers are left".into(),
            false => "the core is damaged, or not Linux's: it has no thread's registers".into(),
        }));
    }
    snapshot.is_salvaged = is_truncated || notes.is_damaged;
    if is_truncated {
        snapshot.warnings.push(format!("the core is truncated after {} bytes", file.len()));
    } else if notes.is_damaged {
        snapshot.warnings.push("the core's notes are damaged: threads may be missing".into());
    }
    snapshot.crash = notes.crash();
    snapshot.process.pid = notes.pid;
    snapshot.threads = std::mem::take(&mut notes.threads);
    let hints = modules::Hints {
        entries: &notes.files,
        auxiliary_vector: notes.auxiliary_vector,
        add_local_paths: &|_, _| {},
    };
    modules::add(&mut snapshot, &hints, binaries);
    Ok(snapshot)
}

fn half_word(file: &[u8], at: u64) -> Option<u16> {
    let value = file.u16_at(at)?;
    Some(if file.u8_at(5)? == BIG_ENDIAN { value.swap_bytes() } else { value })
}

fn arch(file: &[u8]) -> Result<Arch, Error> {
    if file.len() < HEADER_BYTES {
        return Err(Error::BadFile("the ELF file is truncated within its header".into()));
    }
    if !is_core(file) {
        let message = "not a minidump or an ELF core: it is an ELF program, library or object";
        return Err(Error::BadFile(message.into()));
    }
    elf::arch(file).ok_or_else(|| match half_word(file, 18).unwrap_or(0) {
        8 => unsupported_cpu("MIPS"),
        20 | 21 => unsupported_cpu("PowerPC"),
        22 => unsupported_cpu("s390"),
        40 => unsupported_cpu("32-bit Arm"),
        243 => unsupported_cpu("RISC-V"),
        other => unsupported_cpu(format_args!("ELF machine {other}, in this size and byte order")),
    })
}
