//! Opcodes after `0f`.

use super::{
    ModRm, Opcode,
    form::{AX, Action::*, BX, CX, DI, DX, Form, INERT, Place::*, SI},
};
use crate::cpu::x86::opcode::Selector::{P66, Pf2, Pf3, Plain};

pub(super) fn has_modrm(byte: u8) -> bool {
    !matches!(
        byte,
        0x05..=0x0b | 0x0e | 0x30..=0x37 | 0x77 | 0x80..=0x8f | 0xa0..=0xa2 | 0xa8..=0xaa | 0xc8..=0xcf
    )
}

pub(super) fn form(opcode: &Opcode, modrm: &ModRm) -> Option<Form> {
    let (byte, reg, is_memory) = (opcode.byte, modrm.reg(), modrm.is_memory());
    let is_even = byte & 1 == 0;
    Some(match byte {
        // sldt, str; lldt, ltr, verr, verw, lkgs
        0x00 if reg < 2 => Form::writes(Rm),
        0x00 if reg < 6 || (reg == 6 && opcode.selector == Pf2) => INERT,
        0x01 => system(opcode, modrm),
        0xb6 => Form::binary(ExtendByte, Reg, Rm),
        // lar, lsl, cmov, imul, movzx, bsf, bsr, movsx; lss, lfs, lgs; popcnt
        0x02 | 0x03 | 0x40..=0x4f | 0xaf | 0xb7 | 0xbc..=0xbf => Form::writes(Reg),
        0xb2 | 0xb4 | 0xb5 if is_memory => Form::writes(Reg),
        0xb8 if opcode.selector == Pf3 => Form::writes(Reg),
        0x05 | 0x34 => Form::of(SystemCall),
        // ud2, ud1, ud0; sysret, sysexit, rsm
        0x0b | 0xb9 | 0xff | 0x07 | 0x35 | 0xaa => Form::of(Trap),
        // clts, invd, wbinvd, moves to control and debug registers, wrmsr, bt
        0x06 | 0x08 | 0x09 | 0x22 | 0x23 | 0x30 | 0xa3 => INERT,
        // Among the reserved nops: prefetch and rdssp.
        0x18 if reg < 4 && is_memory => INERT,
        0x1e if reg == 1 && !is_memory && opcode.selector == Pf3 => Form::writes(Rm),
        0x0d | 0x18..=0x1f => Form::of(Nop),
        // Moves from control and debug registers; shld, shrd, bts, btr, btc, bswap
        0x20 | 0x21 | 0xa5 | 0xad | 0xab | 0xb3 | 0xbb | 0xc8..=0xcf => Form::writes(Rm),
        0xa4 | 0xac => Form::writes(Rm).immediate(1),
        0xba if reg == 4 => INERT.immediate(1),
        0xba if reg > 4 => Form::writes(Rm).immediate(1),
        // rdtsc, rdmsr, rdpmc; getsec, cpuid
        0x31..=0x33 => INERT.implies(AX | DX),
        0x37 | 0xa2 => INERT.implies(AX | CX | DX | BX),
        0x80..=0x8f => Form::unary(BranchOnFlags, Target).immediate(opcode.distance_bytes()),
        // setcc
        0x90..=0x9f => Form::writes(Rm).on_bytes(true),
        // Of fs and gs.
        0xa0 | 0xa8 => Form::of(Push),
        0xa1 | 0xa9 => Form::of(Pop),
        // VIA's PadLock, which OpenSSL has.
        0xa6 | 0xa7 if !is_memory => INERT.implies(AX | CX | DX | BX | SI | DI),
        // rdfsbase, rdgsbase; fences, and saving and loading of state.
        0xae if reg < 2 && !is_memory => Form::writes(Rm),
        0xae => INERT,
        // cmpxchg, xadd, cmpxchg8b
        0xb0 | 0xb1 => Form::writes(Rm).on_bytes(is_even).implies(AX),
        0xc0 | 0xc1 => Form::binary(OtherToBoth, Rm, Reg).on_bytes(is_even),
        0xc7 if reg == 1 && is_memory => INERT.implies(AX | DX),
        // rdrand, rdseed, rdpid; xsavec and the like.
        0xc7 if reg > 5 || (reg > 2 && is_memory) => Form::writes(Rm),
        _ => media(opcode, is_memory)?,
    })
}

/// `0f 01`, where each register form is an instruction of its own.
fn system(opcode: &Opcode, modrm: &ModRm) -> Form {
    match modrm.byte {
        _ if modrm.is_memory() => INERT,
        // skinit; erets, eretu, uiret
        0xde => Form::of(Trap),
        0xca | 0xec if matches!(opcode.selector, Pf2 | Pf3) => Form::of(Trap),
        // xgetbv, rdpkru; rdtscp
        0xd0 | 0xee => INERT.implies(AX | DX),
        0xf9 => INERT.implies(AX | CX | DX),
        // monitor, mwait, clac, stac; xsetbv, xend, xtest; wrpkru; lmsw, swapgs
        0xc8..=0xcb | 0xd1 | 0xd5 | 0xd6 | 0xef | 0xf0..=0xf8 => INERT,
        // smsw
        0xe0..=0xe7 => Form::writes(Rm),
        // Calls of hypervisors and enclaves, and the like.
        _ => INERT.implies(AX | CX | DX | BX),
    }
}

/// MMX, 3DNow! and SSE, and what shares their opcodes.
fn media(opcode: &Opcode, is_memory: bool) -> Option<Form> {
    Some(match (opcode.byte, opcode.selector) {
        // cvtss2si and the like; movmskps, pmovmskb; pextrw; movd, vmread
        (0x2c | 0x2d, Pf3 | Pf2) => Form::writes(Reg),
        (0x50 | 0xd7, Plain | P66) if !is_memory => Form::writes(Reg),
        (0xc5, Plain | P66) if !is_memory => Form::writes(Reg).immediate(1),
        (0x7e, Plain | P66) | (0x78, Plain) => Form::writes(Rm),
        // extrq, insertq
        (0x78, P66 | Pf2) if !is_memory => INERT.immediate(2),
        (0x0f | 0x70 | 0xc2, _) | (0xc4 | 0xc6, Plain | P66) => INERT.immediate(1),
        (0x71..=0x73, Plain | P66) if !is_memory => INERT.immediate(1),
        (0x0e | 0x10..=0x12 | 0x2a..=0x2d | 0x51 | 0x58..=0x5a | 0x5c..=0x5f | 0x79, _)
        | (0x13..=0x17 | 0x28 | 0x29 | 0x2e | 0x2f | 0x52..=0x57 | 0x5b, Plain | P66)
        | (0x60..=0x6b | 0x6e | 0x6f | 0x74..=0x76 | 0x7f, Plain | P66)
        | (0xd1..=0xd5 | 0xd8..=0xe5 | 0xe7..=0xef | 0xf1..=0xfe, Plain | P66)
        | (0x77 | 0xc3, Plain)
        | (0x6c | 0x6d | 0x7c | 0x7d | 0xd0 | 0xd6 | 0xe6, P66)
        | (0x16 | 0x52 | 0x53 | 0x5b | 0x6f | 0x7e | 0x7f | 0xd6 | 0xe6, Pf3)
        | (0x7c | 0x7d | 0xd0 | 0xd6 | 0xe6 | 0xf0, Pf2) => INERT,
        _ => return None,
    })
}
