//! What an instruction does, in terms that no CPU owns. A `push`, an `stp` and an `stmdb` all come
//! down to stores and a new stack pointer.
#![allow(missing_docs, reason = "operands are public only for the decoders' oracles")]

use core::fmt;

use crate::{
    Arch, Register,
    cpu::RegisterSet,
    term::{Term, signed},
};

/// No CPU's instructions are longer.
pub(crate) const MAX_INSTRUCTION_BYTES: usize = 15;
/// Enough to store sixteen registers and move the stack pointer.
const MAX_EFFECTS: usize = 17;
/// No CPU's decoder looks further back.
pub(crate) const MAX_LEAD_BYTES: usize = 24;

/// An instruction but for its [`Effects`], which are too large to pass around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Instruction {
    pub(crate) length: u8,
    /// Unless this holds, the instruction does nothing.
    pub(crate) condition: Option<Condition>,
    pub(crate) transfer: Transfer,
}

impl Instruction {
    /// Whether it has a condition, and is no mere branch.
    pub(crate) fn is_predicated(self) -> bool {
        self.condition.is_some() && !matches!(self.transfer, Transfer::Jump(Operand::Constant(_)))
    }

    /// Whether the next instruction follows when this one has run.
    pub(crate) fn runs_on(self) -> bool {
        matches!(self.transfer, Transfer::Next | Transfer::Nop | Transfer::SystemCall)
    }
}

/// Where execution goes on. Targets are read before the effects take place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    Next,
    /// To the next instruction, from one that assemblers fill gaps with.
    Nop,
    /// The effects say where the return address goes.
    Call(Operand),
    Jump(Operand),
    /// A jump by a table that follows it, whose entries count half words from its start.
    Switch {
        table: u64,
        entry_bytes: u8,
    },
    /// A jump that is known to leave its function.
    TailCall(Operand),
    /// A PLT's jump to the resolver for lazy binding. The effects are what the resolver has done by
    /// the time that it jumps to the function.
    Bind(Operand),
    /// The effects leave the stack pointer as it was at the call. Then so many bytes of arguments go.
    Return {
        target: Operand,
        pops: u16,
    },
    SystemCall,
    /// Execution does not continue.
    Trap,
    /// A trap that compilers never emit, and that ends hand-written start-up code.
    Halt,
    /// Padding or a trap; or a stop for a debugger, after which the function goes on.
    Breakpoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// These registers get values that the analysis does not follow.
    Forget(RegisterSet),
    /// Writes a register, or a word of memory.
    Set(Operand, Expression),
    /// Sets the flags for a [`Condition`].
    Compare(Operand, Operand),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expression {
    Word(Operand),
    /// The low 32 bits, extended to a word.
    Half(Operand),
    /// The unsigned byte there.
    Byte(Address),
    /// An element of an array, whose index may be narrower than a word.
    Entry(Address, Entries),
    AddressOf(Address),
    /// The same with a narrow index, and whether that is signed.
    Extended(Address, bool),
    /// A register with 16 bits replaced, from the given one up.
    WithField(Register, u8, u16),
    Or(Operand, u32),
    Add(Operand, Operand),
    Subtract(Operand, Operand),
    And(Operand, Operand),
    Not(Operand),
    /// Something shifted left by so many bits.
    Shifted(u8),
    /// All ones if the last subtraction borrowed, else zero.
    Borrow,
}

/// How the entries of a table are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entries {
    /// 0 where the table holds the code itself.
    pub(crate) bytes: u8,
    pub(crate) is_signed: bool,
    /// What an entry is multiplied by.
    pub(crate) scale: u8,
}

impl Entries {
    pub(crate) const fn new(bytes: u8, is_signed: bool) -> Self {
        Self { bytes, is_signed, scale: 1 }
    }
}

/// One instruction's effects. All of them read their inputs first, and then they write in order.
pub(crate) struct Effects {
    list: [Effect; MAX_EFFECTS],
    count: usize,
}

impl Effects {
    #[inline(never)]
    pub(crate) const fn new() -> Self {
        Self { list: [Effect::Forget(0); _], count: 0 }
    }

