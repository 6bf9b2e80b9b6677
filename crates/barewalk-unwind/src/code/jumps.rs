//! Where a jump leads: within the function, through a table, or out of it.

use super::{
    Machine,
    path::{Next, Path},
    search::{Exit, Flow, Purpose, Search, distance},
    switch::Cases,
    value::{Origin, Value},
};
use crate::{evidence::Assumptions, instruction::Entries, term::Term};

const ODD_ENTRY_WEIGHT: u8 = 4;
/// A table has most likely ended before so many.
const MAX_ODD_ENTRIES: u8 = 2;

impl Search {
    pub(super) fn jump(
        &mut self,
        machine: &mut Machine,
        target: Value,
        is_tail_call: bool,
    ) -> Flow {
        let program = machine.program;
        match target {
            Value::Constant(address) if program.may_be_code(address) => {
                self.enter(machine, address)
            }
            Value::Slot(slot) => {
                // Only a callee's own code tells what it pops.
                let must_follow =
                    self.purpose != Purpose::Leave || program.convention.popping.is_some();
                match program.word(slot).filter(|&code| must_follow && program.may_be_code(code)) {
                    Some(code) if self.purpose == Purpose::Leave => {
                        // Should the callee never return, this is still a tail call.
                        self.put_off(machine, &Path { pc: code, next: Next::Block, ..self.path });
                        Flow::Exit(Exit::Jump)
                    }
                    Some(code) if program.is_readable(code) => {
                        if let Purpose::Reach(_) = self.purpose {
                            self.note_pointer(program, slot);
                        }
                        self.enter(machine, code)
                    }
                    _ => Flow::Exit(Exit::Jump),
                }
            }
            Value::Case { entries, origin, table } => self.switch(machine, table, origin, entries),
            // A table of branches, or an unrolled loop.
            Value::Element { stride, array } if program.may_be_code(array) => {
                let entries = Entries { bytes: 0, is_signed: false, scale: stride };
                self.switch(machine, program.cpu.unmarked(array), Origin::TABLE, entries)
            }
            Value::Sum | Value::Constant(_) => self.give_up(),
            Value::Term(term) if program.cpu.link.is_none() && self.was_popped(machine, term) => {
                self.return_to(machine, target, Term::UNKNOWN, 0)
            }
            // With no return address in the link register, a jump is no tail call.
            Value::Term(term)
                if program.cpu.link.is_some()
                    && (term == program.first_return_address()
                        || (self.path.state.return_address(program) == Value::Stale
                            && self.was_released(machine, term))) =>
            {
                self.return_to(machine, target, self.path.state.sp(program), 0)
            }
            _ => {
                let has_released =
                    self.path.state.sp(program).minus(program.sp()).is_none_or(|bytes| bytes > 0);
                let state = &self.path.state;
                let has_restored = program.callee_saved().any(|it| {
                    state.get(it).term().slot().is_some_and(|slot| {
                        slot.minus(state.sp(program)) == Some(-program.word_bytes())
                    })
                });
                let has_restored = has_restored
                    || (program.cpu.link.is_some()
                        && self.was_released(machine, state.return_address(program).term()));
                if self.purpose == Purpose::Leave && !is_tail_call && !has_restored {
                    self.path.assume(if has_released {
                        Assumptions::WAS_EPILOGUE
                    } else {
                        Assumptions::TAIL_CALL
                    });
                }
                Flow::Exit(Exit::Jump)
            }
        }
    }

    /// Whether `value` came from a part of the stack that the path has given up.
    fn was_released(&self, machine: &Machine, value: Term) -> bool {
        let sp = self.path.state.sp(machine.program);
        value.slot().and_then(|slot| slot.minus(sp)).is_some_and(|bytes| bytes < 0)
    }

    /// Whether `value` came from the stack, below where the stack pointer now is.
    fn was_popped(&self, machine: &Machine, value: Term) -> bool {
        let program = machine.program;
        let Some(slot) =
            value.slot().filter(|slot| slot.minus(program.sp()).is_some_and(|bytes| bytes >= 0))
        else {
            return false;
        };
        let is_own_return_address = self.purpose != Purpose::Leave && slot == program.sp();
        is_own_return_address
            || slot.minus(self.path.state.sp(program)) == Some(-program.word_bytes())
    }

    pub(super) fn switch(
        &mut self,
        machine: &mut Machine,
        table: u64,
        origin: Origin,
        entries: Entries,
    ) -> Flow {
        let cases = Cases::new(table, origin, entries, self.path.state.cases);
        let (program, jump) = (machine.program, self.path.pc);
        if { cases }.take(program, jump).is_none() {
            // An array of function pointers that is not at hand.
            self.path.assume(Assumptions::TAIL_CALL);
            return Flow::Exit(Exit::Jump);
        }
        // An array of functions may have gaps, so its end is not known.
        if self.path.state.cases == 0
            && entries.bytes as i64 == program.word_bytes()
            && origin == Origin::NONE
        {
            self.is_complete &= self.path.state.sp(program) != program.sp();
        }
        // Try the case nearest to the goal before the others.
        if let Purpose::Reach(goal) = self.purpose {
            let mut rest = cases;
            let all = core::iter::from_fn(|| {
                let case = (rest.may_overrun(), rest.take(program, jump)?);
                (rest.odd_entries < MAX_ODD_ENTRIES).then_some(case)
            });
            if let Some((may_overrun, pc)) =
                all.min_by_key(|&(_, target)| distance(target, goal.inside()))
            {
                let mut nearest = Path { pc, next: Next::Block, ..self.path };
                if may_overrun {
                    nearest.assume(Assumptions::CASE_IN_TABLE);
                }
                self.put_off(machine, &nearest);
                return self.put_off_current(machine, Next::Cases(cases));
            }
        }
        self.next_case(machine, cases)
    }

    pub(super) fn next_case(&mut self, machine: &mut Machine, mut cases: Cases) -> Flow {
        let before = cases;
        let Some(target) = cases.take(machine.program, self.path.pc) else { return Flow::End };
        let is_odd = cases.odd_entries != before.odd_entries;
        self.path.weight = self.path.weight.saturating_add(u8::from(is_odd) * ODD_ENTRY_WEIGHT);
        let mut rest = Path { next: Next::Cases(cases), ..self.path };
        if cases.may_overrun() && !before.may_overrun() {
            rest.assume(Assumptions::CASE_IN_TABLE);
        }
        self.put_off(machine, &rest);
        if is_odd {
            self.path.pc = target;
            return self.put_off_current(machine, Next::Block);
        }
        self.enter(machine, target)
    }
}
