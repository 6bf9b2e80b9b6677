//! Linux.

pub(crate) mod c_library;
pub(crate) mod call;
mod capture;
mod copy;
pub(crate) mod cpu;
pub(crate) mod descriptors;
pub(crate) mod exit;
mod folder;
pub(crate) mod guard;
mod interpose;
pub(crate) mod loader;
mod maps;
mod process;
pub(crate) mod signal;
pub(crate) mod signal_frame;
pub(crate) mod signal_stacks;
pub(crate) mod stack;
mod stack_top;
pub(crate) mod stderr;
pub(crate) mod stop;
pub(crate) mod switch;
mod system;
mod unprivileged;

use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use barewalk_unwind::Os;
pub(crate) use call::KeptError;
use call::{Timespec, syscall};
pub(crate) use capture::{
    has_signature, may_be_generated_code, may_be_in_module, module_at, signature,
    unindexed_eh_frame,
};
pub(super) use copy::CopyChannel;
pub(crate) use folder::Folder;
pub(crate) use guard::guarded;
pub use interpose::create_thread;
pub use loader::stay_loaded;
pub(crate) use process::Process;
pub(crate) use signal::registers as context_registers;
pub(crate) use signal_stacks::thread_init;
pub(super) use stack_top::{signal_stack_top, stack_top};
pub use stderr::users_report_folder;
pub(crate) use stderr::{folder_for_lack_of_stderr, write_stderr};
pub(crate) use system::{random_seed, system_name, uptime_seconds};

pub(crate) const OS: Os = Os::Linux;

pub(crate) fn trusts_environment() -> bool {
    loader::auxiliary(libc::AT_SECURE) == 0
}

pub(crate) fn thread_id() -> u64 {
    // SAFETY: no memory is involved.
    unsafe { syscall!(SYS_gettid) }.unwrap_or(0) as u64
}

/// Has `action` called in each child of `fork`. Only the first call counts. It is not for a handler.
pub(crate) fn after_fork(action: extern "C" fn()) {
    static ASKED: AtomicBool = AtomicBool::new(false);
    if !ASKED.swap(true, SeqCst) {
        // SAFETY: the C library forgets the action when our module is unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(action)) };
    }
}

/// There is only ever one `action`.
pub(crate) fn at_thread_end(action: extern "C" fn(*mut std::ffi::c_void)) {
    static KEY: std::sync::OnceLock<Option<libc::pthread_key_t>> = std::sync::OnceLock::new();
    loader::stay_loaded();
    let create = || {
        let mut key = 0;
        // SAFETY: the key is written, and the action's module stays loaded.
        (unsafe { libc::pthread_key_create(&mut key, Some(action)) } == 0).then_some(key)
    };
    if let Some(key) = *KEY.get_or_init(create) {
        // SAFETY: the key is ours. Its value is never followed, and only has to be other than null.
        unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    }
}

/// Has `spawn` start a thread that takes none of the program's signals. It is not for a handler.
pub(crate) fn start_thread<T>(spawn: impl FnOnce() -> T) -> T {
    loader::stay_loaded();
    let _mask = block_programs_signals();
    spawn()
}

fn block_programs_signals() -> signal::SavedMask {
    let [not_fatal, not_own] =
        [&signal::FATAL[..], c_library::OWN_SIGNALS].map(signal::Mask::all_but);
    signal::SavedMask::adding(signal::Mask(not_fatal.0 & not_own.0))
}

/// The caller's own stack may be small. It is not for a handler.
pub(crate) fn with_room_for_report(report: &mut dyn FnMut()) -> io::Result<()> {
    let _mask = block_programs_signals();
    let _limit = descriptors::DescriptorLimit::make_room(false);
    stack::Stack::new(crate::sys::REPORT_STACK_BYTES).map(|stack| stack.run(report))
}

/// Right to within a few milliseconds, and several times as quick to read.
pub(crate) fn coarse_since_1970() -> std::time::Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes the time.
    unsafe { libc::clock_gettime(libc::CLOCK_REALTIME_COARSE, &mut now) };
    std::time::Duration::new(now.tv_sec.cast_unsigned() as _, now.tv_nsec as u32 % 1_000_000_000)
}

pub(crate) fn pause() {
    let millisecond: Timespec = [0, 1_000_000];
    // SAFETY: the kernel only reads the time.
    _ = unsafe {
        syscall!(SYS_clock_nanosleep, libc::CLOCK_MONOTONIC, 0, &raw const millisecond, 0)
    };
}

pub(crate) fn reserve(bytes: usize) -> io::Result<NonNull<u8>> {
    let start = call::map(bytes, libc::PROT_READ | libc::PROT_WRITE)?;
    // A huge page would make megabytes resident for the first byte used.
    // SAFETY: the advice changes no contents.
    _ = unsafe { syscall!(SYS_madvise, start.as_ptr(), bytes, libc::MADV_NOHUGEPAGE) };
    Ok(start)
}

/// # Safety
/// The pages come from [`reserve`] and are no longer used.
pub(super) unsafe fn release(start: NonNull<u8>, bytes: usize) {
    // SAFETY: as the caller promises.
    _ = unsafe { syscall!(SYS_munmap, start.as_ptr(), bytes) };
}

/// Whether the aligned word there can be read now.
pub(crate) fn is_readable(address: usize) -> bool {
    holds_word(address, 0).is_some()
}

/// Has the kernel compare the aligned word there, by a futex operation that wakes and moves no
/// waiter. `None` if it cannot be read.
///
/// The usual ways fail where this is needed most: sandboxes kill for `process_vm_readv` and QEMU
/// lacks it, while a pipe or /proc/self/mem takes a free descriptor.
fn holds_word(address: usize, word: u32) -> Option<bool> {
    let (operation, other) = (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG, 0u32);
    // SAFETY: the kernel checks the address, and writes nothing.
    match unsafe { syscall!(SYS_futex, address, operation, 0, 0, &raw const other, word) } {
        Ok(_) => Some(true),
        Err(error) => (error.raw_os_error() == Some(libc::EAGAIN)).then_some(false),
    }
}
