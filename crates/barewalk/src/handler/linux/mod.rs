//! The life cycle on Linux. A fatal signal arrives in [`crash`].

mod crash;
mod earlier;
mod first_fault;
mod hooks;
mod last_words;
mod stand_in;
mod uninformed;

use std::io;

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

pub(crate) use crate::sys::platform::exit::at_exit;

/// A panic that aborts reaches the handler as SIGABRT, so there is nothing to do.
pub(crate) fn panic_reported(_: &std::panic::PanicHookInfo<'_>) {}
