//! The ways by which a crash reaches us.

mod abort;
mod displaced;
mod exit;
mod filter;
mod observed;
mod vectored;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

pub(crate) use exit::at_exit;
pub(super) use exit::divert as divert_exit;

use super::notice;
use crate::handler::Order;

/// While it is off, hooks that others still call only pass the crash on.
static ACTIVE: AtomicBool = AtomicBool::new(false);
static CHANGING: Mutex<()> = Mutex::new(());

pub(super) fn prepare() -> io::Result<()> {
    exit::prepare();
    vectored::add()
}

/// Runs at install. An exception that gets to the filter is a crash, so we always come first.
pub(crate) fn hook(_: Order) -> io::Result<()> {
    let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
    if !ACTIVE.swap(true, SeqCst) {
        notice::hooked();
    }
    filter::come_first();
    abort::hook();
    Ok(())
}

pub(crate) fn unhook() {
    let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
    if ACTIVE.swap(false, SeqCst) {
        notice::unhooked();
        filter::step_aside();
        abort::unhook();
    }
}

fn is_active() -> bool {
    ACTIVE.load(SeqCst)
}
