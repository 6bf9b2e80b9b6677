//! The marks that systems and runtimes leave on the first frame of a thread.

use super::stack;
use crate::{
    Method, Os, Rule,
    code::{Machine, start},
    evidence::{Assumptions, Candidate, Finder},
    instruction::{Effect, Effects, Expression, Operand, Transfer},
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
    let (mut has_called, mut follows_call) = (false, false);
    for _ in 0..MAX_START_BYTES {
        let Some(instruction) = machine.decode(address).filter(|it| it.condition.is_none()) else {
            break;
        };
        address = address.wrapping_add(instruction.length.into());
        match instruction.transfer {
            // musl's entry point is followed by the function that it calls.
            Transfer::Call(Operand::Constant(callee))
                if (address..=pc).contains(&(callee as u64)) =>
            {
                return false;
            }
            // Nothing marks the end of the code, but a call of `abort` or a constant.
            Transfer::Call(_) if follows_call || machine.program.is_literal(address) => {
                return address > pc;
            }
            Transfer::Call(_) => has_called = true,
            Transfer::Return { .. } => break,
            Transfer::Next | Transfer::Nop | Transfer::SystemCall => {}
            _ => return has_called && address > pc,
        }
        follows_call = matches!(instruction.transfer, Transfer::Call(_));
        if has_called && address > pc {
            return true;
        }
    }
    false
}

/// A frame that ends its thread by a system call is the child's side of `clone`, if it began at
/// another or cleared the frame pointer, as the ABI asks of a first frame. On Arm, not all do that.
pub(super) fn after_clone(machine: &mut Machine, position: &Position) -> Option<Candidate> {
    let (program, pc) = (machine.program, position.pc.inside());
    let has_cleared_fp = position.fp().is_none_or(|fp| fp == 0);
    if program.os != Os::Linux || !(has_cleared_fp || program.cpu.link.is_some()) {
        return None;
    }
    let clears_fp =
        Effect::Set(Operand::Register(program.cpu.fp), Expression::Word(Operand::Constant(0)));
    let begins_thread = |&address: &u64| {
        // The system call that the frame stands at may be the one in `_exit`.
        let passed = machine.decode(address).filter(|it| pc - address >= it.length.into());
        let is_start = match passed {
            Some(it) if it.transfer == Transfer::SystemCall => {
                has_cleared_fp || soon_branches(machine, address + u64::from(it.length))
            }
            _ => has_cleared_fp && machine.effects() == [clears_fp],
        };
        is_start && start::reaches(machine, address, position.pc)
    };
    let mark = program.cpu.mark_of(position.pc.address());
    let earlier = (pc.saturating_sub(MAX_START_BYTES)..=pc).rev();
    earlier.filter(|&address| program.cpu.mark_of(address) == mark).find(begins_thread).map(root)
}

/// As `clone` does, to tell the child from the parent.
fn soon_branches(machine: &mut Machine, address: u64) -> bool {
    machine.decode(address).is_some_and(|first| {
        let second = address.wrapping_add(first.length.into());
        first.condition.or_else(|| machine.decode(second)?.condition).is_some()
    })
}

/// Windows gives a thread's first function the return address 0. So does a smashed stack, but there
/// the callers' frames still lie above.
pub(super) fn starts_thread(program: &Program, position: &Position, step: &Step) -> bool {
    // A 0 right at a caller's stack pointer is an argument, such as an exit status.
    let is_argument = matches!(position.pc, Pc::Return(_)) && step.slot == position.registers.sp();
    step.return_address() == 0
        && !is_argument
        && step.method != Method::FramePointer
        && (is_linked_to_nothing(program, step)
            || is_in_windows_itself(program, position.pc) == Some(true)
                && is_nothing_above(program, step.caller.sp()))
}

/// An entry point may clear the link register and the frame pointer, and go on by jumps, as musl's does.
fn is_linked_to_nothing(program: &Program, step: &Step) -> bool {
    let first_transfer = |mut address: u64| {
        (0..MAX_START_BYTES).find_map(|_| {
            let instruction = program.decode(address, &mut Effects::new())?;
            address = address.wrapping_add(instruction.length.into());
            Some(instruction.transfer).filter(|it| !matches!(it, Transfer::Next | Transfer::Nop))
        })
    };
    program.cpu.link.is_some()
        && step.caller.fp() == Some(0)
        && matches!(
            started_at(program, step.caller.sp()).and_then(first_transfer),
            Some(Transfer::Jump(_))
        )
}

/// The program's entry point, if `sp` is the stack pointer that the kernel gave it. There lie the
/// count of its arguments, their list, the environment's list and the auxiliary vector.
fn started_at(program: &Program, sp: u64) -> Option<u64> {
    const MAX_WORDS: i64 = 1 << 16;
    const AT_ENTRY: u64 = 9;
    let mut words = (0..MAX_WORDS).map_while(|index| program.word(program.words_from(sp, index)));
    let count = words.next()?;
    let mut skip_list = || words.by_ref().take_while(|&text| text > sp).count() as u64;
    if skip_list() != count {
        return None;
    }
    skip_list();
    let mut pairs = core::iter::from_fn(|| words.next().filter(|&tag| tag != 0).zip(words.next()));
    pairs.find_map(|(tag, value)| (tag == AT_ENTRY).then_some(value))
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
