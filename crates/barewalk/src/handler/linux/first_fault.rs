//! Finds the fault behind a signal that a handler has raised, as Python's `faulthandler` and the JVM
//! do once they have written their own report. The fault is the crash, and that signal only its echo.

use barewalk_report::Crash;
use barewalk_unwind::Registers;

use super::earlier;
use crate::capture;
use crate::sys::platform::{cpu, signal::Mask, signal::Signal};

pub(super) fn behind(raised: &Signal) -> Option<(Crash<'static>, Registers)> {
    let registers = raised.registers()?;
    match earlier::signal_being_handled(&registers) {
        Some(first) => first.crash(),
        None => given_to_later_handler(raised, &registers),
    }
}

/// We never saw that signal. The kernel's frame for it does not hold its number for certain, but
/// does hold the CPU's exception. The handler must have raised that exception's signal, or else have
/// aborted with it still blocked.
fn given_to_later_handler(
    raised: &Signal,
    registers: &Registers,
) -> Option<(Crash<'static>, Registers)> {
    let found = capture::nearest_frame(registers, &|frame| frame.context.is_some())?;
    let (context, interrupted, mask) =
        (found.context? as usize, found.registers, raised.interrupted_mask());
    let is_handled = |number| {
        let is_blocked = mask.0 & Mask::of(&[number]).0 != 0;
        number == raised.number || raised.number == libc::SIGABRT && is_blocked
    };
    let (number, code, address) = cpu::fault_in(context, interrupted.pc(), mask, &is_handled)?;
    let (thread, pc) = (crate::sys::thread_id(), interrupted.pc());
    Some((Crash::of_signal(number as u32, Some(code), address, thread, pc), interrupted))
}
