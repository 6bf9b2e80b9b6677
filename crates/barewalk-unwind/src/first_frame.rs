//! The marks that systems leave on a thread's first frame.

use crate::{
    Arch, Os,
    position::{Pc, Position, Step},
    program::Program,
};

/// Windows gives a thread's first function the return address 0. So does a smashed stack.
pub(crate) fn is_thread_start(program: &Program, position: &Position, step: &Step) -> bool {
    // A 0 right at a caller's stack pointer is an argument, such as an exit status.
    let is_argument = matches!(position.pc, Pc::Return(_))
        && step.caller.sp() == program.words_from(position.sp(), 1);
    step.return_address() == 0
        && !is_argument
        && is_in_windows_itself(program, position.pc) == Some(true)
}

/// Whether a frame record of two zeros may be that of a thread's first function.
pub(crate) fn may_end_chain(program: &Program, position: &Position) -> bool {
    is_in_windows_itself(program, position.pc).unwrap_or(position.is_chained)
}

/// `None` if the module's headers are not at hand.
fn is_in_windows_itself(program: &Program, pc: Pc) -> Option<bool> {
    if program.os != Os::Windows || program.target.module(pc.inside()).is_none() {
        return Some(false);
    }
    Some(program.module(pc.inside())?.image.is_windows_itself(program.memory()))
}

/// A thread's first function clears the frame pointer, and calls the next one.
pub(crate) fn is_aarch64_root(program: &Program, position: &Position) -> bool {
    let is_at_entry = || {
        const MAX_START_BYTES: u64 = 128;
        let entry = program.module(position.pc.inside()).map(|module| module.image.entry());
        entry.is_some_and(|entry| position.pc.inside().wrapping_sub(entry) < MAX_START_BYTES)
    };
    program.arch == Arch::Aarch64
        && position.fp() == Some(0)
        && (position.is_chained || is_at_entry())
}
