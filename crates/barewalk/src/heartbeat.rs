//! Threads promise to call again, and a watchdog reports one that does not.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::{handler, sys};

const MAX_THREADS: usize = 256;
const TICKS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_millis(100);
/// The watchdog ends when it has had nothing to watch for so long, so that it keeps no process alive.
const IDLE: Duration = Duration::from_secs(1);

struct Promise {
    /// 0 while the place is free.
    thread: AtomicU32,
    /// A count of the beats, above the promised milliseconds. A beat reads no clock.
    beat: AtomicU64,
}

static PROMISES: [Promise; MAX_THREADS] =
    [const { Promise { thread: AtomicU32::new(0), beat: AtomicU64::new(0) } }; MAX_THREADS];
static IS_WATCHED: AtomicBool = AtomicBool::new(false);
static FORKS: AtomicU32 = AtomicU32::new(0);

/// A thread's place, and the count of forks when it took that.
struct Own(Cell<Option<(&'static Promise, u32)>>);

thread_local!(static OWN: Own = const { Own(Cell::new(None)) });

impl Own {
    fn get(&self) -> Option<&'static Promise> {
        self.0.get().filter(|own| own.1 == FORKS.load(Relaxed)).map(|own| own.0)
    }

    #[cold]
    fn take_place(&self) -> io::Result<&'static Promise> {
        sys::after_fork(forget_all);
        sys::at_thread_end(end_own);
        let id = sys::thread_id() as u32;
        let free =
            PROMISES.iter().find(|it| it.thread.compare_exchange(0, id, SeqCst, SeqCst).is_ok());
        self.0.set(free.map(|promise| (promise, FORKS.load(Relaxed))));
        free.ok_or(io::ErrorKind::QuotaExceeded.into())
    }
}

impl Drop for Own {
    fn drop(&mut self) {
        self.get().inspect(|promise| promise.free());
    }
}

impl Promise {
    fn free(&self) {
        // The count goes on, so that the next thread's beat is not taken for this one's.
        self.beat.fetch_and(!u64::from(u32::MAX), SeqCst);
        self.thread.store(0, SeqCst);
    }
}

/// `pthread_exit` drops no thread-local value of the first thread.
extern "C" fn end_own(_: *mut std::ffi::c_void) {
    _ = OWN.try_with(|own| drop(Own(Cell::new(own.0.take()))));
}

/// A child has neither the other threads nor the watchdog.
extern "C" fn forget_all() {
    PROMISES.iter().for_each(Promise::free);
    FORKS.fetch_add(1, SeqCst);
    IS_WATCHED.store(false, SeqCst);
}

/// Promises that the calling thread will call this again `within` that time. Zero ends the promise,
/// and so does the thread's end.
///
/// A broken promise gives one report of every thread, as [`report_now`](crate::report_now) does, and
/// the program carries on. The first promise starts a thread that watches them.
///
/// # Errors
/// [`io::ErrorKind::QuotaExceeded`] if 256 other living threads have made promises, or if no thread can
/// be started.
pub fn heartbeat(within: Duration) -> io::Result<()> {
    let milliseconds = within
        .as_secs()
        .saturating_mul(1000)
        .saturating_add(within.subsec_nanos().div_ceil(1_000_000).into());
    let beat = |own: &Own| {
        let promise = match own.get() {
            Some(promise) => promise,
            None if milliseconds == 0 => return Ok(()),
            None => own.take_place()?,
        };
        let count = (promise.beat.load(Relaxed) >> 32) + 1;
        promise.beat.store(count << 32 | milliseconds.min(u32::MAX.into()), SeqCst);
        if milliseconds == 0 || IS_WATCHED.load(SeqCst) { Ok(()) } else { start_watchdog() }
    };
    // A thread that is ending has no promise to keep.
    OWN.try_with(beat).unwrap_or(Ok(()))
}

#[cold]
fn start_watchdog() -> io::Result<()> {
    if IS_WATCHED.swap(true, SeqCst) {
        return Ok(());
    }
    let builder = thread::Builder::new().name("barewalk".into());
    let started = sys::start_thread(|| builder.spawn(watch));
    started.map(drop).inspect_err(|_| IS_WATCHED.store(false, SeqCst))
}

fn watch() {
    // Each promise's latest beat, and how long ago that was; `None` once it is reported.
    let mut seen = [(0, Some(Duration::ZERO)); MAX_THREADS];
    let (mut tick, mut idle) = (Duration::ZERO, Duration::ZERO);
    loop {
        let before = Instant::now();
        thread::sleep(tick);
        // Time does not count while the whole process is stopped, or the machine asleep.
        let passed = before.elapsed().min(2 * tick);
        (tick, idle) = (*TICKS.end(), idle + passed);
        for (promise, (last, waited)) in PROMISES.iter().zip(&mut seen) {
            let beat = promise.beat.load(SeqCst);
            let promised = Duration::from_millis((beat as u32).into());
            *waited = if std::mem::replace(last, beat) == beat {
                waited.map(|it| it + passed)
            } else {
                Some(Duration::ZERO)
            };
            if promised.is_zero() {
                continue;
            }
            (tick, idle) = (tick.min(promised / 8).max(*TICKS.start()), Duration::ZERO);
            if waited.take_if(|waited| *waited > promised).is_some() {
                handler::report_hang(promise.thread.load(SeqCst).into());
            }
        }
        if idle > IDLE {
            IS_WATCHED.store(false, SeqCst);
            // A promise that was made just now may have counted on this thread.
            let is_needed = PROMISES.iter().any(|promise| promise.beat.load(SeqCst) as u32 != 0);
            if !is_needed || IS_WATCHED.swap(true, SeqCst) {
                return;
            }
        }
    }
}
