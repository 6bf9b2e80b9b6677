//! What a call does to its caller, found by following the callee to a return.

use super::{
    Machine,
    search::{Exit, Purpose, Search},
    state::State,
    value::Value,
    workspace::{Lane, MAX_LEVELS},
};
use crate::{Register, cpu::RegisterSet, evidence::Assumptions, hash, program::Program};

const REMEMBERED: usize = 1024;
/// A helper calls a guard check at most.
const MAX_HELPER_CALLS: u8 = 1;
/// Enough for a helper, a thunk or a short leaf.
const GLANCE_INSTRUCTIONS: u32 = 72;

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(super) enum Summary {
    NeverReturns,
    /// It changes its caller's frame, or reads its return address: paths must run through it.
    Helper,
    Returns {
        pops: Option<u16>,
        /// The registers that a leaf leaves alone, which its callers may rely on.
        preserved: RegisterSet,
        assumes: Assumptions,
    },
}

impl Summary {
    pub(super) const UNKNOWN: Self =
        Self::Returns { pops: None, preserved: 0, assumes: Assumptions::CALLEE_RETURNS };

    pub(super) fn is_likely_to_return(self) -> bool {
        match self {
            Self::Returns { assumes, .. } => !assumes.intersects(Assumptions::UNLIKELY),
            other => other == Self::Helper,
        }
    }

    pub(super) const fn popping(pops: u16) -> Self {
        Self::Returns { pops: Some(pops), preserved: 0, assumes: Assumptions::RETURNS_HERE }
    }
}

/// How many levels of callees a search may look into.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sight(u8);

impl Sight {
    pub(super) const NONE: Self = Self(0);
    /// Only the first few instructions of a callee.
    pub(super) const GLANCE: Self = Self(1);
    pub(super) const FULL: Self = Self(6);
    /// A summary that a closer look would not change.
    const FINAL: Self = Self(u8::MAX);
}

pub(super) struct Summaries {
    known: [Known; REMEMBERED],
    walk: u32,
}

#[derive(Clone, Copy)]
struct Known {
    callee: u64,
    walk: u32,
    summary: Summary,
    sight: Sight,
}

impl Summaries {
    pub(super) const fn new() -> Self {
        let none = Known { callee: 0, walk: 0, summary: Summary::NeverReturns, sight: Sight::NONE };
        Self { known: [none; REMEMBERED], walk: 0 }
    }

    pub(super) fn forget(&mut self) {
        self.walk = self.walk.wrapping_add(1);
        if self.walk == 0 {
            self.known.iter_mut().for_each(|known| known.walk = 0);
            self.walk = 1;
        }
    }
}

pub(super) fn of(machine: &mut Machine, outer: Lane, callee: u64, sight: Sight) -> Summary {
    let slot = hash::mixed(callee) % REMEMBERED;
    let (known, walk) = (machine.work.summaries.known[slot], machine.work.summaries.walk);
    if (known.callee, known.walk) == (callee, walk) && known.sight >= sight {
        return known.summary;
    }
    if sight == Sight::NONE || usize::from(outer.level) + 1 >= MAX_LEVELS {
        return Summary::UNKNOWN;
    }
    // A return that leaves the stack and the saved registers as they were proves itself, whatever
    // the calls on the way do. Only a callee that shows none needs a look into its own callees.
    let mut finding = look(
        machine,
        outer,
        callee,
        if sight == Sight::GLANCE { Sight::NONE } else { Sight::GLANCE },
    );
    if finding.is_err() && sight > Sight(2) {
        finding = look(machine, outer, callee, Sight(sight.0 - 1));
    }
    let (summary, sight) = match finding {
        Ok(proved) => (proved, Sight::FINAL),
        Err(Summary::NeverReturns) => (Summary::NeverReturns, Sight::FINAL),
        Err(likely) => (likely, sight),
    };
    if !machine.is_spent() {
        machine.work.summaries.known[slot] = Known { callee, walk, summary, sight };
    }
    summary
}

