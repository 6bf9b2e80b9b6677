//! Stops each thread for as short a time as can be.
//!
//! Threads are not held all at once: each would then wait for all the others to be copied.

use std::{
    collections::{BTreeMap, VecDeque},
    io, thread,
    time::{Duration, Instant},
};

use barewalk_unwind::Registers;

use super::stack::StackCopier;
use crate::{
    give_way::GiveWay,
    snapshot::SavedMemory,
    sys::linux::{
        Tid,
        calls::{self, Resumption},
        proc::Status,
        ptrace::{Event, Tracee},
    },
};

/// How many threads are on their way to a stop while we copy another.
const WINDOW: usize = 4;
/// A thread that takes longer than this no longer keeps the next from being asked.
const SLOW: Duration = Duration::from_millis(1);
const POLL: Duration = Duration::from_micros(10);
/// For a thread that sleeps in the kernel, and for one that only waits for a CPU.
const SLEEPER_DEADLINE: Duration = Duration::from_secs(1);
const RUNNER_DEADLINE: Duration = Duration::from_secs(10);
/// For the rest of a transfer that a thread began just before it was stopped.
const TRANSFER_DEADLINE: Duration = Duration::from_secs(2);
/// Another sampler holds a thread for a moment only.
const BUSY_DEADLINE: Duration = Duration::from_millis(100);

#[allow(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub(super) enum Outcome {
    /// Without registers if its CPU mode is unsupported.
    Stopped(Option<Registers>, Vec<SavedMemory<'static>>),
    /// With its state.
    Unstoppable(String),
    Refused(io::Error),
    Gone,
}

impl Outcome {
    pub(super) fn registers(&self) -> Option<Registers> {
        if let Self::Stopped(registers, _) = self { *registers } else { None }
    }
}

struct Asked {
    index: usize,
    tracee: Tracee,
    since: Instant,
}

/// Delivers each thread's outcome, in the order of the ids. Threads that never stop stay traced
/// until the calling thread ends.
///
/// Returns the longest pause: from the request to stop until the release, so never less than the truth.
pub(super) fn each(
    tids: &[Tid],
    stacks: &mut StackCopier<'_>,
    mut give_way: GiveWay,
    mut deliver: impl FnMut(Outcome),
) -> Duration {
    // SAFETY: the call takes a number. It lets this thread's short sleeps be short.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1 as libc::c_ulong) };
    let (mut finished, mut delivered) = (BTreeMap::new(), 0);
    let mut waiting: VecDeque<_> = tids.iter().copied().enumerate().collect();
    let (mut asked, start) = (Vec::<Asked>::new(), Instant::now());
    let (mut longest_pause, mut transfers) = (Duration::ZERO, Vec::new());
    while delivered < tids.len() || !transfers.is_empty() {
        let prompt = asked.iter().rev().take_while(|one| one.since.elapsed() < SLOW).count();
        let mut has_moved = false;
        for _ in prompt..WINDOW {
            let Some((index, tid)) = waiting.pop_front() else { break };
            has_moved = true;
            match ask(tid) {
                Ok((tracee, since)) => asked.push(Asked { index, tracee, since }),
                Err(cause) => match Status::of(tid).filter(|status| !status.has_ended()) {
                    Some(_) if start.elapsed() < BUSY_DEADLINE => waiting.push_back((index, tid)),
                    status => {
                        finished.insert(
                            index,
                            status.map_or(Outcome::Gone, |_| Outcome::Refused(cause)),
                        );
                    }
                },
            }
        }
        asked.retain(|one| {
            let Some(outcome) = serve(one, stacks, &mut transfers) else { return true };
            if matches!(outcome, Outcome::Stopped(..)) {
                longest_pause = longest_pause.max(one.since.elapsed());
            }
            finished.insert(one.index, outcome);
            has_moved = true;
            false
        });
        transfers.retain_mut(|(tracee, transfer)| follow(*tracee, transfer, &mut has_moved));
        // A slow thread may have held back thousands, and others are stopping meanwhile.
        for _ in 0..2 * WINDOW {
            let Some(outcome) = finished.remove(&delivered) else { break };
            deliver(outcome);
            (delivered, has_moved) = (delivered + 1, true);
        }
        // `waitid` has no timeout, and a signal to end it is not a library's to take. A yield is far
        // quicker than the shortest sleep.
        if !(has_moved || prompt > 0 && give_way.offer()) {
            thread::sleep(if prompt > 0 { POLL } else { 20 * POLL });
        }
    }
    longest_pause
}

fn ask(tid: Tid) -> io::Result<(Tracee, Instant)> {
    let (tracee, since) = (Tracee::seize(tid, 0)?, Instant::now());
    tracee.interrupt().map(|()| (tracee, since))
}

/// `None` while the thread may yet stop.
fn serve(
    asked: &Asked,
    stacks: &mut StackCopier<'_>,
    transfers: &mut Vec<(Tracee, Resumption)>,
) -> Option<Outcome> {
    let Asked { tracee, since, .. } = *asked;
    match tracee.peek() {
        Some(Event::Ended) => Some(Outcome::Gone),
        Some(stop) => {
            let registers = tracee.registers();
            let saved =
                registers.map(|registers| stacks.copy(tracee.0, &registers)).unwrap_or_default();
            if let Some(transfer) = Resumption::begin_briefly(tracee, stop, TRANSFER_DEADLINE) {
                transfers.push((tracee, transfer));
                tracee.resume_until_call();
            } else {
                calls::restart(tracee, stop);
                tracee.detach(stop);
            }
            Some(Outcome::Stopped(registers, saved))
        }
        None if since.elapsed() < SLEEPER_DEADLINE => None,
        None => {
            let Some(status) = Status::of(tracee.0).filter(|status| !status.has_ended()) else {
                return Some(Outcome::Gone);
            };
            let state = status.field("State");
            let may_yet_stop = state.starts_with(['R', 't']) && since.elapsed() < RUNNER_DEADLINE;
            (!may_yet_stop).then(|| Outcome::Unstoppable(state.to_owned()))
        }
    }
}

/// Returns whether the thread is still in its transfer.
fn follow(tracee: Tracee, transfer: &mut Resumption, has_moved: &mut bool) -> bool {
    let Some(stop) = tracee.peek() else {
        // A main thread that has ended before the others has no event until they end too.
        let has_ended = || Status::of(tracee.0).is_none_or(|status| status.has_ended());
        return !transfer.is_due() || tracee.interrupt().is_ok() && !has_ended();
    };
    *has_moved = true;
    let goes_on = stop != Event::Ended && transfer.goes_on(tracee, stop);
    if goes_on {
        tracee.resume_until_call()
    } else {
        tracee.detach(stop)
    }
    goes_on
}
