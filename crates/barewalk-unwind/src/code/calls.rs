//! Takes a path across a call.

use super::{
    Machine, Op, Operand,
    path::{Next, Path, doubt},
    search::{Flow, Search},
    summary::{self, Summary},
    value::Value,
};
use crate::{Arch, Os, call_site::Site, program::Program, term::Term};

const FUNCTION_ALIGNMENT: u64 = 16;
/// How far after a call its caller may clean up the arguments.
const MAX_CLEANUP_DISTANCE: usize = 8;

impl Search {
    /// Passes the call at the path's pc.
    pub(super) fn call(&mut self, machine: &mut Machine, operand: Operand, length: u8) -> Flow {
        let program = machine.program;
        let end = program.arch.wrap(self.path.pc.wrapping_add(length.into()));
        // i386 makes its system calls through the thread's descriptor.
        if (operand, program.os, program.arch) == (Operand::Opaque, Os::Linux, Arch::X86)
            && self.ends_thread(program)
        {
            return Flow::End;
        }
        let callee = self.resolve(machine, operand);
        match (callee, self.summary_of(machine, callee)) {
            (Some(helper), Summary::Helper) if self.path.helper_return == 0 => {
                self.path.helper_return = end;
                self.path.state.push(program, Value::Constant(end));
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

        let pops = match pops {
            Some(pops) => pops,
            None if program.arch != Arch::X86 => 0,
            None => {
                let [likeliest, other] = self.estimate_pops(machine, end);
                self.path.is_estimated |= program.os == Os::Windows;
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

    /// What an unknown 32-bit callee pops: the likeliest amount, and the next likeliest.
    fn estimate_pops(&self, machine: &mut Machine, end: u64) -> [u16; 2] {
        let pushed = self.path.state.argument_bytes;
        match (machine.program.os, adjustment_after(machine, end)) {
            // System V callees pop nothing, but for the pointer to a returned structure, or
            // where an attribute asks for another convention.
            (Os::Linux, Some(-4)) if pushed == 0 && self.path.calls > 1 => [4, 0],
            (Os::Linux, cleanup) if cleanup.unwrap_or(0) + 4 >= pushed.into() => [0, 4],
            (Os::Linux, _) => [0, pushed],
            // GCC and clang store arguments into the frame, and take back what the callee popped.
            (_, Some(bytes @ -0x100..=-1)) if pushed == 0 => [-bytes as u16, 0],
            (_, Some(1..)) => [0, pushed],
            _ => [pushed, 0],
        }
    }
}

fn volatile_registers(program: &Program) -> u16 {
    let all = if program.arch == Arch::X86 { 0xff } else { 0xffff };
    program.callee_saved().chain([program.arch.sp()]).fold(all, |mask, kept| mask & !(1 << kept.0))
}

/// How the code after a call first moves the stack pointer, unless that begins an epilogue.
fn adjustment_after(machine: &mut Machine, mut address: u64) -> Option<i64> {
    let program = machine.program;
    let sp = Operand::Register(program.arch.sp());
    for _ in 0..MAX_CLEANUP_DISTANCE {
        let instruction = machine.decode(address)?;
        address = address.wrapping_add(instruction.length.into());
        let bytes = match instruction.op {
            Op::Add(to, Operand::Constant(bytes)) if to == sp => bytes,
            Op::Subtract(to, Operand::Constant(bytes)) if to == sp => bytes.wrapping_neg(),
            Op::Pop(Operand::Register(register))
                if program.callee_saved().all(|saved| saved != register) =>
            {
                4
            }
            Op::Push(_)
            | Op::Pop(_)
            | Op::Call(_)
            | Op::Jump(_)
            | Op::Branch(..)
            | Op::Return(_) => return None,
            _ => continue,
        };
        return Some(bytes);
    }
    None
}

/// Whether the code after a breakpoint at `end` may be its function's, not padding or the next one.
pub(super) fn may_resume_at(machine: &mut Machine, end: u64) -> bool {
    let follows_call = Site::before(machine.program, end.wrapping_sub(1)).is_checked();
    let is_repeated = machine.decode(end).is_some_and(|next| next.op == Op::Breakpoint);
    !(follows_call || is_repeated || end.is_multiple_of(FUNCTION_ALIGNMENT))
}

/// Whether nops run from `address` to where a function could start.
fn is_padding(machine: &mut Machine, address: u64) -> bool {
    let boundary = address.wrapping_add(address.wrapping_neg() % FUNCTION_ALIGNMENT);
    let mut at = address;
    while at < boundary {
        match machine.decode(at) {
            Some(instruction) if instruction.op == Op::Nop => {
                at = at.saturating_add(instruction.length.into())
            }
            _ => return false,
        }
    }
    // Windows x64 compilers put one nop between a call and an epilogue.
    let is_separator = (machine.program.os, machine.program.arch, at.wrapping_sub(address))
        == (Os::Windows, Arch::X86_64, 1);
    at != address && !is_separator
}

/// Whether a call with `sp`, counted from a function's entry, finds the stack aligned. Every ABI
/// but Microsoft's 32-bit one demands that, and a block inside a function seldom achieves it.
pub(super) fn is_aligned(program: &Program, sp: Term) -> bool {
    program.sp().minus(sp).is_some_and(|depth| (depth + program.word_bytes()) % 16 == 0)
}

/// The doubt in a path that passed calls at `highest_call_sp` and returns through `slot`. A path
/// that runs off the end of a function into the next one finds its return address right there.
pub(super) fn doubt_in_frame(program: &Program, highest_call_sp: Term, slot: Term) -> u8 {
    match (program.arch, slot.minus(highest_call_sp)) {
        (_, Some(..0)) => doubt::UNLIKELY,
        (Arch::X86_64, Some(bytes)) if bytes % 16 != 8 => doubt::UNLIKELY,
        (_, Some(0)) => doubt::UNBOUNDED_CASE,
        _ => 0,
    }
}
