//! Lets one thread through at a time. Unlike a mutex it cannot hang a handler: it knows its own
//! holder, gives up in time, and is open again in a forked child.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

pub(crate) struct Gate<T> {
    /// The holder's process id above its thread id; 0 while open.
    holder: AtomicU64,
    value: UnsafeCell<T>,
}

// SAFETY: only the one holder reaches the value.
unsafe impl<T: Send> Sync for Gate<T> {}

pub(crate) struct Held<'a, T>(&'a Gate<T>);

impl<T> Gate<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self { holder: AtomicU64::new(0), value: UnsafeCell::new(value) }
    }

    /// `None` if the calling thread is the holder already, or after `patience`.
    pub(crate) fn enter(&self, patience: Duration, pause: &mut dyn FnMut()) -> Option<Held<'_, T>> {
        let process = u64::from(std::process::id());
        let caller = process << 32 | super::thread_id();
        let mut first_refusal = None;
        loop {
            let holder = self.holder.load(SeqCst);
            if holder >> 32 != process {
                if self.holder.compare_exchange(holder, caller, SeqCst, SeqCst).is_ok() {
                    return Some(Held(self));
                }
            } else if holder == caller
                || first_refusal.get_or_insert_with(Instant::now).elapsed() > patience
            {
                return None;
            } else {
                pause();
            }
        }
    }
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: there is one `Held` at a time.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Held<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: there is one `Held` at a time, and it is borrowed mutably.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Held<'_, T> {
    fn drop(&mut self) {
        self.0.holder.store(0, SeqCst);
    }
}
