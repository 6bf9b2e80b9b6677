//! A thread that the program never waits for.

use std::{io, thread};

pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    shielded(|| thread::Builder::new().name("barewalk-send".into()).spawn(work).map(drop))
}

/// For code that starts threads.
pub(crate) fn shielded<T>(start: impl FnOnce() -> T) -> T {
    #[cfg(unix)]
    let _mask = Mask::blocking_the_programs_signals();
    start()
}

/// The calling thread's own signal mask, which comes back on drop.
#[cfg(unix)]
struct Mask(libc::sigset_t);

#[cfg(unix)]
impl Mask {
    /// New threads inherit it. They then take no signal of the program's, and a cut connection's
    /// SIGPIPE does not end it.
    fn blocking_the_programs_signals() -> Self {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
        // SAFETY: zeros are a valid set, and the calls touch only these two.
        unsafe {
            let [mut blocked, mut earlier] = std::mem::zeroed::<[libc::sigset_t; 2]>();
            libc::sigfillset(&mut blocked);
            for fault in [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP] {
                libc::sigdelset(&mut blocked, fault);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut earlier);
            Self(earlier)
        }
    }
}

#[cfg(unix)]
impl Drop for Mask {
    fn drop(&mut self) {
        // SAFETY: the call only reads the set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}
