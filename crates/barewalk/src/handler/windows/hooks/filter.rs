//! The top-level exception filter.
//!
//! Windows keeps one filter and does not say when it is replaced. So whenever an exception is
//! raised we put ourselves first again, which patches nothing. Whoever replaces us remembers our
//! address, to call or to restore. Hence there is one address for each filter that we displace,
//! and each passes the exception on to its own.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use windows_sys::Win32::Foundation::STATUS_STACK_OVERFLOW;
use windows_sys::Win32::System::Diagnostics::Debug::{
    EXCEPTION_CONTINUE_EXECUTION, EXCEPTION_CONTINUE_SEARCH, EXCEPTION_POINTERS,
    LPTOP_LEVEL_EXCEPTION_FILTER, SetUnhandledExceptionFilter,
};

use super::super::{crash, ending};
use super::{is_active, vectored};
use crate::sys::platform::{memory, nt};
use crate::sys::{Gate, pause, thread_id};

type Filter = unsafe extern "system" fn(*const EXCEPTION_POINTERS) -> i32;

/// Once so many different filters have been displaced, a further one keeps its place.
const SLOTS: usize = 16;
const ENTRIES: [Filter; SLOTS] = [
    entry::<0>,
    entry::<1>,
    entry::<2>,
    entry::<3>,
    entry::<4>,
    entry::<5>,
    entry::<6>,
    entry::<7>,
    entry::<8>,
    entry::<9>,
    entry::<10>,
    entry::<11>,
    entry::<12>,
    entry::<13>,
    entry::<14>,
    entry::<15>,
];
const UNUSED: usize = usize::MAX;
const PATIENCE: Duration = Duration::from_millis(100);

/// The address of the filter that each entry has displaced, or 0 where there was none.
static DISPLACED: [AtomicUsize; SLOTS] = [const { AtomicUsize::new(UNUSED) }; SLOTS];
/// The entry that we last saw in first place.
static FIRST: AtomicUsize = AtomicUsize::new(0);
/// The thread on which each entry is passing an exception on, and that exception's record.
static PASSING: [(AtomicU64, AtomicUsize); SLOTS] =
    [const { (AtomicU64::new(0), AtomicUsize::new(0)) }; SLOTS];
static SWAPPING: Gate<()> = Gate::new(());

fn swap(filter: usize) -> usize {
    // SAFETY: every address given here is 0, an entry, or a filter that the system returned.
    let earlier = unsafe { SetUnhandledExceptionFilter(as_filter(filter)) };
    earlier.map_or(0, |filter| filter as usize)
}

/// # Safety
/// `address` is 0 or that of a filter.
unsafe fn as_filter(address: usize) -> LPTOP_LEVEL_EXCEPTION_FILTER {
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute::<usize, LPTOP_LEVEL_EXCEPTION_FILTER>(address) }
}

fn slot_of_entry(address: usize) -> Option<usize> {
    ENTRIES.iter().position(|&entry| entry as usize == address)
}

/// Called at install and for each new exception.
pub(super) fn come_first() {
    // A filter that left by `longjmp` is no longer running.
    for (thread, _) in &PASSING {
        _ = thread.compare_exchange(thread_id(), 0, SeqCst, SeqCst);
    }
    let Some(_swapping) = SWAPPING.enter(PATIENCE, &mut pause) else { return };
    // There is no way to read the filter but to set it.
    let expected = FIRST.load(SeqCst);
    let found = swap(ENTRIES[expected] as usize);
    let displacing = || {
        let slot = DISPLACED.iter().position(|own| [found, UNUSED].contains(&own.load(SeqCst)))?;
        DISPLACED[slot].store(found, SeqCst);
        Some(slot)
    };
    match slot_of_entry(found).or_else(displacing) {
        Some(slot) if slot == expected => {}
        Some(slot) => {
            FIRST.store(slot, SeqCst);
            swap(ENTRIES[slot] as usize);
        }
        None => _ = swap(found),
    }
}

/// Restores the displaced filter, unless another has replaced us.
pub(super) fn step_aside() {
    let Some(_swapping) = SWAPPING.enter(PATIENCE, &mut pause) else { return };
    let found = swap(ENTRIES[FIRST.load(SeqCst)] as usize);
    swap(slot_of_entry(found).map_or(found, |slot| DISPLACED[slot].load(SeqCst)));
}

/// Calls the filter that the system would call without us, and returns its answer.
pub(super) fn pass_on_from_first(exception: &EXCEPTION_POINTERS) -> i32 {
    pass_on(FIRST.load(SeqCst), exception)
}

fn pass_on(slot: usize, exception: &EXCEPTION_POINTERS) -> i32 {
    let (thread, record) = &PASSING[slot];
    let this_record = exception.ExceptionRecord.addr();
    // A filter that sets itself anew finds us, and takes us for its predecessor. It would have
    // found itself, and kept the older one.
    let circular = thread.load(SeqCst) == thread_id() && record.load(SeqCst) == this_record;
    let next = DISPLACED[slot].load(SeqCst);
    if circular && slot > 0 {
        return pass_on(slot - 1, exception);
    }
    // Its library may have been freed, in which case Windows would skip it too.
    let is_callable = !circular && memory::is_executable(next);
    // SAFETY: the address came from the system, and the pointers are the system's.
    let Some(filter) = is_callable.then(|| unsafe { as_filter(next) }).flatten() else {
        return EXCEPTION_CONTINUE_SEARCH;
    };
    thread.store(thread_id(), SeqCst);
    record.store(this_record, SeqCst);
    // SAFETY: as above.
    let answer = unsafe { filter(exception) };
    thread.store(0, SeqCst);
    answer
}

unsafe extern "system" fn entry<const SLOT: usize>(exception: *const EXCEPTION_POINTERS) -> i32 {
    // SAFETY: the system, or a later filter, passes valid pointers.
    unsafe { filter(SLOT, &*exception) }
}

#[inline(never)]
fn filter(slot: usize, exception: &EXCEPTION_POINTERS) -> i32 {
    if !is_active() {
        return pass_on(slot, exception);
    }
    crash::report_exception(exception);
    let answer = pass_on(slot, exception);
    if answer == EXCEPTION_CONTINUE_EXECUTION {
        crash::recovered();
        return answer;
    }
    ending::confirm();
    // SAFETY: the record is valid for as long as the filter runs.
    let code = unsafe { (*exception.ExceptionRecord).ExceptionCode };
    // Wine would overflow the stack again, and end this thread alone.
    if code == STATUS_STACK_OVERFLOW && vectored::under_wine() {
        nt::terminate(code as u32);
    }
    answer
}
