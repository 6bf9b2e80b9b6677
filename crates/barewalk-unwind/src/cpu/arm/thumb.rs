//! Decodes Thumb-2, by the encoding groups of Arm's manual. A wide instruction is one word, with its
//! first half on top.

use super::{
    LR, PC, SP,
    op::{ALWAYS, Decoded, Fields, Indexing, Kind, Op, Traffic, bit, compute, constant},
    vector,
};
use crate::{
    Register,
    cpu::word::Word,
    instruction::{Expression, Operand},
};

pub(super) fn begins_wide(half: u16) -> bool {
    half >= 0xe800
}

/// `address` is odd.
pub(super) fn decode(bytes: &[u8], address: u64) -> Option<Decoded> {
    let first = u16::from_le_bytes(*bytes.first_chunk()?);
    let pc = (address as u32).wrapping_add(3);
    if !begins_wide(first) {
        let word = Word(first.into());
        let is_branch = word.bits(12, 4) == 0b1101;
        let condition = if is_branch { (word.bits(8, 4) as u8).min(ALWAYS) } else { ALWAYS };
        let op = narrow(Fields { word, pc })?;
        return Some(Decoded { length: 2, condition, sets_flags: false, op });
    }
    let word = Word(u32::from_le_bytes(*bytes.first_chunk()?).rotate_left(16));
    let is_branch = word.matches(0xf800_d000, 0xf000_8000);
    let is_data =
        word.matches(0xfa00_8000, 0xf000_0000) || matches!(word.0 >> 24, 0xea | 0xeb | 0xfa);
    Some(Decoded {
        length: 4,
        condition: if is_branch { (word.bits(22, 4) as u8).min(ALWAYS) } else { ALWAYS },
        sets_flags: is_data && word.has(20),
        op: wide(Fields { word, pc })?,
    })
}

fn target(fields: Fields, halves: i64) -> Operand {
    Operand::Constant((fields.relative(2 * halves) | 1) as i64)
}

fn narrow(fields: Fields) -> Option<Op> {
    let word = fields.word;
    let low = |at| Register(word.bits(at, 3) as u8);
    let of = |at| Operand::Register(low(at));
    let (byte, words) = (constant(word.bits(0, 8)), constant(4 * word.bits(0, 8)));
    let access = |is_load, bytes, base, offset, register| {
        fields.traffic(is_load, bytes, base, offset, Indexing::OFFSET).of(register)
    };
    let scaled = |bytes: u8| {
        access(word.has(11), bytes, low(3), constant(u32::from(bytes) * word.bits(6, 5)), low(0))
    };
    let step = |is_down| if is_down { Kind::Subtract } else { Kind::Add };
    Some(match word.bits(11, 5) {
        kind @ 0..=2 => {
            compute(Kind::Move, low(0), of(0), fields.shifted(low(3), kind, word.bits(6, 5)))
        }
        3 => {
            let right = if word.has(10) { constant(word.bits(6, 3)) } else { of(6) };
            compute(step(word.has(9)), low(0), of(3), right)
        }
        4 => compute(Kind::Move, low(8), of(8), byte),
        5 => Op::Compare(of(8), byte),
        6 | 7 => compute(step(word.has(11)), low(8), of(8), byte),
        8 if word.has(10) => with_high_registers(fields),
        8 => match word.bits(6, 4) {
            8 | 11 => Op::Compare(Operand::Opaque, Operand::Opaque),
            10 => Op::Compare(of(0), of(3)),
            _ => Op::Writes(bit(low(0))),
        },
        9 => access(true, 4, PC, words, low(8)),
        10 | 11 => {
            let kind = word.bits(9, 3) as usize;
            access(kind >= 3, [4, 2, 1, 1, 4, 2, 1, 2][kind], low(3), of(6), low(0))
        }
        12 | 13 => scaled(4),
        14 | 15 => scaled(1),
        16 | 17 => scaled(2),
        18 | 19 => access(word.has(11), 4, SP, words, low(8)),
        20 => compute(Kind::Add, low(8), constant(fields.pc & !3), words),
        21 => compute(Kind::Add, low(8), Operand::Register(SP), words),
        22 | 23 => match word.bits(8, 4) {
            0 => {
                let bytes = constant(4 * word.bits(0, 7));
                compute(step(word.has(7)), SP, Operand::Register(SP), bytes)
            }
            1 | 3 | 9 | 11 => {
                let halves = word.bits(9, 1) << 5 | word.bits(3, 5);
                Op::JumpOnZero(fields.relative((2 * halves).into()) | 1)
            }
            2 | 10 => Op::Writes(bit(low(0))),
            4 | 5 => fields.on_stack(false, word.bits(0, 8) | word.bits(8, 1) << LR.0),
            12 | 13 => fields.on_stack(true, word.bits(0, 8) | word.bits(8, 1) << PC.0),
            14 => Op::Trap,
            15 if word.0 == 0xbf00 => Op::Nop,
            // it, hints, cps and setend
            6 | 15 => Op::Writes(0),
            _ => return None,
        },
        24 | 25 => {
            let how = Indexing { is_before: false, is_up: true, writes_back: true };
            fields.multiple(word.has(11), low(8), word.bits(0, 8), how)
        }
        26 | 27 => match word.bits(8, 4) {
            14 => Op::Trap,
            15 => Op::SystemCall,
            _ => Op::Jump(target(fields, word.signed(0, 8))),
        },
        _ => Op::Jump(target(fields, word.signed(0, 11))),
    })
}

