//! What Rust's start-up code changes before `main`, and the program must find as it was: SIGPIPE
//! is ignored, and closed standard streams are opened on `/dev/null`.

use std::{
    io, mem, ptr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static RECORD_AT_START: extern "C" fn() = record;

extern "C" fn record() {
    // SAFETY: these calls only ask, and zeros are a valid `sigaction`.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGPIPE, ptr::null(), &raw mut action);
        IGNORED_SIGPIPE.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
        for (descriptor, was_closed) in (0..).zip(&WAS_CLOSED) {
            was_closed.store(libc::fcntl(descriptor, libc::F_GETFD) == -1, Relaxed);
        }
    }
}

pub(super) fn restore() -> io::Result<()> {
    // SAFETY: no handler is installed, and the descriptors stay open until `exec` succeeds.
    unsafe {
        if IGNORED_SIGPIPE.load(Relaxed) {
            libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        }
        for (descriptor, _) in (0..).zip(&WAS_CLOSED).filter(|(_, closed)| closed.load(Relaxed)) {
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
    }
    Ok(())
}
