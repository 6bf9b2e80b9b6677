//! Waits for the next event of any tracee, at a cost that does not grow with their number.
//!
//! A wait for any tracee visits them all. A wait for one does not, and SIGCHLD says which. But two of
//! those signals can merge into one. So the latest tracees are asked too, and all of them now and then.

use std::{
    collections::{HashSet, VecDeque},
    time::{Duration, Instant},
};

use crate::sys::linux::{
    Tid,
    ptrace::{self, Event, Tracee},
    signals,
};

const LATEST: usize = 6;
/// Some ten times what a look at all tracees costs for each of them.
const SWEEP_INTERVAL_FOR_EACH_TRACEE: Duration = Duration::from_micros(1);
/// Fewer are quicker to sweep than to ask.
const MIN_ASKED_TRACEES: usize = 64;

pub(super) struct Events {
    /// Those that have not begun to exit. One that has ended may linger.
    pub(super) living: HashSet<Tid>,
    awaited: Vec<libc::c_int>,
    latest: VecDeque<Tracee>,
    to_ask: Vec<Tracee>,
    last_sweep: Instant,
    may_have_missed: bool,
    is_asking_quick: bool,
}

pub(super) enum Next {
    Event(Tracee, Event),
    Deadline,
    /// No tracee is left, or we were asked to end.
    Leave,
}

impl Events {
    pub(super) fn new() -> Self {
        let awaited = Vec::from_iter(signals::heeded_requests_to_end().chain([libc::SIGCHLD]));
        awaited.iter().copied().for_each(signals::keep_pending);
        Self {
            awaited,
            living: HashSet::new(),
            latest: VecDeque::new(),
            to_ask: Vec::new(),
            last_sweep: Instant::now(),
            may_have_missed: true,
            is_asking_quick: ptrace::is_wait_for_one_quick(),
        }
    }

    /// Notes a new tracee. The signal for its first stop may have merged with that for its parent's.
    pub(super) fn add(&mut self, tracee: Tracee) {
        self.living.insert(tracee.0);
        self.expect(tracee);
        self.to_ask.push(tracee);
    }

    /// Notes a tracee that is likely to have an event soon.
    fn expect(&mut self, tracee: Tracee) {
        self.latest.retain(|&other| other != tracee);
        self.latest.truncate(LATEST - 1);
        self.latest.push_front(tracee);
    }

    pub(super) fn next(&mut self, deadline: Option<Instant>) -> Next {
        loop {
            let now = Instant::now();
            if deadline.is_some_and(|deadline| deadline <= now) {
                return Next::Deadline;
            }
            let asks = self.is_asking_quick && self.living.len() >= MIN_ASKED_TRACEES;
            let tracees = if asks { self.living.len() as u32 } else { 0 };
            let sweep = self.last_sweep + SWEEP_INTERVAL_FOR_EACH_TRACEE * tracees;
            let mut asked = std::iter::from_fn(|| self.to_ask.pop());
            let mut found = asked.find_map(|tracee| Some((tracee, tracee.poll().ok()??)));
            if found.is_none() && self.may_have_missed && sweep <= now {
                let Ok(any) = ptrace::poll_any() else { return Next::Leave };
                found = any;
                self.may_have_missed = found.is_some();
                // A busy tracee has its next event by the end of each sweep, and was not missed.
                if found.is_none_or(|(tracee, _)| self.latest.contains(&tracee)) {
                    self.last_sweep = Instant::now();
                }
            }
            if let Some((tracee, event)) = found {
                self.expect(tracee);
                return Next::Event(tracee, event);
            }
            let until = deadline.into_iter().chain(self.may_have_missed.then_some(sweep)).min();
            let patience = until.map(|until| until.saturating_duration_since(now));
            if let Some((signal, sender)) = signals::await_any(&self.awaited, patience) {
                if signal != libc::SIGCHLD {
                    return Next::Leave;
                }
                self.may_have_missed = true;
                if asks {
                    self.to_ask.extend(self.latest.iter().filter(|tracee| tracee.0 != sender));
                    self.to_ask.push(Tracee(sender));
                }
            }
        }
    }
}