fn with_high_registers(fields: Fields) -> Op {
    /// `mov r8, r8`, from before there was a `nop`.
    const OLD_NOP: u32 = 0x46c0;
    let word = fields.word;
    let to = Register((word.bits(7, 1) << 3 | word.bits(0, 3)) as u8);
    let right = fields.value(fields.register(3));
    match word.bits(8, 2) {
        _ if word.0 == OLD_NOP => Op::Nop,
        3 if word.has(7) => Op::Call(right),
        3 => Op::Jump(right),
        kind => {
            let kind = [Kind::Add, Kind::Compare, Kind::Move][kind as usize];
            compute(kind, to, fields.value(to), right)
        }
    }
}

fn wide(fields: Fields) -> Option<Op> {
    let (word, base) = (fields.word, fields.register(16));
    let immediate = word.bits(26, 1) << 11 | word.bits(12, 3) << 8 | word.bits(0, 8);
    Some(match word.bits(25, 4) {
        0b0100 if word.has(22) => pairs_and_exclusive(fields),
        0b0100 if word.has(23) == word.has(24) => return None,
        0b0100 => fields.multiple(word.has(20), base, word.bits(0, 16), Indexing::of(word)),
        0b0101 => {
            let amount = word.bits(12, 3) << 2 | word.bits(6, 2);
            data(fields, fields.shifted(fields.register(0), word.bits(4, 2), amount))?
        }
        0b1000..=0b1011 if word.has(15) => branch_or_control(fields),
        0b1000 | 0b1010 => data(fields, constant(expanded(immediate)))?,
        0b1001 | 0b1011 => {
            let (to, half) = (fields.register(8), word.bits(16, 4) << 12 | immediate);
            let left = if base == PC { constant(fields.pc & !3) } else { Operand::Register(base) };
            match word.bits(20, 5) {
                _ if to == PC => return None,
                0 => compute(Kind::Add, to, left, constant(immediate)),
                10 => compute(Kind::Subtract, to, left, constant(immediate)),
                4 => Op::Set(to, Expression::Word(constant(half))),
                12 => Op::Set(to, Expression::WithField(to, 16, half as u16)),
                _ => fields.writes(&[8]),
            }
        }
        0b1100 if word.has(24) && !word.has(20) => vector::elements(fields),
        0b1100 => single(fields)?,
        // Long multiplication. Division has no second register.
        0b1101 if word.bits(23, 2) == 3 => fields.writes(&[8, 12]),
        0b1101 => fields.writes(&[8]),
        _ => vector::coprocessor(fields),
    })
}

/// The 32 bits that a modified immediate's twelve stand for.
fn expanded(immediate: u32) -> u32 {
    const SPREADS: [u32; 4] = [1, 0x0001_0001, 0x0100_0100, 0x0101_0101];
    match SPREADS.get(immediate as usize >> 8) {
        Some(spread) => (immediate & 0xff) * spread,
        None => (0x80 | immediate & 0x7f).rotate_right(immediate >> 7),
    }
}

