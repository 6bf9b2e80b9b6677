//! The vectored handler, which sees every exception before the program's own handlers do.
//!
//! It reports only those that can never get to a handler or to the filter.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::{io, ptr};

use windows_sys::Win32::Foundation::{
    DBG_PRINTEXCEPTION_C, DBG_PRINTEXCEPTION_WIDE_C, STATUS_BREAKPOINT, STATUS_HEAP_CORRUPTION,
    STATUS_STACK_OVERFLOW,
};
use windows_sys::Win32::System::Diagnostics::Debug::{
    AddVectoredExceptionHandler, EXCEPTION_CONTINUE_EXECUTION, EXCEPTION_CONTINUE_SEARCH,
    EXCEPTION_POINTERS,
};

use super::super::crash;
use super::{filter, is_active};
use crate::sys::platform::{cpu, memory, milliseconds, nt, stack};
use crate::sys::{KeptError, PAGE_BYTES};

static WINE: AtomicBool = AtomicBool::new(false);

pub(super) fn add() -> io::Result<()> {
    WINE.store(nt::system_function(c"ntdll.dll", c"wine_get_version").is_some(), SeqCst);
    // SAFETY: the module is pinned, so the handler stays. It goes last, after those that recover.
    let added = unsafe { AddVectoredExceptionHandler(0, Some(handler)) };
    if added.is_null() { Err(io::ErrorKind::OutOfMemory.into()) } else { Ok(()) }
}

pub(super) fn under_wine() -> bool {
    WINE.load(SeqCst)
}

/// Whether the CPU or the system raised it, as against a language's `throw`.
fn is_fault(code: i32) -> bool {
    code as u32 >> 24 == 0xc0 || code == STATUS_BREAKPOINT
}

unsafe extern "system" fn handler(exception: *mut EXCEPTION_POINTERS) -> i32 {
    // SAFETY: the system passes valid pointers, and this thread alone uses them.
    let (exception, code) = unsafe { (&*exception, (*(*exception).ExceptionRecord).ExceptionCode) };
    if matches!(code, DBG_PRINTEXCEPTION_C | DBG_PRINTEXCEPTION_WIDE_C) {
        return EXCEPTION_CONTINUE_SEARCH;
    }
    // SAFETY: as above.
    if stack::abandon_guarded_step(unsafe { &mut *exception.ContextRecord }) {
        return EXCEPTION_CONTINUE_EXECUTION;
    }
    let mut answer = EXCEPTION_CONTINUE_SEARCH;
    if is_active() {
        let own_stack = stack::bounds();
        let mut step = || answer = examine(exception, code, own_stack.clone());
        if code == STATUS_STACK_OVERFLOW { stack::on_report_stack(&mut step) } else { step() }
    }
    answer
}

#[inline(never)]
fn examine(exception: &EXCEPTION_POINTERS, code: i32, own_stack: Range<usize>) -> i32 {
    let _error = KeptError::new();
    if is_fault(code) || is_time_to_check_filter() {
        filter::come_first();
    }
    // SAFETY: the system's pointers are valid for as long as its handlers run.
    let context = unsafe { &*exception.ContextRecord };
    let is_lost = || {
        is_fault(code) && !cpu::dispatch_finds_a_handler(context, own_stack.clone(), under_wine())
    };
    if code == STATUS_STACK_OVERFLOW && under_wine() {
        if stack_below(exception).checked_sub(cpu::WINE_DISPATCH_BYTES).is_none() || is_lost() {
            return finish_overflow_for_wine(exception);
        }
    } else if code == STATUS_HEAP_CORRUPTION || is_lost() {
        // The heap catches its own exception, and ends the process.
        crash::report_lost(exception);
    }
    EXCEPTION_CONTINUE_SEARCH
}

/// Healthy programs throw all the time, and Windows takes several system calls to set a filter.
fn is_time_to_check_filter() -> bool {
    const INTERVAL_MS: u64 = 100;
    static LAST_INTERVAL: AtomicU64 = AtomicU64::new(0);
    let interval = milliseconds() / INTERVAL_MS;
    LAST_INTERVAL.swap(interval, SeqCst) != interval
}

/// The bytes down to the last page of the stack's reservation, which is never usable.
fn stack_below(on_stack: &EXCEPTION_POINTERS) -> usize {
    let address = ptr::from_ref(on_stack).addr();
    let start = memory::region(address).map_or(0, |region| region.AllocationBase.addr());
    address.saturating_sub(start + PAGE_BYTES)
}

/// Does what Windows would, where Wine would run out of stack before it gets to any handler.
fn finish_overflow_for_wine(exception: &EXCEPTION_POINTERS) -> i32 {
    crash::report_exception(exception);
    let answer = filter::pass_on_from_first(exception);
    if answer != EXCEPTION_CONTINUE_EXECUTION {
        nt::terminate(STATUS_STACK_OVERFLOW as u32);
    }
    crash::recovered();
    answer
}
