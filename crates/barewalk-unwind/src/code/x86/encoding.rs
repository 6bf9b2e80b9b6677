//! What must be read from raw bytes: encodings that the decoder lacks, and code read backwards.

use crate::{
    Register,
    code::{Address, Instruction, Op, Operand},
};

const EAX: Register = Register(0);

fn plain(length: usize, op: Op) -> Instruction {
    Instruction { length: length as u8, op, is_marked_tail_call: false }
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

/// The 32-bit instructions that 64-bit mode dropped, or encodes at another length.
pub(super) fn legacy(bytes: &[u8]) -> Option<Instruction> {
    let is_prefix =
        |byte: &u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x66 | 0xf0 | 0xf2 | 0xf3);
    let (prefixes, rest) = bytes.split_at(bytes.iter().position(|byte| !is_prefix(byte))?);
    let opcode = *rest.first()?;
    let (length, op) = match opcode {
        // inc, dec
        0x40..=0x4f => (1, Op::Other(1 << (opcode & 7))),
        0x06 | 0x0e | 0x16 | 0x1e => (1, Op::Push(Operand::Opaque)),
        0x07 | 0x17 | 0x1f => (1, Op::Pop(Operand::Opaque)),
        0x60 => (1, Op::PushAll),
        0x61 => (1, Op::PopAll),
        // Decimal adjustments.
        0x27 | 0x2f | 0x37 | 0x3f => (1, Op::Other(1)),
        0xd4 | 0xd5 => (2, Op::Other(1)),
        // Moves between the accumulator and a fixed address.
        0xa0..=0xa3 => {
            let displacement = u32::from_le_bytes(*rest[1..].first_chunk()?).into();
            let slot = Operand::Memory(Address { base: None, index: None, displacement });
            match opcode {
                0xa1 if prefixes.is_empty() => (5, Op::Move(Operand::Register(EAX), slot)),
                _ => (5, Op::Other(u16::from(opcode < 0xa2))),
            }
        }
        _ => return None,
    };
    Some(plain(prefixes.len() + length, op))
}

/// A VEX or EVEX instruction that the decoder rejects, such as those on AVX-512 masks.
pub(super) fn vector(bytes: &[u8]) -> Option<Instruction> {
    const KMOV_TO_REGISTER: u8 = 0x93;
    let (prefix_bytes, map) = match *bytes {
        [0xc5, ..] => (2, 1),
        [0xc4, fields, ..] => (3, fields & 0x1f),
        [0x62, fields, ..] => (4, fields & 7),
        _ => return None,
    };
    let (&opcode, operands) = bytes.get(prefix_bytes..)?.split_first()?;
    let has_immediate =
        map == 3 || (map == 1 && matches!(opcode, 0x70..=0x73 | 0xc2 | 0xc4..=0xc6));
    let length = prefix_bytes + 1 + operand_bytes(operands)? + usize::from(has_immediate);
    let register = operands[0] >> 3 & 7 | !bytes[1] >> 4 & 8;
    let written = u16::from(map == 1 && opcode == KMOV_TO_REGISTER) << register;
    ((1..=6).contains(&map) && length <= bytes.len()).then_some(plain(length, Op::Other(written)))
}

/// Whether `bytes` end in `call r/m`.
pub(super) fn ends_in_indirect_call(bytes: &[u8]) -> bool {
    (0..bytes.len()).any(|start| match &bytes[start..] {
        [0xff, operand @ ..] => {
            operand_bytes(operand) == Some(operand.len()) && operand[0] >> 3 & 7 == 2
        }
        _ => false,
    })
}

/// Whether `bytes` may end in padding, or in an instruction that execution does not continue from.
pub(crate) fn is_after_boundary(bytes: &[u8; 6]) -> bool {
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

/// The target of the near jump, conditional or not, that `bytes` may end in at address `end`.
pub(crate) fn near_jump_target(bytes: &[u8; 6], end: u64) -> Option<u64> {
    let ([_, 0xe9, distance @ ..] | [0x0f, 0x80..=0x8f, distance @ ..]) = *bytes else {
        return None;
    };
    Some(end.wrapping_add_signed(i32::from_le_bytes(distance).into()))
}
