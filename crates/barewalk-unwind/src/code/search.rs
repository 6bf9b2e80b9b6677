//! Follows the paths from one instruction, best first, and reports where they leave the function.

use super::{
    Machine,
    path::{Next, Path},
    summary::Sight,
    value::Value,
    workspace::{Entry, Lane},
};
use crate::{
    instruction::{Instruction, Transfer},
    position::Pc,
    program::Program,
    term::Term,
};

/// Beyond so many calls a search goes deep rather than wide, so as to get out of large functions.
pub(super) const MAX_COUNTED_CALLS: u8 = 3;

/// What a search is for, which sets its order and its budget.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// From somewhere in a function to a return, by the fewest calls.
    Leave,
    /// From a callee's entry to a return.
    Summarize,
    /// From a function's entry to this place.
    Reach(Pc),
    /// From a supposed entry to a return.
    Validate,
}

/// How a path ended. The search's `path` holds the state at that moment.
#[derive(Clone, Copy)]
pub(super) enum Exit {
    /// The function returned to `target`, with the stack pointer at `cfa` before it removed any
    /// arguments. That is unknown where it returned by a jump.
    Return { target: Value, cfa: Term, pops: u16 },
    /// It jumped to unknown code, which may be a tail call.
    Jump,
    /// It stands at the goal: before the call, if the goal is a return address.
    Goal,
}

pub(super) struct Search {
    pub(super) path: Path,
    pub(super) lane: Lane,
    pub(super) purpose: Purpose,
    /// False once a path was dropped for another reason than that it cannot run.
    pub(super) is_complete: bool,
    /// Whether some path raised the stack pointer above its value at the function's entry.
    pub(super) has_overpopped: bool,
    pub(super) has_met_system_call: bool,
    pub(super) has_met_call_or_trap: bool,
    pub(super) has_read_import: bool,
    pub(super) sight: Sight,
    /// Whether it also follows exceptions into their handlers.
    pub(super) enters_handlers: bool,
    /// The stack pointer at the first call that a validation meets.
    pub(super) validated_call_sp: Option<Term>,
    is_running: bool,
    budget: u32,
    /// The budget that coming closer to the goal than ever before restores.
    patience: u32,
    closest: u64,
}

/// What becomes of the current path after an instruction.
pub(super) enum Flow {
    Continue,
    End,
    Exit(Exit),
}

impl Search {
    #[inline(never)]
    pub(super) fn new(
        machine: &mut Machine,
        outer: Option<Lane>,
        purpose: Purpose,
        start: u64,
    ) -> Self {
        let (paths, budget) = match purpose {
            Purpose::Leave => (96, 100_000),
            Purpose::Summarize | Purpose::Validate => (48, 3_000),
            Purpose::Reach(_) => (128, 6_000),
        };
        Self {
            path: Path::at(start),
            lane: machine.open_lane(outer, paths),
            purpose,
            is_complete: true,
            has_overpopped: false,
            has_met_system_call: false,
            has_met_call_or_trap: false,
            has_read_import: false,
            enters_handlers: false,
            sight: Sight::FULL,
            validated_call_sp: None,
            is_running: true,
            budget,
            patience: budget,
            closest: u64::MAX,
        }
    }

    pub(super) fn limit_to(&mut self, instructions: u32) {
        (self.budget, self.patience) = (instructions, instructions);
    }

    /// Goes on with the current path after an exit, or gives it up before the first.
    pub(super) fn set_running(&mut self, is_running: bool) {
        self.is_running = is_running;
    }

    pub(super) fn next_exit(&mut self, machine: &mut Machine) -> Option<Exit> {
        loop {
            if self.budget == 0 || !machine.spend(1) {
                self.is_complete = false;
                return None;
            }
            self.budget -= 1;
            let flow = if self.is_running {
                self.step(machine)
            } else if machine.take_up(self.lane, &mut self.path) {
                self.resume(machine)
            } else {
                return None;
            };
            self.is_running = matches!(flow, Flow::Continue);
            if let Flow::Exit(exit) = flow {
                return Some(exit);
            }
        }
    }

    /// Lower is better.
    #[inline(never)]
    fn rank(&self, path: &Path) -> u64 {
        let within_weight = match self.purpose {
            Purpose::Reach(goal) => distance(path.pc, goal.inside()),
            // The budget falls as the search goes on, so the latest path comes first.
            _ => u64::from(path.calls.min(MAX_COUNTED_CALLS)) << 32 | u64::from(self.budget),
        };
        // When reaching, unknown callees are too common to go round.
        let weight = match self.purpose {
            Purpose::Reach(_) if path.assumptions.are_safe() => 0,
            _ => path.weight,
        };
        u64::from(weight) << 48 | within_weight.min((1 << 48) - 1)
    }

    #[inline(never)]
    pub(super) fn put_off(&mut self, machine: &mut Machine, path: &Path) {
        self.is_complete &= machine.put_off(self.lane, path, self.rank(path));
    }

    #[inline(never)]
    pub(super) fn put_off_current(&mut self, machine: &mut Machine, next: Next) -> Flow {
        self.path.next = next;
        self.is_complete &= machine.put_off(self.lane, &self.path, self.rank(&self.path));
        Flow::End
    }

    fn resume(&mut self, machine: &mut Machine) -> Flow {
        match self.path.next {
            Next::Block | Next::Merged => self.enter(machine, self.path.pc),
            Next::Call => match machine.decode(self.path.pc) {
                Some(Instruction { transfer: Transfer::Call(callee), length, .. }) => {
                    self.call(machine, callee, length)
                }
                _ => Flow::End,
            },
            Next::Handlers { is_reached } => self.next_handler(machine, is_reached),
            Next::Cases(cases) => self.next_case(machine, cases),
        }
    }

    /// Moves to the block at `address`, unless a like path has been there.
    pub(super) fn enter(&mut self, machine: &mut Machine, address: u64) -> Flow {
        self.path.pc = address;
        if let Purpose::Reach(goal) = self.purpose
            && goal.inside().checked_sub(address).is_some_and(|bytes| bytes < self.closest)
        {
            (self.closest, self.budget) = (goal.inside() - address, self.budget.max(self.patience));
        }
        let sp = self.path.state.sp(machine.program);
        // After an alloca the stack pointer's offset says nothing about the frame.
        let variant = sp.register().map_or(1, |_| sp.offset() as u16);
        // A tail call begins another frame, with handlers of its own.
        if self.enters_handlers && sp == machine.program.sp() {
            self.path.first_call_sp = Term::UNKNOWN;
        }
        match machine.visit(self.lane, address ^ self.path.helper_return << 12, variant) {
            Entry::First => Flow::Continue,
            Entry::Again => Flow::End,
            Entry::NoRoom => self.give_up(),
        }
    }

    /// Notes that a target was read at `pointer`. Any but an import's may have changed since.
    pub(super) fn note_pointer(&mut self, program: &Program, pointer: u64) {
        let is_import = || {
            program
                .module(pointer)
                .is_some_and(|it| it.image.is_bound_by_loader(program.memory(), pointer))
        };
        self.has_read_import = true;
        self.is_complete = self.is_complete && (self.sight == Sight::NONE || is_import());
    }

    pub(super) fn give_up(&mut self) -> Flow {
        self.is_complete = false;
        Flow::End
    }
}

/// How far `address` is from `goal`. Code mostly runs upwards, so being past it counts for more.
pub(super) fn distance(address: u64, goal: u64) -> u64 {
    goal.checked_sub(address).unwrap_or_else(|| (address - goal).saturating_mul(8))
}
