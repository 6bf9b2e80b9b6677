//! Stacks of our own: one for each thread's signals, and one for the report.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::{io, mem};

use super::call::syscall;
use super::signal::Signal;
use super::{loader, switch};

/// Earlier handlers run here too, and those that asked for no signal stack expect a thread's.
const HANDLER_BYTES: usize = if cfg!(target_pointer_width = "64") { 256 } else { 64 } << 10;
/// With less than this left, a handler moves to a stack of ours. Rust's have about 8 KB.
const ENOUGH_BYTES: usize = 24 << 10;
/// For a signal that interrupts a report, beside the kernel's frame.
const RESCUE_BYTES: usize = 32 << 10;
const AT_MINSIGSTKSZ: libc::c_ulong = 51;

/// Holds the signal stack that a thread gives back when it ends.
static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
/// glibc sets the keys below this without allocating.
const INLINE_KEYS: libc::pthread_key_t = 32;

/// A mapping whose lowest page is a guard.
pub(crate) struct Stack {
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: it is only an owned mapping; `run` is for the thread that has the turn.
unsafe impl Send for Stack {}
// SAFETY: as above.
unsafe impl Sync for Stack {}

fn page_bytes() -> usize {
    loader::auxiliary(libc::AT_PAGESZ)
}

/// `bytes`, and room for the kernel's frames of a fault and of an abort in its handler.
fn with_signal_frames(bytes: usize) -> usize {
    bytes + 2 * loader::auxiliary(AT_MINSIGSTKSZ).max(libc::MINSIGSTKSZ)
}

/// Returns the setting that it replaces.
fn set_alternate(stack: Option<libc::stack_t>) -> io::Result<libc::stack_t> {
    let new = stack.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: zeros are a valid `stack_t`. Callers take a stack back before they unmap it.
    unsafe {
        let mut old: libc::stack_t = mem::zeroed();
        syscall!(SYS_sigaltstack, new, &raw mut old)?;
        Ok(old)
    }
}

impl Stack {
    pub(crate) fn new(bytes: usize) -> io::Result<Self> {
        let bytes = Self::mapped_bytes(bytes);
        let stack = Self { start: super::reserve(bytes)?, bytes };
        // SAFETY: the page is ours and unused.
        unsafe { syscall!(SYS_mprotect, stack.start.as_ptr(), page_bytes(), libc::PROT_NONE) }?;
        Ok(stack)
    }

    fn mapped_bytes(usable: usize) -> usize {
        with_signal_frames(usable).next_multiple_of(page_bytes().max(1)) + page_bytes()
    }

    fn as_alternate(&self) -> libc::stack_t {
        let ss_sp = self.start.as_ptr().wrapping_add(page_bytes()).cast();
        libc::stack_t { ss_sp, ss_flags: 0, ss_size: self.bytes - page_bytes() }
    }

    /// Runs a report. The top of this stack takes the signals that interrupt it, so that one can
    /// be handled even if the rest has overflowed.
    pub(crate) fn run(&self, report: &mut dyn FnMut()) {
        let ss_size = with_signal_frames(RESCUE_BYTES).next_multiple_of(16);
        let ss_sp = self.start.as_ptr().wrapping_add(self.bytes - ss_size).cast::<c_void>();
        Self::switch(ss_sp.addr() - 16, libc::stack_t { ss_sp, ss_flags: 0, ss_size }, report);
    }

    /// The kernel starts at the top of a signal stack whenever the thread is not on it, where it
    /// would overwrite the frame of the signal that we are handling. So that stack is replaced,
    /// which is allowed only once we have left it. Signals must be blocked at both ends.
    fn switch(top: usize, alternate: libc::stack_t, action: &mut dyn FnMut()) {
        let mut old = None;
        let mut action = || {
            old = set_alternate(Some(alternate)).ok();
            action();
        };
        // SAFETY: both callers pass an aligned top of a stack that nothing else is using.
        unsafe { switch::call(&mut action, Some(top), &AtomicUsize::new(0)) };
        _ = set_alternate(old);
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing runs on it any more.
        unsafe { super::release(self.start, self.bytes) };
    }
}

/// Runs a handler's work, on a larger stack if the thread's signal stack is small. If the work
/// leaves by `siglongjmp`, the thread keeps the larger one until it ends.
pub(crate) fn with_room(signal: &Signal, work: &mut dyn FnMut()) {
    let current = signal.alternate_stack();
    let left = (&raw const current).addr().wrapping_sub(current.ss_sp.addr());
    if left < current.ss_size.min(ENOUGH_BYTES)
        && let Ok(stack) = Stack::new(HANDLER_BYTES)
    {
        let key = KEY.get().copied().flatten().filter(|&key| key < INLINE_KEYS);
        // SAFETY: the key is ours, and holds the stack only for as long as that is mapped.
        unsafe {
            let key = key.filter(|&key| libc::pthread_getspecific(key).is_null());
            key.map(|key| libc::pthread_setspecific(key, stack.start.as_ptr().cast()));
            Stack::switch(stack.start.addr().get() + stack.bytes, stack.as_alternate(), work);
            key.map(|key| libc::pthread_setspecific(key, ptr::null()));
        }
        return;
    }
    work();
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
    let key = key().ok_or(io::Error::from_raw_os_error(libc::EAGAIN))?;
    // SAFETY: the key is ours.
    let kept = NonNull::new(unsafe { libc::pthread_getspecific(key) });
    let stack = mem::ManuallyDrop::new(match kept {
        Some(start) => Stack { start: start.cast(), bytes: Stack::mapped_bytes(HANDLER_BYTES) },
        None => Stack::new(HANDLER_BYTES)?,
    });
    // SAFETY: the key is ours, and its destructor takes the stack over.
    unsafe { libc::pthread_setspecific(key, stack.start.as_ptr().cast()) };
    set_alternate(Some(stack.as_alternate())).map(drop)
}

extern "C" fn thread_ends(start: *mut c_void) {
    let Some(start) = NonNull::new(start.cast()) else { return };
    let stack = Stack { start, bytes: Stack::mapped_bytes(HANDLER_BYTES) };
    let none = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
    let in_use = set_alternate(None).is_ok_and(|now| now.ss_sp == stack.as_alternate().ss_sp);
    if in_use && set_alternate(Some(none)).is_err() {
        mem::forget(stack);
    }
}
