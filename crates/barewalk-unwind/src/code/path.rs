//! One way through the code, with what it assumes.

use super::{state::State, switch::Cases, trail::Trail};
use crate::{
    Rule,
    evidence::{Assumptions, Candidate, Finder},
    program::Program,
    term::Term,
};

const UNLIKELY_WEIGHT: u8 = 6;

#[derive(Clone, Copy)]
pub(super) struct Path {
    pub(super) pc: u64,
    pub(super) state: State,
    pub(super) next: Next,
    pub(super) assumptions: Assumptions,
    /// Lighter paths are followed first. It decides nothing else.
    pub(super) weight: u8,
    pub(super) calls: u8,
    /// Where the helper that the path is inside returns to; 0 outside helpers.
    pub(super) helper_return: u64,
    /// The stack pointer at the first and at the highest call of anything but a known leaf.
    pub(super) first_call_sp: Term,
    pub(super) highest_call_sp: Term,
    pub(super) trail: Trail,
}

/// What a path that was put off does first when it is taken up.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Next {
    Block,
    /// The call at `pc`.
    Call,
    /// The remaining cases of a jump table.
    Cases(Cases),
    /// What each of the paths that were merged into it would have done.
    Merged,
    /// The exception handlers from `pc` on.
    Handlers {
        is_reached: bool,
    },
}

impl Path {
    pub(super) const EMPTY: Self = Self {
        pc: 0,
        state: State::EMPTY,
        next: Next::Block,
        assumptions: Assumptions::empty(),
        weight: 0,
        calls: 0,
        first_call_sp: Term::UNKNOWN,
        helper_return: 0,
        highest_call_sp: Term::UNKNOWN,
        trail: Trail::EMPTY,
    };

    #[inline(never)]
    pub(super) fn at(pc: u64) -> Self {
        Self { pc, state: State::initial(), ..Self::EMPTY }
    }

    #[inline(never)]
    pub(super) fn assume(&mut self, assumptions: Assumptions) {
        let added = match assumptions {
            it if it.contains(Assumptions::COMES_BACK) => 16,
            it if it.contains(Assumptions::IN_HANDLER) => 8,
            it if it.intersects(Assumptions::UNLIKELY) => UNLIKELY_WEIGHT,
            it if it.contains(Assumptions::OTHER_POPS) => 3,
            // A function that has one such table has many.
            it if it.contains(Assumptions::CASE_IN_TABLE) => {
                3 * u8::from(!self.assumptions.contains(it))
            }
            // Unknown callees do not add up: a long path is no likelier to be wrong at a given one.
            it => u8::from(it.contains(Assumptions::CALLEE_RETURNS) && self.weight == 0),
        };
        self.weight = self.weight.saturating_add(added);
        self.assumptions |= assumptions;
    }

    /// Whether it is seldom worth following.
    pub(super) fn is_heavy(&self) -> bool {
        self.weight >= UNLIKELY_WEIGHT
    }

    pub(super) fn can_merge(&self, program: &Program, other: &Self) -> bool {
        let is_plain = |path: &Self| {
            matches!(path.next, Next::Block | Next::Call | Next::Merged)
                && path.helper_return == 0
                && !path.is_heavy()
        };
        is_plain(self)
            && is_plain(other)
            && self.assumptions - Assumptions::LIKELY == other.assumptions - Assumptions::LIKELY
            && self.state.sp(program) == other.state.sp(program)
    }

    /// Keeps what is true of both.
    pub(super) fn merge(&mut self, other: &Self) {
        self.next = Next::Merged;
        self.assumptions |= other.assumptions;
        self.weight = self.weight.min(other.weight);
        if other.calls > self.calls {
            (self.calls, self.first_call_sp, self.highest_call_sp) =
                (other.calls, other.first_call_sp, other.highest_call_sp);
        }
        self.state.merge(&other.state);
    }

    /// Whether the stack pointer rests on an estimate of what some callee pops.
    pub(super) fn is_estimated(&self) -> bool {
        self.assumptions.intersects(Assumptions::POPS)
    }

    pub(super) fn is_unlikely(&self) -> bool {
        self.assumptions.intersects(Assumptions::UNLIKELY)
    }

    /// The candidate for a rule that this path, from `start`, gives.
    #[inline(never)]
    pub(super) fn candidate(
        &self,
        program: &Program,
        finder: Finder,
        start: u64,
        rule: Rule,
    ) -> Candidate {
        let mut assumptions = self.assumptions;
        // A frame register that restores the stack pointer makes up for any estimate before.
        if rule.cfa.register() != Some(program.cpu.sp) {
            assumptions = assumptions - (Assumptions::POPS | Assumptions::FRAME_SIZE);
        }
        Candidate { path: (start, self.trail), ..Candidate::new(finder, rule, assumptions) }
    }
}
