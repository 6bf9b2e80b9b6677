//! The targets of a jump table.

use super::value::Origin;
use crate::program::Program;

/// Of a table with no range check before it.
const MAX_UNBOUNDED_CASES: u16 = 512;
/// A case further than this from its jump lies in a cold half, or in another function.
const NEAR_BYTES: u64 = 256 * 1024;

#[derive(Clone, Copy)]
pub(super) struct Cases {
    table: u64,
    origin: Origin,
    entry_bytes: u8,
    next: u16,
    /// 0 where the code does not bound the index.
    count: u16,
    /// How many entries so far have looked like another table's.
    pub(super) odd_entries: u8,
}

impl Cases {
    pub(super) fn new(table: u64, origin: Origin, entry_bytes: u8, count: u16) -> Self {
        Self { table, origin, entry_bytes, next: 0, count, odd_entries: 0 }
    }

    /// Whether the next entry may lie beyond the table's end.
    pub(super) fn may_overrun(&self) -> bool {
        self.count == 0 && self.next > 0
    }

    /// The next target of the jump at `jump`. The table ends early where an entry is no code.
    pub(super) fn take(&mut self, program: &Program, jump: u64) -> Option<u64> {
        let limit = if self.count == 0 { MAX_UNBOUNDED_CASES } else { self.count };
        let origin = self.origin.address(self.table);
        while self.next < limit {
            let may_overrun = self.may_overrun();
            let entry = self.table.wrapping_add(u64::from(self.next) * u64::from(self.entry_bytes));
            self.next += 1;
            let value = match self.entry_bytes {
                4 => program.memory().u32(entry)? as i32 as u64,
                _ => program.word(entry)?,
            };
            let target = program.arch.wrap(origin.wrapping_add(value));
            if !program.may_be_code(target) {
                return None;
            }
            if !may_overrun || target.abs_diff(jump) < NEAR_BYTES {
                // Most cases begin after other code has ended. An entry of the next table seldom does,
                // if each counts from its own table.
                let is_odd = may_overrun && origin == self.table && !program.may_begin_code(target);
                self.odd_entries = self.odd_entries.saturating_add(is_odd.into());
                return Some(target);
            }
        }
        None
    }
}
