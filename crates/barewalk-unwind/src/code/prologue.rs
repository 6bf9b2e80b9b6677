//! Cheap tests of whether a function may begin at an address, which most blocks inside one fail.

use super::{Machine, state::State};
use crate::{
    Register,
    instruction::{Operand, Transfer},
    program::Program,
    term::Term,
};

const MAX_INSTRUCTIONS: usize = 48;

/// How much the code looks like a function's beginning.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Prologue {
    Impossible,
    /// Before its first call or return, it saves each register that it changes.
    Possible,
    /// It also saves several registers or makes a frame record, as any large function does.
    Full,
}

pub(super) fn at(machine: &mut Machine, start: u64) -> Prologue {
    let program = machine.program;
    let is_aligned = program.cpu.is_function_aligned(start);
    let mut state = State::initial();
    let mut address = start;
    let mut at_least = Prologue::Impossible;
    for _ in 0..MAX_INSTRUCTIONS {
        let Some(instruction) = machine.decode(address).filter(|_| machine.spend(1)) else {
            return at_least;
        };
        let has_frame = state.sp(program) != program.sp();
        match instruction.transfer {
            // Functions may begin with a nop, but padding begins before the aligned address.
            Transfer::Nop
                if address == start
                    && (u64::from(instruction.length)
                        == program.cpu.alignment.instruction_bytes
                        || !is_aligned) =>
            {
                return at_least;
            }
            Transfer::Breakpoint if address == start => return at_least,
            _ if instruction.condition.is_some() => {}
            Transfer::Return { .. } => {
                state.apply(program, machine.effects());
                if state.sp(program) != program.sp().plus(program.call_bytes()) {
                    return at_least;
                }
                break;
            }
            Transfer::Call(_) if program.cpu.link.is_some_and(|link| !is_kept(&state, link)) => {
                return at_least;
            }
            // 32-bit code gets its own address from a call, before or within its prologue.
            Transfer::Call(_) if program.convention.popping.is_some() => {
                at_least = Prologue::Possible;
                if is_full(program, &state) {
                    break;
                }
            }
            // Only a leaf that the compiler knows may be called with no frame.
            Transfer::Call(_) if !has_frame && !is_aligned && program.cpu.link.is_none() => {
                return at_least;
            }
            Transfer::Call(_)
            | Transfer::Switch { .. }
            | Transfer::Jump(_)
            | Transfer::TailCall(_)
            | Transfer::Bind(_)
            | Transfer::Breakpoint
            | Transfer::Trap
            | Transfer::Halt => break,
            _ => state.apply(program, machine.effects()),
        }
        let is_lost = |register| !state.is_untouched(register) && !is_saved(&state, register);
        let loses_register = match program.cpu.link {
            // GCC saves nothing else in a function that never returns.
            Some(link) if is_saved(&state, link) => false,
            link => {
                program.callee_saved().any(is_lost)
                    || link.is_some_and(|it| state.holder_of(it).is_none())
            }
        };
        if state.sp(program).minus(program.sp()).is_some_and(|bytes| bytes > 0) || loses_register {
            return at_least;
        }
        address = address.wrapping_add(instruction.length.into());
    }
    if is_full(program, &state) { Prologue::Full } else { Prologue::Possible }
}

/// Whether the code at `address` soon makes a call without having kept the link register.
pub(crate) fn discards_link(machine: &mut Machine, mut address: u64, link: Register) -> bool {
    let mut state = State::initial();
    for _ in 0..MAX_INSTRUCTIONS {
        let Some(instruction) = machine.decode(address) else { break };
        address = address.wrapping_add(instruction.length.into());
        match instruction.transfer {
            Transfer::Next | Transfer::Nop => state.apply(machine.program, machine.effects()),
            Transfer::Jump(_) if instruction.condition.is_some() => {}
            _ if instruction.condition.is_some() => break,
            Transfer::Call(_) => return !is_kept(&state, link),
            Transfer::Jump(Operand::Constant(target)) => address = target as u64,
            _ => break,
        }
    }
    false
}

fn is_full(program: &Program, state: &State) -> bool {
    let saved = program.callee_saved().filter(|&register| is_saved(state, register)).count();
    saved >= 2 || !state.is_untouched(program.cpu.fp)
}

/// Whether a call would leave a copy of the link register.
fn is_kept(state: &State, link: Register) -> bool {
    is_saved(state, link) || state.holder_of(link).is_some_and(|holder| holder != link)
}

fn is_saved(state: &State, register: Register) -> bool {
    state.stores().iter().any(|&(_, value)| value == Term::of(register).into())
}