/// The summary that some path proves, or else the likeliest one.
fn look(machine: &mut Machine, outer: Lane, callee: u64, sight: Sight) -> Result<Summary, Summary> {
    let mut search = Search::new(machine, Some(outer), Purpose::Summarize, callee);
    search.sight = sight;
    if sight == Sight::NONE {
        search.limit_to(GLANCE_INSTRUCTIONS);
    }
    let finding = summarize(machine, &mut search);
    machine.close_lane(search.lane);
    finding
}

fn summarize(machine: &mut Machine, search: &mut Search) -> Result<Summary, Summary> {
    let program = machine.program;
    let return_address = Value::from(program.first_return_address());
    let mut likely = Summary::NeverReturns;
    while let Some(exit) = search.next_exit(machine) {
        let path = &search.path;
        let depth = path.state.sp(program).minus(program.sp());
        // Slighter assumptions are about callees of the callee, and are not passed on.
        let is_doubtful = path.is_unlikely();
        match exit {
            Exit::Return { target, cfa, pops } if target == return_address => {
                let reads_pc = || {
                    registers(program).any(|register| path.state.get(register) == return_address)
                };
                let is_restored =
                    program.callee_saved().all(|register| path.state.is_untouched(register));
                // An outlined part of a function may set any register.
                let is_outlined = program.cpu.link.is_some() && !is_restored;
                if cfa != program.sp().plus(program.call_bytes())
                    || (path.calls == 0 && (is_outlined || reads_pc()))
                {
                    if path.calls <= MAX_HELPER_CALLS && !is_doubtful {
                        return Ok(Summary::Helper);
                    }
                } else if path.calls == 0 {
                    let preserved = untouched(program, &path.state);
                    if !is_leaf(machine, search) {
                        return Ok(Summary::popping(pops));
                    }
                    return Ok(Summary::Returns {
                        pops: Some(pops),
                        preserved,
                        assumes: Assumptions::empty(),
                    });
                } else if is_restored && !is_doubtful {
                    return Ok(Summary::popping(pops));
                } else {
                    let unlikely = if is_restored {
                        Assumptions::empty()
                    } else {
                        path.assumptions & Assumptions::UNLIKELY
                    };
                    let assumes = unlikely | Assumptions::CALLEE_RETURNS;
                    return Err(Summary::Returns { pops: Some(pops), preserved: 0, assumes });
                }
            }
            _ if is_doubtful => {}
            // The stack pointer is off, and the estimate can be at fault.
            Exit::Return { pops, .. } if path.is_estimated() && depth.is_some() => {
                return Err(Summary::Returns {
                    pops: Some(pops),
                    preserved: 0,
                    assumes: Assumptions::CALLEE_RETURNS,
                });
            }
            Exit::Jump if depth == Some(0) => likely = Summary::UNKNOWN,
            // A jump inside the frame, through a table that was not found.
            Exit::Jump if depth.is_some_and(|bytes| bytes < 0) => search.is_complete = false,
            // It left on another stack, as longjmp and swapcontext do.
            _ if depth.is_none() && likely == Summary::NeverReturns => {
                likely =
                    Summary::Returns { pops: None, preserved: 0, assumes: Assumptions::COMES_BACK };
            }
            _ => {}
        }
    }
    Err(if search.is_complete { likely } else { Summary::UNKNOWN })
}

/// Whether the other paths, as far as a glance shows, neither call nor trap either.
fn is_leaf(machine: &mut Machine, search: &mut Search) -> bool {
    search.limit_to(GLANCE_INSTRUCTIONS);
    while !search.has_met_call_or_trap && search.next_exit(machine).is_some() {}
    !search.has_met_call_or_trap
}

/// All but the link register, which the call itself changes.
fn registers(program: &Program) -> impl Iterator<Item = Register> {
    let all = (0..program.cpu.register_names.len() as u8).map(Register);
    all.filter(|&register| Some(register) != program.cpu.link)
}

/// Includes the stack pointer, so that the mask of a leaf is never empty.
fn untouched(program: &Program, state: &State) -> RegisterSet {
    let untouched = registers(program).filter(|&register| state.is_untouched(register));
    untouched.chain([program.arch.sp()]).fold(0, |mask, register| mask | 1 << register.0)
}
