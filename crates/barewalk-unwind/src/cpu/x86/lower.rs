//! Lowers an x86 instruction to effects. A few idioms mean more than their one instruction does.

use super::{
    BP, BX, SP,
    decode::{decode, decode_at},
    op::Op,
};
use crate::{
    Arch, Os, Register,
    instruction::{Address, Effect, Effects, Expression, Instruction, Operand, Transfer},
    program::Program,
};

const HLT: u8 = 0xf4;

pub(super) fn lower(
    program: &Program,
    address: u64,
    bytes: &[u8],
    effects: &mut Effects,
) -> Option<Instruction> {
    let decoded = decode(program.arch, bytes, address)?;
    let end = program.cpu.wrap(address.wrapping_add(decoded.length.into()));
    let (word, mut condition) = (program.word_bytes(), None);
    let is_i386_linux = program.arch == Arch::X86 && program.os == Os::Linux;
    let transfer = match decoded.op {
        // i386 makes its system calls through the thread's descriptor.
        Op::Call(Operand::Opaque) if is_i386_linux && bytes.starts_with(b"\x65\xff\x15\x10") => {
            effects.add(Effect::Forget(1));
            Transfer::SystemCall
        }
        Op::Call(target) => {
            let end_as_operand = Operand::Constant(end as i64);
            push(effects, word, end_as_operand);
            if target == end_as_operand && takes_pc(program, end) {
                Transfer::Next
            } else {
                Transfer::Call(target)
            }
        }
        Op::Jump(Operand::Memory(slot)) if is_resolver_jump(program, address, slot) => {
            // The resolver removes the two words that the PLT pushed.
            effects.offset(SP, SP, 2 * word);
            Transfer::Bind(Operand::Memory(in_got(program, address, slot)))
        }
        Op::Jump(Operand::Memory(slot)) if is_i386_linux => {
            Transfer::Jump(Operand::Memory(in_got(program, address, slot)))
        }
        Op::Jump(target) if decoded.is_marked_tail_call => Transfer::TailCall(target),
        Op::Jump(target) => Transfer::Jump(target),
        Op::Branch(when, target) => {
            condition = Some(when);
            Transfer::Jump(Operand::Constant(target as i64))
        }
        Op::Return(pops) => {
            effects.offset(SP, SP, word);
            Transfer::Return { target: at(SP, 0), pops }
        }
        Op::SystemCall => {
            // The result, and what `syscall` overwrites.
            effects.add(Effect::Forget(if word == 4 { 1 } else { 0b1000_0000_0011 }));
            Transfer::SystemCall
        }
        Op::Trap if bytes.first() == Some(&HLT) => Transfer::Halt,
        Op::Trap => Transfer::Trap,
        Op::Breakpoint => Transfer::Breakpoint,
        // `endbr` and `mov edi, edi` begin functions, and never pad them.
        Op::Nop if !matches!(bytes, [0xf3, 0x0f, ..] | [0x8b, 0xff, ..]) => Transfer::Nop,
        op => {
            lower_data(op, word, effects);
            Transfer::Next
        }
    };
    Some(Instruction { length: decoded.length, condition, transfer })
}

fn lower_data(op: Op, word: i64, effects: &mut Effects) {
    let of = Operand::Register;
    let (to, value) = match op {
        Op::Move(to, from) => (to, Expression::Word(from)),
        Op::LoadHalf(to, from) => (of(to), Expression::Half(Operand::Memory(from))),
        Op::LoadByte(to, from) => (of(to), Expression::Byte(from)),
        Op::Extend(to, from) => (of(to), Expression::Half(of(from))),
        Op::Lea(to, from) => (of(to), Expression::AddressOf(from)),
        Op::Add(to, from) => (to, Expression::Add(to, from)),
        Op::Subtract(to, from) => (to, Expression::Subtract(to, from)),
        Op::And(to, mask) => (of(to), Expression::And(of(to), mask)),
        Op::Not(to) => (of(to), Expression::Not(of(to))),
        Op::Shift(to, bits) => (of(to), Expression::Shifted(bits)),
        Op::Borrow(to) => (of(to), Expression::Borrow),
        Op::Exchange(register, other) => {
            effects.copy(other, of(register));
            (of(register), Expression::Word(other))
        }
        Op::Compare(left, right) => return effects.add(Effect::Compare(left, right)),
        Op::Push(from) => return push(effects, word, from),
        Op::Pop(mut to) => {
            effects.offset(SP, SP, word);
            // The destination is worked out from the new stack pointer.
            if let Operand::Memory(Address { base: Some(SP), displacement, .. }) = &mut to {
                *displacement += word;
            }
            (to, Expression::Word(at(SP, 0)))
        }
        Op::PushAll => {
            effects.offset(SP, SP, -8 * word);
            return (0..8)
                .for_each(|n| effects.copy(at(SP, -word * (n + 1)), of(Register(n as u8))));
        }
        Op::PopAll => {
            (0..8).for_each(|n| effects.copy(of(Register(n as u8)), at(SP, word * (7 - n))));
            return effects.offset(SP, SP, 8 * word);
        }
        Op::Enter(bytes) => {
            effects.offset(SP, SP, -word - i64::from(bytes));
            effects.offset(BP, SP, -word);
            (at(SP, -word), Expression::Word(of(BP)))
        }
        Op::Leave => {
            effects.offset(SP, BP, word);
            (of(BP), Expression::Word(at(BP, 0)))
        }
        Op::Other(written) => return effects.add(Effect::Forget(written.into())),
        _ => return,
    };
    effects.add(Effect::Set(to, value));
}

/// In position-independent i386 code only a PLT entry jumps through ebx, which points at the GOT.
fn in_got(program: &Program, address: u64, slot: Address) -> Address {
    if (program.arch, slot.base, slot.index) != (Arch::X86, Some(BX), None) {
        return slot;
    }
    let got = program.module(address).and_then(|it| it.image.plt_got(program.memory()));
    Address::absolute(got.map_or(0, |got| got.wrapping_add_signed(slot.displacement)))
}

fn at(base: Register, bytes: i64) -> Operand {
    Operand::Memory(Address::at(base, bytes))
}

fn push(effects: &mut Effects, word: i64, value: Operand) {
    effects.offset(SP, SP, -word);
    effects.copy(at(SP, -word), value);
}

/// Whether the instruction at `address` uses the word on top of the stack. After a call of the next
/// instruction that is how code reads its pc; anything else there begins a real callee.
pub(super) fn takes_pc(program: &Program, address: u64) -> bool {
    decode_at(program, address).is_some_and(|next| match next.op {
        Op::Add(top, _) | Op::Move(_, top) => top == at(SP, 0),
        op => matches!(op, Op::Pop(_)),
    })
}

/// Whether the jump at `address` through `slot` is that of a PLT's first entry, which pushes the
/// slot before and enters the lazy-binding resolver.
fn is_resolver_jump(program: &Program, address: u64, slot: Address) -> bool {
    const PUSH_BYTES: u8 = 6;
    let pushed =
        Address { displacement: slot.displacement.wrapping_sub(program.word_bytes()), ..slot };
    program.os == Os::Linux
        && decode_at(program, address.wrapping_sub(PUSH_BYTES.into())).is_some_and(|push| {
            push.length == PUSH_BYTES && push.op == Op::Push(Operand::Memory(pushed))
        })
}
