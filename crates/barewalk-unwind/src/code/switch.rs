//! The targets of a jump table.

use super::value::Origin;
use crate::{instruction::Entries, program::Program};

/// Of a table with no range check before it.
const MAX_UNBOUNDED_CASES: u16 = 512;
/// A case further than this from its jump lies in a cold half, or in another function.
const NEAR_BYTES: u64 = 256 * 1024;

#[derive(Clone, Copy)]
pub(super) struct Cases {
    table: u64,
    origin: Origin,
    entries: Entries,
    next: u16,
    /// 0 where the code does not bound the index.
    count: u16,
    /// The index at which the table would run into the code of a case.
    end: u16,
    /// How many entries so far have looked like another table's.
    pub(super) odd_entries: u8,
}

impl Cases {
    pub(super) fn new(table: u64, origin: Origin, entries: Entries, count: u16) -> Self {
        Self { table, origin, entries, next: 0, count, end: u16::MAX, odd_entries: 0 }
    }

    /// Whether the next entry may lie beyond the table's end.
    pub(super) fn may_overrun(&self) -> bool {
        self.count == 0 && self.next > 0
    }

    fn entry(&self, program: &Program, index: u16) -> Option<u64> {
        let Entries { bytes, is_signed, scale } = self.entries;
        let address = self.table.wrapping_add(u64::from(index) * u64::from(bytes));
        let mut entry = [0; 8];
        let wanted = entry.get_mut(..bytes.into())?;
        (program.memory().read(address, wanted) == wanted.len()).then_some(())?;
        let (value, unused) = (u64::from_le_bytes(entry), 64 - 8 * u32::from(bytes));
        let value = match bytes {
            0 => index.into(),
            _ if is_signed => ((value << unused) as i64 >> unused) as u64,
            _ => value,
        };
        Some(value.wrapping_mul(scale.into()))
    }

    /// The next target of the jump at `jump`. The table ends early where an entry is no code.
    pub(super) fn take(&mut self, program: &Program, jump: u64) -> Option<u64> {
        let limit = if self.count == 0 { MAX_UNBOUNDED_CASES } else { self.count };
        let origin = self.origin.address(self.table);
        while self.next < limit.min(self.end) {
            let may_overrun = self.may_overrun();
            let value = self.entry(program, self.next)?;
            self.next += 1;
            let target = program.arch.wrap(origin.wrapping_add(value)) | program.cpu.mark_of(jump);
            if let Some(bytes) = program.cpu.unmarked(target).checked_sub(self.table)
                && let Some(end) = bytes.checked_div(self.entries.bytes.into())
            {
                self.end = self.end.min(end.try_into().unwrap_or(u16::MAX));
            }
            if !program.may_be_code(target) {
                return None;
            }
            if !may_overrun || target.abs_diff(jump) < NEAR_BYTES {
                // Most cases begin after other code has ended. An entry of the next table seldom does,
                // if each counts from a place of its own.
                let is_odd = may_overrun
                    && (origin == self.table || self.entries.scale > 1)
                    && !program.may_begin_code(target);
                self.odd_entries = self.odd_entries.saturating_add(is_odd.into());
                return Some(target);
            }
        }
        None
    }
}
