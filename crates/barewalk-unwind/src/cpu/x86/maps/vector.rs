//! Opcodes after a VEX, EVEX or XOP prefix. The first two agree wherever both have an instruction.
//!
//! Each CPU adds to the maps from 2 on, so any opcode passes there: a map fixes the length.

use super::{
    Opcode,
    form::{Action::OtherToBoth, CX, Form, INERT, Place::*},
};
use crate::cpu::x86::opcode::Selector::{P66, Pf2, Pf3};

pub(super) fn form(map: u8, opcode: &Opcode) -> Option<Form> {
    let form = match (map, opcode.byte, opcode.selector) {
        // vcvtss2si and the like; vmovmskps, kmov, vpextrw, vpmovmskb; vmovd, vmovw
        (1 | 5, 0x2c | 0x2d | 0x6c | 0x6d | 0x78 | 0x79, Pf3 | Pf2) => Form::writes(Reg),
        (1, 0x50 | 0x93 | 0xc5 | 0xd7, _) => Form::writes(Reg),
        (1 | 5, 0x7e, P66) => Form::writes(Rm),
        (1, 0x10..=0x17 | 0x28..=0x2f | 0x41..=0x4b | 0x51..=0x7f | 0x90..=0x92, _) => INERT,
        (1, 0x98 | 0x99 | 0xae | 0xc2 | 0xc4 | 0xc6 | 0xd0..=0xfe, _) => INERT,
        (1, ..) => return None,
        // cmpccxadd, andn, bzhi, pdep, pext, bextr and shifts; blsr and the like; mulx
        (2, 0xe0..=0xef | 0xf2 | 0xf5 | 0xf7, _) => Form::writes(Reg),
        (2, 0xf3, _) => Form::writes(Vvvv),
        (2, 0xf6, _) => Form::binary(OtherToBoth, Reg, Vvvv),
        // vpextrb and the like; vpcmpestri, vpcmpistri; rorx
        (3, 0x14..=0x17, _) => Form::writes(Rm),
        (3, 0x61 | 0x63, _) => INERT.implies(CX),
        (3, 0xf0, _) => Form::writes(Reg),
        // AMD's blcfill and the like; slwpcb; bextr
        (9, 0x01 | 0x02, _) => Form::writes(Vvvv),
        (9, 0x12, _) => Form::writes(Rm),
        (10, 0x10, _) => Form::writes(Reg),
        _ => INERT,
    };
    Some(form.immediate(match (map, opcode.byte) {
        (1, 0x70..=0x73 | 0xc2 | 0xc4..=0xc6) | (3 | 8, _) => 1,
        (10, _) => 4,
        _ => 0,
    }))
}
