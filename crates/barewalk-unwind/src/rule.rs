//! The one form to which tables and machine code are lowered, and how it is applied.

use core::fmt;

use crate::{
    Arch, Method, Os, Register,
    cpu::MAX_REGISTERS,
    position::{Pc, Position, Step},
    program::Program,
    term::{Lack, Term},
};

const MAX_CALLEE_SAVED: usize = 11;

/// Where a frame keeps its caller's stack pointer, return address and saved registers.
///
/// A rule holds no stack contents, so it serves every frame that stands at the same instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub(crate) method: Method,
    /// The caller's stack pointer at its call: DWARF's canonical frame address.
    pub(crate) cfa: Term,
    /// Unknown in a thread's first frame.
    pub(crate) return_address: Term,
    /// The caller's values, in the order of [`Program::callee_saved`].
    pub(crate) saved: [Term; MAX_CALLEE_SAVED],
    pub(crate) ending: Ending,
    /// How far before the pc its function begins, if that is known.
    pub(crate) bytes_from_entry: Option<i32>,
}

/// What a function does to its caller's stack pointer as it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Ending {
    Unknown,
    /// It returns, and removes so many bytes of arguments.
    Pops(u16),
    /// It rebuilds the caller's frame, and the rule gives the registers after the return.
    Rebuilt,
    /// It rebuilds the caller's frame, and the stack pointer after the return is unknown.
    Lost,
}

impl Rule {
    pub(crate) const EMPTY: Self = Self {
        method: Method::Context,
        cfa: Term::UNKNOWN,
        return_address: Term::UNKNOWN,
        saved: [Term::UNKNOWN; MAX_CALLEE_SAVED],
        ending: Ending::Unknown,
        bytes_from_entry: None,
    };
    /// Stands for a table entry that fits no rule, and has to be evaluated for each frame.
    pub(crate) const EVALUATED: Self = Self { ending: Ending::Lost, ..Self::EMPTY };

    /// The rule of a function that has done nothing yet.
    #[inline(never)]
    pub(crate) fn at_entry(program: &Program) -> Self {
        let cfa = program.sp().plus(program.call_bytes());
        Self::new(program, Method::Code, cfa, program.first_return_address(), Term::of)
    }

    pub(crate) fn entered_at(self, entry: u64, pc: Pc) -> Self {
        Self { bytes_from_entry: (pc.address().wrapping_sub(entry) as i64).try_into().ok(), ..self }
    }

    pub(crate) fn entry(&self, pc: u64) -> Option<u64> {
        self.bytes_from_entry.map(|bytes| pc.wrapping_sub(i64::from(bytes) as u64))
    }

    /// A rule whose saved registers are `place(register)`.
    pub(crate) fn new(
        program: &Program,
        method: Method,
        cfa: Term,
        return_address: Term,
        mut place: impl FnMut(Register) -> Term,
    ) -> Self {
        let mut rule = Self { method, cfa, return_address, ..Self::EMPTY };
        for (term, register) in rule.saved.iter_mut().zip(program.callee_saved()) {
            *term = place(register);
        }
        rule
    }

    /// A table's rule, in which the caller's registers are `saved(name)`.
    pub fn stated(
        os: Os,
        arch: Arch,
        cfa: Term,
        return_address: Term,
        saved: &dyn Fn(&str) -> Term,
    ) -> Self {
        let mut rule = Self { method: Method::Table, cfa, return_address, ..Self::EMPTY };
        for (term, &number) in rule.saved.iter_mut().zip(arch.cpu().convention(os).callee_saved) {
            *term = saved(arch.register_names()[usize::from(number)]);
        }
        rule
    }

    /// The rule of a frame whose call pushed its return address at `slot`.
    pub(crate) fn through(
        program: &Program,
        method: Method,
        slot: Term,
        place: impl FnMut(Register) -> Term,
    ) -> Self {
        Self::new(program, method, slot.plus(program.word_bytes()), slot.load(), place)
    }

