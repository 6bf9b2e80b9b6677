//! Stops the other threads, by a signal whose handler tells where it was and then waits.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use barewalk_unwind::{Context, Memory, Registers};

use super::c_library::STOP_SIGNAL;
use super::call::{File, KeptError, Timespec, syscall, with_c_string};
use super::signal::{self, Action, FATAL, Handler, KeptAction, Mask, SavedMask, Signal};
use super::{cpu, guard, switch};
use crate::sys::MAX_THREADS;
use crate::sys::MAX_WAIT;
use crate::sys::{ARCH, Gate, Held};

/// A thread that has not answered by then is stuck in the kernel.
const PATIENCE: Duration = Duration::from_secs(2);
/// One that is found asleep this often in a row has blocked the signal, as QEMU's own threads do.
const NAPS_OF_THE_DEAF: usize = 50;
/// Threads that were not yet stopped may have started others.
const MAX_LISTINGS: usize = 8;
/// Without a listing, this many ids after the process's own are tried.
const IDS_TRIED: u32 = 32768;

struct Slot {
    thread: AtomicU32,
    /// The round for which `context` holds.
    answered: AtomicU32,
    context: AtomicUsize,
}

static GATE: Gate<()> = Gate::new(());
/// Odd while threads are to stay stopped.
static ROUND: AtomicU32 = AtomicU32::new(0);
static ASKED: AtomicUsize = AtomicUsize::new(0);
static SLOTS: [Slot; MAX_THREADS] = [const {
    Slot { thread: AtomicU32::new(0), answered: AtomicU32::new(0), context: AtomicUsize::new(0) }
}; MAX_THREADS];
static LIBRARY_ACTION: KeptAction = KeptAction::new();

/// Our handler on [`STOP_SIGNAL`], until it is dropped while no threads are stopped.
pub(crate) struct Claim(());

impl Claim {
    pub(crate) fn new() -> Self {
        let (found, handler) = (Action::of(STOP_SIGNAL), on_signal as Handler as usize);
        if found.handler != handler {
            LIBRARY_ACTION.set(found);
            let flags = (libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART) as usize;
            let action = Action { handler, flags, restorer: 0, mask: Mask::ALL };
            // SAFETY: the handler passes on what is not ours.
            _ = unsafe { action.with_own_restorer().set(STOP_SIGNAL) };
        }
        Self(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // A signal may still be on its way, which the default action would make fatal.
        let library = LIBRARY_ACTION.get();
        if library.is_function() && ROUND.load(SeqCst).is_multiple_of(2) {
            // SAFETY: it is the action that the signal had.
            _ = unsafe { library.set(STOP_SIGNAL) };
        }
    }
}

extern "C-unwind" fn on_signal(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    cpu::allow_misaligned_access();
    let _errno = KeptError::new();
    // SAFETY: they come from the kernel.
    let Some(signal) = (unsafe { Signal::new(info, context) }) else { return };
    match (signal.code, LIBRARY_ACTION.get().handler) {
        (libc::SI_TIMER, _) => _ = guard::rescue(&signal),
        (libc::SI_QUEUE, _) => {
            // SAFETY: a queued signal has a value.
            let index = unsafe { (*info).si_value() }.sival_ptr.addr();
            SLOTS.get(index).inspect(|slot| answer(slot, super::thread_id(), context));
        }
        (_, libc::SIG_DFL | libc::SIG_IGN) => {}
        // SAFETY: the C library installed it for this signal.
        (_, handler) => unsafe { switch::call_handler(number, info, context, handler) },
    }
}

/// For a thread that has crashed too, and waits with its signals blocked.
pub(crate) fn answer_if_asked(context: *mut c_void) {
    let thread = super::thread_id();
    asked().iter().for_each(|slot| answer(slot, thread, context));
}

fn answer(slot: &Slot, thread: u64, context: *mut c_void) {
    let round = ROUND.load(SeqCst);
    if round.is_multiple_of(2) || u64::from(slot.thread.load(SeqCst)) != thread {
        return;
    }
    slot.context.store(context.addr(), SeqCst);
    slot.answered.store(round, SeqCst);
    let (since, second): (_, Timespec) = (Instant::now(), [1, 0]);
    while ROUND.load(SeqCst) == round && since.elapsed() < 2 * MAX_WAIT {
        let wait = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the kernel only reads these two.
        _ = unsafe { syscall!(SYS_futex, ROUND.as_ptr(), wait, round, &raw const second) };
    }
    // By now the slot may be another thread's, in a later round.
    _ = slot.answered.compare_exchange(round, 0, SeqCst, SeqCst);
}

fn asked() -> &'static [Slot] {
    SLOTS.get(..ASKED.load(SeqCst)).unwrap_or_default()
}

