//! The life cycle on Windows. An exception arrives in one of the [`hooks`], and is reported in [`crash`].

mod crash;
mod ending;
mod hooks;
mod notice;

use std::io;
use std::sync::{Mutex, PoisonError};

pub(crate) use crash::panic_reported;
pub use crash::report;
pub(crate) use hooks::{at_exit, hook, unhook};

use crate::sys::platform::{cpu, helper, pin_own_module, stack, stderr_handle, unloaded};

/// Runs at install. What it sets up stays for the life of the process.
pub(crate) fn prepare() -> io::Result<()> {
    static PREPARED: Mutex<bool> = Mutex::new(false);
    let mut prepared = PREPARED.lock().unwrap_or_else(PoisonError::into_inner);
    stderr_handle::remember();
    if !*prepared {
        pin_own_module()?;
        stack::prepare()?;
        helper::start()?;
        hooks::prepare()?;
        notice::prepare();
        unloaded::prepare();
        cpu::prepare();
        *prepared = true;
    }
    Ok(())
}
