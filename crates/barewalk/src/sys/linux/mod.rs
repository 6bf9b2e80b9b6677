//! Linux. What happens on SIGSEGV starts in [`crash`].

mod call;
mod capture;
mod crash;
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
mod stop;
mod switch;

use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, io};

use barewalk_unwind::Os;
pub(crate) use call::KeptError;
use call::{Timespec, syscall};
pub(crate) use capture::{may_be_loose_code, module_at, module_stamp, unindexed_eh_frame};
pub use crash::report;
pub(crate) use folder::Folder;
pub(crate) use guard::guarded;
pub(crate) use hooks::{hook, unhook};
pub use interpose::create_thread;
pub(crate) use process::Process;
pub(crate) use stack::thread_init;
pub(super) use stack_top::stack_top;

pub(crate) const OS: Os = Os::Linux;

/// A reader that takes nothing from a full pipe for this long is taken to be gone.
const STDERR_PATIENCE: Timespec = [1, 0];

/// Descriptor 2 was closed at install, so whatever has that number now is the program's data.
static STDERR_WAS_CLOSED: AtomicBool = AtomicBool::new(false);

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
    STDERR_WAS_CLOSED.store(stderr_flags().is_err(), Relaxed);
    hooks::stay_loaded();
    stack::key();
    crash::prepare()?;
    thread_init()
}

pub(crate) fn trusts_environment() -> bool {
    loader::auxiliary(libc::AT_SECURE) == 0
}

/// Runs at install. Daemons, and Rust's runtime, put /dev/null in place of a closed stderr.
pub(crate) fn folder_for_lack_of_stderr() -> Option<PathBuf> {
    // SAFETY: zeros are a valid `stat`, which is all that `fstat` writes.
    let lacking = unsafe {
        let mut status: libc::stat64 = std::mem::zeroed();
        libc::fstat64(libc::STDERR_FILENO, &mut status) != 0
            || (status.st_mode & libc::S_IFMT, status.st_rdev)
                == (libc::S_IFCHR, libc::makedev(1, 3))
    };
    if !lacking || !trusts_environment() {
        return None;
    }
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state =
        absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")))?;
    let program = env::current_exe().ok().or_else(|| Some(env::args_os().next()?.into()))?;
    Some(state.join("barewalk").join(program.file_name()?))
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

/// Has the kernel read a word there, by a futex operation that wakes and moves no waiter.
///
/// The usual ways fail where this is needed most: sandboxes kill for `process_vm_readv` and QEMU
/// lacks it, while a pipe or /proc/self/mem takes a free descriptor.
pub(super) fn is_readable(page: usize) -> bool {
    let (operation, other) = (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG, 0u32);
    // SAFETY: the kernel checks the address, and writes nothing.
    let outcome = unsafe { syscall!(SYS_futex, page, operation, 0, 0, &raw const other, 0) };
    outcome.is_ok() || outcome.is_err_and(|error| error.raw_os_error() == Some(libc::EAGAIN))
}

fn stderr_flags() -> io::Result<usize> {
    // SAFETY: no memory is involved.
    unsafe { syscall!(SYS_fcntl, libc::STDERR_FILENO, libc::F_GETFD) }
}

pub(crate) fn write_stderr(bytes: &[u8]) -> io::Result<()> {
    // A real stderr is inherited, so one that closes on exec is a file that took its number.
    if STDERR_WAS_CLOSED.load(Relaxed) || stderr_flags().is_ok_and(|flags| flags != 0) {
        return Err(io::ErrorKind::NotFound.into());
    }
    bytes.chunks(libc::PIPE_BUF).try_for_each(|piece| {
        let mut wanted =
            libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
        let mut patience = STDERR_PATIENCE;
        // SAFETY: the kernel writes only to these two locals.
        match unsafe { syscall!(SYS_ppoll, &raw mut wanted, 1, &raw mut patience, 0, 0) } {
            Ok(0) => Err(io::ErrorKind::TimedOut.into()),
            _ => call::write_all(libc::STDERR_FILENO, piece),
        }
    })
}
