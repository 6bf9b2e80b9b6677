//! Takes up a call that a stop has interrupted, and follows it until it would have ended by itself.

use std::{
    os::unix::fs::MetadataExt,
    time::{Duration, Instant},
};

use super::{
    blocking::Name,
    stopped::{RESTARTS, Stopped},
    transfer::Remainder,
};
use crate::sys::linux::{
    proc::{self, Status},
    ptrace::{Event, Tracee},
};

const INTERRUPTED: i64 = -libc::EINTR as i64;
/// Makes the kernel restart the call, or return `EINTR` after all if a handler runs.
const ERESTARTNOHAND: i64 = -514;
/// For this many calls, a thread that is owed an error is followed.
const MAX_CALLS_OWED: u32 = 64;

/// Has a call that failed with `EINTR` begin again, with its whole timeout.
pub(crate) fn restart(tracee: Tracee, stop: Event) {
    // Job control interrupts these calls without us too.
    let is_ours = match stop {
        Event::Signal(libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU) => false,
        stop => matches!(stop, Event::Signal(_) | Event::Interrupted),
    };
    if let Some(stopped) = is_ours.then(|| Stopped::of(tracee)).flatten()
        && stopped.result() == INTERRUPTED
        // `close` alone has done its work when it is interrupted.
        && !matches!(stopped.call().name(&tracee), Some((Name::Close, _)))
    {
        stopped.return_with(tracee, ERESTARTNOHAND);
    }
}

/// While there is one, the thread is resumed with [`Tracee::resume_until_call`].
pub(crate) struct Resumption {
    /// The thread as it was to return.
    cut: Stopped,
    job: Job,
    /// A timeout counts from the first interruption, so it ends within twice its length.
    pub(crate) deadline: Option<Instant>,
    /// The timeout, if each part that is moved begins it anew.
    renewal: Option<Duration>,
    /// Whether the tracer will still be there when the call is over.
    stays: bool,
    is_in_call: bool,
}

enum Job {
    Transfer(Remainder),
    /// With its result at the timeout.
    Wait(i64),
    /// The call has returned its bytes, but our attempt at more has used up the error that the
    /// socket's next read would have got.
    OwedError {
        /// Its inode, since the descriptor's number may pass to another file.
        socket: u64,
        error: i64,
        calls_left: u32,
    },
}

impl Resumption {
    /// For a tracer that stays. It follows transfers and timed waits.
    pub(crate) fn begin(tracee: Tracee, stop: Event) -> Option<Self> {
        let cut = matches!(stop, Event::Signal(_) | Event::Interrupted)
            .then(|| Stopped::of(tracee))??;
        let remainder = remainder(tracee, &cut);
        ((remainder.is_some() || cut.result() == INTERRUPTED) && is_unnoticed(tracee, stop))
            .then_some(())?;
        let timeout = cut.call().timeout(tracee.0, &tracee);
        let job = remainder
            .map(Job::Transfer)
            .or(timeout.as_ref().map(|it| Job::Wait(it.result.into())))?;
        let renewal = timeout.as_ref().filter(|it| it.is_for_each_part).map(|it| it.length);
        let resumption = Self::start(tracee, cut, job, timeout.map(|timeout| timeout.length))?;
        Some(Self { renewal, stays: true, ..resumption })
    }

    /// For a tracer that must leave after `patience`. It follows transfers only.
    pub(crate) fn begin_briefly(tracee: Tracee, stop: Event, patience: Duration) -> Option<Self> {
        let cut = Stopped::of(tracee)?;
        let remainder = remainder(tracee, &cut).filter(|_| is_unnoticed(tracee, stop))?;
        Self::start(tracee, cut, Job::Transfer(remainder), Some(patience))
    }

    fn start(tracee: Tracee, cut: Stopped, job: Job, time: Option<Duration>) -> Option<Self> {
        let deadline = time.and_then(|time| Instant::now().checked_add(time));
        let mut resumption =
            Self { cut, job, deadline, renewal: None, stays: false, is_in_call: false };
        resumption.call_again(tracee).then_some(resumption)
    }

