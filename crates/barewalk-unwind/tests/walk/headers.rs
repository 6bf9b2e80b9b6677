//! Headers for the made-up module. Its page after the code holds imports and jump tables.

use barewalk_unwind::{Arch, Os};

use crate::{
    made_up::{MODULE, MadeUp},
    tables::le32,
};

pub(crate) fn with_elf_headers(program: MadeUp) -> MadeUp {
    const PT_LOAD: u32 = 1;
    const PT_GNU_RELRO: u32 = 0x6474_e552;
    let arch = program.registers.arch();
    let (class, machine, offset_at, count_at) = match arch {
        Arch::X86 => (1, 3, 28, 44),
        Arch::X86_64 => (2, 62, 32, 56),
        Arch::Arm => (1, 40, 28, 44),
        _ => (2, 183, 32, 56),
    };
    let segment = |kind, flags, start, size| match arch {
        Arch::X86 | Arch::Arm => le32(&[kind, start, start, 0, size, size, flags, 0]),
        _ => le32(&[kind, flags, start, 0, start, 0, 0, 0, size, 0, size, 0, 0, 0]),
    };
    let segments = [
        segment(PT_LOAD, 4, 0, 0x1000),
        segment(PT_LOAD, 5, 0x1000, 0x1000),
        segment(PT_LOAD, 4, 0x2000, 0x1000),
        segment(PT_GNU_RELRO, 4, 0x2000, 0x1000),
    ];
    program
        .with(MODULE, &[0x7f, b'E', b'L', b'F', class, 1, 1])
        .with(MODULE + 16, &[3, 0, machine])
        .with(MODULE + offset_at, &[64])
        .with(MODULE + count_at, &[segments.len() as u8])
        .with(MODULE + 64, &segments.concat())
}

/// Makes the module a 32-bit Windows DLL that calls itself `name`.
pub(crate) fn as_dll(program: MadeUp, name: &str) -> MadeUp {
    const OPTIONAL_HEADER: u64 = MODULE + 0x58;
    const DIRECTORIES: u64 = OPTIONAL_HEADER + 96;
    const SECTIONS: u64 = OPTIONAL_HEADER + 0xe0;
    program
        .on(Os::Windows)
        .with(MODULE, &[0; 0x1000])
        .with(MODULE, b"MZ")
        .with(MODULE + 0x3c, &[0x40])
        .with(MODULE + 0x40, b"PE\0\0\x4c\x01\x01\0")
        .with(MODULE + 0x54, &[0xe0])
        .with(OPTIONAL_HEADER, b"\x0b\x01")
        .with(OPTIONAL_HEADER + 56, &le32(&[0x3000]))
        // The number of directories, and those of the exports and of the imports' slots.
        .with(DIRECTORIES - 4, &le32(&[16, 0x800, 40]))
        .with(DIRECTORIES + 12 * 8, &le32(&[0x2000, 0x100]))
        .with(SECTIONS, b".text")
        .with(SECTIONS + 8, &le32(&[0x1000, 0x1000, 0x1000, 0, 0, 0, 0, 0x6000_0020]))
        .with(MODULE + 0x800 + 12, &le32(&[0x840]))
        .with(MODULE + 0x840, name.as_bytes())
}
