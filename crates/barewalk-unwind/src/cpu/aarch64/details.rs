//! The memory that an A64 instruction touches, and the ways in which it can fault.

use crate::{
    cpu::word::Word,
    flow::{Access, Details},
    instruction::Address,
};

pub(crate) fn details(bytes: &[u8]) -> Option<Details> {
    let word = Word(u32::from_le_bytes(*bytes.first_chunk()?));
    let is_trap = word.matches(0xffe0_001f, 0xd420_0000);
    Some(Details { accesses: [access(word), None], is_trap, ..Details::default() })
}

fn access(word: Word) -> Option<Access> {
    let at = |low, displacement, is_write, bytes| Access {
        address: Address::at(word.register(low), displacement),
        is_exact: true,
        is_write,
        bytes,
    };
    // dc zva
    if word.matches(0xffff_ffe0, 0xd50b_7420) {
        return Some(at(0, 0, true, u8::MAX));
    }
    if !word.matches(0x0a00_0000, 0x0800_0000) {
        return None;
    }
    let (is_vector, size, kind) = (word.has(26), word.bits(30, 2), word.bits(22, 2));
    Some(match word.bits(27, 3) {
        0b101 => {
            let scale = if is_vector { 2 + size } else { 2 + size / 2 };
            let offset = if word.bits(23, 2) == 1 { 0 } else { word.signed(15, 7) << scale };
            at(5, offset, !word.has(22), 2 << scale)
        }
        0b111 => {
            let scale = if is_vector && kind >= 2 { 4 } else { size };
            let single = |offset| {
                at(5, offset, if is_vector { kind & 1 == 0 } else { kind == 0 }, 1 << scale)
            };
            match (word.has(24), word.has(21), word.bits(10, 2)) {
                (true, ..) => single(i64::from(word.bits(10, 12)) << scale),
                (_, false, 1) => single(0),
                (_, false, _) => single(word.signed(12, 9)),
                (_, _, 2) => {
                    let index = Some((word.register(16), 1 << (scale * word.bits(12, 1))));
                    let address = Address { index, ..Address::at(word.register(5), 0) };
                    // The other forms extend a 32-bit index.
                    Access { address, is_exact: word.has(13), ..single(0) }
                }
                // All atomic operations but ldapr write.
                (_, _, 0) => at(5, 0, word.bits(12, 4) != 0b1100, 8),
                _ => Access { is_exact: false, ..at(5, 0, false, 8) },
            }
        }
        0b011 => return None,
        _ if is_vector => at(5, 0, !word.has(22), 64),
        // Exclusive and ordered access, and compare-and-swap.
        _ => at(5, 0, !word.has(22) || word.has(21) && (word.has(23) || size < 2), 16),
    })
}
