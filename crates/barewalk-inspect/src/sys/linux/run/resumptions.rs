//! The interrupted calls that the tracer is following, and their deadlines.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use super::crash;
use crate::sys::linux::{
    Tid,
    calls::{self, Resumption},
    ptrace::{Event, Tracee},
};

/// For threads to give up their calls when the tracer is about to end.
const LEAVING_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Resumptions {
    of_threads: HashMap<Tid, Resumption>,
    deadlines: BTreeSet<(Instant, Tid)>,
}

impl Resumptions {
    /// Resumes a thread whose call is still being followed. Otherwise it returns `false`, and the
    /// thread's registers are its own.
    pub(super) fn go_on(&mut self, tracee: Tracee, stop: Event) -> bool {
        let Some(resumption) = self.of_threads.get_mut(&tracee.0) else { return false };
        if let Some(deadline) = resumption.deadline {
            self.deadlines.remove(&(deadline, tracee.0));
        }
        if resumption.goes_on(tracee, stop) {
            self.deadlines.extend(resumption.deadline.map(|deadline| (deadline, tracee.0)));
            tracee.resume_until_call();
            return true;
        }
        self.of_threads.remove(&tracee.0);
        false
    }

    /// Ends a stop so that the call which it interrupted does not notice.
    pub(super) fn resume(&mut self, tracee: Tracee, stop: Event) {
        let Some(resumption) = Resumption::begin(tracee, stop) else {
            calls::restart(tracee, stop);
            return tracee.resume(stop);
        };
        self.deadlines.extend(resumption.deadline.map(|deadline| (deadline, tracee.0)));
        self.of_threads.insert(tracee.0, resumption);
        tracee.resume_until_call();
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        Some(self.deadlines.first()?.0)
    }

    pub(super) fn meet_deadline(&mut self) {
        if let Some((_, tid)) = self.deadlines.pop_first() {
            _ = Tracee(tid).interrupt();
        }
    }

    pub(super) fn forget(&mut self, tid: Tid) {
        if let Some(deadline) = self.of_threads.remove(&tid).and_then(|it| it.deadline) {
            self.deadlines.remove(&(deadline, tid));
        }
    }
}

impl Drop for Resumptions {
    /// Gives every thread its own registers back, and lets it go.
    fn drop(&mut self) {
        let deadline = Instant::now() + LEAVING_TIME;
        for (tid, mut resumption) in self.of_threads.drain() {
            let tracee = Tracee(tid);
            while resumption.abandon()
                && tracee.interrupt().is_ok()
                && let Some(stop) = crash::await_event(tracee, deadline)
            {
                if !resumption.goes_on(tracee, stop) {
                    tracee.detach(stop);
                    break;
                }
                tracee.resume_until_call();
            }
        }
    }
}
