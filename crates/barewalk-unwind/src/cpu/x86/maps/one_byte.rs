//! Opcodes of one byte.

use super::{
    ModRm, Opcode,
    form::{AX, Action, Action::*, CX, DI, DX, Form, INERT, Place::*, SI, SP},
    x87,
};
use crate::cpu::x86::opcode::{REX_B, Selector};

/// add, or, adc, sbb, and, sub, xor, cmp
const ARITHMETIC: [Action; 8] =
    [Add, Other, Other, SubtractWithBorrow, And, Subtract, Xor, Compare];

pub(super) fn has_modrm(byte: u8) -> bool {
    match byte {
        ..0x40 => byte & 7 < 4,
        0x62 | 0x63 | 0x69 | 0x6b | 0x80..=0x8f | 0xc0 | 0xc1 | 0xc4..=0xc7 => true,
        0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff => true,
        _ => false,
    }
}

pub(super) fn form(opcode: &Opcode, modrm: &ModRm) -> Option<Form> {
    let (byte, reg) = (opcode.byte, modrm.reg());
    let immediate_bytes = opcode.operand_bytes().min(4);
    // Many opcodes come in pairs, of which the even one works on bytes.
    let is_even = byte & 1 == 0;
    let paired = |action, first, second| Form::binary(action, first, second).on_bytes(is_even);
    let with_immediate = |action, first| {
        paired(action, first, Immediate).immediate(if is_even { 1 } else { immediate_bytes })
    };
    let shift = if reg == 4 { ShiftLeft } else { Other };
    Some(match byte {
        ..0x40 if byte & 7 < 6 => {
            let action = ARITHMETIC[usize::from(byte >> 3 & 7)];
            match byte & 7 {
                0 | 1 => paired(action, Rm, Reg),
                2 | 3 => paired(action, Reg, Rm),
                _ => with_immediate(action, Accumulator),
            }
        }
        0x50..=0x57 => Form::unary(Push, Rm),
        0x58..=0x5f => Form::unary(Pop, Rm),
        0x63 if opcode.is_64_bit() => Form::binary(Extend, Reg, Rm),
        0x68 => Form::unary(Push, Immediate).immediate(immediate_bytes),
        0x6a => Form::unary(Push, Immediate).immediate(1),
        // imul
        0x69 => Form::writes(Reg).immediate(immediate_bytes),
        0x6b => Form::writes(Reg).immediate(1),
        0x70..=0x7f => Form::unary(BranchOnFlags, Target).immediate(1),
        0x82 if opcode.is_64_bit() => return None,
        0x80..=0x82 => with_immediate(ARITHMETIC[usize::from(reg)], Rm),
        0x83 => Form::binary(ARITHMETIC[usize::from(reg)], Rm, Immediate).immediate(1),
        // test
        0x84 | 0x85 => INERT,
        0xa8 | 0xa9 => with_immediate(Other, Nowhere),
        0x86 | 0x87 => paired(Exchange, Rm, Reg),
        0x88 | 0x89 => paired(Move, Rm, Reg),
        0x8a | 0x8b => paired(Move, Reg, Rm),
        // Moves from and to segment registers.
        0x8c if reg < 6 => Form::writes(Rm),
        0x8e if reg < 6 && reg != 1 => INERT,
        0x8d if modrm.is_memory() => Form::binary(Lea, Reg, Rm),
        0x8f if reg == 0 => Form::unary(Pop, Rm),
        // nop, pause
        0x90 if opcode.rex & REX_B == 0 || opcode.selector == Selector::Pf3 => Form::of(Nop),
        0x90..=0x97 => Form::binary(Exchange, Accumulator, Rm),
        0x98 if opcode.is_wide() => Form::binary(Extend, Accumulator, Accumulator),
        // cwde, lahf, xlat, in; cdq
        0x98 | 0x9f | 0xd7 | 0xec | 0xed => INERT.implies(AX),
        0x99 => INERT.implies(DX),
        // wait, sahf, out, and changes of one flag.
        0x9b | 0x9e | 0xee | 0xef | 0xf5 | 0xf8..=0xfd => INERT,
        // pushf, popf
        0x9c => Form::of(Push),
        0x9d => Form::of(Pop),
        // Moves between the accumulator and a fixed address.
        0xa1 if !opcode.is_64_bit() && !opcode.is_thread_relative => {
            Form::binary(Move, Accumulator, Absolute).immediate(opcode.address_bytes())
        }
        0xa0 | 0xa1 => Form::writes(Accumulator).immediate(opcode.address_bytes()),
        0xa2 | 0xa3 => INERT.immediate(opcode.address_bytes()),
        // movs, cmps; ins, stos, scas; outs; lods
        0xa4..=0xa7 => INERT.implies(CX | SI | DI),
        0x6c | 0x6d | 0xaa | 0xab | 0xae | 0xaf => INERT.implies(CX | DI),
        0x6e | 0x6f => INERT.implies(CX | SI),
        0xac | 0xad => INERT.implies(AX | CX | SI),
        0xb0..=0xb7 => Form::writes(Rm).on_bytes(true).immediate(1),
        0xb8..=0xbf => Form::binary(Move, Rm, Immediate).immediate(opcode.operand_bytes()),
        // Shifts and rotations: by a constant, by one, by cl.
        0xc0 | 0xc1 => paired(shift, Rm, Immediate).immediate(1),
        0xd0 | 0xd1 => paired(shift, Rm, One),
        0xd2 | 0xd3 => paired(Other, Rm, Nowhere),
        0xc2 => Form::of(Return).immediate(2),
        0xc3 => Form::of(Return),
        0xc6 | 0xc7 if reg == 0 => with_immediate(Move, Rm),
        // xabort, xbegin
        0xc6 if modrm.byte == 0xf8 => INERT.implies(AX).immediate(1),
        0xc7 if modrm.byte == 0xf8 => Form::unary(Branch, Target).immediate(immediate_bytes),
        0xc8 => Form::of(Enter).immediate(3),
        0xc9 => Form::of(Leave),
        // retf, iret, hlt
        0xca => Form::of(Trap).immediate(2),
        0xcb | 0xcf | 0xf4 => Form::of(Trap),
        0xcc => Form::of(Breakpoint),
        0xcd => Form::of(Interrupt).immediate(1),
        // int1
        0xf1 => Form::of(SystemCall),
        0xd8..=0xdf => x87::form(byte, modrm)?,
        // loop, jrcxz
        0xe0..=0xe3 => Form::unary(Branch, Target).immediate(1),
        // in, out
        0xe4 | 0xe5 => INERT.implies(AX).immediate(1),
        0xe6 | 0xe7 => INERT.immediate(1),
        0xe8 => Form::unary(Call, Target).immediate(opcode.distance_bytes()),
        0xe9 => Form::unary(Jump, Target).immediate(opcode.distance_bytes()),
        0xeb => Form::unary(Jump, Target).immediate(1),
        0xf6 | 0xf7 => match reg {
            // test, not, neg; then multiplications and divisions.
            0 | 1 => with_immediate(Other, Nowhere),
            2 => paired(Not, Rm, Nowhere),
            3 => paired(Other, Rm, Nowhere),
            _ => INERT.implies(if is_even { AX } else { AX | DX }),
        },
        // inc, dec
        0xfe | 0xff if reg < 2 => paired(Other, Rm, Nowhere),
        0xff => match reg {
            2 => Form::unary(Call, Rm),
            4 => Form::unary(Jump, Rm),
            6 => Form::unary(Push, Rm),
            // Far calls and jumps.
            3 if modrm.is_memory() => INERT.implies(SP),
            5 if modrm.is_memory() => Form::of(Trap),
            _ => return None,
        },
        _ if opcode.is_64_bit() => return None,
        _ => only_32_bit(opcode, modrm)?,
    })
}

fn only_32_bit(opcode: &Opcode, modrm: &ModRm) -> Option<Form> {
    let far_pointer_bytes = opcode.operand_bytes() + 2;
    Some(match opcode.byte {
        // Of segment registers.
        0x06 | 0x0e | 0x16 | 0x1e => Form::of(Push),
        0x07 | 0x17 | 0x1f => Form::of(Pop),
        // Decimal adjustments.
        0x27 | 0x2f | 0x37 | 0x3f => INERT.implies(AX),
        0xd4 | 0xd5 => INERT.implies(AX).immediate(1),
        // inc, dec, arpl
        0x40..=0x4f | 0x63 => Form::writes(Rm),
        0x60 => Form::of(PushAll),
        0x61 => Form::of(PopAll),
        // bound; les, lds; into
        0x62 if modrm.is_memory() => INERT,
        0xc4 | 0xc5 if modrm.is_memory() => Form::writes(Reg),
        0xce => INERT,
        // Far calls and jumps.
        0x9a => INERT.implies(SP).immediate(far_pointer_bytes),
        0xea => Form::of(Trap).immediate(far_pointer_bytes),
        _ => return None,
    })
}
