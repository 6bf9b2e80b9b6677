//! Taking the fatal signals over, and giving them back.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, Once, PoisonError};
use std::{io, mem, ptr};

use super::{crash, earlier};
use crate::handler::{self, Order};
use crate::sys::platform::loader;
use crate::sys::platform::signal::{Action, FATAL, Handler, KeptAction, Mask, SA_RESTORER};

const JVM_SIGNALS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
/// With it, AArch64 leaves a pointer's tag in `si_addr` (5.11).
const SA_EXPOSE_TAGBITS: usize = 0x800;

/// The action that one signal had before ours.
struct Earlier {
    /// Whether our handler may still be called, if only by a later one.
    in_chain: AtomicBool,
    action: KeptAction,
}

static EARLIER: [Earlier; FATAL.len()] =
    [const { Earlier { in_chain: AtomicBool::new(false), action: KeptAction::new() } };
        FATAL.len()];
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
    crash::on_signal as Handler as usize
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

/// Through the C library, which supplies the code that a handler returns to.
fn set_action(signal: c_int, action: Action) -> io::Result<()> {
    // SAFETY: zeros are a valid `sigaction`, and its mask is larger than ours. The handler is our
    // own or the one that the signal had.
    let failed = unsafe {
        let mut given: libc::sigaction = mem::zeroed();
        given.sa_sigaction = action.handler;
        // On i386 and AArch64 the library would pass this flag on, with a null address.
        given.sa_flags = action.flags as c_int & !SA_RESTORER;
        (&raw mut given.sa_mask).cast::<Mask>().write_unaligned(action.mask);
        libc::sigaction(signal, &given, ptr::null_mut()) != 0
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Through the C library too, since sanitizers and signal-chaining libraries keep their own table.
/// `None` where a sandbox forbids the question.
fn current_action(signal: c_int) -> Option<Action> {
    // SAFETY: zeros are a valid `sigaction`, which is all that is written.
    unsafe {
        let mut found: libc::sigaction = mem::zeroed();
        let is_known = libc::sigaction(signal, ptr::null(), &mut found) == 0;
        let mask = (&raw const found.sa_mask).cast::<Mask>().read_unaligned();
        is_known.then_some(Action {
            handler: found.sa_sigaction,
            flags: found.sa_flags as u32 as usize,
            restorer: 0,
            mask,
        })
    }
}

/// Goes back on top of whatever an earlier handler has put in our place: itself, the handler
/// before it, or the default action.
pub(super) fn regain(signal: c_int) {
    if let Some(found) = current_action(signal).filter(|found| found.handler != our_handler()) {
        slot(signal).inspect(|earlier| earlier.action.set(found));
        _ = take_over(signal, found);
    }
}

pub(super) fn take_over(signal: c_int, earlier: Action) -> io::Result<()> {
    let restarts = !earlier.is_function() || earlier.has(libc::SA_RESTART);
    let flags = libc::SA_SIGINFO | libc::SA_ONSTACK | if restarts { libc::SA_RESTART } else { 0 };
    let flags = flags as usize | earlier.flags & SA_EXPOSE_TAGBITS;
    let ours = Action { handler: our_handler(), flags, restorer: 0, mask: Mask::ALL };
    set_action(signal, ours)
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
    // SAFETY: only the symbol's address is used.
    let starts_jvm = unsafe { loader::symbol::<usize>(c"JLI_Launch") }.is_some();

    let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
    REPORT_FIRST.store(order == Order::ReportFirst, SeqCst);
    HOOKED.store(true, SeqCst);
    for (signal, earlier) in FATAL.into_iter().zip(&EARLIER) {
        let found = current_action(signal).ok_or_else(io::Error::last_os_error)?;
        // A later handler may call ours, so calling it in turn would go round for ever.
        if earlier.in_chain.load(SeqCst) && found.is_function() {
            continue;
        }
        // A JVM that finds a handler on these gives its crashes to that, and no longer writes its
        // own log and aborts. We report that abort instead.
        if starts_jvm && !found.is_function() && JVM_SIGNALS.contains(&signal) {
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
        if current_action(signal).is_some_and(|found| found.handler == our_handler()) {
            _ = set_action(signal, earlier_action(signal));
            earlier.in_chain.store(false, SeqCst);
        }
    }
}
