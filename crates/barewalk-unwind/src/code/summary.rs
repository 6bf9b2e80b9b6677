//! What a call does to its caller, found by following the callee to a return.

use super::{
    Machine,
    path::doubt,
    search::{Exit, Purpose, Search},
    state::{REGISTERS, State},
    value::Value,
    workspace::{Lane, MAX_LEVELS},
};
use crate::{Register, program::Program};

const REMEMBERED: usize = 1024;
/// A helper calls a guard check at most.
const MAX_HELPER_CALLS: u8 = 1;

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(super) enum Summary {
    NeverReturns,
    /// It changes its caller's frame, or reads its return address: paths must run through it.
    Helper,
    Returns {
        pops: Option<u16>,
        /// The registers that a leaf leaves alone, which its callers may rely on.
        preserved: u16,
        doubt: u8,
    },
}

impl Summary {
    pub(super) const UNKNOWN: Self =
        Self::Returns { pops: None, preserved: 0, doubt: doubt::UNKNOWN_CALLEE };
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
    /// Searches at a lower level than this may see more.
    shallow_level: u8,
}

impl Summaries {
    pub(super) const fn new() -> Self {
        Self {
            known: [Known { callee: 0, walk: 0, summary: Summary::NeverReturns, shallow_level: 0 };
                REMEMBERED],
            walk: 0,
        }
    }

    pub(super) fn forget(&mut self) {
        self.walk = self.walk.wrapping_add(1);
        if self.walk == 0 {
            self.known.iter_mut().for_each(|known| known.walk = 0);
            self.walk = 1;
        }
    }
}

/// The summary of `callee`, and whether the limit on nesting cut it short.
pub(super) fn of(machine: &mut Machine, outer: Lane, callee: u64) -> (Summary, bool) {
    let slot = (callee.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % REMEMBERED;
    let (known, walk) = (machine.work.summaries.known[slot], machine.work.summaries.walk);
    if (known.callee, known.walk) == (callee, walk) && outer.level >= known.shallow_level {
        return (known.summary, known.shallow_level != 0);
    }
    if usize::from(outer.level) + 1 >= MAX_LEVELS {
        return (Summary::UNKNOWN, true);
    }
    let mut search = Search::new(machine, Some(outer), Purpose::Summarize, callee);
    let summary = summarize(machine, &mut search);
    machine.close_lane(search.lane);
    let is_shallow =
        search.is_shallow && !matches!(summary, Summary::NeverReturns | Summary::Helper);
    if !machine.is_spent() {
        let shallow_level = if is_shallow { outer.level } else { 0 };
        machine.work.summaries.known[slot] = Known { callee, walk, summary, shallow_level };
    }
    (summary, is_shallow)
}

fn summarize(machine: &mut Machine, search: &mut Search) -> Summary {
    let program = machine.program;
    let return_address = Value::from(program.sp().load());
    let mut otherwise = Summary::NeverReturns;
    while let Some(exit) = search.next_exit(machine) {
        let path = &search.path;
        let depth = path.state.sp(program).minus(program.sp());
        // Doubts that come from callees of the callee are too slight to pass on.
        let doubt = if path.doubt < doubt::PADDING { 0 } else { path.doubt };
        match exit {
            Exit::Return { target, slot, pops } if target == return_address => {
                let reads_pc =
                    || registers().any(|register| path.state.get(register) == return_address);
                if slot == program.sp() && !(path.calls == 0 && reads_pc()) {
                    let preserved =
                        if path.calls == 0 { untouched(program, &path.state) } else { 0 };
                    return Summary::Returns { pops: Some(pops), preserved, doubt };
                }
                if path.calls <= MAX_HELPER_CALLS {
                    return Summary::Helper;
                }
            }
            // The stack pointer is off, and only the estimate can be at fault.
            Exit::Return { pops, .. } if path.is_estimated && depth.is_some() && doubt == 0 => {
                return Summary::Returns { pops: Some(pops), preserved: 0, doubt };
            }
            Exit::Jump if depth == Some(0) && doubt == 0 => otherwise = Summary::UNKNOWN,
            // A jump inside the frame, through a table that was not found.
            Exit::Jump if depth.is_some_and(|bytes| bytes < 0) && doubt == 0 => {
                search.is_complete = false
            }
            // It left on another stack, as longjmp and swapcontext do.
            _ if depth.is_none() && otherwise == Summary::NeverReturns => {
                otherwise = Summary::Returns { pops: None, preserved: 0, doubt: doubt::UNLIKELY };
            }
            _ => {}
        }
    }
    if search.is_complete { otherwise } else { Summary::UNKNOWN }
}

fn registers() -> impl Iterator<Item = Register> {
    (0..REGISTERS as u8).map(Register)
}

/// Includes the stack pointer, so that the mask of a leaf is never empty.
fn untouched(program: &Program, state: &State) -> u16 {
    let untouched = registers().filter(|&register| state.is_untouched(register));
    untouched.chain([program.arch.sp()]).fold(0, |mask, register| mask | 1 << register.0)
}
