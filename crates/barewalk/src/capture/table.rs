//! The one table in which all threads keep what they have learnt of each pc, without a lock.
//!
//! Threads and signal handlers may write a slot at the same time. Two of its four words are
//! checksums, so a slot that is half written matches no key.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::stamp::Stamp;
use crate::sys::MIXER;

/// Pages cost nothing until they are used.
static TABLE: Table = Table([const { AtomicU64::new(0) }; _]);
const SLOTS: usize = 1 << 14;
const SLOT_WORDS: usize = 4;
/// A key lies in one of so many slots in a row.
const PROBES: usize = 8;

/// Words, not slots: a pc then becomes an index by one mask, which each frame has to wait for.
#[repr(align(64))]
struct Table([AtomicU64; SLOTS * SLOT_WORDS]);

/// The first word, which is never 0, is all that most frames need.
pub(super) type Value = [u64; 2];

#[derive(Clone, Copy)]
pub(super) struct Key {
    value: u64,
    index: usize,
}

impl Key {
    /// For the shortcut at `pc`. A return address and an interrupted pc have different ones.
    #[inline(always)]
    pub(super) fn shortcut(pc: usize, is_interrupted: bool) -> Self {
        // Calls that lie near each other share pages of the table, and no hash delays the next frame.
        let key = Self { value: pc as u64, index: pc };
        if is_interrupted { key.salted(MIXER) } else { key }
    }

    /// For the failures at `pc`.
    pub(super) fn failures(pc: usize, is_interrupted: bool) -> Self {
        Self::shortcut(pc, is_interrupted).salted(MIXER.swap_bytes())
    }

    #[inline(always)]
    fn salted(self, salt: u64) -> Self {
        let value = self.value ^ salt;
        Self { value, index: (value.wrapping_mul(MIXER) >> 40) as usize }
    }

    #[inline(always)]
    fn slot(self, probe: usize) -> Slot<'static> {
        let first = self.index.wrapping_add(probe * SLOT_WORDS) & ((SLOTS - 1) * SLOT_WORDS);
        Slot(&TABLE.0[first..first + SLOT_WORDS])
    }

    /// The value's first word, if it holds for a module that stays loaded or the one with `stamp`.
    /// It may also be an empty slot's 0.
    #[inline(always)]
    pub(super) fn first_word(self, stamp: Stamp) -> Option<u64> {
        let (word, own) = self.slot(0).first_word(self);
        if own == Stamp::LASTING {
            return Some(word);
        }
        std::hint::cold_path();
        // Hidden from the compiler, which would unroll the loop into every caller.
        let mut all =
            (0..std::hint::black_box(PROBES)).map(|probe| self.slot(probe).first_word(self));
        all.find(|&(_, own)| own == Stamp::LASTING || own == stamp).map(|(word, _)| word)
    }

    /// The value, and the stamp of the module for which it holds.
    pub(super) fn find(self) -> Option<(Value, Stamp)> {
        (0..PROBES).find_map(|probe| self.slot(probe).read(self))
    }

    #[inline(never)]
    pub(super) fn keep(self, value: Value, stamp: Stamp) {
        let slots = || (0..PROBES).map(|probe| self.slot(probe));
        let own = slots().find(|slot| slot.read(self).is_some());
        let empty = || slots().find(|slot| slot.0[0].load(Relaxed) == 0);
        // The victim depends on what it replaces, so that two keys do not keep evicting each other.
        let victim = || {
            let churn = slots().fold(self.value, |sum, slot| sum ^ slot.0[1].load(Relaxed));
            self.slot((churn.wrapping_mul(MIXER) >> 40) as usize % PROBES)
        };
        own.or_else(empty).unwrap_or_else(victim).write(self, value, stamp);
    }
}

/// The first word, its checksum, the second word, and a checksum of all three.
struct Slot<'a>(&'a [AtomicU64]);

impl Slot<'_> {
    /// Another key's slot, or a torn one, gives a stamp that no module has.
    #[inline(always)]
    fn first_word(&self, key: Key) -> (u64, Stamp) {
        let word = self.0[0].load(Relaxed);
        (word, Stamp(self.0[1].load(Relaxed) ^ short_checksum(key, word)))
    }

    #[inline(never)]
    fn read(&self, key: Key) -> Option<(Value, Stamp)> {
        let (first, stamp) = self.first_word(key);
        let value = [first, self.0[2].load(Relaxed)];
        let is_whole = first != 0 && self.0[3].load(Relaxed) == checksum(key, value, stamp);
        is_whole.then_some((value, stamp))
    }

    fn write(&self, key: Key, value: Value, stamp: Stamp) {
        let sealed_stamp = short_checksum(key, value[0]) ^ stamp.0;
        let words = [value[0], sealed_stamp, value[1], checksum(key, value, stamp)];
        // A write would take the cache line from every other CPU.
        for (place, word) in self.0.iter().zip(words).filter(|(at, word)| at.load(Relaxed) != *word)
        {
            place.store(word, Relaxed);
        }
    }
}

#[inline(always)]
fn short_checksum(key: Key, word: u64) -> u64 {
    /// Odd, and short enough to be part of an instruction.
    const MULTIPLIER: u64 = MIXER >> 33 | 1;
    word.wrapping_mul(MULTIPLIER) ^ key.value
}

fn checksum(key: Key, [first, second]: Value, stamp: Stamp) -> u64 {
    [key.value, first, second, stamp.0].into_iter().fold(0, crate::sys::mix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_slot_gives_one_whole_entry_or_none() {
        let keys = [0x1000, 0x1_1000].map(|pc| Key::shortcut(pc, false));
        let entries = [([0x22, 1], Stamp::LASTING), ([0x1_0022, 2], Stamp::LASTING)];
        let slots = [0, 1].map(|index| {
            let words: [AtomicU64; SLOT_WORDS] = Default::default();
            Slot(&words).write(keys[index], entries[index].0, entries[index].1);
            words
        });
        for choice in 0..16 {
            let word = |at: usize| AtomicU64::new(slots[choice >> at & 1][at].load(Relaxed));
            let words: [_; SLOT_WORDS] = std::array::from_fn(word);
            let torn = Slot(&words);
            for (index, key) in keys.into_iter().enumerate() {
                assert_eq!(torn.read(key), (choice == 15 * index).then_some(entries[index]));
                assert_eq!(torn.first_word(key).1 == Stamp::LASTING, choice % 4 == 3 * index);
            }
        }
    }

    #[test]
    fn keys_that_share_a_slot_are_all_kept_each_for_its_own_module() {
        let key = |index| Key::shortcut(8 + index * SLOT_WORDS * SLOTS, false);
        let stamp = Stamp(MIXER);
        (1..=4).for_each(|index| key(index).keep([index as u64, 0], stamp));
        for index in 1..=4 {
            assert_eq!(key(index).first_word(stamp), Some(index as u64));
            assert_eq!(key(index).first_word(Stamp(!MIXER)), None);
        }
    }
}
