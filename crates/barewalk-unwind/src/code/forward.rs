//! The forward path: follow the code from the pc to a return, which shows where the return
//! address lies.

use super::{
    Machine, calls,
    search::{Exit, Flow, Purpose, Search},
    summary::Summary,
    value::Value,
};
use crate::{
    Method, Register, Rule,
    call_site::Site,
    evidence::{Assumptions, Candidate, Facts, Finder},
    instruction::{Instruction, Transfer},
    position::{Pc, Position},
    program::Program,
    rule::Ending,
    term::Term,
};

/// A function's other exits seldom differ from its first few.
const MAX_EXITS: usize = 4;

pub(crate) struct Forward {
    pub(super) search: Search,
}

impl Forward {
    /// `callee` is the frame that was called from `pc`, as far as it is known.
    fn new(machine: &mut Machine, pc: Pc, callee: Option<(Pc, Ending)>) -> Self {
        let program = machine.program;
        let ending = callee.map_or(Ending::Unknown, |(_, ending)| ending);
        let mut summary = Summary::UNKNOWN;
        if let (Pc::Return(_), Some((callee_pc, Ending::Unknown)), Some(_)) =
            (pc, callee, &program.convention.popping)
        {
            let (pops, assumes) = (pops_from(machine, callee_pc), Assumptions::CALLEE_RETURNS);
            summary = Summary::Returns { pops, preserved: 0, assumes };
        }
        let mut search = Search::new(machine, None, Purpose::Leave, pc.address());
        if let (
            Pc::Interrupted(address),
            Some(Instruction { transfer: Transfer::Breakpoint, length, .. }),
        ) = (pc, machine.decode(pc.address()))
        {
            search.path.pc = address.wrapping_add(length.into());
            // Compilers also use it as a trap, with another function behind it. So it is as a call
            // of a debugger, which may not return.
            search.path.assume(Assumptions::CALLEE_RETURNS);
        }
        if let Pc::Return(end) = pc {
            let called = match (ending, Site::before(program, end)) {
                (Ending::Unknown, Site::Call(callee)) => {
                    search.summary_of(machine, Some(callee.entry))
                }
                _ => Summary::UNKNOWN,
            };
            summary = match (ending, called) {
                (Ending::Pops(pops), _) => Summary::popping(pops),
                (_, Summary::Helper) if program.cpu.link.is_some() => Summary::popping(0),
                (Ending::Lost, _) | (_, Summary::Helper) => {
                    search.path.state.set(program, program.cpu.sp, Value::Unknown);
                    Summary::popping(0)
                }
                _ if called == Summary::UNKNOWN => summary,
                _ => called,
            };
            // An outlined function's caller may keep its return address in a scratch register.
            if let (Some(_), Summary::Returns { preserved, .. }) = (program.cpu.link, &mut summary)
            {
                *preserved |= program.scratch_registers();
            }
            search.path.calls = 1;
            let flow = search.come_back(machine, summary, end);
            search.set_running(matches!(flow, Flow::Continue));
        }
        Self { search }
    }

    /// Starts at a frame. A prologue may have set the frame pointer and not yet pushed what the
    /// epilogue reads through it; only the registers' distance shows that those are the same slots.
    pub(crate) fn at(machine: &mut Machine, position: &Position) -> Self {
        let mut forward = Self::new(machine, position.pc, position.callee);
        if let (Pc::Interrupted(_), Some(fp)) = (position.pc, position.fp()) {
            forward.search.path.state.fp_above_sp = fp.wrapping_sub(position.sp()).try_into().ok();
        }
        if let Some(condition) = position.settled_condition(machine.program) {
            forward.search.path.state.holds = condition;
        }
        forward
    }

    /// Whether the frame's function may end in a jump to code that it worked out, as a resolver does.
    pub(crate) fn leaves_by_jump(machine: &mut Machine, position: &Position) -> bool {
        Self::first(machine, position).is_some_and(|it| it.rule.ending == Ending::Unknown)
    }

    /// The path that assumes least.
    pub(crate) fn first(machine: &mut Machine, position: &Position) -> Option<Candidate> {
        let mut forward = Self::at(machine, position);
        let first = forward.next(machine, position);
        machine.close_lane(forward.search.lane);
        first
    }

    pub(crate) fn has_met_system_call(&self) -> bool {
        self.search.has_met_system_call
    }

    /// The rule of the next best path to a return.
    pub(crate) fn next(&mut self, machine: &mut Machine, position: &Position) -> Option<Candidate> {
        loop {
            let exit = self.search.next_exit(machine)?;
            if let Some(candidate) = self.derive(machine.program, position, exit) {
                return Some(candidate);
            }
        }
    }

