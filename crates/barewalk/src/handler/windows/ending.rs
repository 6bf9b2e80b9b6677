//! The time between a report and the end of the process, for which other threads wait.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::sys::{MAX_WAIT, pause, platform::milliseconds, thread_id};

/// How long the program's own handlers get to end the process before other threads go on.
const HANDLER_TIME: Duration = Duration::from_secs(2);

/// The thread that reported last, and the tick count until which others expect the process to end.
static THREAD: AtomicU64 = AtomicU64::new(0);
static UNTIL: AtomicU64 = AtomicU64::new(0);

/// The calling thread has reported, and the program's handlers come next.
pub(super) fn begin() {
    THREAD.store(thread_id(), SeqCst);
    expect_within(HANDLER_TIME);
}

/// The calling thread's crash will end the process, though an error dialog may take its time.
pub(super) fn confirm() {
    expect_within(MAX_WAIT);
}

/// The calling thread may go on after its report.
pub(super) fn call_off() {
    expect_within(Duration::ZERO);
}

fn expect_within(time: Duration) {
    if THREAD.load(SeqCst) == thread_id() {
        UNTIL.store(milliseconds() + time.as_millis() as u64, SeqCst);
    }
}

/// Holds up a thread that would report a second crash, or exit with another status than the first's.
pub(super) fn wait() {
    while is_another_threads() {
        pause();
    }
}

pub(super) fn is_another_threads() -> bool {
    THREAD.load(SeqCst) != thread_id() && milliseconds() < UNTIL.load(SeqCst)
}
