//! From an exception to its report.

use std::ffi::c_void;
use std::panic::PanicHookInfo;

use barewalk_report::Crash;
use barewalk_unwind::Registers;
use windows_sys::Win32::Foundation::STATUS_STACK_BUFFER_OVERRUN;
use windows_sys::Win32::System::Diagnostics::Debug::{EXCEPTION_POINTERS, EXCEPTION_RECORD};

use super::{ending, hooks, notice};
use crate::handler::{self, Fault, Origin, Turn};
use crate::sys::platform::nt::{self, CONTEXT};
use crate::sys::platform::{helper, stack};
use crate::sys::{KeptError, pause, registers_here, thread_id};

const FAST_FAIL_FATAL_APP_EXIT: i32 = 7;

/// The calling thread goes on after its report.
pub(super) fn recovered() {
    ending::call_off();
    notice::recovered();
}

/// Reports a crash from the program's own exception filter or handler, and returns.
///
/// `info` is the `ExceptionRecord` and `context` the `ContextRecord` of its `EXCEPTION_POINTERS`.
/// The options are those of [`install`](crate::install), if that was called.
///
/// # Safety
/// Each pointer is null, which reports nothing, or valid as the system passed it.
pub unsafe fn report(info: *const c_void, context: *const c_void) {
    // SAFETY: the caller's promise.
    let given =
        unsafe { (info.cast::<EXCEPTION_RECORD>().as_ref(), context.cast::<CONTEXT>().as_ref()) };
    if let (Some(record), Some(context)) = given {
        report_record(record, context, Origin::Asked);
        ending::call_off();
    }
}

/// Reports an exception that a hook has caught.
pub(super) fn report_exception(exception: &EXCEPTION_POINTERS) {
    report_pointers(exception, Origin::System);
}

/// Reports an exception that no handler will get. The search for one may fault again and again,
/// so those that follow count as the same crash, as an abort does.
pub(super) fn report_lost(exception: &EXCEPTION_POINTERS) {
    report_pointers(exception, Origin::Raised);
}

fn report_pointers(exception: &EXCEPTION_POINTERS, origin: Origin) {
    // SAFETY: the system's pointers are valid for as long as its handlers run.
    let (record, context) = unsafe { (&*exception.ExceptionRecord, &*exception.ContextRecord) };
    report_record(record, context, origin);
}

fn report_record(record: &EXCEPTION_RECORD, context: &CONTEXT, origin: Origin) {
    report_fault(&|| {
        let parameters = record.ExceptionInformation.iter().take(record.NumberParameters as usize);
        let crash = Crash::of_exception(
            record.ExceptionCode as u32,
            record.ExceptionAddress.addr() as u64,
            parameters.map(|&parameter| parameter as u64),
            thread_id(),
        );
        Some(Fault { crash, registers: nt::registers(context)?, origin, is_last_act: false })
    });
}

/// Reports an end that the program has chosen, and for which there is no exception.
pub(super) fn report_raised(code: i32, subcode: Option<i32>, registers: &Registers) {
    report_fault(&|| {
        let (code, address, thread) = (code as u32, registers.pc(), thread_id());
        let crash = Crash { code, subcode, address, thread, ..Crash::default() };
        Some(Fault { crash, registers: *registers, origin: Origin::Raised, is_last_act: false })
    });
}

/// Rust ends a panic that cannot unwind with a fail-fast, which only a debugger sees. So such a
/// panic is reported from its hook.
#[inline(never)]
pub(crate) fn panic_reported(info: &PanicHookInfo<'_>) {
    // `can_unwind` is not stable, but `Debug` shows it, after the file's name.
    let debug = format!("{info:?}");
    let flag = debug.rsplit_once("can_unwind: ").map(|(_, rest)| rest);
    if cfg!(panic = "abort") || flag.is_some_and(|flag| flag.starts_with("false")) {
        let registers = registers_here();
        report_raised(STATUS_STACK_BUFFER_OVERRUN, Some(FAST_FAIL_FATAL_APP_EXIT), &registers);
        ending::confirm();
    }
}

/// The fault is described only on the report stack, where there is room for it. The turn ends with
/// the report, since a handler that leaves by `longjmp` would never give it back.
fn report_fault(describe: &dyn Fn() -> Option<Fault<'static>>) {
    let _error = KeptError::new();
    let mut must_wait = true;
    while std::mem::take(&mut must_wait) {
        // Not on the report stack, which the dying thread may need again.
        ending::wait();
        stack::on_report_stack(&mut || {
            must_wait = ending::is_another_threads();
            if !must_wait
                && let Some(fault) = describe()
                && let Some(mut turn) = handler::take_turn(&fault, &mut pause)
            {
                write(&mut turn, &fault);
            }
        });
    }
}

fn write(turn: &mut Turn, fault: &Fault<'_>) {
    helper::set_deadline(Some(fault.crash.code));
    stack::guarded(&mut hooks::divert_exit);
    turn.report(fault);
    helper::set_deadline(None);
    notice::reported(fault);
    ending::begin();
}
