//! Keeps a profiler's signals from taking all of a thread's time.
//!
//! If a capture takes longer than the timer's period, the next signal finds the thread at the same
//! instruction, and so on for ever. So after some slow captures from the very same registers, one
//! does without the walker, and the thread moves on.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use barewalk_unwind::Registers;

use crate::sys;

/// A capture that does more work is slow. A clock might take a system call that a sandbox forbids.
const MAX_QUICK_INSTRUCTIONS: u32 = 500;
/// The first few may be slow because they learn.
const MAX_SLOW_CAPTURES: u32 = 7;
const COUNT_BITS: u32 = 0xff;

/// Each holds a hash of the registers, and how many captures from them were slow in a row.
static SLOTS: [AtomicU32; 16] = [const { AtomicU32::new(0) }; _];

/// The walker's part in one capture.
pub(super) struct Pace {
    slot: &'static AtomicU32,
    before: u32,
}

impl Pace {
    /// `None` if this capture must not use the walker.
    #[inline(never)]
    pub(super) fn begin(start: &Registers) -> Option<Self> {
        let hash = (start.named().fold(0, |hash, (_, value)| sys::mix(hash, value)) >> 32) as u32;
        let (slot, key) = (&SLOTS[hash as usize % SLOTS.len()], hash & !COUNT_BITS);
        let before =
            Some(slot.load(Relaxed)).filter(|found| found & !COUNT_BITS == key).unwrap_or(key);
        if before & COUNT_BITS >= MAX_SLOW_CAPTURES {
            slot.store(0, Relaxed);
            return None;
        }
        Some(Self { slot, before })
    }

    /// Notes the capture's work so far.
    pub(super) fn note(&self, work: u32) {
        if work > MAX_QUICK_INSTRUCTIONS {
            self.slot.store(self.before + 1, Relaxed);
        } else if self.before & COUNT_BITS > 0 {
            self.slot.store(0, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_in_eight_slow_captures_from_the_same_registers_is_cut_short() {
        let walks = |pc| {
            Pace::begin(&Registers::new(sys::ARCH, pc)).inspect(|pace| pace.note(9999)).is_some()
        };
        assert_eq!((0..24).filter(|_| !walks(0x100)).count(), 3);
        assert!((0x200..0x218).all(walks));
    }
}
