//! A signal stack for each thread, without which its overflow cannot be handled.
//!
//! Many stacks share one mapping, since the kernel limits a process's mappings. They are reused and
//! never unmapped, so a new thread seldom needs any system call but `sigaltstack`.
//!
//! Only a mapping's lowest stack has a guard page. A guard that needs no mapping of its own is listed
//! as writable, and would kill a program that goes through its own memory, as Redis does.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{io, ptr};

use super::c_library::INLINE_KEYS;
use super::loader;
use super::signal::Signal;
use super::stack::{self, Stack, page_bytes, set_alternate};
use crate::sys::Gate;

/// The program's handlers that ask for a signal stack run here too, if it has set up none.
const HANDLER_BYTES: usize = if cfg!(target_pointer_width = "64") { 256 } else { 64 } << 10;
/// With less than this left, a handler moves to a stack of ours. Rust's have about 8 KB.
const ENOUGH_BYTES: usize = 24 << 10;
/// Each mapping has twice the stacks of the last, up to this many.
const MAX_STACKS_IN_MAPPING: usize = 32;
const PATIENCE: Duration = Duration::from_secs(1);

static FREE: AtomicPtr<SignalStack> = AtomicPtr::new(ptr::null_mut());
/// One thread at a time takes from the list, so no stack can leave it and come back meanwhile. The
/// value is the number of stacks in the last mapping.
static TAKING: Gate<usize> = Gate::new(0);
/// Holds the stack that a thread gives back when it ends.
static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

/// It lies above the stacks of its mapping, where no overflow reaches.
pub(super) struct SignalStack {
    bottom: AtomicPtr<c_void>,
    next_free: AtomicPtr<Self>,
    /// The routine and the argument of the thread that is being started with it.
    pub(super) start: [AtomicUsize; 2],
}

impl SignalStack {
    pub(super) fn take() -> Option<&'static Self> {
        Self::take_beside(0)
    }

    /// A new mapping leaves `fault` alone. The kernel likes to fill the hole that a stale pointer
    /// points into, and the fault would then never recur.
    fn take_beside(fault: usize) -> Option<&'static Self> {
        let mut last_count = TAKING.enter(PATIENCE, &mut super::pause)?;
        loop {
            let first = FREE.load(SeqCst);
            // SAFETY: only `map` makes such pointers, and nothing is ever unmapped.
            if let Some(stack) = unsafe { first.as_ref() } {
                if FREE
                    .compare_exchange(first, stack.next_free.load(SeqCst), SeqCst, SeqCst)
                    .is_ok()
                {
                    return Some(stack);
                }
                continue;
            }
            let count = (2 * *last_count).clamp(1, MAX_STACKS_IN_MAPPING);
            *last_count = Self::map(count, fault).or_else(|| Self::map(1, fault))?;
        }
    }

    /// Adds `count` stacks to the free ones.
    fn map(count: usize, fault: usize) -> Option<usize> {
        let stacks_bytes = count * Self::bytes();
        let start = Stack::beside(fault, stacks_bytes + page_bytes()).ok()?.leak();
        for index in (0..count).rev() {
            let bottom = start.wrapping_byte_add(index * Self::bytes());
            // SAFETY: the mapping stays. It has a last page for these, and zeros are a valid one.
            let stack = unsafe { &*start.byte_add(stacks_bytes).cast::<Self>().add(index) };
            stack.bottom.store(bottom, SeqCst);
            stack.give_back();
        }
        Some(count)
    }

    fn bytes() -> usize {
        stack::with_signal_frames(HANDLER_BYTES).next_multiple_of(page_bytes().max(1))
    }

    pub(super) fn give_back(&'static self) {
        FREE.update(SeqCst, SeqCst, |first| {
            self.next_free.store(first, SeqCst);
            ptr::from_ref(self).cast_mut()
        });
    }

    fn as_alternate(&self) -> libc::stack_t {
        libc::stack_t { ss_sp: self.bottom.load(SeqCst), ss_flags: 0, ss_size: Self::bytes() }
    }

    /// Makes it the calling thread's until that ends, unless the thread has a signal stack already.
    pub(super) fn adopt(&'static self) -> io::Result<()> {
        let needs_one = set_alternate(None).is_ok_and(|now| now.ss_flags & libc::SS_DISABLE != 0);
        // SAFETY: the key is ours, and its destructor takes the stack over.
        let keeps =
            |key| unsafe { libc::pthread_setspecific(key, ptr::from_ref(self).cast()) == 0 };
        if needs_one && key().is_some_and(keeps) {
            return set_alternate(Some(self.as_alternate())).map(drop);
        }
        self.give_back();
        if needs_one { Err(io::Error::from_raw_os_error(libc::EAGAIN)) } else { Ok(()) }
    }

    /// The one that the calling thread will give back.
    fn kept(key: libc::pthread_key_t) -> Option<&'static Self> {
        // SAFETY: the key is ours, and holds null or one of these.
        unsafe { libc::pthread_getspecific(key).cast::<Self>().as_ref() }
    }
}