fn exists(thread: u32) -> bool {
    // SAFETY: signal 0 is never delivered.
    unsafe { syscall!(SYS_tgkill, std::process::id(), thread, 0) }.is_ok()
}

/// Whether it waits in a way that a signal would end, or is a main thread that has ended.
fn is_asleep(thread: u32) -> bool {
    let mut line = [0; 64];
    let file = with_c_string(&format_args!("/proc/self/task/{thread}/stat"), File::to_read);
    _ = file.map(|file| file.read(&mut line));
    matches!(line.rsplit(|&byte| byte == b')').next(), Some([b' ', b'S' | b'Z', ..]))
}

/// The other threads stay stopped until this is dropped.
pub(crate) struct Stop {
    round: u32,
    _handler: Claim,
    _gate: Held<'static, ()>,
    /// A handler that ran on this thread might need a lock that a stopped one holds.
    _mask: SavedMask,
}

impl Stop {
    pub(crate) fn new() -> Option<Self> {
        let _gate = GATE.enter(MAX_WAIT, &mut super::pause)?;
        let _mask = SavedMask::adding(Mask::all_but(&FATAL));
        ASKED.store(0, SeqCst);
        let round = ROUND.load(SeqCst).wrapping_add(1) | 1;
        ROUND.store(round, SeqCst);
        Some(Self { round, _handler: Claim::new(), _gate, _mask })
    }

    /// Signals each thread that has not been signalled yet. Returns whether all were listed.
    pub(crate) fn ask(&self) -> bool {
        let (caller, known) = (super::thread_id() as u32, asked());
        let (mut cursor, mut fits) = (0, true);
        let mut ask = |thread: u32| {
            // Listings keep their order, so the search seldom goes far.
            let is_it = |slot: &Slot| slot.thread.load(SeqCst) == thread;
            let mut places = (cursor..known.len()).chain(0..cursor);
            match places.find(|&place| known.get(place).is_some_and(is_it)) {
                Some(place) => cursor = place,
                None if thread != caller => fits &= Self::signal(thread),
                None => {}
            }
        };
        // The /proc of an outer pid namespace has other ids for the threads.
        let listed = with_c_string(&format_args!("/proc/self/task/{caller}"), File::to_read)
            .map(drop)
            .and_then(|()| File::to_read(c"/proc/self/task"))
            .and_then(|folder| folder.each_name(&mut |name| _ = name.parse().map(&mut ask)));
        if listed.is_err() {
            let first = std::process::id();
            (first..first + IDS_TRIED).filter(|&thread| exists(thread)).for_each(ask);
        }
        listed.is_ok() && fits
    }

    fn signal(thread: u32) -> bool {
        let index = ASKED.load(SeqCst);
        let Some(slot) = SLOTS.get(index) else { return false };
        slot.thread.store(thread, SeqCst);
        ASKED.store(index + 1, SeqCst);
        _ = signal::queue(thread, STOP_SIGNAL, index);
        true
    }

    /// Asks and waits until no thread is left. Returns whether all were listed.
    pub(crate) fn complete(&self) -> bool {
        let (since, mut listed) = (Instant::now(), self.ask());
        for _ in 0..MAX_LISTINGS {
            let waited_for = asked();
            for slot in waited_for {
                let (thread, mut naps) = (slot.thread.load(SeqCst), 0);
                while slot.answered.load(SeqCst) != self.round
                    && exists(thread)
                    && since.elapsed() < PATIENCE
                    && naps < NAPS_OF_THE_DEAF
                {
                    naps = if is_asleep(thread) { naps + 1 } else { 0 };
                    super::pause();
                }
            }
            listed = self.ask();
            if asked().len() == waited_for.len() {
                break;
            }
        }
        listed
    }

    pub(crate) fn each(&self, memory: &dyn Memory, visit: &mut dyn FnMut(u64, Option<Registers>)) {
        for slot in asked() {
            let thread = slot.thread.load(SeqCst);
            if slot.answered.load(SeqCst) == self.round {
                let mut bytes = [0; Context::MAX_BYTES];
                let count = memory.read(slot.context.load(SeqCst) as u64, &mut bytes);
                visit(
                    thread.into(),
                    Context::LinuxSignal.read(ARCH, bytes.get(..count).unwrap_or_default()),
                );
            } else if exists(thread) {
                visit(thread.into(), None);
            }
        }
    }
}

impl Drop for Stop {
    fn drop(&mut self) {
        ROUND.store(self.round.wrapping_add(1), SeqCst);
        let wake = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: no memory is written.
        _ = unsafe { syscall!(SYS_futex, ROUND.as_ptr(), wake, c_int::MAX) };
    }
}
