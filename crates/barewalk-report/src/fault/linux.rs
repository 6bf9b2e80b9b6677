//! Signals and their `si_code`s, which have the same numbers on x86 and Arm.

use super::{Table, table};
use crate::Crash;

impl Crash<'_> {
    /// From `si_signo`, `si_code` and the bytes of `si_addr`, for a thread that stands at `pc`.
    #[doc(hidden)]
    pub fn of_signal(number: u32, code: Option<i32>, address: u64, thread: u64, pc: u64) -> Self {
        const SIGBUS: u32 = 7;
        const SIGSEGV: u32 = 11;
        let has_address = match (number, code) {
            // The sender's ids lie there, or for SI_KERNEL nothing.
            (_, None | Some(..=0 | 0x80)) => false,
            // The kernel gives 0 for SEGV_MTEAERR, and on x86 for SEGV_CPERR and BUS_ADRALN.
            (SIGSEGV, Some(8 | 10)) => false,
            (SIGBUS, Some(1)) => address != 0,
            _ => !causes(number).codes.is_empty(),
        };
        let address = has_address.then_some(address);
        Self {
            code: number,
            subcode: code,
            address: address.unwrap_or(pc),
            fault_address: address.filter(|_| matches!(number, SIGBUS | SIGSEGV)),
            thread,
            sender: None,
            parameters: super::Parameters::default(),
            message: None,
            _later_fields: (),
        }
    }

    /// Notes who sent the signal, given the bytes of `si_addr` and the process's own id.
    #[doc(hidden)]
    pub fn with_sender(self, address: u64, own: u32) -> Self {
        // SI_USER, SI_QUEUE and SI_TKILL have `si_pid` there.
        let sender = matches!(self.subcode, Some(0 | -1 | -6)).then_some(address as u32);
        Self { sender: sender.filter(|&sender| sender != own), ..self }
    }
}

pub(super) const SIGNALS: Table<u32> = table![
    (1, "SIGHUP", "hang-up"),
    (2, "SIGINT", "interrupt"),
    (3, "SIGQUIT", "quit"),
    (4, "SIGILL", "illegal instruction"),
    (5, "SIGTRAP", "trap"),
    (6, "SIGABRT", "abort"),
    (7, "SIGBUS", "bus error"),
    (8, "SIGFPE", "arithmetic error"),
    (9, "SIGKILL", "killed"),
    (10, "SIGUSR1", "user signal 1"),
    (11, "SIGSEGV", "segmentation fault"),
    (12, "SIGUSR2", "user signal 2"),
    (13, "SIGPIPE", "broken pipe"),
    (14, "SIGALRM", "alarm"),
    (15, "SIGTERM", "terminated"),
    (16, "SIGSTKFLT", "coprocessor stack fault"),
    (17, "SIGCHLD", "a child changed state"),
    (18, "SIGCONT", "continued"),
    (19, "SIGSTOP", "stopped"),
    (20, "SIGTSTP", "stopped from the terminal"),
    (21, "SIGTTIN", "terminal read in the background"),
    (22, "SIGTTOU", "terminal write in the background"),
    (23, "SIGURG", "urgent data on a socket"),
    (24, "SIGXCPU", "CPU time limit exceeded"),
    (25, "SIGXFSZ", "file size limit exceeded"),
    (26, "SIGVTALRM", "virtual timer expired"),
    (27, "SIGPROF", "profiling timer expired"),
    (28, "SIGWINCH", "window resized"),
    (29, "SIGIO", "input or output is possible"),
    (30, "SIGPWR", "power failure"),
    (31, "SIGSYS", "bad system call"),
];

/// The codes that any signal can have.
pub(super) const SENDERS: Table<i32> = table![
    (0, "SI_USER", "sent by kill"),
    (0x80, "SI_KERNEL", "sent by the kernel"),
    (-1, "SI_QUEUE", "sent by sigqueue"),
    (-2, "SI_TIMER", "sent by a timer"),
    (-3, "SI_MESGQ", "sent by a message queue"),
    (-4, "SI_ASYNCIO", "sent when asynchronous I/O ended"),
    (-5, "SI_SIGIO", "sent for a queued SIGIO"),
    (-6, "SI_TKILL", "sent by raise or tgkill"),
];

