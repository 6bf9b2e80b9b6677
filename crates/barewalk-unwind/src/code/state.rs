//! The registers and stack slots along one path, and what instructions do to them.

use super::value::{Origin, Value};
use crate::{
    Register,
    cpu::{MAX_REGISTERS, RegisterSet},
    instruction::{Address, Condition, Effect, Entries, Expression, Operand},
    program::Program,
    term::Term,
};

/// Room for every callee-saved register, and for a few pointers besides.
const MAX_STORES: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct State {
    registers: [Value; MAX_REGISTERS],
    /// The stack slots written on this path whose contents may matter later.
    stores: [(Term, Value); MAX_STORES],
    store_count: u8,
    anonymous_count: u8,
    flags: Flags,
    /// How many cases the last branch left possible; 0 if it was no range check.
    pub(super) cases: u16,
    /// A condition that this path has taken to be true, while the flags are surely the same.
    /// `Other` says nothing.
    pub(super) holds: Condition,
    /// How many bytes were pushed that look like arguments of a call to come.
    pub(super) argument_bytes: u16,
    /// How far the first frame pointer lies above the first stack pointer, if that is known.
    pub(super) fp_above_sp: Option<u16>,
}

#[derive(Clone, Copy)]
#[repr(u8)]
enum Flags {
    Unknown,
    /// A constant was taken from a stack address, which cannot borrow.
    NoBorrow,
    ComparedWith(u16),
    /// The stack pointer was compared with this register, as in a probing loop.
    SpComparedWith(Register),
}

impl State {
    pub(super) const EMPTY: Self = Self {
        registers: [Value::Unknown; _],
        stores: [(Term::UNKNOWN, Value::Unknown); MAX_STORES],
        store_count: 0,
        anonymous_count: 0,
        flags: Flags::Unknown,
        cases: 0,
        holds: Condition::Other,
        argument_bytes: 0,
        fp_above_sp: None,
    };

    /// Every register holds its own first value.
    #[inline(never)]
    pub(super) fn initial() -> Self {
        Self {
            registers: core::array::from_fn(|number| Term::of(Register(number as u8)).into()),
            ..Self::EMPTY
        }
    }

    pub(super) fn get(&self, register: Register) -> Value {
        self.registers.get(usize::from(register.0)).copied().unwrap_or(Value::Unknown)
    }

    pub(super) fn sp(&self, program: &Program) -> Term {
        self.get(program.cpu.sp).term()
    }

    pub(super) fn is_untouched(&self, register: Register) -> bool {
        self.get(register) == Term::of(register).into()
    }

    pub(super) fn stores(&self) -> &[(Term, Value)] {
        &self.stores[..usize::from(self.store_count).min(MAX_STORES)]
    }

    #[inline(never)]
    pub(super) fn set(&mut self, program: &Program, register: Register, mut value: Value) {
        if register == program.cpu.sp {
            if !matches!(value, Value::Term(_)) {
                self.anonymous_count = self.anonymous_count.wrapping_add(1);
                value = Term::anonymous(self.anonymous_count).into();
            }
            self.note_new_sp(program, value.term());
        } else if let Value::Constant(constant) = &mut value {
            *constant = program.cpu.wrap(*constant);
        }
        if let Some(place) = self.registers.get_mut(usize::from(register.0)) {
            *place = value;
        }
    }

    fn note_new_sp(&mut self, program: &Program, sp: Term) {
        match sp.minus(self.sp(program)) {
            Some(..=0) => {}
            released => {
                let released = released.and_then(|bytes| bytes.try_into().ok()).unwrap_or(u16::MAX);
                self.argument_bytes = self.argument_bytes.saturating_sub(released);
                // Handwritten code keeps its way back in the red zone below the stack pointer.
                let leads_back = |value: Value| {
                    program.convention.has_red_zone && value.term().minus(program.sp()).is_some()
                };
                self.drop_stores(|slot, value| {
                    slot.minus(sp).is_some_and(|distance| distance < 0) && !leads_back(value)
                });
            }
        }
    }

