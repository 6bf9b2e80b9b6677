//! The ptrace and wait calls, made safe. Only the thread that seized a tracee may use them.

use std::{
    ffi::CStr,
    io, mem,
    ops::Range,
    ptr::{null_mut, without_provenance_mut},
};

use barewalk_unwind::{Arch, Context, Memory, Registers};
use libc::{c_int, c_void};

use super::Tid;
use crate::linux::signal::Signal;

/// A signal's stop is never taken off the kernel's hands. That would clear its signal, which would
/// then be lost if we were killed before passing it on.
const POLL: c_int = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
const NT_PRSTATUS: usize = 1;
const MAX_SET_BYTES: usize = 272;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// The signal is about to be delivered.
    Signal(c_int),
    /// By our own request, as a new thread, or at the end of a job-control stop.
    Interrupted,
    /// By job control.
    GroupStop,
    /// It made a thread or a process.
    Spawned,
    Executed,
    /// It enters or leaves one, after [`Tracee::resume_until_call`].
    SystemCall,
    /// It is about to end, and still has its memory.
    Exiting,
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tracee(pub(super) Tid);

/// A thread's `user_regs_struct`.
#[derive(Clone, Copy)]
pub(super) struct RegisterSet {
    pub(super) arch: Arch,
    bytes: [u8; MAX_SET_BYTES],
    length: usize,
}

impl RegisterSet {
    fn place(&self, index: usize) -> Range<usize> {
        let word = self.arch.word_bytes() as usize;
        index * word..(index + 1) * word
    }

    pub(super) fn word(&self, index: usize) -> u64 {
        self.bytes[self.place(index)].iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
    }

    pub(super) fn set_word(&mut self, index: usize, value: u64) {
        let place = self.place(index);
        self.bytes[place.clone()].copy_from_slice(&value.to_le_bytes()[..place.len()]);
    }
}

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
        let options = options | libc::PTRACE_O_TRACESYSGOOD;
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

    /// Drops the stop's signal, and stops the thread again where it enters or leaves a system call.
    pub(super) fn resume_until_call(self) {
        // SAFETY: the request takes no pointer.
        let _ = unsafe { ptrace!(PTRACE_SYSCALL, self, 0, null_mut::<c_void>()) };
    }

    /// Ends the stop as if nobody had watched, and for good. The kernel puts a thread of a stopped job back to sleep.
    pub(super) fn detach(self, stop: Event) {
        // SAFETY: the request takes no pointer.
        let _ = unsafe { ptrace!(PTRACE_DETACH, self, 0, number(stop.signal())) };
    }

    pub(super) fn registers(self) -> Option<Registers> {
        let set = self.register_set()?;
        Context::LinuxUser.read(set.arch, &set.bytes)
    }

    /// The set's size tells the CPU mode that the thread runs in, whatever ours is.
    pub(super) fn register_set(self) -> Option<RegisterSet> {
        let mut bytes = [0; MAX_SET_BYTES];
        let mut set = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        // SAFETY: `set` describes `bytes`, and the kernel writes no more than that.
        unsafe { ptrace!(PTRACE_GETREGSET, self, NT_PRSTATUS, &raw mut set) }.ok()?;
        let arch = match set.iov_len {
            68 => Arch::X86,
            72 => Arch::Arm,
            216 => Arch::X86_64,
            272 => Arch::Aarch64,
            _ => return None,
        };
        Some(RegisterSet { arch, bytes, length: set.iov_len })
    }

    pub(super) fn set_register_set(self, set: &RegisterSet) {
        let set =
            libc::iovec { iov_base: set.bytes.as_ptr().cast_mut().cast(), iov_len: set.length };
        // SAFETY: the kernel only reads the bytes, though it writes their length back.
        let _ = unsafe {
            ptrace!(PTRACE_SETREGSET, self, NT_PRSTATUS, &mut { set } as *mut libc::iovec)
        };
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
        self.poll().unwrap_or(Some(Event::Ended))
    }

    /// Likewise, but it fails for a thread that is no tracee.
    pub(super) fn poll(self) -> io::Result<Option<Event>> {
        Ok(wait(libc::P_PID, self.0, POLL)?.map(|(_, event)| event))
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

/// `process_vm_readv` may be forbidden, and `/proc` missing.
impl Memory for Tracee {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        const WORD: usize = size_of::<usize>();
        let word = |address: usize| {
            let mut word = 0usize;
            // SAFETY: the kernel checks the address, and fills one word.
            let result = unsafe {
                libc::syscall(
                    libc::SYS_ptrace,
                    libc::PTRACE_PEEKDATA,
                    self.0,
                    address,
                    &raw mut word,
                )
            };
            (result == 0).then_some(word.to_ne_bytes())
        };
        let Ok(start) = usize::try_from(address) else { return 0 };
        let bytes = (start - start % WORD..=usize::MAX).step_by(WORD).map_while(word).flatten();
        into.iter_mut().zip(bytes.skip(start % WORD)).map(|(place, byte)| *place = byte).count()
    }
}

/// The event of any tracee that has one. It fails once there is no tracee.
pub(super) fn poll_any() -> io::Result<Option<(Tracee, Event)>> {
    wait(libc::P_ALL, 0, POLL)
}

/// Before Linux 5.13, a wait for one tracee visits them all too.
pub(super) fn is_wait_for_one_quick() -> bool {
    // SAFETY: zeros are a valid `utsname`, and each of its texts ends in one.
    let release = unsafe {
        let mut system: libc::utsname = mem::zeroed();
        libc::uname(&mut system);
        CStr::from_ptr(system.release.as_ptr()).to_string_lossy().into_owned()
    };
    release.split(['.', '-']).map_while(|part| part.parse::<u32>().ok()).ge([5, 13])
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
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Event::SystemCall,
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
