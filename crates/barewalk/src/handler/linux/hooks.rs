//! Taking the fatal signals over, and giving them back.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, Once, PoisonError};

use super::{crash, earlier};
use crate::handler::{self, Order};
use crate::sys::platform::signal::{Action, FATAL, Handler, KeptAction, Mask};

/// With it, AArch64 leaves a pointer's tag in `si_addr` (5.11).
const SA_EXPOSE_TAGBITS: usize = 0x800;

/// The action that one signal would have without ours.
struct Earlier {
    /// Whether our handler may still be called, if only by a later one.
    in_chain: AtomicBool,
    /// Whether the program set it after ours, through the preload library's `sigaction`.
    came_later: AtomicBool,
    action: KeptAction,
}

static EARLIER: [Earlier; FATAL.len()] = [const {
    Earlier {
        in_chain: AtomicBool::new(false),
        came_later: AtomicBool::new(false),
        action: KeptAction::new(),
    }
}; FATAL.len()];
static HOOKED: AtomicBool = AtomicBool::new(false);
static REPORT_FIRST: AtomicBool = AtomicBool::new(false);
static CHANGING: Mutex<()> = Mutex::new(());

/// Whether the crash handler is installed.
pub(super) fn is_hooked() -> bool {
    HOOKED.load(SeqCst)
}

pub(super) fn reports_first() -> bool {
    REPORT_FIRST.load(SeqCst)
}

pub(super) fn our_handler() -> usize {
    crash::entry as Handler as usize
}

/// Whether the kernel calls us itself, and not through a handler that was installed later.
pub(super) fn is_on_top(signal: c_int) -> bool {
    Action::of(signal).handler == our_handler()
}

fn slot(signal: c_int) -> Option<&'static Earlier> {
    EARLIER.get(FATAL.iter().position(|&fatal| fatal == signal)?)
}

pub(super) fn earlier_action(signal: c_int) -> Action {
    slot(signal).map_or_else(Action::default, |earlier| earlier.action.get())
}

pub(super) fn forget_earlier_handler(signal: c_int) {
    slot(signal).inspect(|earlier| earlier.action.set(Action::default()));
}

/// What the program is shown in place of our action, if we have taken the signal over.
pub(super) fn hidden_action(signal: c_int) -> Option<Action> {
    slot(signal).filter(|earlier| earlier.in_chain.load(SeqCst)).map(|earlier| earlier.action.get())
}

pub(super) fn hide_action(signal: c_int, action: Action) {
    if let Some(earlier) = slot(signal) {
        earlier.came_later.store(true, SeqCst);
        earlier.action.set(action);
    }
}

pub(super) fn came_later(signal: c_int) -> bool {
    slot(signal).is_some_and(|earlier| earlier.came_later.load(SeqCst))
}

/// Goes back on top of whatever an earlier handler has put in our place: itself, the handler
/// before it, or the default action.
pub(super) fn regain(signal: c_int) {
    if let Some(found) = Action::read(signal).ok().filter(|found| found.handler != our_handler()) {
        slot(signal).inspect(|earlier| earlier.action.set(found));
        _ = take_over(signal, found);
    }
}

pub(super) fn take_over(signal: c_int, earlier: Action) -> io::Result<()> {
    let restarts = !earlier.is_function() || earlier.has(libc::SA_RESTART);
    let flags = libc::SA_SIGINFO | libc::SA_ONSTACK | if restarts { libc::SA_RESTART } else { 0 };
    let flags = flags as usize | earlier.flags & SA_EXPOSE_TAGBITS;
    let ours = Action { handler: our_handler(), flags, restorer: 0, mask: Mask::ALL };
    ours.set_by_library(signal)
}

/// Runs at install.
pub(crate) fn hook(order: Order) -> io::Result<()> {
    static AT_EXIT: Once = Once::new();
    extern "C" fn exiting() {
        earlier::wait_for_trial();
        handler::wait_for_report();
    }
    // SAFETY: `stay_loaded` has made sure that `exiting` stays mapped.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(exiting) });

    super::last_words::watch();

    let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
    REPORT_FIRST.store(order == Order::ReportFirst, SeqCst);
    HOOKED.store(true, SeqCst);
    for (signal, earlier) in FATAL.into_iter().zip(&EARLIER) {
        let found = Action::read(signal)?;
        // A later handler may call ours, so calling it in turn would go round for ever.
        if earlier.in_chain.load(SeqCst) && found.is_function() {
            continue;
        }
        earlier.action.set(found);
        take_over(signal, found)?;
        earlier.in_chain.store(true, SeqCst);
    }
    Ok(())
}

/// Where a later handler is on top it stays, and ours only passes its calls on.
pub(crate) fn unhook() {
    let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
    HOOKED.store(false, SeqCst);
    for (signal, earlier) in FATAL.into_iter().zip(&EARLIER) {
        if is_on_top(signal) {
            _ = earlier_action(signal).set_by_library(signal);
            earlier.in_chain.store(false, SeqCst);
        }
    }
}