    /// Returns `false` once the thread has its own registers back, with the call's result.
    pub(crate) fn goes_on(&mut self, tracee: Tracee, stop: Event) -> bool {
        match stop {
            Event::SystemCall if !self.is_in_call => self.is_in_call = true,
            Event::SystemCall => return self.after_call(tracee),
            _ if self.is_due() => return self.give_up(tracee),
            _ => match self.job {
                Job::OwedError { .. } => {
                    let is_cut = |it: Stopped| {
                        it.result() == INTERRUPTED || remainder(tracee, &it).is_some()
                    };
                    return is_unnoticed(tracee, stop) && !Stopped::of(tracee).is_some_and(is_cut);
                }
                _ if is_unnoticed(tracee, stop) => {}
                Job::Transfer(_) => return self.give_up(tracee),
                Job::Wait(_) => {
                    self.cut.return_with(tracee, INTERRUPTED);
                    return false;
                }
            },
        }
        true
    }

    /// Whether it ends at the thread's next stop, which the caller should bring about.
    pub(crate) fn is_due(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    /// Leaves the thread as it would be with no tracer that follows it. Returns whether that takes a stop.
    pub(crate) fn abandon(&mut self) -> bool {
        (self.deadline, self.renewal, self.stays) = (Some(Instant::now()), None, false);
        if let Job::Wait(result) = &mut self.job {
            *result = ERESTARTNOHAND;
        }
        !matches!(self.job, Job::OwedError { .. })
    }

    /// If a signal that the program does notice has interrupted the call, its stop comes next.
    fn after_call(&mut self, tracee: Tracee) -> bool {
        let Some(stopped) = Stopped::of(tracee) else { return false };
        let result = stopped.result();
        self.is_in_call = false;
        match &mut self.job {
            Job::OwedError { socket, error, calls_left } => {
                if input(tracee, &stopped) != Some(*socket) {
                    *calls_left -= 1;
                    return *calls_left > 0;
                }
                if result == 0 {
                    stopped.return_with(tracee, *error);
                }
            }
            _ if result == INTERRUPTED || RESTARTS.contains(&result) => {
                return self.call_again(tracee);
            }
            Job::Transfer(rest) if result > 0 => {
                rest.done += result as u64;
                let renewed = self.renewal.and_then(|time| Instant::now().checked_add(time));
                self.deadline = renewed.or(self.deadline);
                return self.call_again(tracee);
            }
            Job::Transfer(rest) => {
                let (whole, owed) = rest.result_after(result);
                self.cut.return_with(tracee, whole);
                if let Some((error, socket)) =
                    owed.filter(|_| self.stays).zip(input(tracee, &self.cut))
                {
                    // The thread's next calls are its own, and must not be interrupted.
                    (self.deadline, self.renewal) = (None, None);
                    self.job = Job::OwedError { socket, error, calls_left: MAX_CALLS_OWED };
                    return true;
                }
            }
            Job::Wait(_) => self.cut.return_with(tracee, result),
        }
        false
    }

    fn call_again(&mut self, tracee: Tracee) -> bool {
        let call = match &self.job {
            Job::Transfer(rest) => rest.next_call(),
            Job::Wait(_) => Some(self.cut.call()),
            Job::OwedError { .. } => None,
        };
        let Some(call) = call.filter(|_| !self.is_due()) else { return self.give_up(tracee) };
        self.cut.repeat_as(tracee, call);
        true
    }

    fn give_up(&self, tracee: Tracee) -> bool {
        let result = match &self.job {
            Job::Transfer(rest) => rest.done as i64,
            Job::Wait(result) => *result,
            Job::OwedError { .. } => return false,
        };
        self.cut.return_with(tracee, result);
        false
    }
}

/// The inode of the file that the call has read.
fn input(tracee: Tracee, stopped: &Stopped) -> Option<u64> {
    Some(proc::open_file(tracee.0, stopped.call().input(&tracee)?)?.ino())
}

fn remainder(tracee: Tracee, cut: &Stopped) -> Option<Remainder> {
    let (call, done) = (cut.call(), u64::try_from(cut.result()).ok().filter(|&done| done > 0)?);
    call.transfer(&tracee)?.remainder(tracee.0, call, &tracee, done)
}

/// Whether the thread would have slept on with no tracer. The kernel drops a signal that is ignored,
/// unless the thread is traced.
fn is_unnoticed(tracee: Tracee, stop: Event) -> bool {
    const IGNORED_BY_DEFAULT: [i32; 4] =
        [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];
    match stop {
        // These say that the call has failed, and would come again with each new attempt.
        Event::Signal(libc::SIGPIPE | libc::SIGXFSZ) => false,
        Event::Signal(number) => Status::of(tracee.0).is_some_and(|status| {
            let is_in = |set| status.has_signal(set, number as u32);
            is_in("SigIgn") || IGNORED_BY_DEFAULT.contains(&number) && !is_in("SigCgt")
        }),
        stop => stop == Event::Interrupted,
    }
}
