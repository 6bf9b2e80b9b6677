//! What happens on a fatal signal.

use std::borrow::Cow;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use std::{hint, io, ptr};

use barewalk_report::{Crash, notice::MARK};

use super::earlier::{self, Verdict};
use super::{first_fault, hooks, last_words, uninformed};
use crate::handler::{self, Fault, Origin, Turn};
use crate::sys::platform::call::{self, KeptError, syscall};
use crate::sys::platform::descriptors::DescriptorLimit;
use crate::sys::platform::signal::{self, Mask, SavedMask, Signal};
use crate::sys::platform::signal_frame::{self, movable_handler};
use crate::sys::platform::stack::Stack;
use crate::sys::platform::{cpu, guard, signal_stacks, stop};
use crate::sys::{self, REPORT_STACK_BYTES};

static REPORT_STACK: OnceLock<Stack> = OnceLock::new();
/// Tells `barewalk run` to make no second report.
static MARKED_PAGE: AtomicPtr<[u8; 16]> = AtomicPtr::new(ptr::null_mut());

/// Runs at install.
pub(super) fn prepare() -> io::Result<()> {
    if REPORT_STACK.get().is_none() && REPORT_STACK.set(Stack::new(REPORT_STACK_BYTES)?).is_ok() {
        MARKED_PAGE.store(call::map(MARK.len(), libc::PROT_WRITE)?.as_ptr().cast(), SeqCst);
    }
    // A program that links us statically may bind the C library lazily. These are all the
    // functions of it that a report calls and the rest of `install` may not.
    let (mut bytes, count) = (hint::black_box([0u8; 4]), hint::black_box(2));
    bytes[..count].fill(1);
    bytes.copy_within(..count, 1);
    hint::black_box((bytes[..count] == bytes[count..], bytes[..count].cmp(&bytes[count..])));
    hint::black_box((KeptError::new(), std::time::Instant::now(), std::process::id()));
    Ok(())
}

movable_handler!(entry, choose_stack, on_signal);

/// Goes to the stack on which the kernel would have called the earlier handler.
unsafe extern "C" fn choose_stack(
    number: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
    sp: usize,
) -> usize {
    cpu::allow_misaligned_access();
    let earlier = hooks::earlier_action(number);
    if !earlier.is_function() || earlier.has(libc::SA_ONSTACK) {
        return 0;
    }
    let _errno = KeptError::new();
    if guard::is_reporting() {
        return 0;
    }
    // SAFETY: `entry` passes what it was called with, and moves by the result.
    unsafe { signal_frame::move_to_interrupted_stack(info, context, sp) }
}

extern "C-unwind" fn on_signal(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // An exception of the earlier handler's may pass through here.
    let errno = ManuallyDrop::new(KeptError::new());
    if !uninformed::intercept(number, info, context)
        // SAFETY: the kernel has called us with `SA_SIGINFO`, or `intercept` has recognised its frame.
        && let Some(signal) = unsafe { Signal::new(info, context) }
        && !guard::rescue(&signal)
    {
        let mask = Mask::ALL.set();
        signal_stacks::with_room(&signal, &mut || decide(&signal));
        mask.set();
    }
    drop(ManuallyDrop::into_inner(errno));
}

fn decide(signal: &Signal) {
    let origin = if signal.was_raised() { Origin::Raised } else { Origin::System };
    let hooked = hooks::is_hooked() && !signal.is_claimed();
    if hooked && hooks::reports_first() && hooks::earlier_action(signal.number).is_function() {
        write_report(signal, origin, false);
    }
    match earlier::give_turn(signal) {
        Verdict::Dies => {}
        Verdict::Aborts if hooked => return drop(write_report(signal, origin, false)),
        Verdict::Aborts | Verdict::Survives => return,
    }
    // A later handler that called us goes on afterwards, and may need the other threads.
    let last_act = !signal.is_claimed() && hooks::is_on_top(signal.number);
    if hooked && let Some(turn) = write_report(signal, origin, last_act) {
        turn.keep_until_death();
    }
    hand_on(signal, last_act);
}

