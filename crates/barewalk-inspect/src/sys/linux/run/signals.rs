//! Signal sets, of a process with one thread.

use std::{mem, ptr, time::Duration};

use libc::{c_int, sigset_t};

fn only(signal: c_int) -> sigset_t {
    // SAFETY: zeros are the empty set, and the pointer is to a whole one.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&raw mut set, signal);
        set
    }
}

pub(super) fn unblock(signal: c_int) {
    // SAFETY: the set is only read.
    unsafe { libc::sigprocmask(libc::SIG_UNBLOCK, &only(signal), ptr::null_mut()) };
}

/// Has it wait for [`await_sender`], even if it was ignored.
pub(super) fn keep_pending(signal: c_int) {
    // SAFETY: the set is only read, and no handler is installed.
    unsafe {
        libc::sigprocmask(libc::SIG_BLOCK, &only(signal), ptr::null_mut());
        libc::signal(signal, libc::SIG_DFL);
    }
}

/// Takes the signal, and returns the id of the thread that it tells of.
pub(super) fn await_sender(signal: c_int, patience: Option<Duration>) -> Option<libc::pid_t> {
    const LONGEST: Duration = Duration::from_secs(3600);
    let patience = patience.unwrap_or(LONGEST).min(LONGEST);
    // SAFETY: zeros are a valid time and `siginfo_t`, and the pointers are to whole values.
    unsafe {
        let (mut time, mut info): (libc::timespec, libc::siginfo_t) = mem::zeroed();
        (time.tv_sec, time.tv_nsec) = (patience.as_secs() as _, patience.subsec_nanos() as _);
        (libc::sigtimedwait(&only(signal), &mut info, &time) == signal).then(|| info.si_pid())
    }
}

pub(super) fn discard_pending(signal: c_int) {
    await_sender(signal, Some(Duration::ZERO));
}

pub(super) fn is_pending(signal: c_int) -> bool {
    let mut pending = only(signal);
    // SAFETY: the pointers are to a whole set.
    unsafe { libc::sigpending(&raw mut pending) == 0 && libc::sigismember(&pending, signal) == 1 }
}
