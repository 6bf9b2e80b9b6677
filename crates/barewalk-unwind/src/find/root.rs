//! The marks that systems and runtimes leave on the first frame of a thread.

use super::stack;
use crate::{
    Method, Os, Rule,
    code::{Machine, start},
    evidence::{Assumptions, Candidate, Finder},
    instruction::{Effect, Expression, Operand, Transfer},
    position::{Pc, Position, Step},
    program::Program,
};

/// A thread's first function calls the next within so many bytes.
const MAX_START_BYTES: u64 = 128;
/// Few frames are larger.
const MAX_FRAME_BYTES: u64 = 4096;

// Out of line for size.
#[inline(never)]
pub(super) fn root(start: u64) -> Candidate {
    let rule = Rule { method: Method::Code, ..Rule::EMPTY };
    let mut candidate = Candidate::new(Finder::Root, rule, Assumptions::empty());
    candidate.path.0 = start;
    candidate
}

/// That of the module at `address`, on Linux.
// Out of line for size.
#[inline(never)]
pub(super) fn entry_point(program: &Program, address: u64) -> Option<u64> {
    Some(program.module(address).filter(|_| program.os == Os::Linux)?.image.entry())
}

/// The frame stands in the code at its module's entry point, which Linux enters without a call.
pub(super) fn at_entry_point(machine: &mut Machine, position: &Position) -> Option<Candidate> {
    let (program, pc) = (machine.program, position.pc.inside());
    let entry = entry_point(program, pc)?;
    (pc.wrapping_sub(entry) < MAX_START_BYTES && runs_straight(machine, entry, pc))
        .then(|| root(entry))
}

/// The same where the entry point jumps to a longer function, as Go's does. Only the last resort can
/// afford to follow that, and a library's entry point may be any function.
pub(super) fn beyond_entry_point(machine: &mut Machine, position: &Position) -> Option<Candidate> {
    let (program, pc) = (machine.program, position.pc.inside());
    let entry = entry_point(program, pc)?;
    (matches!(machine.decode(entry)?.transfer, Transfer::Jump(_))
        && start::reaches(machine, entry, position.pc)
        && is_nothing_above(program, position.sp()))
    .then(|| root(entry))
}

/// Whether the code from `address` to `pc` neither returns nor stops, as an entry point's does.
/// A library's entry point may be any function, so it must also make a call.
fn runs_straight(machine: &mut Machine, mut address: u64, pc: u64) -> bool {
    let mut has_called = false;
    for _ in 0..MAX_START_BYTES {
        let Some(instruction) = machine.decode(address).filter(|it| it.condition.is_none()) else {
            break;
        };
        address = address.wrapping_add(instruction.length.into());
        match instruction.transfer {
            // musl's entry point is followed by the function that it calls.
            Transfer::Call(Operand::Constant(callee)) if callee as u64 == address => {
                return address > pc;
            }
            Transfer::Call(_) => has_called = true,
            Transfer::Return { .. } => break,
            Transfer::Next | Transfer::Nop | Transfer::SystemCall => {}
            _ => return has_called && address > pc,
        }
        if has_called && address > pc {
            return true;
        }
    }
    false
}

/// A frame that ends its thread by a system call is the child's side of `clone`, if it began at
/// another or cleared the frame pointer, as the ABI asks of a first frame.
pub(super) fn after_clone(machine: &mut Machine, position: &Position) -> Option<Candidate> {
    let (program, pc) = (machine.program, position.pc.inside());
    if program.os != Os::Linux || position.fp().is_some_and(|fp| fp != 0) {
        return None;
    }
    let clears_fp =
        Effect::Set(Operand::Register(program.cpu.fp), Expression::Word(Operand::Constant(0)));
    let begins_thread = |&address: &u64| {
        // The system call that the frame stands at may be the one in `_exit`.
        let passed = machine.decode(address).filter(|it| pc - address >= it.length.into());
        let transfer = passed.map(|instruction| instruction.transfer);
        (transfer == Some(Transfer::SystemCall) || machine.effects() == [clears_fp])
            && start::reaches(machine, address, position.pc)
    };
    (pc.saturating_sub(MAX_START_BYTES)..=pc).rev().find(begins_thread).map(root)
}

/// Windows gives a thread's first function the return address 0. So does a smashed stack, but there
/// the callers' frames still lie above.
pub(super) fn starts_thread(program: &Program, position: &Position, step: &Step) -> bool {
    // A 0 right at a caller's stack pointer is an argument, such as an exit status.
    let is_argument = matches!(position.pc, Pc::Return(_)) && step.slot == position.registers.sp();
    step.return_address() == 0
        && !is_argument
        && step.method != Method::FramePointer
        && is_in_windows_itself(program, position.pc) == Some(true)
        && is_nothing_above(program, step.caller.sp())
}

/// Whether the frame record of two zeros at `fp` may be that of a thread's first function.
pub(super) fn may_end_chain(program: &Program, position: &Position, fp: u64) -> bool {
    is_in_windows_itself(program, position.pc).unwrap_or(position.is_chained)
        && is_nothing_above(program, fp)
}

/// Whether the stack holds no further frame from `address` up.
// Out of line for size.
#[inline(never)]
pub(super) fn is_nothing_above(program: &Program, address: u64) -> bool {
    !stack::words(program, address, address.saturating_add(MAX_FRAME_BYTES))
        .any(|word| word.site.is_checked())
}

/// `None` if the module's headers are not at hand.
fn is_in_windows_itself(program: &Program, pc: Pc) -> Option<bool> {
    if program.os != Os::Windows || program.target.module(pc.inside()).is_none() {
        return Some(false);
    }
    Some(program.module(pc.inside())?.image.is_windows_itself(program.memory()))
}
