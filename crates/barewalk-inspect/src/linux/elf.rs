//! The ELF header, program headers and tagged arrays, of cores and modules alike.

use barewalk_unwind::Arch;

use crate::bytes::Fields;

pub(crate) const MAGIC: &[u8] = b"\x7fELF";
pub(crate) const ET_CORE: u16 = 4;
pub(crate) const PT_LOAD: u32 = 1;
pub(crate) const PT_DYNAMIC: u32 = 2;
pub(crate) const PT_NOTE: u32 = 4;
const PF_X: u32 = 1;
const PF_W: u32 = 2;
const PF_R: u32 = 4;
/// The count does not fit `e_phnum`, and is in the first section header.
const PN_XNUM: u64 = 0xffff;

#[derive(Clone, Copy)]
pub(crate) struct ProgramHeader {
    pub(crate) kind: u32,
    pub(crate) executable: bool,
    pub(crate) readable: bool,
    pub(crate) writable: bool,
    pub(crate) file_offset: u64,
    pub(crate) address: u64,
    pub(crate) file_bytes: u64,
    pub(crate) memory_bytes: u64,
}

pub(crate) fn arch(file: &[u8]) -> Option<Arch> {
    let is_little_endian = file.u8_at(5)? == 1;
    Arch::of_elf(file.u16_at(18)?, 4 * u64::from(file.u8_at(4)?)).filter(|_| is_little_endian)
}

/// Those of the program headers that `file` is long enough to hold.
pub(crate) fn program_headers(file: &[u8], arch: Arch) -> impl Iterator<Item = ProgramHeader> {
    let word = arch.word_bytes();
    let (entry_bytes, flags_at) = if word == 4 { (32, 24) } else { (56, 4) };
    let table = program_header_table(file, word, entry_bytes).unwrap_or_default();
    table.chunks_exact(entry_bytes as usize).filter_map(move |entry| {
        let flags = entry.u32_at(flags_at)?;
        let field = |index: u64| entry.word_at(index * word, word);
        Some(ProgramHeader {
            kind: entry.u32_at(0)?,
            executable: flags & PF_X != 0,
            readable: flags & PF_R != 0,
            writable: flags & PF_W != 0,
            file_offset: field(1)?,
            address: field(2)?,
            file_bytes: field(4)?,
            memory_bytes: field(5)?,
        })
    })
}

fn program_header_table(file: &[u8], word: u64, entry_bytes: u64) -> Option<&[u8]> {
    let table_at = file.word_at(24 + word, word)?;
    let mut count = u64::from(file.u16_at(32 + 3 * word)?);
    if count == PN_XNUM {
        let first_section = file.rest(file.word_at(24 + 2 * word, word)?);
        count = first_section.size_at(12 + 4 * word).unwrap_or(count);
    }
    Some(file.up_to(table_at, count * entry_bytes))
}

/// The address that the module's header was linked for.
pub(crate) fn linked_base(file: &[u8], arch: Arch) -> Option<u64> {
    let first = program_headers(file, arch).find(|header| header.kind == PT_LOAD)?;
    Some(first.address.wrapping_sub(first.file_offset))
}

/// Where the dynamic section lies, counted from the module's base.
pub(crate) fn dynamic_offset(file: &[u8], arch: Arch) -> Option<u64> {
    let dynamic = program_headers(file, arch).find(|header| header.kind == PT_DYNAMIC)?;
    Some(dynamic.address.wrapping_sub(linked_base(file, arch)?))
}

/// The tags and values of a dynamic section or an auxiliary vector.
pub(crate) fn tagged(bytes: &[u8], arch: Arch) -> impl Iterator<Item = (u64, u64)> {
    let word = arch.word_bytes();
    let pair = move |entry: &[u8]| Some((entry.word_at(0, word)?, entry.word_at(word, word)?));
    bytes.chunks_exact(2 * word as usize).filter_map(pair).take_while(|&(tag, _)| tag != 0)
}

pub(crate) fn value_of(bytes: &[u8], arch: Arch, wanted: u64) -> Option<u64> {
    tagged(bytes, arch).find(|&(tag, _)| tag == wanted).map(|(_, value)| value)
}
