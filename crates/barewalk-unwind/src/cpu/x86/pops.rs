//! Estimates what an unknown 32-bit callee pops, from the code around its call.

use super::{SP, decode::decode_at, op::Op};
use crate::{cpu::UnknownCall, instruction::Operand, program::Program};

/// How many instructions after a call its caller may clean up the arguments.
const MAX_CLEANUP_DISTANCE: usize = 8;

/// System V callees pop nothing, but for the pointer to a returned structure, or where an
/// attribute asks for another convention.
pub(super) fn on_linux(program: &Program, call: UnknownCall) -> [u16; 2] {
    match (call.argument_bytes, adjustment_after(program, call.return_address)) {
        (0, Some(-4)) if call.saw_all_pushes => [4, 0],
        (pushed, cleanup) if cleanup.unwrap_or(0) + 4 >= pushed.into() => [0, 4],
        (pushed, _) => [0, pushed],
    }
}

pub(super) fn on_windows(program: &Program, call: UnknownCall) -> [u16; 2] {
    match (call.argument_bytes, adjustment_after(program, call.return_address)) {
        // GCC and clang store arguments into the frame, and take back what the callee popped.
        (0, Some(bytes @ -0x100..=-1)) => [-bytes as u16, 0],
        (pushed, Some(1..)) => [0, pushed],
        (pushed, _) => [pushed, 0],
    }
}

/// How the code after a call first moves the stack pointer, unless that begins an epilogue.
fn adjustment_after(program: &Program, mut address: u64) -> Option<i64> {
    for _ in 0..MAX_CLEANUP_DISTANCE {
        let decoded = decode_at(program, address)?;
        address = address.wrapping_add(decoded.length.into());
        return match decoded.op {
            Op::Add(Operand::Register(SP), Operand::Constant(bytes)) => Some(bytes),
            Op::Subtract(Operand::Register(SP), Operand::Constant(bytes)) => bytes.checked_neg(),
            Op::Pop(Operand::Register(register)) => {
                program.callee_saved().all(|saved| saved != register).then_some(4)
            }
            Op::Push(_) | Op::Pop(_) | Op::Call(_) => None,
            Op::Jump(_) | Op::Branch(..) | Op::Return(_) => None,
            _ => continue,
        };
    }
    None
}
