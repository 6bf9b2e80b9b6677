//! The tracer's own signals.

use std::{mem, ptr, time::Duration};

use libc::{c_int, sigset_t};

/// A tracer that ended at once could leave a thread in a call that the program never made.
const REQUESTS_TO_END: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

/// Those that this process does not ignore, as it does SIGHUP under `nohup`.
pub(super) fn heeded_requests_to_end() -> impl Iterator<Item = c_int> {
    REQUESTS_TO_END.into_iter().filter(|&signal| {
        // SAFETY: zeros are a valid action, and the call only fills it.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action.sa_sigaction != libc::SIG_IGN
        }
    })
}

/// Until it is dropped, requests to end wait, for this thread and for those that it starts.
pub(super) struct DeferredEnd(sigset_t);

impl DeferredEnd {
    pub(super) fn new() -> Self {
        let mut before = set_of(&[]);
        // SAFETY: the pointers are to whole sets.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &set_of(&REQUESTS_TO_END), &mut before) };
        Self(before)
    }
}

impl Drop for DeferredEnd {
    fn drop(&mut self) {
        // SAFETY: the set is only read.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}

fn set_of(signals: &[c_int]) -> sigset_t {
    // SAFETY: zeros are the empty set, and the pointer is to a whole one.
    unsafe {
        let mut set = mem::zeroed();
        signals.iter().for_each(|&signal| _ = libc::sigaddset(&raw mut set, signal));
        set
    }
}

pub(super) fn unblock(signal: c_int) {
    // SAFETY: the set is only read.
    unsafe { libc::sigprocmask(libc::SIG_UNBLOCK, &set_of(&[signal]), ptr::null_mut()) };
}

/// Has it wait for [`await_any`], even if it was ignored.
pub(super) fn keep_pending(signal: c_int) {
    // SAFETY: the set is only read, and no handler is installed.
    unsafe {
        libc::sigprocmask(libc::SIG_BLOCK, &set_of(&[signal]), ptr::null_mut());
        libc::signal(signal, libc::SIG_DFL);
    }
}

/// Takes one of the signals, and returns it with the id of the thread that it tells of.
pub(super) fn await_any(
    signals: &[c_int],
    patience: Option<Duration>,
) -> Option<(c_int, libc::pid_t)> {
    const LONGEST: Duration = Duration::from_secs(3600);
    let patience = patience.unwrap_or(LONGEST).min(LONGEST);
    // SAFETY: zeros are a valid time and `siginfo_t`, and the pointers are to whole values.
    unsafe {
        let (mut time, mut info): (libc::timespec, libc::siginfo_t) = mem::zeroed();
        (time.tv_sec, time.tv_nsec) = (patience.as_secs() as _, patience.subsec_nanos() as _);
        let signal = libc::sigtimedwait(&set_of(signals), &mut info, &time);
        (signal > 0).then(|| (signal, info.si_pid()))
    }
}

pub(super) fn discard_pending(signal: c_int) {
    await_any(&[signal], Some(Duration::ZERO));
}

pub(super) fn is_pending(signal: c_int) -> bool {
    let mut pending = set_of(&[signal]);
    // SAFETY: the pointers are to a whole set.
    unsafe { libc::sigpending(&raw mut pending) == 0 && libc::sigismember(&pending, signal) == 1 }
}
