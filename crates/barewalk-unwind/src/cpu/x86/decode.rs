//! Decodes x86 and x86-64. [`Opcode`] and [`ModRm`] take the bytes apart, [`maps`] say what an
//! opcode does, and [`Parts`] makes an [`Op`] of that.

use super::{
    maps,
    modrm::ModRm,
    op::{Decoded, Op},
    opcode::Opcode,
    operands::Parts,
    reader::Reader,
};
use crate::{Arch, instruction::MAX_INSTRUCTION_BYTES, program::Program};

/// The instruction at the start of `bytes`, which lie at `address`.
pub fn decode(arch: Arch, bytes: &[u8], address: u64) -> Option<Decoded> {
    let mut reader = Reader::new(bytes);
    let opcode = Opcode::read(arch, &mut reader)?;
    let modrm = ModRm::read(&opcode, &mut reader)?;
    let form = maps::form(&opcode, &modrm)?;
    let immediate = reader.signed(form.immediate_bytes)?;
    let length = reader.taken();
    let end = address.wrapping_add(length.into());
    let op = Parts { opcode: &opcode, modrm: &modrm, form, immediate, end }.op();
    let is_marked_tail_call = matches!(op, Op::Jump(_)) && opcode.is_wide();
    Some(Decoded { length, op, is_marked_tail_call })
}

pub(super) fn decode_at(program: &Program, address: u64) -> Option<Decoded> {
    let mut bytes = [0; MAX_INSTRUCTION_BYTES];
    let length = program.memory().read(address, &mut bytes);
    decode(program.arch, bytes.get(..length)?, address)
}