    fn derive(&mut self, program: &Program, position: &Position, exit: Exit) -> Option<Candidate> {
        let path = &mut self.search.path;
        let sp = path.state.sp(program);
        let slot_below = |cfa: Term| cfa.plus(-program.word_bytes());
        let is_pushed = |slot: Term| program.is_below_sp(slot);
        let is_likely = !path.assumptions.intersects(Assumptions::UNLIKELY | Assumptions::POPS);
        let record = Term::of(program.cpu.fp);
        let has_left_generated_frame = path.state.get(program.cpu.fp).term() == record.load()
            && program.is_generated(position.pc.inside());
        let (cfa, return_address, ending) = match exit {
            // Once V8 and HotSpot have left a frame, they drop its arguments by hand and move the
            // return address. HotSpot's interpreter keeps the caller's stack pointer in the frame.
            _ if has_left_generated_frame => {
                let slot = record.plus(program.word_bytes());
                let is_kept = sp.is_loaded() && sp.register() == record.register();
                let cfa = if is_kept { sp } else { slot.plus(program.word_bytes()) };
                (cfa, slot.load(), Ending::Unknown)
            }
            // As in i386's lazy binding, a slot that the path itself filled holds a jump's target.
            Exit::Return { target, .. }
                if target.term().slot().is_some_and(is_pushed) && is_likely =>
            {
                (
                    sp.plus(program.call_bytes()),
                    path.state.return_address(program).term(),
                    Ending::Unknown,
                )
            }
            // So does one that was filled just before.
            Exit::Return { target, pops, .. }
                if (pops > 0 || target.term().slot() != Some(slot_below(sp)))
                    && path.assumptions.is_empty()
                    && is_lazily_bound(program, position, target.term()) =>
            {
                (
                    sp.plus(program.call_bytes()),
                    path.state.return_address(program).term(),
                    Ending::Unknown,
                )
            }
            Exit::Return { target, cfa, pops }
                if program.cpu.link.is_some() || target.term().slot() == Some(slot_below(cfa)) =>
            {
                // A `longjmp` returns too, but with a stack pointer that is no part of its frame.
                let is_foreign = |base: Register| program.volatile_registers() >> base.0 & 1 == 1;
                if program.cpu.link.is_some() && cfa.register().is_some_and(is_foreign) {
                    path.assume(Assumptions::COMES_BACK);
                }
                (cfa, target.term(), Ending::Pops(pops))
            }
            // Only helpers move their return address, and they call a guard check at most.
            Exit::Return { .. } if path.calls > 2 => return None,
            Exit::Return { target, .. } if sp.register().is_some() => {
                (sp, target.term(), Ending::Rebuilt)
            }
            Exit::Return { target, .. } => {
                (target.term().slot()?.plus(program.word_bytes()), target.term(), Ending::Lost)
            }
            Exit::Jump => {
                // longjmp and its like load the stack pointer, and jump into some other frame.
                if sp.is_loaded() {
                    path.assume(Assumptions::COMES_BACK);
                }
                (
                    sp.plus(program.call_bytes()),
                    path.state.return_address(program).term(),
                    Ending::Unknown,
                )
            }
            Exit::Goal => return None,
        };
        cfa.register().and(return_address.register())?;
        // A call from a frame with nothing in it breaks the stack's alignment. More likely the call
        // was the last of its function, and the path has run on into the next.
        let is_empty =
            cfa.minus(path.highest_call_sp).is_some_and(|bytes| bytes <= program.call_bytes());
        if is_empty && program.convention.popping.is_none() && program.cpu.link.is_none() {
            path.assume(Assumptions::RUNS_ON);
        }
        let saved = |register| match path.state.get(register).term() {
            term if has_left_generated_frame && term == return_address => Term::UNKNOWN,
            term => term,
        };
        let rule = Rule { ending, ..Rule::new(program, Method::Code, cfa, return_address, saved) };
        let candidate = path.candidate(program, Finder::Forward, position.pc.address(), rule);
        let is_conventional = calls::fit_below(program, path, cfa);
        Some(candidate.with(if is_conventional { Facts::CONVENTIONAL } else { Facts::empty() }))
    }
}

/// Whether a return through `target` enters a function, where callees do not commonly pop.
fn is_lazily_bound(program: &Program, position: &Position, target: Term) -> bool {
    let is_function = |address| Site::before(program, address) == Site::NoCall;
    program.convention.popping.as_ref().is_some_and(|popping| !popping.is_common)
        && target.evaluate(program, &position.registers).is_ok_and(is_function)
}

/// What the function that stands at `pc` pops as it returns.
fn pops_from(machine: &mut Machine, pc: Pc) -> Option<u16> {
    let search = &mut Forward::new(machine, pc, None).search;
    let exits = core::iter::from_fn(|| Some((search.next_exit(machine)?, search.path.assumptions)));
    exits.take(MAX_EXITS).find_map(|(exit, assumptions)| match exit {
        Exit::Return { pops, .. } if !assumptions.intersects(Assumptions::UNLIKELY) => Some(pops),
        _ => None,
    })
}
