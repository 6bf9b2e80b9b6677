//! The SIGABRT handlers whose place ours has taken in one C runtime, one for each install.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub(super) const SIG_DFL: usize = 0;
/// Beyond so many, a handler takes the place of the latest.
const MAX_HANDLERS: usize = 8;

pub(super) struct Displaced {
    handlers: [AtomicUsize; MAX_HANDLERS],
    count: AtomicUsize,
}

impl Displaced {
    pub(super) const fn new() -> Self {
        Self { handlers: [const { AtomicUsize::new(SIG_DFL) }; _], count: AtomicUsize::new(0) }
    }

    pub(super) fn add(&self, handler: usize) {
        // Nothing leads from the default action to the handlers before it.
        let index = if handler == SIG_DFL { 0 } else { self.count.load(SeqCst) };
        let index = index.min(MAX_HANDLERS - 1);
        self.handlers[index].store(handler, SeqCst);
        self.count.store(index + 1, SeqCst);
    }

    pub(super) fn latest(&self) -> usize {
        self.last_of(self.count.load(SeqCst))
    }

    pub(super) fn remove_latest(&self) {
        self.count.update(SeqCst, SeqCst, |count| count.saturating_sub(1));
    }

    /// All but the first were set over ours, and may call it in turn. Nothing tells that call from a
    /// new signal's, so each is given out once.
    pub(super) fn next_to_call(&self) -> usize {
        self.last_of(self.count.update(SeqCst, SeqCst, |count| count - usize::from(count > 1)))
    }

    fn last_of(&self, count: usize) -> usize {
        self.handlers.get(count.wrapping_sub(1)).map_or(SIG_DFL, |handler| handler.load(SeqCst))
    }
}
