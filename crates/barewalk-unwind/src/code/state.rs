//! The registers and stack slots along one path, and what instructions do to them.

use super::{
    Address, Condition, Op, Operand,
    value::{Origin, Value},
};
use crate::{Arch, Register, program::Program, term::Term};

pub(super) const REGISTERS: usize = 16;
/// Room for every callee-saved register, and for a few pointers besides.
const MAX_STORES: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct State {
    registers: [Value; REGISTERS],
    /// The stack slots written on this path whose contents may matter later.
    stores: [(Term, Value); MAX_STORES],
    store_count: u8,
    anonymous_count: u8,
    flags: Flags,
    /// How many cases the last branch left possible; 0 if it was no range check.
    pub(super) cases: u16,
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
        registers: [Value::Unknown; REGISTERS],
        stores: [(Term::UNKNOWN, Value::Unknown); MAX_STORES],
        store_count: 0,
        anonymous_count: 0,
        flags: Flags::Unknown,
        cases: 0,
        argument_bytes: 0,
        fp_above_sp: None,
    };

    /// Every register holds its own first value.
    pub(super) fn initial() -> Self {
        Self {
            registers: core::array::from_fn(|number| Term::of(Register(number as u8)).into()),
            ..Self::EMPTY
        }
    }

    pub(super) fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register.0) % REGISTERS]
    }

    pub(super) fn sp(&self, program: &Program) -> Term {
        self.get(program.arch.sp()).term()
    }

    pub(super) fn is_untouched(&self, register: Register) -> bool {
        self.get(register) == Term::of(register).into()
    }

    pub(super) fn stores(&self) -> &[(Term, Value)] {
        &self.stores[..usize::from(self.store_count).min(MAX_STORES)]
    }

    pub(super) fn set(&mut self, program: &Program, register: Register, mut value: Value) {
        if register == program.arch.sp() {
            if !matches!(value, Value::Term(_)) {
                self.anonymous_count = self.anonymous_count.wrapping_add(1);
                value = Term::anonymous(self.anonymous_count).into();
            }
            self.note_new_sp(program, value.term());
        } else if let Value::Constant(constant) = &mut value {
            *constant = program.arch.wrap(*constant);
        }
        self.registers[usize::from(register.0) % REGISTERS] = value;
    }

    fn note_new_sp(&mut self, program: &Program, sp: Term) {
        match sp.minus(self.sp(program)) {
            Some(..=0) => {}
            released => {
                let released = released.and_then(|bytes| bytes.try_into().ok()).unwrap_or(u16::MAX);
                self.argument_bytes = self.argument_bytes.saturating_sub(released);
                // Handwritten code keeps its way back in the red zone below the stack pointer.
                let leads_back = |value: Value| {
                    program.arch == Arch::X86_64 && value.term().minus(program.sp()).is_some()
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

    pub(super) fn move_sp(&mut self, program: &Program, bytes: i64) {
        self.set(program, program.arch.sp(), self.sp(program).plus(bytes).into());
    }

    /// Forgets the registers in `mask`.
    pub(super) fn clobber(&mut self, program: &Program, mut mask: u16) {
        while mask != 0 {
            self.set(program, Register(mask.trailing_zeros() as u8), Value::Unknown);
            mask &= mask - 1;
        }
    }

    fn address(&self, program: &Program, address: Address) -> Value {
        let base = address.base.map_or(Value::Constant(0), |base| self.get(base));
        let sum = match address.index {
            None => base,
            Some((index, 1)) => base.sum(self.get(index), program.word_bytes()),
            // Even a known index is the first of many, as in a loop.
            Some(_) => match base {
                Value::Constant(array) => Value::Element(array),
                _ => Value::Unknown,
            },
        };
        sum.plus(address.displacement)
    }

    fn load(&self, program: &Program, address: Value, bytes: u8) -> Value {
        let is_word = i64::from(bytes) == program.word_bytes();
        match address {
            Value::Element(table) => Value::Case {
                entry_bytes: bytes,
                origin: Origin::NONE,
                table: program.arch.wrap(table),
            },
            Value::Constant(slot) if is_word => Value::Slot(program.arch.wrap(slot)),
            Value::Term(slot) if is_word => {
                let in_frame = slot.minus(Term::of(program.arch.fp())).zip(self.fp_above_sp);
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
            Operand::Constant(value) => Value::Constant(program.arch.wrap(value as u64)),
            Operand::Memory(address) => {
                self.load(program, self.address(program, address), program.word_bytes() as u8)
            }
            Operand::Opaque => Value::Unknown,
        }
    }

    fn write(&mut self, program: &Program, operand: Operand, value: Value) {
        match operand {
            Operand::Register(register) => self.set(program, register, value),
            Operand::Memory(address) => {
                self.store(program, self.address(program, address).term(), value)
            }
            Operand::Constant(_) | Operand::Opaque => {}
        }
    }

    /// Keeps a value only if a frame could depend on it. Reading a slot that was not kept yields
    /// its first contents: wrong, but no return address or saved register lies in such a slot.
    fn store(&mut self, program: &Program, slot: Term, value: Value) {
        let is_frame = |term: Term| {
            term.register().is_none_or(|base| {
                base == program.arch.sp() || (base == program.arch.fp() && !term.is_loaded())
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
                address >= 0x10000 && address < program.arch.wrap(u64::MAX) - 0x10000
            }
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

    pub(super) fn push(&mut self, program: &Program, value: Value) {
        self.move_sp(program, -program.word_bytes());
        self.store(program, self.sp(program), value);
    }

    pub(super) fn pop(&mut self, program: &Program) -> Value {
        let value = self.load(program, self.sp(program).into(), program.word_bytes() as u8);
        self.move_sp(program, program.word_bytes());
        value
    }

    /// Runs an instruction that passes control to the next one.
    pub(super) fn execute(&mut self, program: &Program, op: Op) {
        let (sp, fp, word_bytes) = (program.arch.sp(), program.arch.fp(), program.word_bytes());
        match op {
            Op::Move(to, from) => self.write(program, to, self.read(program, from)),
            Op::LoadHalf(to, from) => {
                self.set(program, to, self.load(program, self.address(program, from), 4))
            }
            Op::Extend(to, from) => {
                let kept =
                    matches!(self.get(from), Value::Case { .. } | Value::Constant(..0x8000_0000));
                self.set(program, to, if kept { self.get(from) } else { Value::Unknown });
            }
            Op::Lea(to, from) => self.set(program, to, self.address(program, from)),
            Op::Add(to, from) => {
                let sum = self.read(program, to).sum(self.read(program, from), word_bytes);
                self.write(program, to, sum);
            }
            Op::Subtract(to, from) => self.subtract(program, to, from),
            Op::And(to, from) => self.and(program, to, from),
            Op::Not(to) => {
                let inverse =
                    self.get(to).amount(word_bytes).map(|value| Value::Constant(!value as u64));
                self.set(program, to, inverse.unwrap_or(Value::Unknown));
            }
            Op::Shift(to, bits) => {
                self.set(
                    program,
                    to,
                    if matches!(bits, 2 | 3) { Value::Element(0) } else { Value::Unknown },
                );
            }
            Op::Borrow(to) => {
                let is_zero = matches!(self.flags, Flags::NoBorrow);
                self.set(program, to, if is_zero { Value::Constant(0) } else { Value::Unknown });
            }
            Op::Exchange(register, other) => {
                let (first, second) = (self.get(register), self.read(program, other));
                self.write(program, other, first);
                self.set(program, register, second);
            }
            Op::Compare(left, right) => {
                self.flags = match (left, right) {
                    (_, Operand::Constant(bound)) => {
                        bound.try_into().map_or(Flags::Unknown, Flags::ComparedWith)
                    }
                    (Operand::Register(a), Operand::Register(b)) if a == sp => {
                        Flags::SpComparedWith(b)
                    }
                    (Operand::Register(a), Operand::Register(b)) if b == sp => {
                        Flags::SpComparedWith(a)
                    }
                    _ => Flags::Unknown,
                };
            }
            Op::Push(from) => {
                self.push(program, self.read(program, from));
                self.argument_bytes = self.argument_bytes.saturating_add(word_bytes as u16);
            }
            Op::Pop(to) => {
                let value = self.pop(program);
                self.write(program, to, value);
            }
            Op::PushAll => (0..8).for_each(|number| self.push(program, self.get(Register(number)))),
            Op::PopAll => {
                for register in (0..8).rev().map(Register) {
                    let value = self.pop(program);
                    if register != sp {
                        self.set(program, register, value);
                    }
                }
            }
            Op::Enter(bytes) => {
                self.push(program, self.get(fp));
                self.set(program, fp, self.get(sp));
                self.move_sp(program, -i64::from(bytes));
            }
            Op::Leave => {
                self.set(program, sp, self.get(fp));
                let saved = self.pop(program);
                self.set(program, fp, saved);
            }
            // The result, and what `syscall` overwrites.
            Op::SystemCall => {
                self.clobber(program, if word_bytes == 4 { 1 } else { 0b1000_0000_0011 })
            }
            Op::Other(written) => self.clobber(program, written),
            Op::Nop
            | Op::Trap
            | Op::Breakpoint
            | Op::Call(_)
            | Op::Jump(_)
            | Op::Branch(..)
            | Op::Return(_) => {}
        }
    }

    fn subtract(&mut self, program: &Program, to: Operand, from: Operand) {
        let (minuend, subtrahend) = (self.read(program, to), self.read(program, from));
        let difference = match subtrahend.amount(program.word_bytes()) {
            Some(amount) => minuend.plus(amount.wrapping_neg()),
            None => minuend
                .term()
                .minus(subtrahend.term())
                .map_or(Value::Sum, |bytes| Value::Constant(bytes as u64)),
        };
        let is_address = matches!(difference, Value::Term(term) if !term.is_loaded());
        self.flags = if is_address { Flags::NoBorrow } else { Flags::Unknown };
        self.write(program, to, difference);
    }

    fn and(&mut self, program: &Program, to: Register, mask: Operand) {
        let word_bytes = program.word_bytes();
        let mask = self.read(program, mask).amount(word_bytes);
        let result = match (self.get(to).amount(word_bytes), mask) {
            (_, Some(-1)) => self.get(to),
            (Some(value), Some(mask @ 0..)) => Value::Constant((value & mask) as u64),
            _ => Value::Unknown,
        };

        self.set(program, to, result);
    }

    /// Takes in what follows from a branch's `condition` being true.
    pub(super) fn assume(&mut self, program: &Program, condition: Condition) {
        self.cases = match (self.flags, condition) {
            (Flags::ComparedWith(last), Condition::BelowOrEqual) => last.saturating_add(1),
            (Flags::ComparedWith(count), Condition::Below) => count,
            _ => 0,
        };
        if let (Flags::SpComparedWith(limit), Condition::Equal) = (self.flags, condition) {
            self.set(program, program.arch.sp(), self.get(limit));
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
