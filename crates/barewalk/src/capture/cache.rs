//! The shortcuts that all threads share, without a lock.
//!
//! A slot has two words: the entry, and a seal that mixes it with its pc and its module's stamp.
//! A slot that is half written, or is left from another library at the same address, breaks its
//! seal and reads as empty.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use barewalk_unwind::shortcut::{Base, Shortcut};

/// Return addresses go here if they can: the low bits of the address are the index, which puts
/// no hash on the path from one frame to the next.
static DIRECT: [Slot; 1 << 13] = [const { Slot::new() }; _];
/// Those that collide, and interrupted pcs. Pages cost nothing until they are used.
static HASHED: [[Slot; WAYS]; 1 << 14] = [const { [const { Slot::new() }; _] }; _];
const WAYS: usize = 4;
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// What to do at one pc.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Entry(u64);

/// Never 0, which is an empty slot's.
pub(super) mod kind {
    pub(in crate::capture) const SP: u8 = 1;
    pub(in crate::capture) const FP: u8 = 2;
    pub(in crate::capture) const BELOW_FP: u8 = 3;
    pub(in crate::capture) const ROOT: u8 = 4;
    /// No call precedes the address, so it is no frame.
    pub(in crate::capture) const NO_FRAME: u8 = 5;
}

impl Entry {
    pub(super) const NO_FRAME: Self = Self((kind::NO_FRAME as u64) << 56);

    pub(super) fn new(shortcut: Shortcut) -> Self {
        let kind = match shortcut.base {
            Base::Sp => kind::SP,
            Base::Fp => kind::FP,
            Base::BelowFp => kind::BELOW_FP,
            Base::Root => kind::ROOT,
        };
        let [to_slot, to_caller, to_fp] =
            [shortcut.to_slot, shortcut.to_caller, shortcut.to_fp.into()].map(u64::from);
        Self(to_slot | to_caller << 16 | to_fp << 32 | u64::from(kind) << 56)
    }

    pub(super) fn kind(self) -> u8 {
        (self.0 >> 56) as u8
    }

    pub(super) fn to_slot(self) -> usize {
        usize::from(self.0 as u16)
    }

    pub(super) fn to_caller(self) -> usize {
        usize::from((self.0 >> 16) as u16)
    }

    pub(super) fn to_fp(self) -> usize {
        usize::from((self.0 >> 32) as u8)
    }
}

/// A pc, with whether it is interrupted.
#[derive(Clone, Copy)]
pub(super) struct Key(u64);

impl Key {
    const INTERRUPTED: u64 = 1 << 63;

    pub(super) fn new(pc: usize, is_interrupted: bool) -> Self {
        Self(pc as u64 ^ if is_interrupted { Self::INTERRUPTED } else { 0 })
    }

    fn direct(self) -> &'static Slot {
        // No two calls end closer together than this.
        const SPACING: usize = if cfg!(target_arch = "aarch64") { 4 } else { 2 };
        &DIRECT[self.0 as usize / SPACING % DIRECT.len()]
    }

    fn hashed(self) -> &'static [Slot; WAYS] {
        &HASHED[(self.0.wrapping_mul(MIXER) >> 40) as usize % HASHED.len()]
    }

    /// The entry in the key's direct slot, and the stamp under which it holds for this key.
    #[inline(always)]
    pub(super) fn peek(self) -> (Entry, u64) {
        self.direct().read(self)
    }

    /// The entry that holds for a module that stays loaded, or for the module with `stamp`.
    #[inline]
    pub(super) fn find(self, stamp: u64) -> Option<Entry> {
        let fitting = |slot: &Slot| {
            let (entry, found) = slot.read(self);
            (entry.kind() != 0 && (found == 0 || found == stamp)).then_some(entry)
        };
        let is_direct = self.0 & Self::INTERRUPTED == 0;
        is_direct
            .then(|| fitting(self.direct()))
            .flatten()
            .or_else(|| self.hashed().iter().find_map(fitting))
    }

    pub(super) fn keep(self, entry: Entry, stamp: u64) {
        if self.find(stamp) == Some(entry) {
            return;
        }
        let direct = Some(self.direct()).filter(|_| self.0 & Self::INTERRUPTED == 0);
        let slots = || direct.into_iter().chain(self.hashed());
        let own = slots().find(|slot| slot.read(self).1 == stamp);
        let empty = || slots().find(|slot| slot.entry.load(Relaxed) == 0);
        // The victim depends on what it replaces, so that two keys do not keep evicting each other.
        let victim = || {
            let churn =
                self.hashed().iter().fold(self.0, |sum, slot| sum ^ slot.seal.load(Relaxed));
            &self.hashed()[(churn.wrapping_mul(MIXER) >> 40) as usize % WAYS]
        };
        let slot = own.or_else(empty).unwrap_or_else(victim);
        slot.entry.store(entry.0, Relaxed);
        slot.seal.store(entry.0.wrapping_mul(MIXER) ^ self.0 ^ stamp, Relaxed);
    }
}

#[repr(align(16))]
struct Slot {
    entry: AtomicU64,
    seal: AtomicU64,
}

impl Slot {
    const fn new() -> Self {
        Self { entry: AtomicU64::new(0), seal: AtomicU64::new(0) }
    }

    #[inline(always)]
    fn read(&self, key: Key) -> (Entry, u64) {
        let entry = self.entry.load(Relaxed);
        (Entry(entry), self.seal.load(Relaxed) ^ entry.wrapping_mul(MIXER) ^ key.0)
    }
}
