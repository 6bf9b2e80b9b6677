//! Calls of our handler that bring only the signal's number.
//!
//! `signal()` knows nothing of `SA_SIGINFO`. A program that saves our handler with it may put that
//! back without the flag, or call it with one argument. The other two are then garbage.

use std::ffi::{c_int, c_void};

use super::hooks;
use crate::sys::platform::call::syscall;
use crate::sys::platform::signal::{self, Action, Mask};
use crate::sys::{
    self,
    platform::{is_readable, switch},
};

/// Deals with such a call, and returns `false` for any other.
pub(super) fn intercept(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) -> bool {
    let action = Action::of(number);
    // System V's `signal()` asks for a reset, which takes the handler away and leaves the flags.
    let was_reset = action.handler == libc::SIG_DFL && action.has(libc::SA_RESETHAND);
    let from_kernel = action.handler == hooks::our_handler() || was_reset;
    let is_informed = match from_kernel {
        true if !action.has(libc::SA_SIGINFO) => false,
        // Another thread may have set the flag after the kernel left our `info` unfilled.
        // SAFETY: it is aligned, and on our stack just above this call. A probe here would run at
        // every signal, and a sandbox may kill for one.
        true if are_one_frame(info, context) && is_just_above(info) => unsafe {
            info.cast::<c_int>().read() == number
        },
        // Even now the program may have put us back, and then called us itself. A frame of an
        // emulator's own design must pass, or the signal would be delivered again for ever.
        true => are_neighbours(info, context) && is_of(number, info),
        // A later handler's flag proves nothing: one between it and us may have taken one argument.
        false => are_one_frame(info, context) && is_of(number, info),
    };
    if is_informed {
        return false;
    }
    let earlier = hooks::earlier_action(number).handler;
    match earlier {
        _ if (from_kernel || earlier == libc::SIG_DFL) && take_back(number, action) => {
            deliver_again(number);
        }
        libc::SIG_DFL if signal::restore_default(number) => deliver_again(number),
        libc::SIG_DFL => signal::exit_as_if_by(number),
        libc::SIG_IGN => {}
        // SAFETY: without us, the earlier handler would have had this very call.
        _ => unsafe { switch::call_handler(number, info, context, earlier) },
    }
    true
}

/// Returns `false` if the same call would come again: a sandbox or another `sigaction` has refused.
fn take_back(number: c_int, found: Action) -> bool {
    _ = hooks::take_over(number, hooks::earlier_action(number));
    let now = Action::of(number);
    let is_ours = now.handler == hooks::our_handler() && now.has(libc::SA_SIGINFO);
    is_ours || (now.handler, now.flags) != (found.handler, found.flags)
}

/// Whether they lie as the kernel lays them out in its `rt_sigframe`.
fn are_one_frame(info: *mut libc::siginfo_t, context: *mut c_void) -> bool {
    const INFO_TO_CONTEXT: isize = if cfg!(target_arch = "x86_64") { -304 } else { 128 };
    context.addr() == info.addr().wrapping_add_signed(INFO_TO_CONTEXT)
}

/// Garbage in the registers of a call with one argument hardly points there.
fn is_just_above(info: *mut libc::siginfo_t) -> bool {
    const MAX_OWN_FRAME_BYTES: usize = 2048;
    let local = 0u8;
    let above = info.addr().wrapping_sub((&raw const local).addr());
    above < MAX_OWN_FRAME_BYTES && info.cast::<c_int>().is_aligned()
}

fn are_neighbours(info: *mut libc::siginfo_t, context: *mut c_void) -> bool {
    let apart = info.addr().abs_diff(context.addr());
    (size_of::<libc::siginfo_t>()..=size_of::<libc::ucontext_t>()).contains(&apart)
}

fn is_of(number: c_int, info: *mut libc::siginfo_t) -> bool {
    if !is_readable(info.addr()) {
        let are_probes_forbidden = !is_readable((&raw const number).addr());
        return are_probes_forbidden && !info.is_null();
    }
    // SAFETY: the number comes first, and the probe passes only a readable, aligned address.
    unsafe { info.cast::<c_int>().read() == number }
}

/// The signal arrives when this handler has returned, and so with the interrupted registers. Merely
/// returning would make a fault recur, but nothing tells a fault from a signal that was sent.
fn deliver_again(number: c_int) {
    Mask::of(&[number]).block();
    let thread = sys::thread_id() as u32;
    if signal::queue(thread, number, signal::CAUSE_UNKNOWN).is_err() {
        // SAFETY: no memory is involved.
        _ = unsafe { syscall!(SYS_tgkill, std::process::id(), thread, number) };
    }
}
