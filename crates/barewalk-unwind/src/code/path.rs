//! One way through the code, with how much of it rests on assumptions.

use super::{state::State, switch::Cases, trail::Trail};
use crate::term::Term;

#[derive(Clone, Copy)]
pub(super) struct Path {
    pub(super) pc: u64,
    pub(super) state: State,
    pub(super) next: Next,
    /// The sum of the [`doubt`]s met so far.
    pub(super) doubt: u8,
    pub(super) calls: u8,
    /// Whether the stack pointer rests on an estimate of what some callee pops.
    pub(super) is_estimated: bool,
    /// Where the helper that the path is inside returns to; 0 outside helpers.
    pub(super) helper_return: u64,
    /// The highest stack pointer at which the path passed a call that may not return.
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
}

/// How much each assumption lowers the trust in a path.
pub(super) mod doubt {
    /// The callee is unknown, and nearly all such callees return.
    pub(in crate::code) const UNKNOWN_CALLEE: u8 = 1;
    /// The table's length is unknown, so the entry may belong to another.
    pub(in crate::code) const UNBOUNDED_CASE: u8 = 3;
    /// The callee pops other arguments than the likeliest estimate.
    pub(in crate::code) const OTHER_ESTIMATE: u8 = 3;
    /// An indirect jump with no epilogue before it, taken for a tail call.
    pub(in crate::code) const BARE_JUMP: u8 = 6;
    /// Padding follows the call, as it does at the end of a function.
    pub(in crate::code) const PADDING: u8 = 6;
    /// The path breaks the calling convention, or passes a callee that leaves by another way.
    pub(in crate::code) const UNLIKELY: u8 = 16;
}

impl Path {
    pub(super) const EMPTY: Self = Self {
        pc: 0,
        state: State::EMPTY,
        next: Next::Block,
        doubt: 0,
        calls: 0,
        is_estimated: false,
        helper_return: 0,
        highest_call_sp: Term::UNKNOWN,
        trail: Trail::EMPTY,
    };

    pub(super) fn at(pc: u64) -> Self {
        Self { pc, state: State::initial(), ..Self::EMPTY }
    }

    pub(super) fn add_doubt(&mut self, doubt: u8) {
        // Unknown callees do not add up: a long path is no likelier to be wrong at a given one.
        let counted = if doubt == doubt::UNKNOWN_CALLEE && self.doubt != 0 { 0 } else { doubt };
        self.doubt = self.doubt.saturating_add(counted);
    }
}
