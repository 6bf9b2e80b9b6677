//! Signals, numbered as on x86 and AArch64.

use barewalk_report::Crash;
use barewalk_unwind::Arch;

use crate::bytes::Fields;

const SIGILL: u32 = 4;
const SIGTRAP: u32 = 5;
const SIGABRT: u32 = 6;
const SIGBUS: u32 = 7;
const SIGFPE: u32 = 8;
const SIGSEGV: u32 = 11;
const SIGSYS: u32 = 31;
const SI_KERNEL: i32 = 0x80;

/// What a `siginfo_t` says of a crash.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Signal {
    pub(crate) number: u32,
    pub(crate) code: Option<i32>,
    /// `si_addr`, whose bytes mean something else unless [`Signal::is_fault`].
    pub(crate) address: u64,
}

impl Signal {
    pub(crate) fn from_siginfo(info: &[u8], arch: Arch) -> Option<Self> {
        let word = arch.word_bytes();
        Some(Self {
            number: info.u32_at(0)?,
            code: Some(info.u32_at(8)? as i32),
            address: info.word_at(8 + word, word)?,
        })
    }

    pub(crate) fn means_crash(number: u32) -> bool {
        matches!(number, SIGILL | SIGTRAP | SIGABRT | SIGBUS | SIGFPE | SIGSEGV | SIGSYS)
    }

    /// Whether an instruction caused it and the kernel gave an address.
    pub(crate) fn is_fault(&self) -> bool {
        Self::means_crash(self.number)
            && self.number != SIGABRT
            && self.code.is_some_and(|code| code > 0 && code != SI_KERNEL)
    }

    /// Whether a program sent it, perhaps to itself.
    pub(crate) fn is_sent(&self) -> bool {
        self.code.is_some_and(|code| code <= 0)
    }

    pub(crate) fn is_about_memory(&self) -> bool {
        matches!(self.number, SIGSEGV | SIGBUS)
    }

    /// `own` is the id by which the process knows itself, if the signal's sender is known.
    pub(crate) fn crash(&self, thread: u64, pc: u64, own: Option<u32>) -> Crash<'static> {
        let crash = Crash::of_signal(self.number, self.code, self.address, thread, pc);
        own.into_iter().fold(crash, |crash, own| crash.with_sender(self.address, own))
    }
}
