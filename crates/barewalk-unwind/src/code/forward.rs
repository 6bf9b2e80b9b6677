//! The forward proof: follow the code from the pc to a return, which shows where the return
//! address lies.

use super::{
    Derived, Machine, calls,
    path::doubt,
    search::{Exit, Flow, MAX_COUNTED_CALLS, Purpose, Search},
    summary::Summary,
    value::Value,
};
use crate::{
    Arch, Method, Rule,
    call_site::Site,
    instruction::{Instruction, Transfer},
    position::{Pc, Position},
    program::Program,
    rule::Ending,
    term::Term,
};

pub(super) struct Forward {
    pub(super) search: Search,
}

impl Forward {
    /// `callee` is the frame that was called from `pc`, as far as it is known.
    fn new(machine: &mut Machine, pc: Pc, callee: Option<(Pc, Ending)>) -> Self {
        let program = machine.program;
        let ending = callee.map_or(Ending::Unknown, |(_, ending)| ending);
        let mut summary = Summary::UNKNOWN;
        if let (Pc::Return(_), Some((callee_pc, Ending::Unknown)), Arch::X86) =
            (pc, callee, program.arch)
        {
            summary = Summary::Returns {
                pops: pops_from(machine, callee_pc),
                preserved: 0,
                doubt: doubt::UNKNOWN_CALLEE,
            };
        }
        let mut search = Search::new(machine, None, Purpose::Leave, pc.address());
        if let (
            Pc::Interrupted(address),
            Some(Instruction { transfer: Transfer::Breakpoint, length, .. }),
        ) = (pc, machine.decode(pc.address()))
        {
            search.path.pc = address.wrapping_add(length.into());
            // Compilers also use it as a trap, with another function behind it.
            search.path.add_doubt(doubt::UNKNOWN_CALLEE);
        }
        if let Pc::Return(end) = pc {
            let called = match (ending, Site::before(program, end)) {
                (Ending::Unknown, Site::Call { target }) => {
                    search.summary_of(machine, Some(target))
                }
                _ => Summary::UNKNOWN,
            };
            summary = match (ending, called) {
                (Ending::Pops(pops), _) => Summary::popping(pops),
                (Ending::Lost, _) | (_, Summary::Helper) => {
                    search.path.state.set(program, program.arch.sp(), Value::Unknown);
                    Summary::popping(0)
                }
                _ if called == Summary::UNKNOWN => summary,
                _ => called,
            };
            search.path.calls = 1;
            let flow = search.come_back(machine, summary, end);
            search.set_running(matches!(flow, Flow::Continue));
        }
        Self { search }
    }

    /// Starts at a frame. A prologue may have set the frame pointer and not yet pushed what the
    /// epilogue reads through it; only the registers' distance shows that those are the same slots.
    pub(super) fn at(machine: &mut Machine, position: &Position) -> Self {
        let mut forward = Self::new(machine, position.pc, position.callee);
        if let (Pc::Interrupted(_), Some(fp)) = (position.pc, position.fp()) {
            forward.search.path.state.fp_above_sp = fp.wrapping_sub(position.sp()).try_into().ok();
        }
        forward
    }

    /// The rule of the next best path to a return.
    pub(super) fn next(&mut self, machine: &mut Machine) -> Option<Derived> {
        loop {
            let exit = self.search.next_exit(machine)?;
            if let Some(derived) = self.derive(machine.program, exit) {
                return Some(derived);
            }
        }
    }

    fn derive(&self, program: &Program, exit: Exit) -> Option<Derived> {
        let path = &self.search.path;
        let sp = path.state.sp(program);
        let saved = |register| path.state.get(register).term();
        let through = |slot: Term, ending: Ending| Rule {
            ending,
            ..Rule::through(program, Method::Code, slot, saved)
        };
        // A slot that the path itself filled holds a jump's target, as in i386's lazy binding.
        let is_pushed = |slot: Term| program.is_below_sp(slot);
        let exit = match exit {
            Exit::Return { target, .. }
                if target.term().slot().is_some_and(is_pushed)
                    && path.doubt < doubt::PADDING
                    && !path.is_estimated =>
            {
                Exit::Jump
            }
            exit => exit,
        };
        let rule = match exit {
            Exit::Return { target, cfa, pops }
                if target.term().slot() == Some(cfa.plus(-program.word_bytes())) =>
            {
                through(cfa.plus(-program.word_bytes()), Ending::Pops(pops))
            }
            // Only helpers move their return address, and they call a guard check at most.
            Exit::Return { .. } if path.calls > 2 => return None,
            Exit::Return { target, .. } if sp.register().is_some() => Rule {
                ending: Ending::Rebuilt,
                ..Rule::new(program, Method::Code, sp, target.term(), saved)
            },
            Exit::Return { target, .. } => through(target.term().slot()?, Ending::Lost),
            Exit::Jump => Rule {
                return_address: path.state.return_address(program).term(),
                ..through(sp, Ending::Unknown)
            },
            Exit::Goal | Exit::Watched => return None,
        };
        rule.cfa.register().and(rule.return_address.register())?;
        let slot = rule.return_address.slot().unwrap_or(Term::UNKNOWN);
        if is_pushed(slot) {
            return None;
        }
        let mut doubt =
            path.doubt.saturating_add(calls::doubt_in_frame(program, path.highest_call_sp, slot));
        // A callee may return in general and not from here, as `error(1, ..)` does. The code that
        // follows then belongs to another block, whose stack pointer differs if arguments are pushed.
        if path.calls > if program.arch == Arch::X86 { 1 } else { MAX_COUNTED_CALLS } {
            doubt = doubt.max(doubt::UNKNOWN_CALLEE);
        }
        // longjmp and its like load the stack pointer, and jump into some other frame.
        if matches!(exit, Exit::Jump) && rule.cfa.is_loaded() {
            doubt = doubt.saturating_add(doubt::UNLIKELY);
        }
        // A frame register that restores the stack pointer makes up for any estimate before.
        let is_estimated = path.is_estimated && rule.cfa.register() == Some(program.arch.sp());
        Some(Derived { rule, doubt, is_estimated, passes_calls: path.calls > 0, trail: path.trail })
    }
}

/// What the function that stands at `pc` pops as it returns.
fn pops_from(machine: &mut Machine, pc: Pc) -> Option<u16> {
    const MAX_EXITS: usize = 4;
    let mut forward = Forward::new(machine, pc, None);
    core::iter::from_fn(|| {
        forward.search.next_exit(machine).map(|exit| (exit, forward.search.path.doubt))
    })
    .take(MAX_EXITS)
    .find_map(|found| match found {
        (Exit::Return { pops, .. }, ..doubt::PADDING) => Some(pops),
        _ => None,
    })
}