    /// Whether the two differ in nothing but their entry.
    #[inline(never)]
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        *self == Self { bytes_from_entry: self.bytes_from_entry, ..*other }
    }

    pub(crate) fn is_outermost(&self) -> bool {
        self.return_address == Term::UNKNOWN
    }

    pub(crate) fn reads(&self, register: Register) -> bool {
        let mut terms = [&self.cfa, &self.return_address].into_iter().chain(&self.saved);
        terms.any(|term| term.register() == Some(register))
    }

    pub(crate) fn loses_registers(&self, program: &Program) -> bool {
        self.saved.iter().zip(program.callee_saved()).any(|(&term, _)| term == Term::UNKNOWN)
    }

    /// The caller's frame pointer, which every CPU lists first among the callee-saved.
    pub(crate) fn caller_fp(&self) -> Term {
        self.saved[0]
    }

    /// How far the caller's frame pointer lies from the return address, if both are in the frame.
    #[inline(never)]
    pub(crate) fn fp_from_return_address(&self) -> Option<i64> {
        self.caller_fp().slot()?.minus(self.return_address.slot()?)
    }

    pub(crate) fn apply(&self, program: &Program, position: &Position) -> Result<Step, Lack> {
        let mut corrected;
        let mut registers = &position.registers;
        let is_from_stack = matches!(self.method, Method::FramePointer | Method::Scan);
        if !position.sp_is_exact && !is_from_stack {
            corrected = position.registers;
            corrected.set(program.arch.sp(), self.sp_by_frame_record(program, position)?);
            registers = &corrected;
        }
        let value = |term: Term| term.evaluate(program, registers);
        let return_address = program.strip_signature(value(self.return_address)?);
        let mut caller = position.caller(return_address, value(self.cfa)?);
        for (&term, register) in self.saved.iter().zip(program.callee_saved()) {
            if let Ok(saved) = value(term) {
                caller.registers.set(register, saved);
            }
        }
        let link = program.cpu.link.filter(|_| matches!(position.pc, Pc::Interrupted(_)));
        if link.is_some() {
            let kept = program.scratch_registers();
            let numbers = (0..MAX_REGISTERS as u8).filter(|number| kept >> number & 1 == 1);
            numbers.for_each(|number| caller.copy_register(Register(number), position));
        }
        caller.is_chained = self.method == Method::FramePointer;
        caller.sp_is_exact = !is_from_stack || program.cpu.saves_link_on_top;
        caller.callee = Some((position.pc, self.ending));
        if self.ending == Ending::Rebuilt {
            caller.pc = Pc::Interrupted(return_address);
        }
        let slot_of = |term: Term| value(term.slot()?).ok();
        // While the link register and a slot both hold it, a rule may name either.
        let is_in_link = link
            .and_then(|link| registers.get(link))
            .is_some_and(|value| program.strip_signature(value) == return_address);
        let slot = slot_of(self.return_address).filter(|_| !is_in_link);
        let frame = match program.cpu.link {
            Some(_) => {
                let record = slot_of(self.caller_fp()).filter(|&at| position.fp() == Some(at));
                record.or(registers.sp())
            }
            None => slot.map(|slot| program.words_from(slot, -1)),
        };
        Ok(Step { caller, frame, slot, method: self.method, is_proved: true, rule: Some(*self) })
    }

    /// A function that saves the frame pointer points it at that place, which ties it to `sp`.
    fn sp_by_frame_record(&self, program: &Program, position: &Position) -> Result<u64, Lack> {
        if self.cfa.register() != Some(program.arch.sp()) {
            return Ok(position.sp());
        }
        let above_sp = self.caller_fp().slot().and_then(|slot| slot.minus(program.sp()));
        let (fp, above_sp) = position.fp().zip(above_sp).ok_or(Lack::Register)?;
        Ok(fp.wrapping_sub(above_sp as u64))
    }

    pub(crate) fn display(&self, program: &Program) -> impl fmt::Display {
        fmt::from_fn(move |out| {
            let arch = program.arch;
            if self.is_outermost() {
                return out.write_str(if *self == Self::EVALUATED {
                    "a DWARF expression"
                } else {
                    "no caller"
                });
            }
            write!(out, "return address = {}", self.return_address.display(arch))?;
            write!(out, ", caller's sp = {}", self.cfa.display(arch))?;
            for (&term, register) in self.saved.iter().zip(program.callee_saved()) {
                if term != Term::of(register) {
                    write!(out, ", {} = {}", Term::of(register).display(arch), term.display(arch))?;
                }
            }
            Ok(())
        })
    }
}
