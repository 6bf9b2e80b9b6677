//! What happens at a crash, on every system: whose turn it is, and what is written in which order.
//!
//! Nothing on this path may allocate, take a lock, read the environment or panic.

mod on_request;
mod output;
mod postponed;
mod reporter;

#[allow(unsafe_code)]
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod platform;

use std::time::Duration;

use barewalk_report::Crash;
use barewalk_unwind::Registers;
pub(crate) use on_request::report_hang;
pub use on_request::{report_for_caller, report_now};
pub(crate) use output::Buffered;
pub use platform::report;
pub(crate) use platform::{at_exit, hook, panic_reported, prepare, unhook};
#[cfg(target_os = "linux")]
pub use platform::{begin_to_stand_in, stand_in_for_sigaction};
pub(crate) use postponed::{Postponed, postpone};
pub(crate) use reporter::Reporter;

use crate::store::Store;
use crate::sys::{self, Gate, Held, MAX_WAIT, since_1970};

/// After a report that the program may survive, its handler gets this long to end the process
/// before another thread's fault is reported.
const GRACE: Duration = Duration::from_secs(2);
/// An abort this soon after the same thread's report is how its handler ends the process.
const SAME_CRASH: Duration = Duration::from_secs(30);

static GATE: Gate<State> = Gate::new(State { reporter: Slot::Empty, last: Slot::Empty });

struct State {
    reporter: Slot<Reporter>,
    last: Slot<Reported>,
}

/// An `Option` that is all zeros while empty, so that [`GATE`] takes no room in the file.
#[repr(u8)]
enum Slot<T> {
    Empty,
    Full(T),
}

impl<T> Slot<T> {
    fn get(&mut self) -> Option<&mut T> {
        match self {
            Self::Empty => None,
            Self::Full(value) => Some(value),
        }
    }
}

#[derive(Clone, Copy)]
struct Reported {
    thread: u64,
    place: (u64, Option<u64>),
    origin: Origin,
    time: Duration,
}

/// Whose turn comes first where the program had a signal handler before ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    EarlierHandlerFirst,
    ReportFirst,
}

/// A signal or exception, as the platform hands it over.
pub(crate) struct Fault<'a> {
    /// Its `thread` is the crashed one, which need not be the one that writes.
    pub(crate) crash: Crash<'a>,
    pub(crate) registers: Registers,
    pub(crate) origin: Origin,
    /// Whether the process ends with the report, so that its other threads need never go on.
    pub(crate) is_last_act: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The system called our hook.
    System,
    /// The system called our hook for the program's own `abort` or `raise`.
    Raised,
    /// The program's own handler called `report`.
    Asked,
}

/// The right to report, which one thread has at a time. Dropping it lets the next one in; where
/// the process is about to die, [`Turn::keep_until_death`] makes sure of a single report.
pub(crate) struct Turn(Held<'static, State>);

/// Waits for the calling thread's turn, calling `pause` meanwhile. It needs little stack.
///
/// `None` means hand the fault on without a report: it has been reported already, this thread is
/// in the middle of a report, or another thread's has taken too long.
pub(crate) fn take_turn(fault: &Fault<'_>, pause: &mut dyn FnMut()) -> Option<Turn> {
    let (thread, origin) = (fault.crash.thread, fault.origin);
    let place = (fault.registers.pc(), fault.registers.sp());
    let mut state = GATE.enter(MAX_WAIT, pause)?;
    if let Some(&mut last) = state.last.get() {
        let age = || since_1970().abs_diff(last.time);
        if last.thread != thread {
            while age() < GRACE {
                pause();
            }
        } else if age() < SAME_CRASH {
            let asked_twice = (last.origin, origin) == (Origin::Asked, Origin::Asked);
            if origin == Origin::Raised || (last.place == place && !asked_twice) {
                return None;
            }
        }
    }
    state.last = Slot::Full(Reported { thread, place, origin, time: since_1970() });
    Some(Turn(state))
}

impl Turn {
    /// Writes the text and the files. Call it on a stack of [`sys::REPORT_STACK_BYTES`].
    pub(crate) fn report(&mut self, fault: &Fault<'_>) {
        let state = &mut *self.0;
        if state.reporter.get().is_none() {
            state.reporter = Reporter::new(None, false, "").map_or(Slot::Empty, Slot::Full);
        }
        if let Some(reporter) = state.reporter.get() {
            reporter.report(fault);
        }
        if let Some(last) = state.last.get() {
            last.time = since_1970();
        }
    }

    #[cfg_attr(windows, expect(dead_code, reason = "there the platform holds others back"))]
    pub(crate) fn keep_until_death(self) {
        std::mem::forget(self);
    }
}

/// Holds up a thread that is ending the process while another one reports a crash.
pub(crate) fn wait_for_report() {
    drop(on_request::take_turn());
    drop(GATE.enter(MAX_WAIT, &mut sys::pause));
}

fn with_state<T>(action: impl FnOnce(&mut State) -> T) -> Option<T> {
    GATE.enter(MAX_WAIT, &mut sys::pause).map(|mut state| action(&mut state))
}

pub(crate) fn set_reporter(reporter: Option<Reporter>) {
    let slot = reporter.map_or(Slot::Empty, Slot::Full);
    with_state(|state| std::mem::replace(&mut state.reporter, slot));
}

pub(crate) fn store() -> Option<Store> {
    with_state(|state| state.reporter.get()?.settings.store.clone())?
}
