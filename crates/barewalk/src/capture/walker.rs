//! Runs the walker where the table has no shortcut, and keeps what it finds.

use barewalk_unwind::shortcut::{Layout, Shortcut};
use barewalk_unwind::{Arch, End, Scratch, Target, Walk};

use super::{Output, failures::Failures, general::Position, own::OwnProcess, stamp::Stamp};
use crate::sys::{self, BorrowedScratch};

/// Where a callee may pop its arguments, the walker proves more if it has seen that callee.
const CALLEES_POP_ARGUMENTS: bool = matches!(sys::ARCH, Arch::X86);
/// How much analysis every capture of one stack may repeat: about a fifth of a millisecond's.
const MAX_REPEATED_INSTRUCTIONS: u32 = 2000;
/// What a step costs besides the instructions that it follows, above all in copying generated code.
const STEP_INSTRUCTIONS: u32 = 100;

/// Puts out the frame `at` and perhaps more, of a capture that began at `start`. Returns the next
/// frame that the table knows, unless the capture is finished.
#[inline(never)]
pub(super) fn advance(
    start: &Position,
    at: &Position,
    has_dropped_registers: bool,
    output: &mut Output,
) -> Option<Position> {
    let own = OwnProcess::new();
    let is_retry = &mut false;
    if Failures::foretell(&own, at, is_retry) {
        output.push(at.pc());
        return None;
    }
    let mut scratch = BorrowedScratch::take()?;
    let first = output.frames();
    let mut last = *at;
    let mut outcome = walk(&own, &mut scratch, &mut last, first, is_retry, output);
    let lacks_callee = CALLEES_POP_ARGUMENTS && first > 0 && output.frames() == first + 1;
    if outcome == Outcome::NoCaller && (has_dropped_registers || lacks_callee) {
        let (reached, mut again) = (output.rewind(0), *start);
        let second = walk(&own, &mut scratch, &mut again, reached - 1, is_retry, output);
        if output.frames() > reached || second == Outcome::Known {
            (outcome, last) = (second, again);
        } else {
            output.rewind(reached);
        }
    }
    // With a free descriptor, the next walk may see more.
    if outcome == Outcome::NoCaller && !own.cannot_copy() {
        Failures::add(&own, &last);
    }
    (outcome == Outcome::Known).then_some(last)
}

#[derive(PartialEq)]
enum Outcome {
    /// The table knows the frame that was reached.
    Known,
    /// The frame that was reached has been put out, and has no proved caller.
    NoCaller,
    /// The capture is over, with no failure to remember.
    Finished,
}

/// Moves `at` up the stack, and past frame number `frames_to_pass` even if the table knows it.
#[inline(never)]
fn walk(
    own: &OwnProcess,
    scratch: &mut Scratch,
    at: &mut Position,
    frames_to_pass: usize,
    is_retry: &mut bool,
    output: &mut Output,
) -> Outcome {
    let mut walk = Walk::by(sys::DECODER, own, scratch, at.registers).in_running_program();
    if !at.is_interrupted && !begins_at_frame(own, &mut walk, at) {
        return Outcome::Finished;
    }
    // Some callees leave their callers a stack pointer that no shortcut can start from.
    let mut fits_shortcuts = true;
    loop {
        let (stamp, before) = (own.enter(at), walk.followed_instructions());
        let was_kept = at.key().find().is_some_and(|(_, kept)| Some(kept) == stamp);
        walk.next();
        output.push(at.pc());
        let followed = walk.followed_instructions() - before;
        output.work = output.work.saturating_add(followed + STEP_INSTRUCTIONS);
        let is_new =
            fits_shortcuts && !was_kept && stamp.is_some_and(|stamp| keep(own, &walk, at, stamp));
        // What is not kept now is worked out again at every capture. If that is slow, a program gets
        // no further under a profiler. But a library with no identity would lose all its frames.
        let is_repeated = !is_new && (stamp.is_some() || own.module(at.pc() as u64).is_none());
        if is_repeated && let Some(sum) = &mut output.repeated_instructions {
            *sum += followed;
        }
        let Some((&registers, is_interrupted)) = walk.upcoming_proved() else {
            let is_root = (was_kept || is_new) && walk.end() == End::Root;
            return if is_root { Outcome::Finished } else { Outcome::NoCaller };
        };
        let is_too_slow = output.repeated_instructions > Some(MAX_REPEATED_INSTRUCTIONS);
        if is_repeated && is_too_slow && output.frames() > frames_to_pass {
            // In a recursion, further marks at this pc would push the first one out.
            output.repeated_instructions = None;
            Failures::add(own, at);
        } else {
            Failures::forgive(at, *is_retry);
        }
        (*at, fits_shortcuts) = (Position { registers, is_interrupted }, walk.upcoming().is_some());
        // A walk that begins there checks the call that could not be copied.
        let should_begin_anew = || own.cannot_copy() || at.key().find().is_some();
        if output.is_full() {
            return Outcome::Finished;
        } else if fits_shortcuts && output.frames() > frames_to_pass && should_begin_anew() {
            return Outcome::Known;
        } else if Failures::foretell(own, at, is_retry) {
            output.push(at.pc());
            return Outcome::Finished;
        }
    }
}

/// Keeps the rule that `walk` has just used `at` a frame, if that holds on every stack.
fn keep(own: &OwnProcess, walk: &Walk, at: &Position, stamp: Stamp) -> bool {
    // A rule that was found without the frame pointer may fit only this stack. And the library may
    // have been replaced while it was read.
    if at.registers.get(sys::ARCH.fp()).is_none() || !stamp.holds_at(at.pc()) {
        return false;
    }
    let Some(Shortcut { layout, saves }) = walk.shortcut() else { return own.keep_long_rule() };
    at.key().keep([layout.0, saves], stamp);
    true
}

/// Whether a call precedes the return address that a shortcut has led to.
fn begins_at_frame(own: &OwnProcess, walk: &mut Walk, at: &Position) -> bool {
    if !walk.begin_at_return_address() {
        if own.is_lasting(at.instruction()) {
            at.key().keep([Layout::NO_FRAME.0, 0], Stamp::LASTING);
        }
        return false;
    }
    // Code that could not be copied passed unseen.
    own.enter(at);
    !own.cannot_copy() || walk.begin_at_return_address()
}