    fn drop_stores(&mut self, is_dead: impl Fn(Term, Value) -> bool) {
        let mut kept = 0;
        for index in 0..self.stores().len() {
            if !is_dead(self.stores[index].0, self.stores[index].1) {
                self.stores[kept] = self.stores[index];
                kept += 1;
            }
        }
        self.store_count = kept as u8;
    }

    /// Keeps what is true of both.
    #[inline(never)]
    pub(super) fn merge(&mut self, other: &Self) {
        for (own, others) in self.registers.iter_mut().zip(other.registers) {
            if *own != others {
                *own = Value::Unknown;
            }
        }
        self.drop_stores(|slot, value| !other.stores().contains(&(slot, value)));
        self.anonymous_count = self.anonymous_count.max(other.anonymous_count);
        (self.flags, self.cases, self.holds) = (Flags::Unknown, 0, Condition::Other);
    }

    #[inline(never)]
    pub(super) fn move_sp(&mut self, program: &Program, bytes: i64) {
        self.set(program, program.cpu.sp, self.sp(program).plus(bytes).into());
    }

    /// Forgets the registers in `mask`.
    pub(super) fn clobber(&mut self, program: &Program, mut mask: RegisterSet) {
        while mask != 0 {
            self.set(program, Register(mask.trailing_zeros() as u8), Value::Unknown);
            mask &= mask - 1;
        }
    }

    #[inline(never)]
    fn address(&self, program: &Program, address: Address) -> Value {
        let base = address.base.map_or(Value::Constant(0), |base| self.get(base));
        let sum = match address.index {
            None => base,
            Some((index, 1)) => base.sum(self.get(index), program.word_bytes()),
            // Even a known index is the first of many, as in a loop.
            Some((_, stride)) => match base {
                Value::Constant(array) => Value::Element { stride, array },
                _ => Value::Unknown,
            },
        };
        sum.plus(address.displacement)
    }

    /// An address that is not read at once. It may be that of a case, from a table of distances.
    fn place(&self, program: &Program, address: Address, is_signed: bool) -> Value {
        let base = address.base.map_or(Value::Unknown, |base| self.get(base));
        match (base, address.index.map(|(index, scale)| (self.get(index), scale))) {
            (
                Value::Constant(base),
                Some((Value::Case { entries, origin: Origin::NONE, table }, scale)),
            ) if i64::from(entries.bytes) < program.word_bytes() && program.cpu.link.is_some() => {
                let entries =
                    Entries { is_signed: is_signed || entries.is_signed, scale, ..entries };
                Value::Case { entries, origin: Origin::NONE, table }.plus(base as i64)
            }
            _ => self.address(program, address),
        }
    }

    fn load(&self, program: &Program, address: Value, bytes: u8) -> Value {
        let is_word = i64::from(bytes) == program.word_bytes();
        match address {
            Value::Element { array, stride } if stride == bytes => Value::Case {
                entries: Entries::new(bytes, true),
                origin: Origin::NONE,
                table: program.cpu.wrap(array),
            },
            Value::Constant(slot) if is_word => Value::Slot(program.cpu.wrap(slot)),
            Value::Term(slot) if is_word => {
                let in_frame = slot.minus(Term::of(program.cpu.fp)).zip(self.fp_above_sp);
                let alias = in_frame
                    .map_or(slot, |(offset, above)| program.sp().plus(offset + i64::from(above)));
                let stored = self.stores().iter().find(|(at, _)| *at == slot || *at == alias);
                stored.map_or(slot.load().into(), |&(_, value)| value)
            }
            _ => Value::Unknown,
        }
    }

    pub(super) fn read(&self, program: &Program, operand: Operand) -> Value {
        match operand {
            Operand::Register(register) => self.get(register),
            Operand::Constant(value) => Value::Constant(program.cpu.wrap(value as u64)),
            Operand::Memory(address) => {
                self.load(program, self.address(program, address), program.word_bytes() as u8)
            }
            Operand::Address(address) => self.address(program, address),
            Operand::Opaque => Value::Unknown,
        }
    }

