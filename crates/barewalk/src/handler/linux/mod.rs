//! The life cycle on Linux. A fatal signal arrives in [`crash`].

mod crash;
mod earlier;
mod first_fault;
mod hooks;
mod last_words;
mod stand_in;
mod uninformed;

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{io, ptr};

pub use crash::report;
pub(crate) use hooks::{hook, unhook};
pub use stand_in::{begin_to_stand_in, stand_in_for_sigaction};

use crate::sys::platform::{loader, signal_stacks, stderr};

/// Runs at install.
pub(crate) fn prepare() -> io::Result<()> {
    stderr::prepare();
    loader::stay_loaded();
    signal_stacks::key();
    crash::prepare()?;
    signal_stacks::thread_init()
}

/// Has `action` called with the status that the process exits with.
pub(crate) fn at_exit(action: fn(i32)) {
    static ACTION: OnceLock<fn(i32)> = OnceLock::new();
    extern "C" fn exiting(status: c_int, _: *mut c_void) {
        ACTION.get().inspect(|action| action(status));
    }
    unsafe extern "C" {
        fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    // Only glibc tells the status.
    if cfg!(target_env = "gnu") && ACTION.set(action).is_ok() {
        // SAFETY: `prepare` has made sure that `exiting` stays mapped.
        unsafe { on_exit(exiting, ptr::null_mut()) };
    }
}

/// A panic that aborts reaches the handler as SIGABRT, so there is nothing to do.
pub(crate) fn panic_reported(_: &std::panic::PanicHookInfo<'_>) {}
