//! A captured stack that can be kept and printed.

use std::fmt;

use barewalk_report::{End, Frame, Report, Text, Thread};

use crate::snapshot::{self, View};
use crate::sys::{self, Arena};

const FIRST_CAPACITY: usize = 64;

/// The calling thread's return addresses, innermost first.
///
/// It displays as the rows and modules of a text report. Modules are looked up when it
/// is displayed, so display it before a library on the stack is unloaded.
///
/// ```
/// let backtrace = barewalk::Backtrace::capture();
/// assert!(!backtrace.pcs().is_empty());
/// eprintln!("{backtrace}");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Backtrace {
    pcs: Vec<usize>,
}

impl Backtrace {
    /// Captures the whole stack as [`capture`](crate::capture) does, but onto the heap.
    #[inline(never)]
    #[must_use]
    pub fn capture() -> Self {
        let mut pcs = vec![0; FIRST_CAPACITY];
        loop {
            let count = super::capture_callers(&mut pcs);
            if count < pcs.len() {
                pcs.truncate(count);
                return Self { pcs };
            }
            pcs.resize(4 * count, 0);
        }
    }

    /// The return addresses. The first is that of the call to [`Backtrace::capture`].
    pub fn pcs(&self) -> &[usize] {
        &self.pcs
    }
}

impl fmt::Display for Backtrace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok(arena) = Arena::reserve(snapshot::ARENA_BYTES) else {
            return write!(out, "{:#x?}", self.pcs);
        };
        let process = sys::Process::open(&arena);
        let mut view = View::new(&arena, &process, false);
        view.list_modules(&arena, snapshot::unguarded);
        // A capture keeps addresses alone, so the rows show no method and no reason for their end.
        let frame = |&pc: &usize| Frame { pc: pc as u64, ..Frame::EMPTY };
        let thread = Thread::new(
            sys::thread_id(),
            self.pcs.iter().map(frame).collect::<Vec<_>>(),
            End::Root,
        );
        let report = Report {
            modules: view.modules().into(),
            threads: vec![thread].into(),
            ..Report::new(sys::OS, sys::ARCH)
        };
        let text = Text::new(&report);
        report.threads.iter().try_for_each(|thread| text.rows(out, thread))?;
        text.modules(out)
    }
}
