//! A stack of our own, and the way onto one.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicUsize;
use std::{io, mem};

use super::call::syscall;
use super::{loader, switch};

/// For a signal that interrupts a report, beside the kernel's frame.
const RESCUE_BYTES: usize = 32 << 10;
const AT_MINSIGSTKSZ: libc::c_ulong = 51;

/// A mapping whose lowest page is a guard.
pub(crate) struct Stack {
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: it is only an owned mapping; `run` is for the thread that has the turn.
unsafe impl Send for Stack {}
// SAFETY: as above.
unsafe impl Sync for Stack {}

pub(super) fn page_bytes() -> usize {
    loader::auxiliary(libc::AT_PAGESZ)
}

/// `bytes`, and room for the kernel's frames of a fault and of an abort in its handler.
pub(super) fn with_signal_frames(bytes: usize) -> usize {
    bytes + 2 * loader::auxiliary(AT_MINSIGSTKSZ).max(libc::MINSIGSTKSZ)
}

/// Returns the setting that it replaces.
pub(super) fn set_alternate(stack: Option<libc::stack_t>) -> io::Result<libc::stack_t> {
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
        let bytes = bytes.next_multiple_of(page_bytes().max(1)) + page_bytes();
        let stack = Self { start: super::reserve(bytes)?, bytes };
        // SAFETY: the page is ours and unused.
        unsafe { syscall!(SYS_mprotect, stack.start.as_ptr(), page_bytes(), libc::PROT_NONE) }?;
        Ok(stack)
    }

    /// One that does not hold `address`.
    pub(super) fn beside(address: usize, bytes: usize) -> io::Result<Self> {
        let first = Self::new(bytes)?;
        let holds = address.wrapping_sub(first.start.addr().get()) < first.bytes;
        if holds { Self::new(bytes) } else { Ok(first) }
    }

    /// Keeps it mapped for good, and returns its lowest usable address.
    pub(super) fn leak(self) -> *mut c_void {
        mem::ManuallyDrop::new(self).start.as_ptr().wrapping_add(page_bytes()).cast()
    }

    /// Runs a report. The top of this stack takes the signals that interrupt it, so that one can
    /// be handled even if the rest has overflowed.
    pub(crate) fn run(&self, report: &mut dyn FnMut()) {
        let ss_size = with_signal_frames(RESCUE_BYTES).next_multiple_of(16);
        let ss_sp = self.start.as_ptr().wrapping_add(self.bytes - ss_size).cast::<c_void>();
        switch(ss_sp.addr() - 16, libc::stack_t { ss_sp, ss_flags: 0, ss_size }, report);
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing runs on it any more.
        unsafe { super::release(self.start, self.bytes) };
    }
}

/// The kernel starts at the top of a signal stack whenever the thread is not on it, where it
/// would overwrite the frame of the signal that we are handling. So that stack is replaced,
/// which is allowed only once we have left it. Signals must be blocked at both ends.
pub(super) fn switch(top: usize, alternate: libc::stack_t, action: &mut dyn FnMut()) {
    let mut old = None;
    let mut action = || {
        old = set_alternate(Some(alternate)).ok();
        action();
    };
    // SAFETY: both callers pass an aligned top of a stack that nothing else is using.
    unsafe { switch::call(&mut action, Some(top), &AtomicUsize::new(0)) };
    _ = set_alternate(old);
}
