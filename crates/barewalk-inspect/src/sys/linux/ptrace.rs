//! The ptrace and wait calls, made safe. Only the thread that seized a tracee may use them.

use std::{
    io, mem,
    ptr::{null_mut, without_provenance_mut},
};

use barewalk_unwind::{Arch, Context, Registers};
use libc::{c_int, c_void};

use super::Tid;
use crate::linux::signal::Signal;

const NT_PRSTATUS: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Event {
    /// The signal is about to be delivered.
    Signal(c_int),
    /// By our own request, as a new thread, or at the end of a job-control stop.
    Interrupted,
    /// By job control.
    GroupStop,
    /// It made a thread or a process.
    Spawned,
    Executed,
    /// It is about to end, and still has its memory.
    Exiting,
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tracee(pub(super) Tid);

macro_rules! ptrace {
    ($request:ident, $tracee:expr, $address:expr, $data:expr) => {
        match libc::ptrace(libc::$request as _, $tracee.0, $address as usize, $data) {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    };
}

fn number(value: c_int) -> *mut c_void {
    without_provenance_mut(value as usize)
}

impl Tracee {
    /// Unlike `PTRACE_ATTACH`, this sends no SIGSTOP that could outlive us.
    pub(super) fn seize(tid: Tid, options: c_int) -> io::Result<Self> {
        // SAFETY: the request takes no pointer.
        unsafe { ptrace!(PTRACE_SEIZE, Self(tid), 0, number(options)) }.map(|()| Self(tid))
    }

    pub(super) fn interrupt(self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        unsafe { ptrace!(PTRACE_INTERRUPT, self, 0, null_mut::<c_void>()) }
    }

    /// Ends the stop as if nobody had watched. It fails only for a thread that was killed.
    pub(super) fn resume(self, stop: Event) {
        // SAFETY: neither request takes a pointer.
        let _ = unsafe {
            match stop {
                Event::GroupStop => ptrace!(PTRACE_LISTEN, self, 0, null_mut::<c_void>()),
                _ => ptrace!(PTRACE_CONT, self, 0, number(stop.signal())),
            }
        };
    }

    /// Likewise, and for good. The kernel puts a thread of a stopped job back to sleep.
    pub(super) fn detach(self, stop: Event) {
        // SAFETY: the request takes no pointer.
        let _ = unsafe { ptrace!(PTRACE_DETACH, self, 0, number(stop.signal())) };
    }

    /// The set's size tells the CPU mode that the thread runs in, whatever ours is.
    pub(super) fn registers(self) -> Option<Registers> {
        let mut bytes = [0; Context::MAX_BYTES];
        let mut set = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        // SAFETY: `set` describes `bytes`, and the kernel writes no more than that.
        unsafe { ptrace!(PTRACE_GETREGSET, self, NT_PRSTATUS, &raw mut set) }.ok()?;
        let arch = match set.iov_len {
            68 => Arch::X86,
            216 => Arch::X86_64,
            272 => Arch::Aarch64,
            _ => return None,
        };
        Context::LinuxUser.read(arch, &bytes)
    }

    /// Of a stop at [`Event::Signal`].
    pub(super) fn signal(self) -> Option<Signal> {
        // SAFETY: zeros are a valid `siginfo_t`, which is what the request fills. Any bytes are a
        // valid address.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            ptrace!(PTRACE_GETSIGINFO, self, 0, &raw mut info).ok()?;
            let address = info.si_addr() as usize as u64;
            Some(Signal { number: info.si_signo as u32, code: Some(info.si_code), address })
        }
    }

    /// The new thread's id at [`Event::Spawned`], the former id at [`Event::Executed`], and the
    /// wait status at [`Event::Exiting`].
    pub(super) fn event_message(self) -> Option<c_int> {
        let mut message: libc::c_ulong = 0;
        // SAFETY: the request fills one unsigned long.
        unsafe { ptrace!(PTRACE_GETEVENTMSG, self, 0, &raw mut message) }.ok()?;
        Some(message as c_int)
    }

    /// The thread's event, if it has one yet. It stays there to be seen again.
    pub(super) fn peek(self) -> Option<Event> {
        match wait(libc::P_PID, self.0, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT) {
            Ok(found) => found.map(|(_, event)| event),
            Err(_) => Some(Event::Ended),
        }
    }

    /// Lets the real parent see an [`Event::Ended`].
    pub(super) fn reap(self) {
        drop(wait(libc::P_PID, self.0, libc::WEXITED | libc::WNOHANG));
    }

    /// A thread whose id `exec` changed answers no request until its [`Event::Executed`] has been
    /// waited for in earnest. That stop has no signal to lose.
    pub(super) fn acknowledge_exec(self) {
        drop(wait(libc::P_PID, self.0, libc::WNOHANG));
    }
}

/// Waits for any tracee; `None` once there is none.
///
/// A signal's stop is never taken off the kernel's hands. That would clear its signal, which would then be
/// lost if we were killed before passing it on.
pub(super) fn next_event() -> Option<(Tracee, Event)> {
    loop {
        match wait(libc::P_ALL, 0, libc::WEXITED | libc::WNOWAIT) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome.ok().flatten(),
        }
    }
}

fn wait(kind: libc::idtype_t, id: Tid, options: c_int) -> io::Result<Option<(Tracee, Event)>> {
    let options = options | libc::WSTOPPED | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: zeros are a valid `siginfo_t`, and `waitid` sets the fields that are read.
    let (tid, code, status) = unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        if libc::waitid(kind, id as libc::id_t, &raw mut info, options) == -1 {
            return Err(io::Error::last_os_error());
        }
        (info.si_pid(), info.si_code, info.si_status())
    };
    let event = match (status >> 8, status & 0xff) {
        _ if !matches!(code, libc::CLD_TRAPPED | libc::CLD_STOPPED) => Event::Ended,
        (0, signal) => Event::Signal(signal),
        (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Event::Interrupted,
        (libc::PTRACE_EVENT_STOP, _) => Event::GroupStop,
        (libc::PTRACE_EVENT_EXEC, _) => Event::Executed,
        (libc::PTRACE_EVENT_EXIT, _) => Event::Exiting,
        _ => Event::Spawned,
    };
    Ok((tid != 0).then_some((Tracee(tid), event)))
}

impl Event {
    fn signal(self) -> c_int {
        if let Self::Signal(signal) = self { signal } else { 0 }
    }
}