/// Reports a crash from the program's own signal handler, with the options of
/// [`Builder::install`](crate::Builder::install), or else to standard error alone.
///
/// It returns, and leaves the ending to the caller. If barewalk's own handler then sees the same
/// crash, it does not report it again.
///
/// # Safety
/// `info` and `context` are the second and third arguments of a `SA_SIGINFO` handler that is
/// still running.
pub unsafe fn report(info: *const c_void, context: *const c_void) {
    cpu::allow_misaligned_access();
    let _errno = KeptError::new();
    // SAFETY: as the caller promises.
    let signal = unsafe { Signal::new(info.cast_mut().cast(), context.cast_mut()) };
    if let Some(signal) = signal.filter(|signal| !guard::rescue(signal)) {
        let _mask = SavedMask::replacing(Mask::ALL);
        signal_stacks::with_room(&signal, &mut || _ = write_report(&signal, Origin::Asked, false));
    }
}

fn write_report(signal: &Signal, origin: Origin, is_last_act: bool) -> Option<Turn> {
    let fault_of = |(crash, registers)| Fault { crash, registers, origin, is_last_act };
    let fault = fault_of(signal.crash()?);
    let mut turn = handler::take_turn(&fault, &mut || {
        stop::answer_if_asked(signal.context);
        sys::pause();
    })?;
    let mut write = || {
        let _limit = DescriptorLimit::make_room(is_last_act);
        let (mut first, mut words) = (None, None);
        if signal.was_raised() {
            guard::guarded(&mut || {
                words = (signal.number == libc::SIGABRT).then(last_words::read).flatten();
                first = first_fault::behind(signal);
            });
        }
        let mut fault: Fault<'_> = first
            .map(fault_of)
            .unwrap_or(Fault { crash: Crash { message: None, ..fault.crash }, ..fault });
        fault.crash.message = words.as_deref().map(Cow::from);
        turn.report(&fault);
    };
    let mut write = || guard::watching(&mut write);
    match REPORT_STACK.get() {
        Some(stack) => stack.run(&mut write),
        None => Stack::new(REPORT_STACK_BYTES).ok()?.run(&mut write),
    }
    // SAFETY: if not null it is our own page, and the turn is ours.
    if let Some(page) = unsafe { MARKED_PAGE.load(SeqCst).as_mut() } {
        *page = *MARK;
    }
    Some(turn)
}

/// Has the signal end the process once we return, so that a core shows the original context.
fn hand_on(signal: &Signal, last_act: bool) {
    let number = signal.number;
    if !signal::restore_default(number) {
        // We would be called for ever. The kernel itself restores it for a fault that is blocked.
        if signal.is_claimed() {
            signal.give_back();
        } else if signal.recurs() {
            signal.resume_with_mask(Mask(signal.interrupted_mask().0 | Mask::of(&[number]).0));
        } else {
            signal::exit_as_if_by(number);
        }
        return;
    }
    if last_act {
        signal.resume_with_mask(Mask::all_but(&[number]));
    }
    if signal.recurs() {
        if last_act {
            // In case the cause has gone meanwhile, as when another thread mapped the page.
            guard::signal_soon(number);
        }
        return;
    }
    let (process, thread) = (std::process::id(), sys::thread_id());
    if process == 1 && !signal.was_sent() {
        // The kernel drops a signal sent to a container's first process, so cause it again.
        return signal.repeat_trap();
    }
    // QEMU takes a queued memory fault with a kernel's code for a fault of its own.
    let keeps_info = signal.was_sent() || matches!(number, libc::SIGTRAP | libc::SIGSYS);
    // SAFETY: the kernel only reads the signal's information.
    unsafe {
        if !keeps_info
            || syscall!(SYS_rt_tgsigqueueinfo, process, thread, number, signal.info).is_err()
        {
            _ = syscall!(SYS_tgkill, process, thread, number);
        }
    }
}
