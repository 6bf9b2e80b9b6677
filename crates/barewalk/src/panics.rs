//! Rust panics that end the process.
//!
//! A hook cannot know whether its panic will be caught. So it only remembers: the message, for the
//! handler in case the panic aborts, and the stack, in case the process exits with a panic's status.

use std::panic::{self, PanicHookInfo};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, Once};
use std::thread;

use crate::handler::{self, Postponed};
use crate::sys::{self, Arena, SharedText};

const MAX_MESSAGE_BYTES: usize = 4096;
const PANIC_STATUS: i32 = 101;
/// How the runtime's own panics begin when an earlier one cannot go on unwinding.
const FOLLOW_UP: &str = "panic in a ";

static WATCHING: AtomicBool = AtomicBool::new(false);
static MESSAGE: SharedText<MAX_MESSAGE_BYTES> = SharedText::new();
static MESSAGE_THREAD: AtomicU64 = AtomicU64::new(0);
/// Boxed, since a large static that is not all zeros takes room in the file.
static LATEST: Mutex<Option<Box<Panic>>> = Mutex::new(None);

struct Panic {
    message: String,
    on_main_thread: bool,
    process: u32,
    report: Option<Postponed>,
}

pub(crate) fn watch(wanted: bool) {
    WATCHING.store(wanted, SeqCst);
}

pub(crate) fn hook() {
    static HOOKED: Once = Once::new();
    // `set_hook` refuses a thread that is panicking.
    if !thread::panicking() {
        HOOKED.call_once(|| {
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                if WATCHING.load(SeqCst) {
                    remember(info);
                }
                earlier(info);
                if WATCHING.load(SeqCst) {
                    handler::panic_reported(info);
                }
            }));
        });
    }
}

/// The message of the panic that the calling thread is in.
pub(crate) fn message(arena: &Arena, crashed: u64) -> Option<&str> {
    // `panicking` reads a thread-local, which is harmless only where a panic has set it up.
    let in_panic = MESSAGE_THREAD.load(SeqCst) == crashed
        && (crashed != sys::thread_id() || thread::panicking());
    in_panic.then(|| MESSAGE.copy(arena))?
}

fn remember(info: &PanicHookInfo<'_>) {
    let payload = info.payload_as_str().unwrap_or("Box<dyn Any>");
    let place = info.location().map(|place| format!(" at {place}")).unwrap_or_default();
    let mut message = format!("panicked{place}: {payload}");
    let Ok(mut latest) = LATEST.lock() else { return };
    let same_thread = MESSAGE_THREAD.swap(sys::thread_id(), SeqCst) == sys::thread_id();
    if let Some(first) = latest.as_ref().filter(|_| same_thread && payload.starts_with(FOLLOW_UP)) {
        message = format!("{}\n{payload}", first.message);
    }
    MESSAGE.set(&[&message]);

    // Workers often panic because `main` did, while it drops what they use.
    let on_main_thread = thread::current().name() == Some("main");
    match latest.as_mut() {
        Some(kept) if kept.on_main_thread && !on_main_thread => kept.message = message,
        _ => {
            static AT_EXIT: Once = Once::new();
            AT_EXIT.call_once(|| handler::at_exit(exiting));
            let report = cfg!(panic = "unwind").then(|| handler::postpone(&message)).flatten();
            let process = std::process::id();
            *latest = Some(Box::new(Panic { message, on_main_thread, process, report }));
        }
    }
}

fn exiting(status: i32) {
    if status == PANIC_STATUS
        && WATCHING.load(SeqCst)
        && let Ok(mut latest) = LATEST.try_lock()
        && let Some(panic) = latest.take()
        && let Panic { report: Some(report), process, .. } = *panic
        && process == std::process::id()
    {
        report.deliver();
    }
}