    /// Keeps a value only if a frame could depend on it. Reading a slot that was not kept yields
    /// its first contents: wrong, but no return address or saved register lies in such a slot.
    fn store(&mut self, program: &Program, slot: Term, value: Value) {
        let is_frame = |term: Term| {
            term.register().is_none_or(|base| {
                base == program.cpu.sp || (base == program.cpu.fp && !term.is_loaded())
            })
        };
        if slot == Term::UNKNOWN || !(is_frame(slot) || slot.minus(self.sp(program)).is_some()) {
            return;
        }
        self.drop_stores(|other, _| other == slot);
        let matters = match value {
            Value::Term(term) => {
                is_frame(term)
                    || term.register().map(Term::of) == Some(term)
                    || slot == self.sp(program)
            }
            Value::Constant(address) => {
                address >= 0x10000 && address < program.cpu.wrap(u64::MAX) - 0x10000
            }
            // Unoptimised code takes a computed goto's target through the stack.
            Value::Case { .. } => true,
            // `ret` may go through it.
            _ => {
                slot == self.sp(program) && slot.minus(program.sp()).is_some_and(|above| above >= 0)
            }
        };
        if matters {
            // The earliest stores are the saved registers; the latest may be a helper's return.
            let index = self.stores().len().min(MAX_STORES - 1);
            self.stores[index] = (slot, value);
            self.store_count = index as u8 + 1;
        }
    }

    /// The return address that a function would find if it began now.
    pub(super) fn return_address(&self, program: &Program) -> Value {
        let top = Operand::Memory(Address::at(program.cpu.sp, 0));
        self.read(program, program.cpu.link.map_or(top, Operand::Register))
    }

    /// Where the first value of `register` is now, if some register has it.
    pub(super) fn holder_of(&self, register: Register) -> Option<Register> {
        let first = Value::from(Term::of(register));
        self.registers.iter().position(|&value| value == first).map(|it| Register(it as u8))
    }

    /// Carries out one instruction's effects.
    pub(super) fn apply(&mut self, program: &Program, effects: &[Effect]) {
        let Some((&last, earlier)) = effects.split_last() else { return };
        let (to, expression) = match last {
            Effect::Set(to, expression) => (to, expression),
            Effect::Forget(registers) => {
                self.apply(program, earlier);
                return self.clobber(program, registers);
            }
            Effect::Compare(left, right) => {
                self.compare(program, left, right);
                return self.apply(program, earlier);
            }
        };
        let value = self.evaluate(program, expression);
        let slot = match to {
            Operand::Memory(address) => self.address(program, address).term(),
            _ => Term::UNKNOWN,
        };
        // The call stack holds what each effect has read until all have read theirs.
        if !earlier.is_empty() {
            self.apply(program, earlier);
        }
        match to {
            Operand::Register(register) => self.set(program, register, value),
            _ => self.store(program, slot, value),
        }
    }

