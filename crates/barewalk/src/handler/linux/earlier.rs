//! The turn of the handler that was there before ours.
//!
//! It goes first and as the kernel would have called it, because it may recover, even by
//! `siglongjmp` or an exception. So nothing is held meanwhile, and nothing needs undoing if it never
//! returns. No frame on the way has a value to drop, since our unwinder may be another than the program's.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use barewalk_unwind::{Memory, Registers};

use super::hooks;
use crate::capture;
use crate::sys::platform::c_library::{ABORT_CODE_BYTES, ABORT_UNBLOCKS, RAISE_STACK_BYTES};
use crate::sys::platform::signal::{Action, Mask, Signal};
use crate::sys::platform::switch;
use crate::sys::{self, PAGE_BYTES, Pages, since_1970};

const WORD_BYTES: usize = size_of::<usize>();
/// How long the first fault waits for others that come at the same moment.
const GATHERING_PAUSES: usize = 2;
const MAX_TRIAL_MILLISECONDS: u64 = 100;
/// The least that the kernel needs to deliver a signal on the interrupted stack.
const SIGNAL_FRAME_BYTES: u64 = 2048;

/// When the first fault given to an earlier handler must have had its outcome; 0 before it.
static TRIAL_ENDS: AtomicU64 = AtomicU64::new(0);
static TRIAL_THREAD: AtomicU64 = AtomicU64::new(0);
const TRIAL_OVER: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The program carries on, if only to fault again.
    Survives,
    /// `abort` seems to have raised the signal. If so it ends the process itself, so we need not.
    Aborts,
    Dies,
}

pub(super) fn give_turn(signal: &Signal) -> Verdict {
    let number = signal.number;
    let on_trial = hooks::earlier_action(number).is_function() && begin_or_await_trial(number);
    let earlier = hooks::earlier_action(number);
    if !earlier.is_function() {
        // The kernel lets nothing ignore a fault, and no sent signal end a container's first process.
        return match (signal.is_forced(), earlier.handler) {
            (false, libc::SIG_IGN) => unless_aborting(signal),
            (false, _) if std::process::id() == 1 && !is_abort(signal) => Verdict::Survives,
            _ => Verdict::Dies,
        };
    }
    if !earlier.has(libc::SA_ONSTACK) && lacks_stack(signal) {
        return Verdict::Dies;
    }

    if earlier.has(libc::SA_RESETHAND) {
        hooks::forget_earlier_handler(number);
    }
    let own = if earlier.has(libc::SA_NODEFER) { Mask(0) } else { Mask::of(&[number]) };
    let asked = if ABORT_UNBLOCKS {
        earlier.mask
    } else {
        Mask(earlier.mask.0 & Mask::all_but(&[libc::SIGABRT]).0)
    };
    Mask(signal.interrupted_mask().0 | asked.0 | own.0).set();
    let (was_claimed, was_on_top) = (signal.is_claimed(), hooks::is_on_top(number));
    // One that came later may be a linked-in barewalk of an old release, with options of its own.
    signal.set_claimed(was_claimed || hooks::is_hooked() && !hooks::came_later(number));
    // SAFETY: the program installed it for this signal. The kernel too passes all three arguments
    // to a handler that takes one.
    unsafe { switch::call_handler(number, signal.info, signal.context, earlier.handler) };
    let is_given_back = signal.is_given_back();
    signal.set_claimed(was_claimed);
    let displaced = was_on_top || Action::of(number).handler == libc::SIG_DFL;
    if displaced && hooks::is_hooked() && !was_claimed {
        // It may have given up, or mended the fault and retired. If the fault recurs we know.
        hooks::regain(number);
    }
    Mask::ALL.set();

    let gave_up = !hooks::earlier_action(number).is_function();
    if on_trial && !gave_up {
        TRIAL_ENDS.store(TRIAL_OVER, SeqCst);
    }
    let raised_again = gave_up && Mask::of(&[number]).is_pending();
    if raised_again {
        // It would interrupt the report, after which the signal is handed on anyway.
        Mask::of(&[number]).discard_pending();
    }
    if raised_again || is_given_back { Verdict::Dies } else { unless_aborting(signal) }
}

