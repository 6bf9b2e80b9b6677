//! The opcode maps, cut down to what the analysis asks: how long an instruction is, and what it
//! does to general registers. `None` is an invalid encoding.
//!
//! The one-byte map, where nearly all data lands, is exact. The others let through some prefixes
//! and operands that no CPU takes.

mod form;
mod one_byte;
mod three_byte;
mod two_byte;
mod vector;
mod x87;

use super::{
    modrm::ModRm,
    opcode::{Map, Opcode},
};

pub(super) use form::{Action, Form, Place};

pub(super) fn has_modrm(opcode: &Opcode) -> bool {
    match opcode.map {
        Map::OneByte => one_byte::has_modrm(opcode.byte),
        Map::TwoByte => two_byte::has_modrm(opcode.byte),
        // vzeroupper, vzeroall
        Map::Vector(1) => opcode.byte != 0x77,
        _ => true,
    }
}

pub(super) fn form(opcode: &Opcode, modrm: &ModRm) -> Option<Form> {
    if opcode.is_locked && !(modrm.is_memory() && is_lockable(opcode, modrm.reg())) {
        return None;
    }
    match opcode.map {
        Map::OneByte => one_byte::form(opcode, modrm),
        Map::TwoByte => two_byte::form(opcode, modrm),
        Map::ThreeByte38 => three_byte::form_38(opcode),
        Map::ThreeByte3a => three_byte::form_3a(opcode),
        Map::Vector(map) => vector::form(map, opcode),
    }
}

/// Whether the instruction reads, changes and writes back its first operand.
fn is_lockable(opcode: &Opcode, reg: u8) -> bool {
    match (opcode.map, opcode.byte) {
        (Map::OneByte, byte @ ..0x38) => byte & 7 < 2,
        (Map::OneByte, 0x80..=0x83) => reg != 7,
        (Map::OneByte, 0x86 | 0x87) => true,
        (Map::OneByte, 0xf6 | 0xf7) => matches!(reg, 2 | 3),
        (Map::OneByte, 0xfe | 0xff) => reg < 2,
        (Map::TwoByte, 0xab | 0xb0 | 0xb1 | 0xb3 | 0xbb | 0xc0 | 0xc1) => true,
        (Map::TwoByte, 0xba) => reg > 4,
        (Map::TwoByte, 0xc7) => reg == 1,
        _ => false,
    }
}