    fn evaluate(&mut self, program: &Program, expression: Expression) -> Value {
        let word_bytes = program.word_bytes();
        let amount = |operand| self.read(program, operand).amount(word_bytes);
        match expression {
            Expression::Word(from) => self.read(program, from),
            Expression::Half(Operand::Memory(from)) => {
                self.load(program, self.address(program, from), 4)
            }
            Expression::Half(from) => match self.read(program, from) {
                kept @ (Value::Case { .. } | Value::Constant(..0x8000_0000)) => kept,
                _ => Value::Unknown,
            },
            Expression::Byte(address) => {
                self.cases = self.cases_behind(program, address).unwrap_or(self.cases);
                Value::Unknown
            }
            Expression::Entry(address, entries) => match address.base.map(|it| self.get(it)) {
                Some(Value::Constant(table)) => {
                    Value::Case { entries, origin: Origin::NONE, table }
                }
                _ => Value::Unknown,
            },
            Expression::AddressOf(address) => self.place(program, address, false),
            Expression::Extended(address, is_signed) => self.place(program, address, is_signed),
            Expression::WithField(register, low, field) => match self.get(register) {
                Value::Constant(value) => {
                    Value::Constant(value & !(0xffff << low) | u64::from(field) << low)
                }
                _ => Value::Unknown,
            },
            Expression::Or(left, bits) => match self.read(program, left) {
                Value::Constant(value) => Value::Constant(value | u64::from(bits)),
                // It only marks the instruction set.
                case @ Value::Case { .. } if bits == 1 => case,
                _ => Value::Unknown,
            },
            Expression::Add(left, right) => {
                self.read(program, left).sum(self.read(program, right), word_bytes)
            }
            Expression::Subtract(left, right) => {
                let difference =
                    self.read(program, left).difference(self.read(program, right), word_bytes);
                let is_address = matches!(difference, Value::Term(term) if !term.is_loaded());
                self.flags = if is_address { Flags::NoBorrow } else { Flags::Unknown };
                difference
            }
            Expression::And(left, mask) => match (amount(left), amount(mask)) {
                (_, Some(-1)) => self.read(program, left),
                (Some(value), Some(mask @ 0..)) => Value::Constant((value & mask) as u64),
                _ => Value::Unknown,
            },
            Expression::Not(from) => {
                amount(from).map_or(Value::Unknown, |value| Value::Constant(!value as u64))
            }
            Expression::Shifted(bits @ (2 | 3)) => Value::Element { stride: 1 << bits, array: 0 },
            Expression::Borrow if matches!(self.flags, Flags::NoBorrow) => Value::Constant(0),
            Expression::Shifted(_) | Expression::Borrow => Value::Unknown,
        }
    }

    /// MSVC checks the range of a sparse switch, and then looks its case up in a table of bytes that
    /// lies among the code. The jump table has only as many entries as those bytes name.
    #[inline(never)]
    fn cases_behind(&self, program: &Program, address: Address) -> Option<u16> {
        let base = match (address.base, address.index) {
            _ if self.cases == 0 => return None,
            (Some(_), None) => 0,
            (Some(base), Some(_)) => self.get(base).amount(program.word_bytes())?,
            (None, _) => return None,
        };
        let table = program.cpu.wrap(base.wrapping_add(address.displacement) as u64);
        let entries = if program.may_be_code(table) { 0..self.cases } else { 0..0 };
        let entry = |index: u16| program.memory().array(table.wrapping_add(index.into()));
        entries.map_while(entry).map(|[case]| u16::from(case) + 1).max()
    }

    fn compare(&mut self, program: &Program, left: Operand, right: Operand) {
        let sp = Operand::Register(program.cpu.sp);
        self.holds = Condition::Other;
        self.flags = match (left, right) {
            (_, Operand::Constant(bound)) => {
                bound.try_into().map_or(Flags::Unknown, Flags::ComparedWith)
            }
            (_, Operand::Register(limit)) if left == sp => Flags::SpComparedWith(limit),
            (Operand::Register(limit), _) if right == sp => Flags::SpComparedWith(limit),
            _ => Flags::Unknown,
        };
    }

    /// Takes in what follows from a branch's `condition` being true.
    pub(super) fn assume(&mut self, program: &Program, condition: Condition) {
        self.cases = match (self.flags, condition) {
            (Flags::ComparedWith(last), Condition::BelowOrEqual) => last.saturating_add(1),
            (Flags::ComparedWith(count), Condition::Below) => count,
            _ => 0,
        };
        if let (Flags::SpComparedWith(limit), Condition::Equal) = (self.flags, condition) {
            self.set(program, program.cpu.sp, self.get(limit));
        }
        self.flags = Flags::Unknown;
    }
}

/// Whether `term` is the first value of a callee-saved register.
pub(super) fn is_saved_register(program: &Program, term: Term) -> bool {
    term.register().is_some_and(|register| {
        term == Term::of(register) && program.callee_saved().any(|saved| saved == register)
    })
}
