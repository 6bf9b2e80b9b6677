//! Floating-point, vector and coprocessor instructions, which A32 and Thumb encode alike.

use super::{
    PC, SP,
    op::{Fields, Indexing, Op, constant},
};
use crate::instruction::Operand;

pub(super) fn coprocessor(fields: Fields) -> Op {
    let (word, is_load) = (fields.word, fields.word.has(20));
    match (word.bits(24, 2), word.bits(21, 4)) {
        // vmrs, which sets the flags
        (2, _) if is_load && word.has(4) && fields.register(12) == PC => {
            Op::Compare(Operand::Opaque, Operand::Opaque)
        }
        // mrc and vmov; mrrc and vmov of a pair
        (2, _) if is_load && word.has(4) => fields.writes(&[12]),
        (0, 0b0010) if is_load => fields.writes(&[12, 16]),
        (2 | 3, _) | (_, 0b0010) => Op::Writes(0),
        // vldr, vldm, vpop and their stores
        _ => {
            let (indexing, bytes) = (Indexing::of(word), 4 * word.bits(0, 8));
            let is_single = indexing.is_before && !indexing.writes_back;
            let touched = if is_single { 4 << word.bits(8, 1) } else { bytes.min(255) as u8 };
            Op::Memory(fields.traffic(
                is_load,
                touched,
                fields.register(16),
                constant(bytes),
                indexing,
            ))
        }
    }
}

/// `vld1` to `vst4`.
pub(super) fn elements(fields: Fields) -> Op {
    /// How many registers of 8 bytes each form of whole structures moves.
    const REGISTERS: [u8; 16] = [4, 4, 4, 4, 3, 3, 3, 1, 2, 2, 2, 4, 4, 4, 4, 4];
    let (word, step) = (fields.word, fields.register(0));
    let is_whole = !word.has(23);
    let bytes = if is_whole { 8 * REGISTERS[word.bits(8, 4) as usize] } else { 16 };
    let offset = match step {
        SP if is_whole => constant(bytes.into()),
        SP => Operand::Opaque,
        _ => Operand::Register(step),
    };
    let indexing = Indexing { is_before: false, is_up: true, writes_back: step != PC };
    Op::Memory(fields.traffic(word.has(21), bytes, fields.register(16), offset, indexing))
}
