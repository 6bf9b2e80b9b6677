//! The calls that this walk has found able to lead to a pc, so that deep recursion is checked once.

use crate::{evidence::Facts, hash};

const SLOTS: usize = 64;

pub(crate) struct PassedCalls([(u64, u64, Facts); SLOTS]);

impl PassedCalls {
    pub(super) const fn new() -> Self {
        Self([(0, 0, Facts::empty()); _])
    }

    pub(crate) fn get(&self, callee: u64, pc: u64) -> Option<Facts> {
        let (own_callee, own_pc, facts) = self.0[slot(callee, pc)];
        ((own_callee, own_pc) == (callee, pc)).then_some(facts)
    }

    pub(crate) fn keep(&mut self, callee: u64, pc: u64, facts: Facts) {
        self.0[slot(callee, pc)] = (callee, pc, facts);
    }
}

fn slot(callee: u64, pc: u64) -> usize {
    hash::mixed(callee ^ pc << 8) % SLOTS
}
