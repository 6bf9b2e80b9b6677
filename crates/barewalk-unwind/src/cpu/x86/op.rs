//! An x86 instruction as it is decoded, before it is lowered to effects.
#![allow(missing_docs, reason = "public only for the decoder's oracles")]

use core::fmt;

use crate::{
    Arch, Register,
    instruction::{Address, Condition, Operand},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decoded {
    pub length: u8,
    pub op: Op,
    /// An indirect jump that the ABI's encoding marks as leaving the function.
    pub is_marked_tail_call: bool,
}

/// Destinations come first. An operation on less than a word appears only where its result is
/// still known; the others are [`Op::Other`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Move(Operand, Operand),
    /// Loads 32 bits, as from a jump table, into a wider register.
    LoadHalf(Register, Address),
    /// Loads a byte, and clears the rest of the register.
    LoadByte(Register, Address),
    /// Extends the low 32 bits of a register.
    Extend(Register, Register),
    Lea(Register, Address),
    Add(Operand, Operand),
    Subtract(Operand, Operand),
    And(Register, Operand),
    Not(Register),
    /// Shifts left by so many bits.
    Shift(Register, u8),
    /// Sets a register to minus the carry flag.
    Borrow(Register),
    Exchange(Register, Operand),
    Compare(Operand, Operand),
    Push(Operand),
    Pop(Operand),
    /// Pushes every register, or pops them.
    PushAll,
    PopAll,
    /// Builds a frame of so many bytes.
    Enter(u16),
    Leave,
    Call(Operand),
    Jump(Operand),
    Branch(Condition, u64),
    /// Returns, and removes so many bytes of arguments.
    Return(u16),
    SystemCall,
    /// Execution does not continue.
    Trap,
    /// Padding or a trap; or a stop for a debugger, after which the function goes on.
    Breakpoint,
    Nop,
    /// Overwrites the registers in this mask, and perhaps memory.
    Other(u16),
}

impl Op {
    pub(crate) fn display(self, arch: Arch) -> impl fmt::Display {
        fmt::from_fn(move |out| {
            let (of, memory) = (Operand::Register, Operand::Memory);
            let (mnemonic, operands): (&str, &[Operand]) = match self {
                Self::Move(to, from) => ("mov", &[to, from]),
                Self::LoadHalf(to, from) => ("mov", &[of(to), memory(from)]),
                Self::Extend(to, from) => ("mov", &[of(to), of(from)]),
                Self::Lea(to, from) => ("lea", &[of(to), memory(from)]),
                Self::Add(to, from) => ("add", &[to, from]),
                Self::Subtract(to, from) => ("sub", &[to, from]),
                Self::And(to, from) => ("and", &[of(to), from]),
                Self::Exchange(to, from) => ("xchg", &[of(to), from]),
                Self::Push(from) => ("push", &[from]),
                Self::Pop(to) => ("pop", &[to]),
                Self::PushAll => ("pusha", &[]),
                Self::PopAll => ("popa", &[]),
                Self::Enter(bytes) => ("enter", &[Operand::Constant(bytes.into())]),
                Self::Leave => ("leave", &[]),
                Self::Call(target) => ("call", &[target]),
                Self::Jump(target) => ("jmp", &[target]),
                Self::Branch(_, target) => ("jcc", &[Operand::Constant(target as i64)]),
                Self::Return(0) => ("ret", &[]),
                Self::Return(bytes) => ("ret", &[Operand::Constant(bytes.into())]),
                _ => ("(another instruction)", &[]),
            };
            out.write_str(mnemonic)?;
            let separators = [" ", ", "];
            separators.iter().zip(operands).try_for_each(|(separator, operand)| {
                write!(out, "{separator}{}", operand.display(arch))
            })
        })
    }
}
