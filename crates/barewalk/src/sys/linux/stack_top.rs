//! How far up the calling thread's stack is known to be mapped, without /proc or a thread-local.

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::call::syscall;
use super::loader;
use crate::sys::{MIXER, pages::PAGE_BYTES};

/// What is known of one thread's stack: how many pages below its top are readable, and how many
/// pages down the first hole lies.
#[derive(Clone, Copy)]
struct Extent {
    /// A hash of the top and the thread: a later thread may get a smaller stack with the same top.
    owner: u64,
    readable: u64,
    hole: u64,
}

impl Extent {
    const BITS: u32 = 14;
    /// 64 MB. Deeper frames are still read, with a probe for each page.
    const MAX_PAGES: u64 = (1 << Self::BITS) - 1;

    fn unpack(packed: u64) -> Self {
        Self {
            owner: packed >> (2 * Self::BITS),
            readable: packed >> Self::BITS & Self::MAX_PAGES,
            hole: packed & Self::MAX_PAGES,
        }
    }

    fn pack(self) -> u64 {
        (self.owner << Self::BITS | self.readable) << Self::BITS | self.hole
    }
}

/// The end of the calling thread's stack, if all of it from `sp` up is known to be mapped.
///
/// A thread's descriptor lies just above its stack, and the kernel's random bytes just above the
/// main thread's. Memory that runs unbroken from `sp` to there is that stack.
#[inline(always)]
pub(in crate::sys) fn stack_top(sp: usize) -> Option<NonZero<usize>> {
    let top = MAIN.top.load(Relaxed);
    if sp < top && top - sp <= MAIN.readable_bytes.load(Relaxed) {
        return NonZero::new(top);
    }
    // Only so that the main thread's way has no jump.
    std::hint::cold_path();
    look_up(sp)
}

/// The end of the calling thread's signal stack, if `sp` lies in it.
pub(in crate::sys) fn signal_stack_top(sp: usize) -> Option<usize> {
    let mut stack = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: with no new stack, the kernel only describes the present one in `stack`.
    unsafe { syscall!(SYS_sigaltstack, 0, &raw mut stack) }.ok()?;
    let start = stack.ss_sp.addr();
    (sp.wrapping_sub(start) < stack.ss_size).then(|| start.wrapping_add(stack.ss_size))
}

/// The main thread's stack, which never shrinks.
#[repr(align(16))]
struct Main {
    top: AtomicUsize,
    readable_bytes: AtomicUsize,
}

static MAIN: Main = Main { top: AtomicUsize::new(0), readable_bytes: AtomicUsize::new(0) };

fn look_up(sp: usize) -> Option<NonZero<usize>> {
    static EXTENTS: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];
    if MAIN.top.load(Relaxed) == 0 {
        MAIN.top.store(loader::auxiliary(libc::AT_RANDOM), Relaxed);
    }
    let depth_below = |top: usize| (top / PAGE_BYTES).wrapping_sub(sp / PAGE_BYTES) as u64;
    let is_main = depth_below(MAIN.top.load(Relaxed)) < Extent::MAX_PAGES;

    let top = if is_main {
        MAIN.top.load(Relaxed)
    } else {
        // SAFETY: it only reads the thread pointer.
        (unsafe { libc::pthread_self() }) as usize
    };
    let (top_page, depth) = ((top / PAGE_BYTES) as u64, depth_below(top));
    let thread = if is_main { 0 } else { thread_clock() };
    let owner = (top_page ^ thread << 36).wrapping_mul(MIXER) >> (2 * Extent::BITS);
    let slot = &EXTENTS[(owner >> 26) as usize % EXTENTS.len()];
    let mut extent = Extent::unpack(slot.load(Relaxed));
    if extent.owner != owner {
        extent = Extent { owner, readable: 0, hole: Extent::MAX_PAGES };
    }
    if depth > extent.readable && depth < extent.hole {
        extent = explored(extent, top_page, depth, is_main);
        slot.store(extent.pack(), Relaxed);
        if is_main {
            MAIN.readable_bytes
                .store(extent.readable as usize * PAGE_BYTES + top % PAGE_BYTES, Relaxed);
        }
    }
    NonZero::new(top).filter(|_| depth <= extent.readable && extent.hole != 0)
}

/// Stands for the thread's id, and costs no system call.
fn thread_clock() -> u64 {
    let mut clock = 0;
    // SAFETY: it reads the calling thread's descriptor, and writes only `clock`.
    unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &raw mut clock) };
    u64::from(clock.cast_unsigned() >> 3)
}

/// Probes upwards from `depth`: a probe below the main thread's stack would make it grow.
#[cold]
fn explored(extent: Extent, top_page: u64, depth: u64, is_main: bool) -> Extent {
    let _errno = super::KeptError::new();
    // The main thread's descriptor is on the heap, where memory comes and goes.
    // SAFETY: no memory is involved.
    if !is_main && unsafe { syscall!(SYS_getpid) }.is_ok_and(|pid| pid as u64 == super::thread_id())
    {
        return Extent { hole: 0, ..extent };
    }
    let is_hole = |&below: &u64| !super::is_readable((top_page - below) as usize * PAGE_BYTES);
    match (extent.readable + 1..=depth).rev().find(is_hole) {
        Some(hole) => Extent { hole, ..extent },
        None => Extent { readable: depth, ..extent },
    }
}
