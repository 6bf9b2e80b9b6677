//! What A32 and Thumb instructions both decode to.

use super::{PC, SP};
use crate::{
    Register,
    cpu::{RegisterSet, word::Word},
    instruction::{Address, Expression, Operand},
};

pub(super) const ALWAYS: u8 = 14;

#[derive(Clone, Copy)]
pub(super) struct Decoded {
    pub(super) length: u8,
    /// The condition in the instruction itself, by Arm's numbers.
    pub(super) condition: u8,
    /// Whether it sets the flags although it may be conditional.
    pub(super) sets_flags: bool,
    pub(super) op: Op,
}

#[derive(Clone, Copy)]
pub(super) enum Op {
    /// The register may be the pc.
    Set(Register, Expression),
    Compare(Operand, Operand),
    /// It writes these registers, and does nothing else that matters.
    Writes(RegisterSet),
    Memory(Traffic),
    Call(Operand),
    Jump(Operand),
    /// `cbz` and `cbnz`.
    JumpOnZero(u64),
    /// `tbb` and `tbh`, with the table right behind them.
    Switch {
        entry_bytes: u8,
    },
    SystemCall,
    Trap,
    Nop,
}

/// A load or a store.
#[derive(Clone, Copy)]
pub(super) struct Traffic {
    pub(super) is_load: bool,
    /// Of the lowest byte.
    pub(super) address: Address,
    /// False if the address has a further term.
    pub(super) is_exact: bool,
    pub(super) bytes: u8,
    /// The registers that go to or come from whole words, lowest address first.
    pub(super) words: RegisterSet,
    /// A second word's register, which Thumb lets be the lower one.
    pub(super) second: Option<Register>,
    /// Registers that get less than a word, or a status.
    pub(super) written: RegisterSet,
    /// The base register's new value.
    pub(super) write_back: Option<(Register, Expression)>,
}

/// The operations on data that the analysis tells apart.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Add,
    Subtract,
    And,
    Clear,
    Or,
    Move,
    Not,
    Compare,
    Test,
    Other,
}

/// An instruction, with the value that it reads as the pc.
#[derive(Clone, Copy)]
pub(super) struct Fields {
    pub(super) word: Word,
    pub(super) pc: u32,
}

/// When a load or a store applies its offset.
#[derive(Clone, Copy)]
pub(super) struct Indexing {
    pub(super) is_before: bool,
    pub(super) is_up: bool,
    pub(super) writes_back: bool,
}

impl Indexing {
    pub(super) const OFFSET: Self = Self { is_before: true, is_up: true, writes_back: false };

    /// By the bits P, U and W, where most encodings have them.
    pub(super) fn of(word: Word) -> Self {
        Self { is_before: word.has(24), is_up: word.has(23), writes_back: word.has(21) }
    }
}

pub(super) fn constant(value: u32) -> Operand {
    Operand::Constant((value as i32).into())
}

pub(super) fn bit(register: Register) -> RegisterSet {
    1 << register.0
}

impl Fields {
    pub(super) fn register(self, low: u32) -> Register {
        Register(self.word.bits(low, 4) as u8)
    }

    pub(super) fn value(self, register: Register) -> Operand {
        if register == PC { constant(self.pc) } else { Operand::Register(register) }
    }

    /// A register shifted by a constant. Kind 0 is a shift to the left.
    pub(super) fn shifted(self, register: Register, kind: u32, amount: u32) -> Operand {
        match (kind, amount) {
            (0, 0) => self.value(register),
            (0, ..8) if register != PC => Operand::Address(Address {
                base: None,
                index: Some((register, 1 << amount)),
                displacement: 0,
            }),
            _ => Operand::Opaque,
        }
    }

    /// It writes the registers that these fields name. There, 15 means none.
    pub(super) fn writes(self, fields: &[u32]) -> Op {
        Op::Writes(fields.iter().fold(0, |set, &low| set | bit(self.register(low))) & !bit(PC))
    }

    pub(super) fn relative(self, bytes: i64) -> u64 {
        self.pc.wrapping_add(bytes as u32).into()
    }

