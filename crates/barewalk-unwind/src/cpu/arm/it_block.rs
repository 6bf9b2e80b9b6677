//! Conditional instructions. In Thumb, an `it` up to four instructions earlier gives the condition.

use super::{CPSR, SP, backwards::begins_instruction, is_thumb, op::ALWAYS, thumb::begins_wide};
use crate::{
    Registers,
    instruction::{Condition, Effects},
    program::Program,
};

/// An `it` and three wide instructions, and some more to tell whether the `it` begins one.
pub(super) const LEAD_BYTES: usize = 24;
const MAX_BLOCK_HALVES: usize = 7;

/// For the Thumb instruction that follows `lead`: its condition, and how far back the `it` is.
pub(super) fn condition_after(lead: &[u8]) -> Option<(u8, u64)> {
    let halves = lead.as_chunks::<2>().0;
    let half = |index: usize| u16::from_le_bytes(halves[index]);
    let it = (halves.len().saturating_sub(MAX_BLOCK_HALVES)..halves.len()).rev().find(|&at| {
        matches!(halves[at], [state, 0xbf] if state & 15 != 0)
            && begins_instruction(&lead[..2 * at])
    })?;
    let (mut state, mut at) = (halves[it][0], it + 1);
    while at < halves.len() {
        state = state & 0xe0 | state << 1 & 0x1f;
        at += 1 + usize::from(begins_wide(half(at)));
    }
    let is_covered = at == halves.len() && state & 15 != 0 && state >> 4 < ALWAYS;
    is_covered.then_some((state >> 4, 2 * (halves.len() - it) as u64))
}

/// An epilogue may be conditional as a whole. A thread that stands within one has moved its stack
/// pointer or not, and only its flags tell which.
pub(super) fn settled_condition(program: &Program, registers: &Registers) -> Option<Condition> {
    const MAX_EARLIER_BYTES: u64 = 12;
    let (pc, mut effects) = (registers.marked_pc(), Effects::new());
    let own = program.decode(pc, &mut effects)?.condition?;
    let step = if is_thumb(pc) { 2 } else { 4 };
    (step..=MAX_EARLIER_BYTES).step_by(step as usize).find(|&back| {
        let earlier = program.decode(pc.wrapping_sub(back), &mut effects);
        earlier.is_some_and(|it| it.is_predicated() && it.runs_on()) && effects.writes(SP)
    })?;
    let flags = registers.get(CPSR)? >> 28;
    let [overflow, carry, zero, negative] = [0, 1, 2, 3].map(|at| flags >> at & 1 == 1);
    let is_not_less = negative == overflow;
    let even = [zero, carry, negative, overflow, carry && !zero, is_not_less, is_not_less && !zero];
    let code = (0..ALWAYS).find(|&code| Condition::coded(code) == Some(own))?;
    Some(if even[usize::from(code / 2)] == (code % 2 == 0) { own } else { own.negated() })
}
