//! The stack that reports are written on, and steps that a fault cannot take down.
//!
//! The crashed thread reports by itself. A thread made in advance would not have started while
//! the loader's lock is held, and would be gone once the process has begun to exit.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use windows_sys::Win32::System::Memory::{PAGE_NOACCESS, VirtualProtect};

use super::nt::{self, CONTEXT};
use super::{cpu, memory, milliseconds, pause, thread_id};
use crate::sys::MAX_WAIT;
use crate::sys::REPORT_STACK_BYTES;
use crate::sys::pages::PAGE_BYTES;

pub(crate) type Step<'a> = &'a mut dyn FnMut();

/// The lowest usable address of the report stack; 0 until there is one.
static LIMIT: AtomicUsize = AtomicUsize::new(0);
/// The thread that is on the report stack, or 0.
static OWNER: AtomicU64 = AtomicU64::new(0);
/// The thread that is in a guarded step, or 0, and where that thread resumes after a fault.
static GUARDED_THREAD: AtomicU64 = AtomicU64::new(0);
static RESUME_POINT: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

pub(crate) extern "C" fn run_step(step: &mut Step<'_>) {
    step();
}

pub(crate) fn prepare() -> io::Result<()> {
    if LIMIT.load(SeqCst) == 0 {
        let start = memory::reserve(PAGE_BYTES + REPORT_STACK_BYTES)?.as_ptr();
        // SAFETY: the page is ours and unused.
        nt::succeeded(unsafe { VirtualProtect(start.cast(), PAGE_BYTES, PAGE_NOACCESS, &mut 0) })?;
        _ = LIMIT.compare_exchange(0, start.expose_provenance() + PAGE_BYTES, SeqCst, SeqCst);
    }
    Ok(())
}

/// The committed part of the stack that the calling thread is on.
pub(crate) fn bounds() -> Range<usize> {
    // SAFETY: the block is this thread's.
    let block = unsafe { &*cpu::thread_block() };
    block.StackLimit.addr()..block.StackBase.addr()
}

/// Stack probes and exception dispatch go by these, so a stack switch must set them, as a fiber's does.
fn set_bounds(stack: &Range<usize>) {
    // SAFETY: the block is this thread's.
    let block = unsafe { &mut *cpu::thread_block() };
    (block.StackLimit, block.StackBase) = (stack.start as _, stack.end as _);
}

/// Runs `step` on the report stack, once no other thread is on it; after a long wait it gives up.
///
/// It needs next to no stack itself: an overflow may leave less than 2 KB.
#[inline(never)]
pub(crate) fn on_report_stack(step: Step<'_>) {
    let caller = thread_id();
    if OWNER.load(SeqCst) == caller {
        return step();
    }
    let give_up = milliseconds() + MAX_WAIT.as_millis() as u64;
    while OWNER.compare_exchange(0, caller, SeqCst, SeqCst).is_err() {
        if milliseconds() > give_up {
            return;
        }
        pause();
    }
    // `report` may be called with no install before it.
    if LIMIT.load(SeqCst) != 0 || prepare().is_ok() {
        let (own, limit) = (bounds(), LIMIT.load(SeqCst));
        let report = limit..limit + REPORT_STACK_BYTES;
        let mut switched = || {
            set_bounds(&report);
            step();
            set_bounds(&own);
        };
        // SAFETY: the stack is unused, and is described before anything there can probe or fault.
        unsafe { cpu::call_on_stack(report.end, &mut (&mut switched as Step<'_>)) };
    }
    OWNER.store(0, SeqCst);
}

/// A write that blocks is given up by [`super::stderr`], and any other hang by [`super::helper`].
pub(crate) fn guarded(step: &mut dyn FnMut()) -> bool {
    let mut finished = false;
    let mut armed = || {
        GUARDED_THREAD.store(thread_id(), SeqCst);
        step();
        finished = true;
    };
    let point = RESUME_POINT.as_ptr().cast_mut().cast();
    // SAFETY: atomics may be written through a shared pointer, and one thread reports at a time.
    unsafe { cpu::call_resumable(point, &mut (&mut armed as Step<'_>)) };
    GUARDED_THREAD.store(0, SeqCst);
    finished
}

/// If the calling thread has faulted in a guarded step, makes `context` abandon that step.
pub(crate) fn abandon_guarded_step(context: &mut CONTEXT) -> bool {
    let guarded = GUARDED_THREAD.compare_exchange(thread_id(), 0, SeqCst, SeqCst).is_ok();
    if guarded {
        cpu::resume_at(context, RESUME_POINT.each_ref().map(|word| word.load(SeqCst)));
    }
    guarded
}
