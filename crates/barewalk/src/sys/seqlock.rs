//! A value that threads and signal handlers share without ever waiting: a sequence lock whose
//! readers and writers give up instead.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::{
    AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
    fence,
};

pub(crate) struct SeqLock<T> {
    /// Odd during a write, and 0 before the first.
    version: AtomicUsize,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: only whole copies of the value come out, and one thread writes at a time.
unsafe impl<T: Copy + Send> Sync for SeqLock<T> {}

impl<T: Copy> SeqLock<T> {
    pub(crate) const fn new() -> Self {
        Self { version: AtomicUsize::new(0), value: UnsafeCell::new(MaybeUninit::zeroed()) }
    }

    pub(crate) fn get(&self) -> Option<T> {
        let version =
            Some(self.version.load(Acquire)).filter(|&v| v != 0 && v.is_multiple_of(2))?;
        // SAFETY: the bytes may be torn, but are not taken for a `T` yet.
        let copy = unsafe { self.value.get().read_volatile() };
        fence(Acquire);
        // SAFETY: no write began during the copy, so it holds what the last one stored.
        (self.version.load(Relaxed) == version).then(|| unsafe { copy.assume_init() })
    }

    /// Does nothing while another write is under way.
    pub(crate) fn set(&self, value: T) {
        let version = self.version.fetch_or(1, Acquire);
        if version.is_multiple_of(2) {
            fence(Release);
            // SAFETY: the odd version keeps other writers out, and makes readers drop their copies.
            unsafe { self.value.get().write_volatile(MaybeUninit::new(value)) };
            self.version.store(version.wrapping_add(2), Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_never_sees_parts_of_two_writes() {
        let lock = SeqLock::<[usize; 32]>::new();
        assert_eq!(lock.get(), None);
        let write_and_read = || {
            for round in 0..100_000 {
                lock.set([round; _]);
                assert!(lock.get().is_none_or(|words| words == [words[0]; 32]));
            }
        };
        std::thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(write_and_read)));
        lock.set([7; _]);
        assert_eq!(lock.get(), Some([7; _]));
    }
}
