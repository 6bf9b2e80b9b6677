//! Ends a step of a report that faults or hangs, so that the next one can run.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};

use barewalk_unwind::Register;

use super::c_library::STOP_SIGNAL;
use super::call::{Timespec, syscall};
use super::signal::{FATAL, Mask, SavedMask, Signal};
use super::{stop, switch};
use crate::sys::PROGRESSED;

/// A step ends when it has found nothing new for a period, or has had all its periods.
const PERIOD_SECONDS: isize = 5;
const MAX_PERIODS: usize = 12;

/// The thread that is writing a report; 0 if none is.
static REPORTER: AtomicU64 = AtomicU64::new(0);
/// Where [`switch::abandon`] resumes; 0 between steps.
static STEP: AtomicUsize = AtomicUsize::new(0);
static PERIODS: AtomicUsize = AtomicUsize::new(0);
/// Whether the last step had a deadline. A sandbox may forbid timers.
static HAS_TIMERS: AtomicBool = AtomicBool::new(false);

/// Runs a whole report, whose caller has the turn.
pub(crate) fn watching(report: &mut dyn FnMut()) {
    REPORTER.store(super::thread_id(), SeqCst);
    // A sandbox's SIGSYS must reach `rescue` between the steps too.
    let mask = SavedMask::replacing(Mask::all_but(&[libc::SIGSYS]));
    report();
    drop(mask);
    REPORTER.store(0, SeqCst);
}

pub(crate) fn guarded(step: &mut dyn FnMut()) -> bool {
    let _handler = stop::Claim::new();
    PERIODS.store(1, SeqCst);
    let timer = Timer::start(STOP_SIGNAL, PERIOD_SECONDS);
    HAS_TIMERS.store(timer.is_some(), SeqCst);
    let _mask = SavedMask::adding(Mask(0));
    let mut step = || {
        Mask(Mask::all_but(&FATAL).0 & Mask::all_but(&[STOP_SIGNAL]).0).set();
        step();
    };
    // SAFETY: it stays on this stack. An abandoned step holds no lock and owns no heap.
    let finished = unsafe { switch::call(&mut step, None, &STEP) };
    STEP.store(0, SeqCst);
    drop(timer);
    finished
}

pub(crate) fn is_reporting() -> bool {
    let reporter = REPORTER.load(SeqCst);
    reporter != 0 && reporter == super::thread_id()
}

/// Deals with a signal that the report itself caused. It does not return if that ends a step, and
/// returns `false` for any other signal.
pub(crate) fn rescue(signal: &Signal) -> bool {
    if !is_reporting() {
        return false;
    }
    if signal.number == libc::SIGSYS && !signal.was_sent() {
        // A sandbox forbids the call: let it fail.
        if let Some(mut registers) = signal.registers() {
            registers.set(Register(0), -libc::ENOSYS as u64);
            signal.resume_with(&registers);
        }
        return true;
    }
    let is_own_abort = signal.number == libc::SIGABRT && signal.was_raised();
    if signal.was_sent() && signal.code != libc::SI_TIMER && !is_own_abort {
        // Someone repeats their `kill`: the report goes on.
        return true;
    }
    if signal.code == libc::SI_TIMER
        && PROGRESSED.swap(false, SeqCst)
        && PERIODS.fetch_add(1, SeqCst) < MAX_PERIODS
    {
        return true;
    }
    match STEP.swap(0, SeqCst) {
        0 => false,
        // SAFETY: this thread is within the `switch::call` that stored it.
        step => unsafe { switch::abandon(step) },
    }
}

/// Sends this thread a signal in a second, if the report has shown that to be allowed.
pub(crate) fn signal_soon(signal: c_int) {
    std::mem::forget(HAS_TIMERS.load(SeqCst).then(|| Timer::start(signal, 1)));
}

/// Sends a signal to the thread that started it, over and over until it is dropped.
struct Timer(c_int);

impl Timer {
    fn start(signal: c_int, seconds: isize) -> Option<Self> {
        let mut id: c_int = 0;
        let period: [Timespec; 2] = [[seconds, 0]; 2];
        // SAFETY: zeros are a valid `sigevent`, and the kernel writes only the id.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = signal;
            event.sigev_notify_thread_id = super::thread_id() as c_int;
            syscall!(SYS_timer_create, libc::CLOCK_MONOTONIC, &raw const event, &raw mut id)
                .ok()?;
            _ = syscall!(SYS_timer_settime, id, 0, &raw const period, 0);
        }
        Some(Self(id))
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        _ = unsafe { syscall!(SYS_timer_delete, self.0) };
    }
}
