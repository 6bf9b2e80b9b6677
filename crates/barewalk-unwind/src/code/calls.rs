//! Takes a path across a call.

use super::{
    Machine,
    path::{Next, Path},
    search::{Flow, Purpose, Search},
    summary::{self, Sight, Summary},
    value::Value,
};
use crate::{
    call_site::Site,
    cpu::UnknownCall,
    evidence::Assumptions,
    instruction::{Operand, Transfer},
    program::Program,
    term::Term,
};

/// How far into a hooked function the pc is taken to be.
const MAX_HOOKED_BYTES: u64 = 4096;

impl Search {
    /// Passes the call at the path's pc.
    pub(super) fn call(&mut self, machine: &mut Machine, operand: Operand, length: u8) -> Flow {
        let program = machine.program;
        let end = program.arch.wrap(self.path.pc.wrapping_add(length.into()));
        let callee = self.resolve(machine, operand);
        // The import may have been hooked since the call, by a function that calls the original.
        if let (Purpose::Reach(goal), Some(callee)) = (self.purpose, callee)
            && self.has_read_import
            && !matches!(operand, Operand::Constant(_))
        {
            self.is_complete &= goal.inside().wrapping_sub(callee) >= MAX_HOOKED_BYTES;
        }
        match (callee, self.summary_of(machine, callee)) {
            (Some(helper), Summary::Helper) if self.path.helper_return == 0 => {
                self.path.helper_return = end;
                // The summary has decoded other instructions since.
                machine.decode(self.path.pc);
                self.path.state.apply(program, machine.effects());
                self.enter(machine, helper)
            }
            (_, summary) => {
                let is_leaf = matches!(summary, Summary::Returns { preserved: 1.., .. });
                if self.enters_handlers && !is_leaf && self.path.first_call_sp == Term::UNKNOWN {
                    self.put_off_handlers(machine, end, summary.is_likely_to_return());
                }
                self.come_back(machine, summary, end)
            }
        }
    }

    pub(super) fn summary_of(&self, machine: &mut Machine, callee: Option<u64>) -> Summary {
        let sight = if machine.is_short() { self.sight.min(Sight::GLANCE) } else { self.sight };
        callee.map_or(Summary::UNKNOWN, |callee| summary::of(machine, self.lane, callee, sight))
    }

    /// Continues at `end`, as a callee that behaves as `summary` leaves things.
    pub(super) fn come_back(&mut self, machine: &mut Machine, summary: Summary, end: u64) -> Flow {
        let program = machine.program;
        let (pops, preserved, assumes) = match summary {
            Summary::NeverReturns => return Flow::End,
            Summary::Helper => return self.give_up(),
            Summary::Returns { pops, preserved, assumes } => (pops, preserved, assumes),
        };
        if !assumes.is_empty() && is_before_literal(machine, end) {
            return Flow::End;
        }
        let weight_before = self.path.weight;
        self.path.assume(assumes);
        if is_padding(machine, end) {
            self.path.assume(Assumptions::RUNS_ON);
        }
        let sp = self.path.state.sp(program);
        // Compilers may skip the stack's alignment for a leaf whose code they know.
        if preserved >> program.cpu.sp.0 & 1 == 0 {
            if self.path.first_call_sp == Term::UNKNOWN {
                self.path.first_call_sp = sp;
            }
            if sp.minus(self.path.highest_call_sp).is_none_or(|above| above > 0) {
                self.path.highest_call_sp = sp;
            }
        }
        self.path.state.clobber(program, program.volatile_registers() & !preserved);
        if let Some(link) = program.cpu.link {
            self.path.state.set(program, link, Value::Stale);
        }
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
                if popping.is_common {
                    self.path.assume(Assumptions::USUAL_POPS);
                }
                if other != likeliest {
                    let mut path = Path { next: Next::Block, ..self.path };
                    path.state.move_sp(program, other.into());
                    path.assume(Assumptions::OTHER_POPS);
                    self.put_off(machine, &path);
                }
                likeliest
            }
        };
        self.path.state.move_sp(program, pops.into());
        if self.path.weight == weight_before {
            Flow::Continue
        } else {
            self.put_off_current(machine, Next::Block)
        }
    }
}

/// Whether the code after a breakpoint at `end` may be its function's, not padding or the next one.
pub(super) fn may_resume_at(machine: &mut Machine, end: u64) -> bool {
    let follows_call = Site::before(machine.program, end.wrapping_sub(1)).is_checked();
    let is_repeated = machine.decode(end).is_some_and(|next| next.transfer == Transfer::Breakpoint);
    !(follows_call || is_repeated || machine.program.cpu.is_function_aligned(end))
}

/// Whether constants begin at `address`, or at the next whole word.
fn is_before_literal(machine: &mut Machine, address: u64) -> bool {
    let cpu = machine.program.cpu;
    let padding = cpu.unmarked(address).wrapping_neg() % cpu.word_bytes;
    cpu.mode.is_some()
        && (padding == 0 || is_padding(machine, address))
        && machine.program.is_literal(address.wrapping_add(padding))
}

/// Whether nops run from `address` to where a function could start.
fn is_padding(machine: &mut Machine, address: u64) -> bool {
    let cpu = machine.program.cpu;
    let boundary =
        address.wrapping_add(cpu.unmarked(address).wrapping_neg() % cpu.alignment.function_bytes);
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

/// Whether a call with `sp`, counted from a function's entry, finds the stack aligned. A block
/// inside a function seldom achieves that.
pub(super) fn is_aligned(program: &Program, sp: Term) -> bool {
    let depth = program.sp().plus(program.call_bytes()).minus(sp);
    depth.is_some_and(|bytes| bytes != 0 && bytes % program.convention.call_alignment_bytes == 0)
}

/// Whether the path's calls were made as from a frame that ends at `cfa`: aligned, and with
/// something in it. A path that runs off the end of a function into the next one fails both.
pub(super) fn fit_below(program: &Program, path: &Path, cfa: Term) -> bool {
    let convention = program.convention;
    let is_aligned =
        |bytes: i64| !convention.must_align_calls || bytes % convention.call_alignment_bytes == 0;
    cfa.minus(path.highest_call_sp).is_none_or(|bytes| bytes > program.call_bytes())
        && cfa.minus(path.first_call_sp).is_none_or(is_aligned)
}
