//! Code read backwards, from where an instruction ends.

use core::ops::Range;

use super::lower::takes_pc;
use crate::{
    Arch,
    call_site::{Callee, Site},
    cpu::Tail,
    program::Program,
};

pub(super) fn call_before(program: &Program, return_address: u64) -> Site {
    // Generated code may begin a page, with nothing before it.
    let mut bytes = [0; 7];
    let mut starts = 0..bytes.len() - 1;
    let is_read = |start: usize| {
        let wanted = &mut bytes[start..];
        program.memory().read(return_address.wrapping_sub(wanted.len() as u64), wanted)
            == wanted.len()
    };
    let Some(start) = starts.position(is_read) else { return Site::Unreadable };
    bytes[..start].fill(0);
    let [_, first, second, displacement @ ..] = bytes;
    let displacement = i32::from_le_bytes(displacement).into();
    let relative = program.arch.wrap(return_address.wrapping_add_signed(displacement));
    let call_to = |entry, pointer| {
        program.may_be_code(entry).then_some(Site::Call(Callee { entry, pointer }))
    };

    if second == 0xe8
        && !(displacement == 0 && takes_pc(program, return_address))
        && let Some(site) = call_to(relative, None)
    {
        return site;
    }
    if [first, second] == [0xff, 0x15] {
        let slot = if program.arch == Arch::X86 {
            program.arch.wrap(displacement as u64)
        } else {
            relative
        };
        return program
            .word(slot)
            .and_then(|entry| call_to(entry, Some(slot)))
            .unwrap_or(Site::IndirectCall);
    }
    if ends_in_indirect_call(&bytes) { Site::IndirectCall } else { Site::NoCall }
}

/// The length of a ModR/M byte with its SIB byte and displacement.
fn operand_bytes(bytes: &[u8]) -> Option<usize> {
    let modrm = *bytes.first()?;
    let (mode, has_sib) = (modrm >> 6, modrm & 7 == 4);
    let base = if has_sib && mode != 3 { *bytes.get(1)? & 7 } else { modrm & 7 };
    Some(match mode {
        3 => 1,
        0 if base != 5 => 1 + usize::from(has_sib),
        1 => 2 + usize::from(has_sib),
        _ => 5 + usize::from(has_sib),
    })
}

/// Whether `bytes` end in `call r/m`.
fn ends_in_indirect_call(bytes: &[u8]) -> bool {
    (0..bytes.len()).any(|start| match &bytes[start..] {
        [0xff, operand @ ..] => {
            operand_bytes(operand) == Some(operand.len()) && operand[0] >> 3 & 7 == 2
        }
        _ => false,
    })
}

pub(super) fn may_end_code(bytes: &Tail) -> bool {
    match bytes {
        // int3, nop, ret, hlt; ud2; the long forms of nop, and of `lea esi, [esi]`.
        [.., 0xcc | 0x90 | 0xc3 | 0xf4] | [.., 0x0f, 0x0b] | [.., 0, 0, 0] => true,
        [.., 0x1f | 0x40 | 0x76 | 0x26 | 0x49 | 0x24 | 0, 0] => true,
        // ret n; short and near jumps; calls that never return.
        [.., 0xc2, _, 0] | [.., 0xeb, _] | [_, 0xe8 | 0xe9, ..] | [0xff, 0x15 | 0x25, ..] => true,
        // Indirect jumps.
        [.., 0xff, 0x20..=0x27 | 0xe0..=0xe7] | [.., 0xff, 0x60..=0x67, _] => true,
        _ => false,
    }
}

/// Any bytes that read as a near jump count, conditional or not.
pub(super) fn each_long_jump(
    bytes: &[u8],
    address: u64,
    targets: &Range<u64>,
    found: &mut dyn FnMut(u64, u64),
) {
    for (index, &[first, opcode, a, b, c, d]) in bytes.array_windows().enumerate() {
        let start = address.wrapping_add(index as u64);
        let distance = i32::from_le_bytes([a, b, c, d]);
        let target = start.wrapping_add(6).wrapping_add_signed(distance.into());
        // The range rules out far more bytes than the opcode, and so is predicted better.
        if targets.contains(&target) && matches!([first, opcode], [_, 0xe9] | [0x0f, 0x80..=0x8f]) {
            found(start.wrapping_add((opcode == 0xe9).into()), target);
        }
    }
}