fn data(fields: Fields, right: Operand) -> Option<Op> {
    let (to, left, opcode) = (fields.register(8), fields.register(16), fields.word.bits(21, 4));
    let kind = match (opcode, to == PC, left == PC) {
        (13, true, _) if fields.word.has(20) => Kind::Compare,
        (0 | 4 | 8, true, _) if fields.word.has(20) => Kind::Test,
        (_, true, _) | (5 | 7 | 9 | 12 | 15, ..) => return None,
        (0, ..) => Kind::And,
        (1, ..) => Kind::Clear,
        (2, _, true) => Kind::Move,
        (2, ..) => Kind::Or,
        (3, _, true) => Kind::Not,
        (8, ..) => Kind::Add,
        (13, ..) => Kind::Subtract,
        _ => Kind::Other,
    };
    Some(compute(kind, to, fields.value(left), right))
}

fn branch_or_control(fields: Fields) -> Op {
    let word = fields.word;
    let (sign, low) = (word.signed(26, 1), i64::from(word.bits(0, 11)));
    if word.has(12) || word.has(14) {
        let flipped = |at| i64::from(word.has(at) == word.has(26));
        let high =
            sign << 12 | flipped(13) << 11 | flipped(11) << 10 | i64::from(word.bits(16, 10));
        let halves = high << 11 | low;
        return match (word.has(14), word.has(12)) {
            (true, false) => {
                Op::Call(Operand::Constant((fields.relative(2 * (halves & !1)) & !3) as i64))
            }
            (true, true) => Op::Call(target(fields, halves)),
            _ => Op::Jump(target(fields, halves)),
        };
    }
    match word.bits(20, 7) {
        _ if word.bits(23, 3) != 7 => {
            let high = word.bits(11, 1) << 7 | word.bits(13, 1) << 6 | word.bits(16, 6);
            Op::Jump(target(fields, (sign << 8 | i64::from(high)) << 11 | low))
        }
        _ if word.0 == 0xf3af_8000 => Op::Nop,
        // msr, hints and barriers; mrs
        0x38..=0x3b => Op::Writes(0),
        0x3e | 0x3f => fields.writes(&[8]),
        _ => Op::Trap,
    }
}

fn pairs_and_exclusive(fields: Fields) -> Op {
    let (word, base, is_load) = (fields.word, fields.register(16), fields.word.has(20));
    let (first, second, words) =
        (fields.register(12), fields.register(8), constant(4 * word.bits(0, 8)));
    if word.has(24) || word.has(21) {
        return fields.traffic(is_load, 8, base, words, Indexing::of(word)).of_pair(first, second);
    }
    let (bytes, offset, status) = match (word.has(23), word.bits(4, 4)) {
        (false, _) => (4, words, second),
        (_, kind @ 0..=1) if base == PC => return Op::Switch { entry_bytes: 1 << kind },
        (_, 0..=1) => return Op::Jump(Operand::Opaque),
        (_, kind) => (1 << (kind % 4), constant(0), fields.register(0)),
    };
    let traffic = fields.traffic(is_load, bytes, base, offset, Indexing::OFFSET);
    match (is_load, bytes) {
        (true, 8) => traffic.of_pair(first, second),
        (true, _) => traffic.of(first),
        _ => Op::Memory(Traffic { written: bit(status) & !bit(PC), ..traffic }),
    }
}

fn single(fields: Fields) -> Option<Op> {
    let (word, base, register) = (fields.word, fields.register(16), fields.register(12));
    let bytes = [Some(1), Some(2), Some(4), None][word.bits(21, 2) as usize]?;
    let (offset, indexing) = if base == PC || word.has(23) {
        (constant(word.bits(0, 12)), Indexing { is_up: word.has(23), ..Indexing::OFFSET })
    } else if word.has(11) {
        let indexing =
            Indexing { is_before: word.has(10), is_up: word.has(9), writes_back: word.has(8) };
        (constant(word.bits(0, 8)), indexing)
    } else {
        (fields.shifted(fields.register(0), 0, word.bits(4, 2)), Indexing::OFFSET)
    };
    let is_preload = register == PC && bytes < 4;
    Some(match is_preload {
        true => Op::Writes(0),
        false => fields.traffic(word.has(20), bytes, base, offset, indexing).of(register),
    })
}
