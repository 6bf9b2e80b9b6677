//! From an exception to its report, and the wait for the end that follows.

use std::ffi::c_void;
use std::panic::PanicHookInfo;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use barewalk_report::Crash;
use barewalk_unwind::Registers;
use windows_sys::Win32::Foundation::{HANDLE, STATUS_STACK_BUFFER_OVERRUN};
use windows_sys::Win32::System::Diagnostics::Debug::{EXCEPTION_POINTERS, EXCEPTION_RECORD};
use windows_sys::Win32::System::SystemInformation::GetTickCount64;
use windows_sys::Win32::System::Threading::{CreateEventA, ResetEvent, SetEvent};

use super::nt::{self, CONTEXT};
use super::{KeptError, helper, hooks, pause, stack, thread_id};
use crate::handler::{self, Fault, MAX_WAIT, Origin, Turn};
use crate::sys::registers_here;

/// How long the program's own handlers get to end the process before other threads go on.
const HANDLER_TIME: Duration = Duration::from_secs(2);
const FAST_FAIL_FATAL_APP_EXIT: i32 = 7;

/// The thread that reported last, and the tick count until which others expect the process to end.
static DYING_THREAD: AtomicU64 = AtomicU64::new(0);
static DYING_UNTIL: AtomicU64 = AtomicU64::new(0);
/// An event that is set with the first report.
static REPORTED: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// Tells `barewalk run`, which looks for this name, that the program reports its own crashes.
pub(super) fn announce_to_run() {
    let name = format!("Local\\barewalk-handler-{}\0", std::process::id());
    // SAFETY: the name ends in a zero. Where the call fails, `run` merely reports as well.
    replace_event(unsafe { CreateEventA(ptr::null(), 1, 0, name.as_ptr()) });
}

pub(super) fn leave_reports_to_run() {
    replace_event(ptr::null_mut());
}

fn replace_event(event: HANDLE) {
    // On the report stack, no report can be about to use the handle.
    stack::on_report_stack(&mut || drop(nt::Handle::new(REPORTED.swap(event, SeqCst))));
}

fn change_event(change: unsafe extern "system" fn(HANDLE) -> i32) {
    let event = REPORTED.load(SeqCst);
    if !event.is_null() {
        // SAFETY: callers are on the report stack, so the handle stays open.
        unsafe { change(event) };
    }
}

/// The calling thread goes on after its report, so `run` must report a later fail-fast.
pub(super) fn recovered() {
    expect_death_within(Duration::ZERO);
    stack::on_report_stack(&mut || change_event(ResetEvent));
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
        expect_death_within(Duration::ZERO);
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
        Some(Fault { crash, registers: nt::registers(context)?, origin })
    });
}

/// Reports an end that the program has chosen, and for which there is no exception.
pub(super) fn report_raised(code: i32, subcode: Option<i32>, registers: &Registers) {
    report_fault(&|| {
        let (code, address, thread) = (code as u32, registers.pc(), thread_id());
        let crash = Crash { code, subcode, address, thread, ..Crash::default() };
        Some(Fault { crash, registers: *registers, origin: Origin::Raised })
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
        expect_death();
    }
}

/// The fault is described only on the report stack, where there is room for it. The turn ends with
/// the report, since a handler that leaves by `longjmp` would never give it back.
fn report_fault(describe: &dyn Fn() -> Option<Fault<'static>>) {
    let _error = KeptError::new();
    let mut must_wait = true;
    while std::mem::take(&mut must_wait) {
        // Not on the report stack, which the dying thread may need again.
        wait_for_death();
        stack::on_report_stack(&mut || {
            must_wait = another_is_dying();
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
    change_event(SetEvent);
    DYING_THREAD.store(thread_id(), SeqCst);
    expect_death_within(HANDLER_TIME);
}

/// The calling thread's crash will end the process, though an error dialog may take its time.
pub(super) fn expect_death() {
    expect_death_within(MAX_WAIT);
}

/// With no time at all, the calling thread has recovered.
pub(super) fn expect_death_within(time: Duration) {
    if DYING_THREAD.load(SeqCst) == thread_id() {
        DYING_UNTIL.store(milliseconds() + time.as_millis() as u64, SeqCst);
    }
}

/// Holds up a thread that would report a second crash, or exit with another status than the first's.
pub(super) fn wait_for_death() {
    while another_is_dying() {
        pause();
    }
}

fn another_is_dying() -> bool {
    DYING_THREAD.load(SeqCst) != thread_id() && milliseconds() < DYING_UNTIL.load(SeqCst)
}

pub(super) fn milliseconds() -> u64 {
    // SAFETY: it has no precondition.
    unsafe { GetTickCount64() }
}
