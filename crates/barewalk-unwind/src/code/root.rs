//! Recognises the first frame of a Linux thread, which no call made.

use super::{Machine, start};
use crate::{
    Os,
    instruction::{Effect, Expression, Operand, Transfer},
    position::Position,
    program::note,
};

/// A thread's first function calls the next within so many bytes.
const MAX_START_BYTES: u64 = 128;

/// Whether the frame stands in the code at its module's entry point.
pub(super) fn is_at_entry_point(machine: &mut Machine, position: &Position) -> bool {
    let program = machine.program;
    let pc = position.pc.inside();
    let Some(entry) = program.module(pc).map(|module| module.image.entry()) else { return false };
    let is_root = program.os == Os::Linux
        && pc.wrapping_sub(entry) < MAX_START_BYTES
        && runs_straight(machine, entry, pc);
    if is_root {
        note!(program, "code: the frame stands in the module's entry point, {entry:#x}");
    }
    is_root
}

/// Whether the code from `address` to `pc` neither returns nor stops, as an entry point's does.
/// A library's entry point may be any function, so it must also make a call.
fn runs_straight(machine: &mut Machine, mut address: u64, pc: u64) -> bool {
    let mut has_called = false;
    for _ in 0..MAX_START_BYTES {
        let Some(instruction) = machine.decode(address) else { break };
        address = address.wrapping_add(instruction.length.into());
        match instruction.transfer {
            // musl's entry point is followed by the function that it calls.
            Transfer::Call(Operand::Constant(callee)) if callee as u64 == address => {
                return address > pc;
            }
            Transfer::Call(_) => has_called = true,
            Transfer::Return { .. } => break,
            _ if instruction.condition.is_some() => break,
            Transfer::Trap | Transfer::Breakpoint | Transfer::Jump(_) => {
                return has_called && address > pc;
            }
            _ => {}
        }
        if has_called && address > pc {
            return true;
        }
    }
    false
}

/// Whether the frame is the child's side of `clone`: it cleared the frame pointer, as the ABI
/// asks of a first frame, and ends the thread by a system call.
pub(super) fn is_after_clone(
    machine: &mut Machine,
    position: &Position,
    meets_system_call: bool,
) -> bool {
    let program = machine.program;
    if program.os != Os::Linux || !meets_system_call || position.fp().is_some_and(|fp| fp != 0) {
        return false;
    }
    let pc = position.pc.inside();
    let clears_fp =
        Effect::Set(Operand::Register(program.cpu.fp), Expression::Word(Operand::Constant(0)));
    let is_root = (pc.saturating_sub(MAX_START_BYTES)..=pc).rev().any(|address| {
        machine.decode(address).is_some_and(|it| {
            it.transfer == Transfer::SystemCall || machine.effects.as_slice() == [clears_fp]
        }) && start::reaches(machine, address, position.pc)
    });
    if is_root {
        note!(program, "code: the frame began at a system call, and ends its thread with another");
    }
    is_root
}
