//! Calls into the system, and the containers that a handler may use. Nothing here decides what
//! happens at a crash, or refers to the rest of the crate.
//!
//! Each platform's folder gives the items that are imported from `platform` below. Unless an item's
//! comment says that it runs at install, it must not allocate, take a lock or panic.

pub(crate) mod arena;
mod copier;
mod fixed;
mod gate;
mod here;
mod pages;
mod scratch_pool;
mod seqlock;
mod shared_text;
mod stack_window;

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
pub(crate) mod platform;

use std::sync::atomic::{AtomicBool, Ordering, compiler_fence};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use barewalk_unwind::{Image, Memory};

pub(crate) use arena::{Arena, List};
pub(crate) use copier::{Copier, read_in_blocks};
pub(crate) use fixed::Fixed;
pub(crate) use gate::{Gate, Held};
pub(crate) use here::{ARCH, DECODER, Here, registers_here, without_signature};
pub(crate) use pages::{PAGE_BYTES, Pages};
#[cfg(target_os = "linux")]
pub use platform::create_thread;
pub(crate) use platform::{
    Folder, KeptError, OS, Process, after_fork, at_thread_end, coarse_since_1970,
    context_registers, folder_for_lack_of_stderr, guarded, has_signature, may_be_generated_code,
    may_be_in_module, module_at, pause, random_seed, signature, start_thread, system_name,
    thread_id, thread_init, trusts_environment, unindexed_eh_frame, uptime_seconds,
    with_room_for_report, write_stderr,
};
pub use platform::{stay_loaded, users_report_folder};
pub(crate) use scratch_pool::BorrowedScratch;
pub(crate) use seqlock::SeqLock;
pub(crate) use shared_text::SharedText;
pub(crate) use stack_window::{StackWindow, stack_around};

/// The stack that a platform gives to a report. A test measures how much of it is used.
pub(crate) const REPORT_STACK_BYTES: usize = 320 << 10;

/// How long a thread waits for another's report, or for the end that should follow it.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(30);
/// Whether unused address space costs nothing. Windows charges it to the page file.
pub(crate) const IS_ROOMY: bool = cfg!(all(target_os = "linux", target_pointer_width = "64"));
pub(crate) const MAX_THREADS: usize = if IS_ROOMY { 16384 } else { 4096 };

pub(crate) fn since_1970() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// The multiplier of every hash: 2^64 over the golden ratio.
pub(crate) const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Adds `word` to a hash.
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(29) ^ word).wrapping_mul(MIXER)
}

/// A loaded module, as a capture finds it.
#[derive(Clone, Copy)]
pub(crate) struct Module {
    pub(crate) start: usize,
    pub(crate) end: usize,
    /// Whether it stays loaded for as long as barewalk does.
    pub(crate) is_lasting: bool,
}

impl Module {
    /// The one whose headers are at `base`, if it holds `address`.
    #[inline(never)]
    fn holding(memory: &dyn Memory, base: usize, address: usize, is_lasting: bool) -> Option<Self> {
        let end = base.checked_add(Image::at(memory, base as u64)?.size() as usize)?;
        (base..end).contains(&address).then_some(Self { start: base, end, is_lasting })
    }
}

/// Tells a slow step from one that hangs. Whoever enforces the deadline clears it.
static PROGRESSED: AtomicBool = AtomicBool::new(false);

/// Puts what a [`guarded`] step has found so far in memory, where it outlives a fault.
pub(crate) fn keep_progress() {
    compiler_fence(Ordering::SeqCst);
    PROGRESSED.store(true, Ordering::Relaxed);
}
