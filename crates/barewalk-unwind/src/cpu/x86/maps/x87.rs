//! The floating-point opcodes, `d8` to `df`.

use super::{
    ModRm,
    form::{AX, Form, INERT},
};

pub(super) fn form(byte: u8, modrm: &ModRm) -> Option<Form> {
    if modrm.is_memory() {
        let is_reserved = matches!((byte, modrm.reg()), (0xd9, 1) | (0xdb, 4 | 6) | (0xdd, 5));
        return (!is_reserved).then_some(INERT);
    }
    match (byte, modrm.byte) {
        // fnstsw ax
        (0xdf, 0xe0) => Some(INERT.implies(AX)),
        (0xd9, 0xd1..=0xd7 | 0xe2 | 0xe3 | 0xe6 | 0xe7 | 0xef)
        | (0xda, 0xe0..=0xe8 | 0xea..)
        | (0xdb, 0xe6 | 0xe7 | 0xf8..)
        | (0xdd, 0xf0..)
        | (0xde, 0xd8 | 0xda..=0xdf)
        | (0xdf, 0xe1..=0xe7 | 0xf8..) => None,
        _ => Some(INERT),
    }
}
