//! The preload library's `sigaction`. A handler that the program installs for a fatal signal does not
//! displace ours, but gets the turn of an earlier handler. The program is shown its own actions only.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::hooks;
use crate::sys::platform::signal::{Action, Mask, SA_RESTORER};

/// A child of `vfork` shares our memory, but has actions of its own. It must not change its parent's.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Lets [`stand_in_for_sigaction`] change this process's actions, and those of its forks.
pub fn begin_to_stand_in() {
    extern "C" fn own() {
        OWNER.store(std::process::id(), SeqCst);
    }
    own();
    // SAFETY: `own` only makes a system call, and the library stays loaded.
    unsafe { libc::pthread_atfork(None, None, Some(own)) };
}

/// Does what `sigaction` does, and returns the old action. `None` if the call is for the C library:
/// the signal is no fatal one, or something else than `sigaction` has displaced our handler.
pub fn stand_in_for_sigaction(
    signal: c_int,
    new: Option<&libc::sigaction>,
) -> Option<libc::sigaction> {
    let shown = hooks::hidden_action(signal)?;
    let real = Action::of(signal);
    let is_ignored = [real.handler, shown.handler] == [libc::SIG_IGN; 2];
    if real.handler != hooks::our_handler() && !is_ignored {
        return None;
    }
    // Ours again, from a function for which nothing stands in. It would call itself for ever.
    let new = new.map(Action::from_library).filter(|new| new.handler != hooks::our_handler());
    if let Some(new) = new {
        // The C library adds its restorer, and the kernel drops the signals that cannot be blocked.
        let flags = new.flags | real.flags & SA_RESTORER as usize;
        let mask = Mask(new.mask.0 & Mask::all_but(&[libc::SIGKILL, libc::SIGSTOP]).0);
        let new = Action { flags, mask, restorer: real.restorer, ..new };
        let is_owner = OWNER.load(SeqCst) == std::process::id();
        if is_owner {
            hooks::hide_action(signal, new);
        }
        // Only a signal that the kernel ignores interrupts nothing, and is still ignored after `exec`.
        let is_hidden = is_owner && new.handler != libc::SIG_IGN;
        if is_hidden { hooks::take_over(signal, new) } else { new.set_by_library(signal) }.ok()?;
    }
    Some(shown.to_library())
}