    /// An access of `bytes`, with no register moved yet.
    #[inline(never)]
    pub(super) fn traffic(
        self,
        is_load: bool,
        bytes: u8,
        base: Register,
        offset: Operand,
        indexing: Indexing,
    ) -> Traffic {
        let start = if base == PC { constant(self.pc & !3) } else { Operand::Register(base) };
        let moved = if indexing.is_up { sum(start, offset) } else { difference(start, offset) };
        let address = match moved {
            _ if !indexing.is_before => Some(Address::at(base, 0)),
            Expression::AddressOf(address) => Some(address),
            Expression::Word(Operand::Constant(at)) => Some(Address::absolute((at as u32).into())),
            _ => None,
        };
        Traffic {
            is_load,
            address: address.unwrap_or(Address::at(base, 0)),
            is_exact: address.is_some_and(|it| it.base != Some(PC)),
            bytes,
            words: 0,
            second: None,
            written: 0,
            write_back: (indexing.writes_back && base != PC).then_some((base, moved)),
        }
    }

    /// `ldm` and `stm`.
    pub(super) fn multiple(self, is_load: bool, base: Register, list: u32, how: Indexing) -> Op {
        let bytes = 4 * list.count_ones();
        let mut traffic = self.traffic(is_load, bytes as u8, base, constant(bytes), how);
        let lowest = 4 * i64::from(how.is_before == how.is_up)
            - if how.is_up { 0 } else { i64::from(bytes) };
        (traffic.address, traffic.words) = (Address::at(base, lowest), list);
        traffic.write_back.take_if(|_| is_load && list & bit(base) != 0);
        Op::Memory(traffic)
    }

    /// `push` and `pop`.
    pub(super) fn on_stack(self, is_load: bool, list: u32) -> Op {
        let how = Indexing { is_before: !is_load, is_up: is_load, writes_back: true };
        self.multiple(is_load, SP, list, how)
    }
}

impl Traffic {
    /// The access of one register, or of a part of it.
    pub(super) fn of(mut self, register: Register) -> Op {
        match self.bytes {
            4.. => self.words = bit(register),
            _ if self.is_load => self.written = bit(register) & !bit(PC),
            _ => {}
        }
        Op::Memory(self)
    }

    pub(super) fn of_pair(self, first: Register, second: Register) -> Op {
        Self { second: Some(second), ..self }.of(first)
    }
}

fn sum(left: Operand, right: Operand) -> Expression {
    use Operand::{Constant, Register};
    let (base, displacement) = match left {
        Register(base) => (Some(base), 0),
        Constant(start) => (None, start),
        _ => return Expression::Word(Operand::Opaque),
    };
    Expression::AddressOf(match (base, right) {
        (None, Constant(bytes)) => {
            return Expression::Word(constant((displacement + bytes) as u32));
        }
        (Some(base), Constant(bytes)) => Address::at(base, bytes),
        (None, Register(other)) => Address::at(other, displacement),
        (_, Register(index)) => Address { base, index: Some((index, 1)), displacement },
        (_, Operand::Address(scaled)) => Address { base, displacement, ..scaled },
        _ => return Expression::Add(left, Operand::Opaque),
    })
}

fn difference(left: Operand, right: Operand) -> Expression {
    match right {
        Operand::Constant(bytes) => sum(left, Operand::Constant(-bytes)),
        Operand::Register(_) => Expression::Subtract(left, right),
        _ => Expression::Subtract(left, Operand::Opaque),
    }
}

#[inline(never)]
pub(super) fn compute(kind: Kind, to: Register, left: Operand, right: Operand) -> Op {
    let value = match (kind, right) {
        (Kind::Compare, _) => return Op::Compare(left, right),
        (Kind::Test, _) => return Op::Compare(Operand::Opaque, Operand::Opaque),
        (Kind::Add, _) => sum(left, right),
        (Kind::Subtract, _) => difference(left, right),
        (Kind::And, Operand::Constant(_)) => Expression::And(left, right),
        (Kind::Clear, Operand::Constant(bits)) => Expression::And(left, Operand::Constant(!bits)),
        (Kind::Or, Operand::Constant(bits)) => Expression::Or(left, bits as u32),
        (Kind::Move, Operand::Address(Address { index: Some((_, scale)), .. })) => {
            Expression::Shifted(scale.ilog2() as u8)
        }
        (Kind::Move, _) => Expression::Word(right),
        (Kind::Not, Operand::Constant(bits)) => Expression::Word(Operand::Constant(!bits)),
        _ => Expression::Word(Operand::Opaque),
    };
    Op::Set(to, value)
}
