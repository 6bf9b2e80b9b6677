//! The addresses that runtimes put on a new stack for its first function to return to.

use super::root;
use crate::{
    instruction::{Effect, Effects, Expression, Operand, Transfer},
    position::{Pc, Position},
    program::Program,
    table::{self, Answer, EntryBuffer},
};

/// The code that ends a fiber, or begins a program, is no longer.
const MAX_STUB_BYTES: u64 = 64;

/// Whether `caller`, which made no call, is the first frame of a fiber or a goroutine.
pub(crate) fn is_made_by_hand(
    program: &Program,
    entries: &mut EntryBuffer,
    caller: &Position,
) -> bool {
    let start = caller.pc.address();
    let about_to_run = Position { pc: Pc::Interrupted(start), ..*caller };
    let is_by_table = match table::look_up(program, entries, &about_to_run) {
        Some(Answer::Rule(rule)) if rule.entry(start) != Some(start) => false,
        Some(Answer::Rule(rule)) if rule.is_outermost() => !is_at_entry_point(program, start),
        Some(Answer::Rule(rule)) => {
            rule.cfa == program.sp().plus(program.call_bytes()) && tests_successor(program, start)
        }
        _ => false,
    };
    is_by_table || is_exit_stub(program, start)
}

/// Whether the code only picks where to go by a callee-saved register, which no caller could have
/// set for it. glibc's `makecontext` for Arm leaves the fiber's successor in one.
fn tests_successor(program: &Program, mut address: u64) -> bool {
    let mut effects = Effects::new();
    let (mut has_read, mut has_branched) = (false, false);
    // The first instruction may mark a branch target.
    for _ in 0..4 {
        let Some(instruction) = program.decode(address, &mut effects) else { break };
        match (instruction.transfer, effects.as_slice()) {
            (Transfer::Jump(_), []) if instruction.condition.is_some() => has_branched = has_read,
            (Transfer::Jump(to) | Transfer::Call(to), _) => {
                return has_branched && matches!(to, Operand::Constant(_));
            }
            (_, []) if !has_read => {}
            (
                _,
                &[Effect::Set(Operand::Register(to), Expression::Word(Operand::Register(from)))],
            ) => {
                has_read = program.convention.arguments.first() == Some(&to.0)
                    && program.callee_saved().any(|register| register == from);
            }
            _ => break,
        }
        address = address.wrapping_add(instruction.length.into());
    }
    false
}

/// Whether the code at `start` is of the kind that ends a fiber or a goroutine.
pub(super) fn is_exit_stub(program: &Program, start: u64) -> bool {
    if !program.may_begin_code(start) {
        return false;
    } else if program.cpu.link.is_some() && tests_successor(program, start) {
        return true;
    }
    let mut effects = Effects::new();
    // Go begins its stub with one nop, so that the address lies inside it as a true one would.
    let function = start.wrapping_sub(program.cpu.alignment.instruction_bytes);
    let mut decode = |address| program.decode(address, &mut effects);
    let follows_nop = program.cpu.is_function_aligned(function)
        && program.may_begin_code(function)
        && decode(function).is_some_and(|it| {
            it.transfer == Transfer::Nop && function + u64::from(it.length) == start
        });
    let (mut offset, mut call_offset) = (0, None);
    while offset < MAX_STUB_BYTES
        && let address = start.wrapping_add(offset)
        && let Some(instruction) = decode(address)
    {
        match instruction.transfer {
            Transfer::Nop => return follows_nop && call_offset == Some(0),
            // glibc and Boost.Context halt after they call `exit`. No compiler does.
            Transfer::Halt => return call_offset.is_some() && !is_at_entry_point(program, address),
            Transfer::Call(_) => call_offset = Some(offset),
            Transfer::Next => call_offset = None,
            // glibc's stub for i386 jumps over one instruction.
            Transfer::Jump(_) if instruction.condition.is_some() || call_offset.is_some() => {
                call_offset = None;
            }
            _ => break,
        }
        offset += u64::from(instruction.length);
    }
    false
}

/// A program's first code looks the same, but nothing returns to it.
fn is_at_entry_point(program: &Program, address: u64) -> bool {
    root::entry_point(program, address)
        .is_some_and(|entry| address.wrapping_sub(entry) < MAX_STUB_BYTES)
}
