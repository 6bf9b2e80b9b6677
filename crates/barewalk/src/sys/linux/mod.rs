//! Linux. What happens on SIGSEGV starts in [`crash`].

mod call;
mod capture;
mod copy;
mod cpu;
mod crash;
mod descriptors;
mod earlier;
mod folder;
mod guard;
mod hooks;
mod interpose;
mod last_words;
mod loader;
mod maps;
mod process;
mod signal;
mod stack;
mod stack_top;
mod stderr;
mod stop;
mod switch;
mod uninformed;

use std::ffi::{c_int, c_void};
use std::io;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

use barewalk_unwind::Os;
pub(crate) use call::KeptError;
use call::{Timespec, syscall};
pub(crate) use capture::{
    has_signature, may_be_generated_code, may_be_in_module, module_at, signature,
    unindexed_eh_frame,
};
pub(super) use copy::CopyChannel;
pub use crash::report;
pub(crate) use folder::Folder;
pub(crate) use guard::guarded;
pub(crate) use hooks::{hook, unhook};
pub use interpose::create_thread;
pub(crate) use process::Process;
pub(crate) use stack::thread_init;
pub(super) use stack_top::{signal_stack_top, stack_top};
pub(crate) use stderr::{folder_for_lack_of_stderr, write_stderr};

pub(crate) const OS: Os = Os::Linux;

/// As [`capture`](crate::capture), but from the context that a signal handler received. The first
/// entry is the interrupted instruction.
///
/// # Safety
/// `context` is the third argument of a `SA_SIGINFO` handler that is still running.
pub unsafe fn capture_from(context: *const c_void, pcs: &mut [usize]) -> usize {
    // SAFETY: as the caller promises.
    let registers = unsafe { signal::registers(context) };
    registers.map_or(0, |registers| crate::capture::walk_into(&registers, false, pcs))
}

/// Runs at install.
pub(crate) fn prepare() -> io::Result<()> {
    stderr::prepare();
    hooks::stay_loaded();
    stack::key();
    crash::prepare()?;
    thread_init()
}

pub(crate) fn trusts_environment() -> bool {
    loader::auxiliary(libc::AT_SECURE) == 0
}

/// Has `action` called with the status that the process exits with.
pub(crate) fn at_exit(action: fn(i32)) {
    static ACTION: OnceLock<fn(i32)> = OnceLock::new();
    extern "C" fn exiting(status: c_int, _: *mut c_void) {
        ACTION.get().inspect(|action| action(status));
    }
    unsafe extern "C" {
        fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    // Only glibc tells the status.
    if cfg!(target_env = "gnu") && ACTION.set(action).is_ok() {
        // SAFETY: `prepare` has made sure that `exiting` stays mapped.
        unsafe { on_exit(exiting, ptr::null_mut()) };
    }
}

/// A panic that aborts reaches the handler as SIGABRT, so there is nothing to do.
pub(crate) fn panic_reported(_: &std::panic::PanicHookInfo<'_>) {}

pub(crate) fn thread_id() -> u64 {
    // SAFETY: no memory is involved.
    unsafe { syscall!(SYS_gettid) }.unwrap_or(0) as u64
}

pub(crate) fn pause() {
    let millisecond: Timespec = [0, 1_000_000];
    // SAFETY: the kernel only reads the time.
    _ = unsafe {
        syscall!(SYS_clock_nanosleep, libc::CLOCK_MONOTONIC, 0, &raw const millisecond, 0)
    };
}

pub(super) fn reserve(bytes: usize) -> io::Result<NonNull<u8>> {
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
pub(super) fn is_readable(address: usize) -> bool {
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
