//! Rules from machine code. The code has to find its own return address, so it says where that is.
//!
//! [`forward`] follows it from the pc to a return, and [`entry`] from a function's first
//! instruction to the pc. [`weigh`] checks what they find against the stack.

mod calls;
mod entry;
mod forward;
mod jumps;
mod path;
mod root;
mod search;
mod start;
mod state;
mod step;
mod summary;
mod switch;
mod trail;
mod value;
mod weigh;
mod workspace;

pub(crate) use weigh::{Finding, could_lead_to, find_caller};
pub(crate) use workspace::{Machine, Workspace};

use crate::{Rule, program::note};

/// A rule, with the path that gave it.
#[derive(Clone, Copy)]
struct Derived {
    rule: Rule,
    doubt: u8,
    /// Whether it rests on an estimate of what some callee pops.
    is_estimated: bool,
    passes_calls: bool,
    trail: trail::Trail,
}

impl Derived {
    /// Whether the path assumed nothing.
    fn is_sure(&self) -> bool {
        self.doubt == 0 && !self.is_estimated
    }

    fn explain(&self, machine: &Machine, proof: &str, from: u64) {
        let program = machine.program;
        if program.is_explaining() {
            let certainty = if self.is_sure() { "" } else { ", with assumptions" };
            note!(program, "code: {proof} at {from:#x}{certainty}:");
            machine.work.trails.explain(program, self.trail);
            note!(program, "code: so {}", self.rule.display(program));
        }
    }
}
