//! Decodes A32, by the encoding groups of Arm's manual.

use super::{
    PC,
    op::{ALWAYS, Decoded, Fields, Indexing, Kind, Op, Traffic, bit, compute, constant},
    vector,
};
use crate::{
    Register,
    cpu::word::Word,
    instruction::{Expression, Operand},
};

/// `mov r0, r0`, from before there was a `nop`.
const OLD_NOP: u32 = 0xe1a0_0000;

const KINDS: [Kind; 16] = {
    use Kind::*;
    [
        And, Other, Subtract, Other, Add, Other, Other, Other, Test, Test, Compare, Test, Or, Move,
        Clear, Not,
    ]
};

pub(super) fn decode(word: u32, address: u64) -> Decoded {
    let word = Word(word);
    let fields = Fields { word, pc: (address as u32).wrapping_add(8) };
    let (condition, target) = (word.bits(28, 4) as u8, fields.relative(4 * word.signed(0, 24)));
    // The comparisons' opcodes, without the bit that sets the flags.
    let is_miscellaneous = word.matches(0x0190_0000, 0x0100_0000);
    let op = match word.bits(25, 3) {
        group if condition > ALWAYS => match group {
            5 => {
                Op::Call(Operand::Constant((target | u64::from(word.bits(24, 1)) << 1 | 1) as i64))
            }
            2 if word.matches(0x0110_0000, 0) => vector::elements(fields),
            6 | 7 => vector::coprocessor(fields),
            _ => Op::Writes(0),
        },
        0 if word.0 == OLD_NOP => Op::Nop,
        0 if word.matches(0xf0, 0x90) => multiply_or_exclusive(fields),
        0 if word.matches(0x90, 0x90) => halves_and_pairs(fields),
        0 if is_miscellaneous => miscellaneous(fields),
        1 if is_miscellaneous => {
            let half = word.bits(16, 4) << 12 | word.bits(0, 12);
            match word.bits(21, 2) {
                0 => Op::Set(fields.register(12), Expression::Word(constant(half))),
                2 => Op::Set(
                    fields.register(12),
                    Expression::WithField(fields.register(12), 16, half as u16),
                ),
                _ if word.0 == 0xe320_f000 => Op::Nop,
                _ => Op::Writes(0),
            }
        }
        0 | 1 => {
            let right = match word.has(25) {
                true => constant(word.bits(0, 8).rotate_right(2 * word.bits(8, 4))),
                false => shifted(fields),
            };
            let left = fields.value(fields.register(16));
            compute(KINDS[word.bits(21, 4) as usize], fields.register(12), left, right)
        }
        3 if word.has(4) => media(fields),
        2 | 3 => {
            let offset = if word.has(25) { shifted(fields) } else { constant(word.bits(0, 12)) };
            single(fields, word.has(20), if word.has(22) { 1 } else { 4 }, offset)
                .of(fields.register(12))
        }
        4 => {
            fields.multiple(word.has(20), fields.register(16), word.bits(0, 16), Indexing::of(word))
        }
        5 if word.has(24) => Op::Call(Operand::Constant(target as i64)),
        5 => Op::Jump(Operand::Constant(target as i64)),
        7 if word.has(24) => Op::SystemCall,
        _ => vector::coprocessor(fields),
    };
    let sets_flags = word.matches(0x0c10_0000, 0x0010_0000) && !matches!(op, Op::Memory(_));
    Decoded { length: 4, condition: condition.min(ALWAYS), sets_flags, op }
}

fn shifted(fields: Fields) -> Operand {
    let word = fields.word;
    if word.has(4) {
        return Operand::Opaque;
    }
    fields.shifted(fields.register(0), word.bits(5, 2), word.bits(7, 5))
}

fn single(fields: Fields, is_load: bool, bytes: u8, offset: Operand) -> Traffic {
    let mut indexing = Indexing::of(fields.word);
    indexing.writes_back |= !indexing.is_before;
    fields.traffic(is_load, bytes, fields.register(16), offset, indexing)
}

fn next_register(register: Register) -> Register {
    Register(register.0 | 1)
}

fn halves_and_pairs(fields: Fields) -> Op {
    let (word, register) = (fields.word, fields.register(12));
    let offset = match word.has(22) {
        true => constant(word.bits(8, 4) << 4 | word.bits(0, 4)),
        false => fields.value(fields.register(0)),
    };
    match (word.has(20), word.bits(5, 2)) {
        (false, kind @ 2..) => {
            single(fields, kind == 2, 8, offset).of_pair(register, next_register(register))
        }
        (is_load, kind) => single(fields, is_load, 1 + kind as u8 % 2, offset).of(register),
    }
}

fn multiply_or_exclusive(fields: Fields) -> Op {
    let (word, register) = (fields.word, fields.register(12));
    if !word.has(24) {
        let is_long = word.has(23) || word.bits(21, 3) == 2;
        return fields.writes(if is_long { &[12, 16] } else { &[16] });
    }
    let (is_load, bytes) = (word.has(20), [4, 8, 1, 2][word.bits(21, 2) as usize]);
    let traffic =
        fields.traffic(is_load, bytes, fields.register(16), constant(0), Indexing::OFFSET);
    match (is_load, bytes) {
        (true, 8) => traffic.of_pair(register, next_register(register)),
        (true, _) => traffic.of(register),
        // The status of an exclusive store, or the value that `swp` found.
        _ => Op::Memory(Traffic { written: bit(register) & !bit(PC), ..traffic }),
    }
}

fn miscellaneous(fields: Fields) -> Op {
    let (word, target) = (fields.word, fields.value(fields.register(0)));
    match (word.bits(4, 4), word.bits(21, 2)) {
        (8.., 2) => fields.writes(&[12, 16]),
        (8.., _) => fields.writes(&[16]),
        (1 | 2, 1) => Op::Jump(target),
        (3, 1) => Op::Call(target),
        (6 | 7, _) => Op::Trap,
        _ => fields.writes(&[12]),
    }
}

fn media(fields: Fields) -> Op {
    match (fields.word.bits(20, 5), fields.word.bits(5, 3)) {
        (0b11111, 7) => Op::Trap,
        (0b10100, _) => fields.writes(&[12, 16]),
        (0b10000..=0b11000, _) => fields.writes(&[16]),
        _ => fields.writes(&[12]),
    }
}
