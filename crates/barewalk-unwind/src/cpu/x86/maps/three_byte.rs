//! Opcodes after `0f 38` and `0f 3a`.

use super::{
    Opcode,
    form::{CX, Form, INERT, Place::*},
};
use crate::cpu::x86::opcode::Selector::{P66, Pf2, Pf3, Plain};

pub(super) fn form_38(opcode: &Opcode) -> Option<Form> {
    match (opcode.byte, opcode.selector) {
        // movbe, crc32; adcx, adox; encodekey
        (0xf0, _) | (0xf1, Pf2) | (0xf6, P66 | Pf3) | (0xfa | 0xfb, Pf3) => Some(Form::writes(Reg)),
        // SSSE3; SSE4; invalidations, GFNI, AES; SHA; Key Locker; stores.
        (0x00..=0x0b | 0x1c..=0x1e, Plain | P66)
        | (
            0x10 | 0x14 | 0x15 | 0x17 | 0x20..=0x25 | 0x28..=0x2b | 0x30..=0x35 | 0x37..=0x41,
            P66,
        )
        | (0x80..=0x82 | 0xcf | 0xdb..=0xdf, P66)
        | (0xc8..=0xcd, Plain)
        | (0xd8 | 0xdc..=0xdf, Pf3)
        | (0xf1 | 0xf5 | 0xf6 | 0xf8 | 0xf9 | 0xfc, _) => Some(INERT),
        _ => None,
    }
}

pub(super) fn form_3a(opcode: &Opcode) -> Option<Form> {
    let form = match (opcode.byte, opcode.selector) {
        // pextrb and the like; pcmpestri, pcmpistri
        (0x14..=0x17, P66) => Form::writes(Rm),
        (0x61 | 0x63, P66) => INERT.implies(CX),
        (
            0x08..=0x0f | 0x20..=0x22 | 0x40..=0x42 | 0x44 | 0x60 | 0x62 | 0xce | 0xcf | 0xdf,
            P66,
        )
        | (0x0f | 0xcc, Plain)
        | (0xf0, Pf3) => INERT,
        _ => return None,
    };
    Some(form.immediate(1))
}