pub(super) fn causes(signal: u32) -> Table<i32> {
    match signal {
        4 => table![
            (1, "ILL_ILLOPC", "illegal opcode"),
            (2, "ILL_ILLOPN", "illegal operand"),
            (3, "ILL_ILLADR", "illegal addressing mode"),
            (4, "ILL_ILLTRP", "illegal trap"),
            (5, "ILL_PRVOPC", "privileged opcode"),
            (6, "ILL_PRVREG", "privileged register"),
            (7, "ILL_COPROC", "coprocessor error"),
            (8, "ILL_BADSTK", "internal stack error"),
        ],
        5 => table![
            (1, "TRAP_BRKPT", "breakpoint"),
            (2, "TRAP_TRACE", "single step"),
            (3, "TRAP_BRANCH", "branch taken"),
            (4, "TRAP_HWBKPT", "hardware breakpoint or watchpoint"),
            (5, "TRAP_UNK", "undiagnosed trap"),
            (6, "TRAP_PERF", "performance event"),
        ],
        7 => table![
            (1, "BUS_ADRALN", "misaligned address"),
            (2, "BUS_ADRERR", "nothing backs the address, as past the end of a mapped file"),
            (3, "BUS_OBJERR", "hardware error in the mapped object"),
            (4, "BUS_MCEERR_AR", "faulty memory was used"),
            (5, "BUS_MCEERR_AO", "faulty memory was found"),
            (0x80, "SI_KERNEL", "stack fault, often from a non-canonical address"),
        ],
        8 => table![
            (1, "FPE_INTDIV", "integer divide by zero"),
            (2, "FPE_INTOVF", "integer overflow"),
            (3, "FPE_FLTDIV", "floating-point divide by zero"),
            (4, "FPE_FLTOVF", "floating-point overflow"),
            (5, "FPE_FLTUND", "floating-point underflow"),
            (6, "FPE_FLTRES", "inexact floating-point result"),
            (7, "FPE_FLTINV", "invalid floating-point operation"),
            (8, "FPE_FLTSUB", "subscript out of range"),
            (14, "FPE_FLTUNK", "undiagnosed floating-point error"),
        ],
        11 => table![
            (1, "SEGV_MAPERR", "address not mapped"),
            (2, "SEGV_ACCERR", "access not permitted"),
            (3, "SEGV_BNDERR", "bounds check failed"),
            (4, "SEGV_PKUERR", "access denied by a protection key"),
            (8, "SEGV_MTEAERR", "memory tag mismatch, noticed late"),
            (9, "SEGV_MTESERR", "memory tag mismatch"),
            (10, "SEGV_CPERR", "control-flow protection fault"),
            (0x80, "SI_KERNEL", "protection fault, often from a non-canonical address"),
        ],
        31 => table![
            (1, "SYS_SECCOMP", "forbidden by seccomp"),
            (2, "SYS_USER_DISPATCH", "caught by system call dispatch"),
        ],
        _ => table![],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_the_kernel_does_not_know_is_not_shown() {
        const PC: u64 = 0x1000;
        for (number, code, given, wanted) in [
            (11, 1, 0, (0, Some(0))),
            (11, 9, 0x45, (0x45, Some(0x45))),
            (7, 1, 0x45, (0x45, Some(0x45))),
            (8, 1, 0x45, (0x45, None)),
            (11, -6, 0x45, (PC, None)),
            (6, 1, 0x45, (PC, None)),
            (11, 0x80, 0, (PC, None)),
            (11, 8, 0, (PC, None)),
            (11, 10, 0, (PC, None)),
            (7, 1, 0, (PC, None)),
        ] {
            let crash = Crash::of_signal(number, Some(code), given, 1, PC);
            assert_eq!((crash.address, crash.fault_address), wanted, "{number} {code}");
        }
    }
}
