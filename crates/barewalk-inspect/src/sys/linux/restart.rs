//! Hides a stop from the system call that it interrupted.
//!
//! Most calls restart by themselves. `epoll_wait`, `sigtimedwait`, `semop` and calls on sockets with
//! a timeout fail with `EINTR` instead, though no handler ran (see signal(7)), and a program
//! without handlers does not expect that.

use super::ptrace::{Event, Tracee};

pub(super) fn hide_interruption(tracee: Tracee, stop: Event) {
    // Job control interrupts these calls without us too.
    let is_ours = match stop {
        Event::Signal(libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU) => false,
        stop => matches!(stop, Event::Signal(_) | Event::Interrupted),
    };
    if is_ours {
        cpu::restart_unless_handled(tracee);
    }
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod cpu {
    use std::mem::offset_of;

    use barewalk_unwind::Arch;
    use libc::{c_long, user_regs_struct};

    use super::Tracee;

    /// Makes the kernel restart the call, or return `EINTR` after all if a handler runs.
    const ERESTARTNOHAND: c_long = 514;
    #[cfg(target_arch = "x86_64")]
    const RESULT_AND_CALL: [usize; 2] =
        [offset_of!(user_regs_struct, rax), offset_of!(user_regs_struct, orig_rax)];
    #[cfg(target_arch = "x86")]
    const RESULT_AND_CALL: [usize; 2] =
        [offset_of!(user_regs_struct, eax), offset_of!(user_regs_struct, orig_eax)];

    pub(super) fn restart_unless_handled(tracee: Tracee) {
        let [result_at, call_at] = RESULT_AND_CALL;
        // SAFETY: the request takes an offset and no pointer. A failure gives -1.
        let peek = |at: usize| unsafe { libc::ptrace(libc::PTRACE_PEEKUSER, tracee.0, at, 0usize) };
        if peek(result_at) != -c_long::from(libc::EINTR) {
            return;
        }
        // `close` alone has done its work when it is interrupted.
        let close = match tracee.registers().map(|registers| registers.arch()) {
            Some(Arch::X86) => 6,
            _ => 3,
        };
        let call = peek(call_at);
        if (0..c_long::from(u16::MAX)).contains(&call) && call != close {
            // SAFETY: the request takes an offset and a value, and no pointer.
            unsafe { libc::ptrace(libc::PTRACE_POKEUSER, tracee.0, result_at, -ERESTARTNOHAND) };
        }
    }
}

/// AArch64 has overwritten the call's first argument by the time that the thread stops.
#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
mod cpu {
    pub(super) fn restart_unless_handled(_tracee: super::Tracee) {}
}
