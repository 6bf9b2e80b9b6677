//! The few rules that fit no shortcut, kept whole so that the walker need not prove them again.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use barewalk_unwind::{Rule, RuleKey};

use super::stamp::Stamp;
use crate::sys::SeqLock;

/// A module's base and stamp, and a place in it.
pub(super) type Place = (u64, Stamp, RuleKey);
type Slot = SeqLock<(Place, Rule)>;

static SLOTS: [Slot; 256] = [const { SeqLock::new() }; _];
const PROBES: usize = 4;

fn slots((base, _, key): Place) -> impl Iterator<Item = &'static Slot> {
    let mut hasher = DefaultHasher::new();
    (base, key).hash(&mut hasher);
    let first = hasher.finish() as usize % SLOTS.len();
    (first..first + PROBES).map(|index| &SLOTS[index % SLOTS.len()])
}

pub(super) fn find(place: Place) -> Option<Rule> {
    slots(place).filter_map(Slot::get).find(|(own, _)| *own == place).map(|(_, rule)| rule)
}

pub(super) fn keep(place: Place, rule: Rule) {
    static EVICTIONS: AtomicUsize = AtomicUsize::new(0);
    let free = slots(place).find(|slot| slot.get().is_none_or(|(own, _)| own == place));
    if let Some(slot) = free.or_else(|| slots(place).nth(EVICTIONS.fetch_add(1, Relaxed) % PROBES))
    {
        slot.set((place, rule));
    }
}