    pub(crate) fn clear(&mut self) {
        self.count = 0;
    }

    pub(crate) fn add(&mut self, effect: Effect) {
        if let Some(place) = self.list.get_mut(self.count) {
            *place = effect;
            self.count += 1;
        }
    }

    // Out of line for size.
    #[inline(never)]
    pub(crate) fn copy(&mut self, to: Operand, from: Operand) {
        self.add(Effect::Set(to, Expression::Word(from)));
    }

    /// `to = base + bytes`.
    #[inline(never)]
    pub(crate) fn offset(&mut self, to: Register, base: Register, bytes: i64) {
        self.add(Effect::Set(
            Operand::Register(to),
            Expression::AddressOf(Address::at(base, bytes)),
        ));
    }

    pub(crate) fn written(&self) -> RegisterSet {
        self.as_slice().iter().fold(0, |written, effect| match *effect {
            Effect::Forget(registers) => written | registers,
            Effect::Set(Operand::Register(to), _) => written | 1 << to.0,
            _ => written,
        })
    }

    pub(crate) fn writes(&self, register: Register) -> bool {
        self.written() >> register.0 & 1 == 1
    }

    pub(crate) fn as_slice(&self) -> &[Effect] {
        &self.list[..self.count.min(MAX_EFFECTS)]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    Constant(i64),
    Memory(Address),
    /// The address itself.
    Address(Address),
    /// Something that the analysis does not follow.
    Opaque,
}

/// `base + index * scale + displacement`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Option<Register>,
    pub index: Option<(Register, u8)>,
    pub displacement: i64,
}

impl Address {
    pub(crate) const fn at(base: Register, displacement: i64) -> Self {
        Self { base: Some(base), index: None, displacement }
    }

    pub(crate) const fn absolute(address: u64) -> Self {
        Self { base: None, index: None, displacement: address as i64 }
    }

    pub(crate) fn fixed(self) -> Option<u64> {
        (self.base.is_none() && self.index.is_none()).then_some(self.displacement as u64)
    }
}

/// What the last comparison found. Comparisons are unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Condition {
    Other,
    Equal,
    NotEqual,
    Above,
    AboveOrEqual,
    Below,
    BelowOrEqual,
    /// Another test of the flags. Its number and the next odd one are opposites.
    Coded(u8),
}

impl Condition {
    /// By the four bits of Arm's instructions; `None` for "always".
    pub(crate) fn coded(code: u8) -> Option<Self> {
        Some(match code {
            0 => Self::Equal,
            1 => Self::NotEqual,
            2 => Self::AboveOrEqual,
            3 => Self::Below,
            8 => Self::Above,
            9 => Self::BelowOrEqual,
            14.. => return None,
            _ => Self::Coded(code),
        })
    }

    pub(crate) fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Above => Self::BelowOrEqual,
            Self::BelowOrEqual => Self::Above,
            Self::AboveOrEqual => Self::Below,
            Self::Below => Self::AboveOrEqual,
            Self::Coded(code) => Self::Coded(code ^ 1),
            Self::Other => Self::Other,
        }
    }
}

impl Operand {
    pub(crate) fn display(self, arch: Arch) -> impl fmt::Display {
        let name = move |register: Register| Term::of(register).display(arch);
        fmt::from_fn(move |out| match self {
            Self::Register(register) => write!(out, "{}", name(register)),
            Self::Constant(value @ ..0) => write!(out, "{}", signed(value)),
            Self::Constant(value) => write!(out, "{value:#x}"),
            Self::Memory(Address { base, index, displacement }) => match (base, index) {
                (None, None) => write!(out, "[{displacement:#x}]"),
                (Some(base), None) => write!(out, "[{}{}]", name(base), signed(displacement)),
                (_, Some((index, scale))) => {
                    out.write_str("[")?;
                    base.map_or(Ok(()), |base| write!(out, "{}+", name(base)))?;
                    write!(out, "{}*{scale}{}]", name(index), signed(displacement))
                }
            },
            Self::Address(_) | Self::Opaque => out.write_str("..."),
        })
    }
}