fn unless_aborting(signal: &Signal) -> Verdict {
    if is_abort(signal) { Verdict::Aborts } else { Verdict::Survives }
}

/// A handler that gives up, as Rust's does, restores the default action for a moment, in which
/// another thread's fault would end the process unreported. So the very first fault lets those
/// of the same moment arrive, and they wait for its outcome. Returns whether this is that fault.
fn begin_or_await_trial(number: i32) -> bool {
    let ends = || milliseconds() + MAX_TRIAL_MILLISECONDS;
    if TRIAL_ENDS.load(SeqCst) == 0
        && TRIAL_ENDS.compare_exchange(0, ends(), SeqCst, SeqCst).is_ok()
    {
        TRIAL_THREAD.store(sys::thread_id(), SeqCst);
        (0..GATHERING_PAUSES).for_each(|_| sys::pause());
        return true;
    }
    while is_on_trial() && hooks::earlier_action(number).is_function() {
        sys::pause();
    }
    false
}

/// Whether another thread's fault may be about to turn out a crash.
fn is_on_trial() -> bool {
    let left = TRIAL_ENDS.load(SeqCst).wrapping_sub(milliseconds());
    left <= MAX_TRIAL_MILLISECONDS && TRIAL_THREAD.load(SeqCst) != sys::thread_id()
}

pub(super) fn wait_for_trial() {
    while is_on_trial() {
        sys::pause();
    }
}

fn milliseconds() -> u64 {
    since_1970().as_millis() as u64
}

/// Whether the kernel could not have run a handler on the interrupted stack.
fn lacks_stack(signal: &Signal) -> bool {
    // The earlier handler may never return to where `errno` is put back.
    let _errno = sys::KeptError::new();
    let sp = signal.registers().and_then(|registers| registers.sp()).unwrap_or(0);
    !sys::platform::is_readable(sp.wrapping_sub(SIGNAL_FRAME_BYTES) as usize & !(PAGE_BYTES - 1))
}

/// Whether `abort` raised the signal, and so ends the process whatever a handler does.
fn is_abort(signal: &Signal) -> bool {
    // Leaves out the bits that AArch64's pointer authentication sets.
    const ADDRESS_BITS: usize = ((1u64 << 48) - 1) as usize;
    let abort = libc::abort as unsafe extern "C" fn() -> ! as usize;
    let returns_there =
        |word: usize| (word & ADDRESS_BITS).wrapping_sub(abort + 1) < ABORT_CODE_BYTES;
    signal.number == libc::SIGABRT
        && signal.was_raised()
        && signal.registers().is_some_and(|at| stack_words(&at).any(returns_there))
}

/// The signal that an earlier handler was given, if `registers` are within that handler.
pub(super) fn signal_being_handled(registers: &Registers) -> Option<Signal> {
    if TRIAL_ENDS.load(SeqCst) == 0 {
        return None;
    }
    let call = capture::nearest_frame(registers, &|frame| {
        switch::is_call_of_handler(frame.registers.marked_pc() as usize)
    })?;
    let mut words = stack_words(&call.registers).skip(switch::HANDLER_ARGUMENTS_WORD);
    let mut pointer = || Some(std::ptr::with_exposed_provenance_mut::<c_void>(words.next()?));
    // SAFETY: the walk has shown that the handler which was given these is still running.
    unsafe { Signal::new(pointer()?.cast(), pointer()?) }
}

/// The readable words just above the stack pointer.
fn stack_words(registers: &Registers) -> impl Iterator<Item = usize> + use<> {
    let (sp, pages) = (registers.sp().unwrap_or(0) as usize, Pages::new());
    (sp..sp.saturating_add(RAISE_STACK_BYTES)).step_by(WORD_BYTES).map_while(move |address| {
        let mut word = [0; WORD_BYTES];
        let whole = pages.read(address as u64, &mut word) == WORD_BYTES;
        whole.then(|| usize::from_ne_bytes(word))
    })
}
