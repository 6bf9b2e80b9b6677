//! The registers of a thread that has stopped on its way back from a system call.

use barewalk_unwind::Arch;

use super::{blocking::Call, read};
use crate::sys::linux::ptrace::{RegisterSet, Tracee};

/// The results by which a call asks the kernel for a restart.
pub(super) const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;

/// Indices of words in `user_regs_struct`, and the instruction that makes a call.
struct Layout {
    result: usize,
    number: usize,
    pc: usize,
    arguments: [usize; 6],
    instruction: [u8; 2],
}

const X86_64: Layout = Layout {
    result: 10,
    number: 15,
    pc: 16,
    arguments: [14, 13, 12, 7, 9, 8],
    instruction: [0x0f, 0x05],
};
/// The vDSO's quicker ways in also return to just behind an `int 0x80`.
const X86: Layout = Layout {
    result: 6,
    number: 11,
    pc: 12,
    arguments: [0, 1, 2, 3, 4, 5],
    instruction: [0xcd, 0x80],
};

#[derive(Clone, Copy)]
pub(super) struct Stopped {
    registers: RegisterSet,
    layout: &'static Layout,
}

impl Stopped {
    /// `None` if the thread is in no call. A thread that is about to run a handler still has the
    /// number of the call that this interrupted, so the code before its pc must show a call too.
    pub(super) fn of(tracee: Tracee) -> Option<Self> {
        let registers = tracee.register_set()?;
        let layout = match registers.arch {
            Arch::X86 => &X86,
            Arch::X86_64 => &X86_64,
            _ => return None,
        };
        let stopped = Self { registers, layout };
        let before = || read(&tracee, registers.word(layout.pc).wrapping_sub(2), 2);
        (stopped.signed(layout.number) >= 0
            && before() == Some(u16::from_le_bytes(layout.instruction).into()))
        .then_some(stopped)
    }

    fn signed(&self, index: usize) -> i64 {
        let word = self.registers.word(index);
        if self.registers.arch == Arch::X86 { (word as i32).into() } else { word as i64 }
    }

    pub(super) fn call(&self) -> Call {
        let arguments = self.layout.arguments.map(|index| self.registers.word(index));
        Call {
            arch: self.registers.arch,
            number: self.registers.word(self.layout.number),
            arguments,
        }
    }

    pub(super) fn result(&self) -> i64 {
        self.signed(self.layout.result)
    }

    /// Gives the thread these registers back, with another result. Unless that asks for a restart
    /// the call is over, and neither the kernel nor a later stop of ours takes it up again.
    pub(super) fn return_with(mut self, tracee: Tracee, result: i64) {
        if !RESTARTS.contains(&result) {
            self.registers.set_word(self.layout.number, u64::MAX);
        }
        self.registers.set_word(self.layout.result, result as u64);
        tracee.set_register_set(&self.registers);
    }

    /// Has the thread run the call's instruction again, for `call`.
    pub(super) fn repeat_as(mut self, tracee: Tracee, call: Call) {
        let Self { registers, layout } = &mut self;
        for (index, argument) in layout.arguments.into_iter().zip(call.arguments) {
            registers.set_word(index, argument);
        }
        registers.set_word(layout.pc, registers.word(layout.pc) - 2);
        self.return_with(tracee, call.number as i64);
    }
}
