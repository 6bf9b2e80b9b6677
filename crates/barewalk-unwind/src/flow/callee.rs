//! What a short callee does to its caller's registers.

use crate::{
    cpu::RegisterSet,
    instruction::{Effects, Operand, Transfer},
    program::Program,
};

const MAX_INSTRUCTIONS: usize = 96;

#[derive(Default)]
pub(super) struct Summary {
    /// All that it may write, if it calls and jumps to nothing else. Compilers make use of that.
    pub(super) written: Option<RegisterSet>,
    /// Whether it only sets one register, as a helper that reads the pc does.
    pub(super) is_thunk: bool,
    pub(super) pops: Option<u16>,
}

/// Reads straight on, up to a return that no branch leaps over.
#[inline(never)]
pub(super) fn summary(program: &Program, target: Operand) -> Summary {
    let mut summary = Summary::default();
    let entry = match target {
        Operand::Constant(entry) => Some(entry as u64),
        Operand::Memory(slot) => slot.fixed().and_then(|slot| program.word(slot)),
        _ => None,
    };
    let Some(entry) = entry else { return summary };
    let (mut at, mut furthest, mut written, mut is_leaf) = (entry, entry, 0, true);
    let mut effects = Effects::new();
    for count in 0..MAX_INSTRUCTIONS {
        let Some(instruction) = program.decode(at, &mut effects) else { break };
        written |= effects.written();
        at = at.wrapping_add(instruction.length.into());
        match instruction.transfer {
            Transfer::Next | Transfer::Nop | Transfer::SystemCall => continue,
            Transfer::Call(_) => {
                is_leaf = false;
                continue;
            }
            Transfer::Jump(Operand::Constant(to)) => {
                is_leaf &= to as u64 >= entry;
                furthest = furthest.max(to as u64);
            }
            Transfer::Return { pops, .. } => {
                summary.is_thunk |= count == 1;
                summary.pops.get_or_insert(pops);
            }
            _ => break,
        }
        if instruction.condition.is_none() && at > furthest {
            summary.written = is_leaf.then_some(written);
            break;
        }
        // What an unconditional jump leaps over may be another function.
        if instruction.condition.is_none() && summary.pops.is_none() {
            break;
        }
    }
    summary
}
