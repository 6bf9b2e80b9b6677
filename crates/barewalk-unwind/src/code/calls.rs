//! Takes a path across a call.

use super::{
    Machine,
    path::{Next, Path, doubt},
    search::{Flow, Search},
    summary::{self, Summary},
};
use crate::{
    call_site::Site,
    cpu::{RegisterSet, UnknownCall},
    instruction::{Operand, Transfer},
    program::Program,
    term::Term,
};

impl Search {
    /// Passes the call at the path's pc.
    pub(super) fn call(&mut self, machine: &mut Machine, operand: Operand, length: u8) -> Flow {
        let program = machine.program;
        let end = program.arch.wrap(self.path.pc.wrapping_add(length.into()));
        let callee = self.resolve(machine, operand);
        match (callee, self.summary_of(machine, callee)) {
            (Some(helper), Summary::Helper) if self.path.helper_return == 0 => {
                self.path.helper_return = end;
                // The summary has decoded other instructions since.
                machine.decode(self.path.pc);
                self.path.state.apply(program, machine.effects.as_slice());
                self.enter(machine, helper)
            }
            (_, summary) => self.come_back(machine, summary, end),
        }
    }

    pub(super) fn summary_of(&self, machine: &mut Machine, callee: Option<u64>) -> Summary {
        callee
            .map_or(Summary::UNKNOWN, |callee| summary::of(machine, self.lane, callee, self.sight))
    }

    /// Continues at `end`, as a callee that behaves as `summary` leaves things.
    pub(super) fn come_back(&mut self, machine: &mut Machine, summary: Summary, end: u64) -> Flow {
        let program = machine.program;
        let (pops, preserved, callee_doubt) = match summary {
            Summary::NeverReturns => return Flow::End,
            Summary::Helper => return self.give_up(),
            Summary::Returns { pops, preserved, doubt } => (pops, preserved, doubt),
        };
        let doubt_before = self.path.doubt;
        self.path.add_doubt(callee_doubt);
        if is_padding(machine, end) {
            self.path.add_doubt(doubt::PADDING);
        }
        let sp = self.path.state.sp(program);
        // Compilers may skip the stack's alignment for a leaf whose code they know.
        if preserved == 0 && sp.minus(self.path.highest_call_sp).is_none_or(|above| above > 0) {
            self.path.highest_call_sp = sp;
        }
        self.path.state.clobber(program, volatile_registers(program) & !preserved);
        self.path.state.cases = 0;
        self.path.pc = end;

        let pops = match (pops, &program.convention.popping) {
            (Some(pops), _) => pops,
            (None, None) => 0,
            (None, Some(popping)) => {
                let call = UnknownCall {
                    return_address: end,
                    argument_bytes: self.path.state.argument_bytes,
                    saw_all_pushes: self.path.calls > 1,
                };
                let [likeliest, other] = (popping.estimate)(program, call);
                self.path.is_estimated |= popping.is_common;
                if other != likeliest {
                    let mut path = Path { next: Next::Block, is_estimated: true, ..self.path };
                    path.state.move_sp(program, other.into());
                    path.add_doubt(doubt::OTHER_ESTIMATE);
                    self.put_off(machine, &path);
                }
                likeliest
            }
        };
        self.path.state.move_sp(program, pops.into());
        if self.path.doubt == doubt_before {
            Flow::Continue
        } else {
            self.put_off_current(machine, Next::Block)
        }
    }
}

fn volatile_registers(program: &Program) -> RegisterSet {
    let all = RegisterSet::MAX >> (RegisterSet::BITS as usize - program.cpu.register_names.len());
    program.callee_saved().chain([program.cpu.sp]).fold(all, |set, kept| set & !(1 << kept.0))
}

/// Whether the code after a breakpoint at `end` may be its function's, not padding or the next one.
pub(super) fn may_resume_at(machine: &mut Machine, end: u64) -> bool {
    let follows_call = Site::before(machine.program, end.wrapping_sub(1)).is_checked();
    let is_repeated = machine.decode(end).is_some_and(|next| next.transfer == Transfer::Breakpoint);
    !(follows_call
        || is_repeated
        || end.is_multiple_of(machine.program.cpu.code.function_alignment_bytes))
}

/// Whether nops run from `address` to where a function could start.
fn is_padding(machine: &mut Machine, address: u64) -> bool {
    let boundary = address
        .wrapping_add(address.wrapping_neg() % machine.program.cpu.code.function_alignment_bytes);
    let mut at = address;
    while at < boundary {
        match machine.decode(at) {
            Some(instruction) if instruction.transfer == Transfer::Nop => {
                at = at.saturating_add(instruction.length.into())
            }
            _ => return false,
        }
    }
    let is_separator =
        machine.program.convention.has_nop_before_epilogue && at.wrapping_sub(address) == 1;
    at != address && !is_separator
}

/// Whether a call with `sp`, counted from a function's entry, finds the stack aligned. Every ABI
/// but Microsoft's 32-bit one demands that, and a block inside a function seldom achieves it.
pub(super) fn is_aligned(program: &Program, sp: Term) -> bool {
    program.sp().minus(sp).is_some_and(|depth| (depth + program.call_bytes()) % 16 == 0)
}

/// The doubt in a path that passed calls at `highest_call_sp` and returns through `slot`. A path
/// that runs off the end of a function into the next one finds its return address right there.
pub(super) fn doubt_in_frame(program: &Program, highest_call_sp: Term, slot: Term) -> u8 {
    match (program.cpu.word_bytes, slot.minus(highest_call_sp)) {
        (_, Some(..0)) => doubt::UNLIKELY,
        (8, Some(bytes)) if bytes % 16 != 8 => doubt::UNLIKELY,
        (_, Some(0)) => doubt::UNBOUNDED_CASE,
        _ => 0,
    }
}
