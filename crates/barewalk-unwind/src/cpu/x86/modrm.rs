//! The ModR/M byte, with its SIB byte and displacement.

use super::{
    maps,
    opcode::{Map, Opcode, REX_B, REX_X},
    reader::Reader,
};
use crate::{Register, instruction::Address};

const SIB_FOLLOWS: u8 = 4;
const NO_INDEX: u8 = 4;
const NO_BASE: u8 = 5;
const NO_BASE_16_BIT: u8 = 6;

pub(super) struct ModRm {
    pub(super) byte: u8,
    pub(super) rm: Rm,
}

#[derive(Clone, Copy)]
pub(super) enum Rm {
    /// The register of this number.
    Register(u8),
    Memory(Address),
    /// Memory at this distance from the next instruction.
    Relative(i64),
    /// Memory at a 16-bit address.
    Narrow,
}

impl ModRm {
    /// An opcode that has no such byte gets the register that its own low bits name, as in `push`.
    pub(super) fn read(opcode: &Opcode, reader: &mut Reader) -> Option<Self> {
        let byte = if maps::has_modrm(opcode) { reader.byte()? } else { 0xc0 | opcode.byte & 7 };
        // Moves of control and debug registers ignore the mode.
        let ignores_mode = opcode.map == Map::TwoByte && matches!(opcode.byte, 0x20..=0x23);
        let (mode, rm) = (byte >> 6, byte & 7);
        let rm = if mode == 3 || ignores_mode {
            Rm::Register(opcode.extended(rm, REX_B))
        } else if opcode.address_bytes() == 2 {
            reader.signed(if (mode, rm) == (0, NO_BASE_16_BIT) { 2 } else { mode })?;
            Rm::Narrow
        } else {
            memory(opcode, mode, rm, reader)?
        };
        Some(Self { byte, rm })
    }

    /// The middle field: a register, or more of the opcode.
    pub(super) fn reg(&self) -> u8 {
        self.byte >> 3 & 7
    }

    pub(super) fn is_memory(&self) -> bool {
        !matches!(self.rm, Rm::Register(_))
    }
}

fn memory(opcode: &Opcode, mode: u8, rm: u8, reader: &mut Reader) -> Option<Rm> {
    let (base, index) = if rm == SIB_FOLLOWS {
        let sib = reader.byte()?;
        let index = opcode.extended(sib >> 3, REX_X);
        (sib & 7, (index != NO_INDEX).then_some((Register(index), 1 << (sib >> 6))))
    } else {
        (rm, None)
    };
    let has_base = (mode, base) != (0, NO_BASE);
    let displacement = reader.signed(if mode == 2 || !has_base { 4 } else { mode })?;
    Some(if has_base {
        let base = Some(Register(opcode.extended(base, REX_B)));
        Rm::Memory(Address { base, index, displacement })
    } else if rm == NO_BASE && opcode.is_64_bit() {
        Rm::Relative(displacement)
    } else {
        let displacement = opcode.arch.wrap(displacement as u64) as i64;
        Rm::Memory(Address { base: None, index, displacement })
    })
}
