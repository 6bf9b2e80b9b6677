//! What the readers of symbols and of DWARF need to know of an ELF or PE file.

use std::io::Read;

pub(super) use barewalk_files::formats::image::linked_base;
use object::{Object, ObjectSection, SectionFlags, SectionKind};

/// The ELF file of function names that Fedora and RHEL pack into a stripped binary. Empty if there is none.
pub(super) fn mini_debug_info(bytes: &[u8]) -> Vec<u8> {
    const MAX_UNPACKED_BYTES: u64 = 256 << 20;
    let unpack = || {
        let packed =
            object::File::parse(bytes).ok()?.section_by_name(".gnu_debugdata")?.data().ok()?;
        let mut unpacked = Vec::new();
        let mut reader =
            lzma_rust2::XzReader::new_mem_limit(packed, false, (MAX_UNPACKED_BYTES >> 10) as u32)
                .take(MAX_UNPACKED_BYTES);
        reader.read_to_end(&mut unpacked).ok().filter(|_| reader.limit() > 0).map(|_| unpacked)
    };
    unpack().unwrap_or_default()
}

/// In a file of debug information, only the flag tells that a section was code.
pub(super) fn holds_code(section: &object::Section<'_, '_>) -> bool {
    match section.flags() {
        SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(object::elf::SHF_EXECINSTR),
        _ => section.kind() == SectionKind::Text,
    }
}

/// The lowest address of any code, or 0.
pub(super) fn code_start(file: &object::File<'_>) -> u64 {
    file.sections().filter(holds_code).map(|section| section.address()).min().unwrap_or(0)
}

/// Whether the file's addresses are those in memory. Its first page is then no sure guide, since
/// `patchelf` may move that in the program and not in its debug file.
pub(super) fn is_fixed(file: &object::File<'_>) -> bool {
    file.format() == object::BinaryFormat::Elf && file.kind() == object::ObjectKind::Executable
}
