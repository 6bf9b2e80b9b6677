//! The walker's working memory for captures, which any thread or signal handler may need at once.

use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::atomic::{
    AtomicPtr,
    Ordering::{Acquire, Relaxed, Release},
};

use barewalk_unwind::Scratch;

use super::platform;

/// More captures than this seldom miss the cache at the same moment.
static IDLE: [AtomicPtr<Scratch>; 8] = [const { AtomicPtr::new(ptr::null_mut()) }; _];

// SAFETY: the compiler rejects this constant unless zeros are a valid `Scratch`.
const _: Scratch = unsafe { std::mem::zeroed() };

pub(crate) struct BorrowedScratch(NonNull<Scratch>);

impl BorrowedScratch {
    pub(crate) fn take() -> Option<Self> {
        let idle = IDLE.iter().find_map(|slot| NonNull::new(slot.swap(ptr::null_mut(), Acquire)));
        idle.or_else(|| platform::reserve(size_of::<Scratch>()).ok().map(NonNull::cast)).map(Self)
    }
}

impl Deref for BorrowedScratch {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        // SAFETY: the pages are ours alone, and hold zeros or what an earlier walk left.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for BorrowedScratch {
    fn deref_mut(&mut self) -> &mut Scratch {
        // SAFETY: as for `deref`.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for BorrowedScratch {
    fn drop(&mut self) {
        let put_back = |slot: &AtomicPtr<Scratch>| {
            slot.compare_exchange(ptr::null_mut(), self.0.as_ptr(), Release, Relaxed).is_ok()
        };
        if !IDLE.iter().any(put_back) {
            // SAFETY: the pages come from `reserve`, and nothing else refers to them.
            unsafe { platform::release(self.0.cast(), size_of::<Scratch>()) };
        }
    }
}