/// The first call takes the loader's lock.
pub(crate) fn key() -> Option<libc::pthread_key_t> {
    *KEY.get_or_init(|| {
        loader::stay_loaded();
        let mut key = 0;
        // SAFETY: `stay_loaded` keeps the destructor mapped.
        (unsafe { libc::pthread_key_create(&mut key, Some(thread_ends)) } == 0).then_some(key)
    })
}

/// Gives the thread a signal stack until it ends, unless it has one.
pub(crate) fn thread_init() -> io::Result<()> {
    if set_alternate(None)?.ss_flags & libc::SS_DISABLE == 0 {
        return Ok(());
    }
    match key().and_then(SignalStack::kept) {
        Some(kept) => set_alternate(Some(kept.as_alternate())).map(drop),
        None => SignalStack::take().ok_or(io::ErrorKind::OutOfMemory)?.adopt(),
    }
}

extern "C" fn thread_ends(kept: *mut c_void) {
    // SAFETY: the key holds one of these.
    let Some(stack) = (unsafe { kept.cast::<SignalStack>().as_ref() }) else { return };
    let none = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
    let is_other = set_alternate(None).is_ok_and(|now| now.ss_sp != stack.bottom.load(SeqCst));
    if is_other || set_alternate(Some(none)).is_ok() {
        stack.give_back();
    }
}

/// Runs a handler's work, on a larger stack if the thread's signal stack is small. If the work
/// leaves by `siglongjmp`, the thread keeps the larger one until it ends.
pub(crate) fn with_room(signal: &Signal, work: &mut dyn FnMut()) {
    let current = signal.alternate_stack();
    let left = (&raw const current).addr().wrapping_sub(current.ss_sp.addr());
    let is_cramped = left < current.ss_size.min(ENOUGH_BYTES);
    if !is_cramped {
        return work();
    }
    let key = KEY.get().copied().flatten();
    // If the program has replaced it with one of its own. One of ours may be nested within it.
    let idle = key.and_then(SignalStack::kept).filter(|_| current.ss_size != SignalStack::bytes());
    let Some(stack) = idle.or_else(|| SignalStack::take_beside(signal.address())) else {
        return work();
    };
    let key = key.filter(|&key| key < INLINE_KEYS && SignalStack::kept(key).is_none());
    let keep = |stack: *const SignalStack| {
        // SAFETY: the key is ours, and its destructor would take the stack over.
        key.map(|key| unsafe { libc::pthread_setspecific(key, stack.cast()) })
    };
    keep(stack);
    let alternate = stack.as_alternate();
    stack::switch(alternate.ss_sp.addr() + alternate.ss_size, alternate, work);
    keep(ptr::null());
    if idle.is_none() {
        stack.give_back();
    }
}
