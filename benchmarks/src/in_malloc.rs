//! Captures at each `malloc` of a real, single-threaded program, as an allocation tracker does.
//!
//! Each stack is timed once for each contender, in turn, so caches and branch predictors are as
//! the program leaves them. A stack that has a new return address is a warm-up and is not timed.

use std::{
    arch::x86_64::{_mm_lfence, _rdtsc},
    cell::RefCell,
    collections::HashSet,
    ffi::c_void,
    hash::{BuildHasher, RandomState},
    hint::black_box,
    time::Instant,
};

use crate::contenders::{CONTENDERS, MAX_FRAMES, agreed_stack};

const DEPTHS: [usize; 3] = [8, 32, 256];
/// One of them is timed at each call, and a stack counts for a depth only if it has that many frames.
const TURNS: usize = DEPTHS.len() * CONTENDERS.len();

struct Tracker {
    calls: usize,
    seen_pcs: HashSet<usize>,
    hasher: RandomState,
    stacks: [HashSet<u64>; DEPTHS.len()],
    ticks: [Vec<u64>; TURNS],
    idle_ticks: Vec<u64>,
    started: (Instant, u64),
}

thread_local! {
    /// Borrowed while the tracker's own work allocates. Leaked, so that it has no destructor.
    static TRACKER: RefCell<Option<&'static mut Tracker>> = const { RefCell::new(None) };
}

fn ticks() -> u64 {
    // SAFETY: every x86-64 CPU has these instructions.
    unsafe {
        _mm_lfence();
        let now = _rdtsc();
        _mm_lfence();
        now
    }
}

#[unsafe(no_mangle)]
extern "C" fn malloc(bytes: usize) -> *mut c_void {
    unsafe extern "C" {
        safe fn __libc_malloc(bytes: usize) -> *mut c_void;
    }
    TRACKER.with(|tracker| {
        if let Ok(Some(tracker)) = tracker.try_borrow_mut().as_deref_mut() {
            tracker.track();
        }
    });
    __libc_malloc(bytes)
}

impl Tracker {
    fn track(&mut self) {
        self.calls += 1;
        let turn = self.calls % TURNS;
        let (depth_index, contender) = (turn % DEPTHS.len(), &CONTENDERS[turn / DEPTHS.len()]);
        let mut pcs = vec![0; DEPTHS[depth_index].min(MAX_FRAMES)];
        let [before, start] = [ticks(), ticks()];
        let count = (contender.capture)(black_box(&mut pcs));
        let end = ticks();

        let stack = agreed_stack(&CONTENDERS);
        let known = self.seen_pcs.len();
        self.seen_pcs.extend(&stack);
        if self.seen_pcs.len() == known && count == pcs.len() {
            self.ticks[turn].push(end - start);
            self.idle_ticks.push(start - before);
            self.stacks[depth_index].insert(self.hasher.hash_one(&stack[..count.min(stack.len())]));
        }
    }

    fn print(&mut self) {
        // Without the slowest hundredth, in which the thread may have been preempted.
        let mean = |ticks: &mut Vec<u64>| {
            ticks.sort_unstable();
            let kept = &ticks[..ticks.len() * 99 / 100];
            kept.iter().sum::<u64>() as f64 / kept.len() as f64
        };
        let ns_per_tick =
            self.started.0.elapsed().as_secs_f64() * 1e9 / (ticks() - self.started.1) as f64;
        let idle = mean(&mut self.idle_ticks);
        for (turn, ticks) in self.ticks.iter_mut().enumerate() {
            let (depth_index, name) = (turn % DEPTHS.len(), CONTENDERS[turn / DEPTHS.len()].name);
            println!("{name}@{} {}", DEPTHS[depth_index], (mean(ticks) - idle) * ns_per_tick);
        }
        DEPTHS
            .iter()
            .zip(&self.stacks)
            .for_each(|(depth, stacks)| println!("stacks@{depth} {}", stacks.len()));
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = {
    extern "C" fn start() {
        extern "C" fn finish() {
            TRACKER.take().into_iter().for_each(Tracker::print);
        }
        if std::env::var_os("TRACK_MALLOC").is_some() {
            let (seen_pcs, hasher, stacks, ticks_by_turn, idle_ticks) = Default::default();
            let started = (Instant::now(), ticks());
            let tracker = Tracker {
                calls: 0,
                seen_pcs,
                hasher,
                stacks,
                ticks: ticks_by_turn,
                idle_ticks,
                started,
            };
            TRACKER.set(Some(Box::leak(Box::new(tracker))));
            // SAFETY: the library stays loaded until the process ends.
            unsafe { libc::atexit(finish) };
        }
    }
    start
};
