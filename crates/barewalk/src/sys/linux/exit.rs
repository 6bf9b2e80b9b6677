//! The status with which the process exits.

use std::ffi::c_int;
use std::sync::OnceLock;

static ACTION: OnceLock<fn(i32)> = OnceLock::new();

/// Has `action` called with that status. The caller keeps our module loaded. A program that is
/// linked to musl dynamically gets no call.
pub(crate) fn at_exit(action: fn(i32)) {
    if ACTION.set(action).is_ok() {
        register();
    }
}

fn exiting(status: c_int) {
    ACTION.get().inspect(|action| action(status));
}

cfg_select! {
    target_env = "gnu" => {
        use std::ffi::c_void;

        fn register() {
            extern "C" fn with_status(status: c_int, _: *mut c_void) {
                exiting(status);
            }
            unsafe extern "C" {
                fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
            }
            // SAFETY: the function stays mapped.
            unsafe { on_exit(with_status, std::ptr::null_mut()) };
        }
    }
    target_feature = "crt-static" => {
        use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

        /// The thread that has called `exit`. Others come to `_Exit` from a handler, or after a fork.
        static EXITING: AtomicU64 = AtomicU64::new(0);

        // musl tells no callback the status. Its `exit` ends in `_Exit`, which a static link takes from
        // here. It is weak, so that a program's own, or a second barewalk's, is no conflict.
        std::arch::global_asm!(
            ".pushsection .text.barewalk_exit, \"ax\"",
            ".balign 4",
            ".weak _Exit",
            ".type _Exit, %function",
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            "_Exit: jmp {}",
            #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
            "_Exit: b {}",
            ".popsection",
            sym end,
        );

        extern "C" fn end(status: c_int) -> ! {
            if EXITING.compare_exchange(super::thread_id(), 0, SeqCst, SeqCst).is_ok() {
                exiting(status);
            }
            loop {
                // SAFETY: no memory is involved.
                _ = unsafe { super::call::syscall!(SYS_exit_group, status) };
            }
        }

        fn register() {
            extern "C" fn note_thread() {
                EXITING.store(super::thread_id(), SeqCst);
            }
            // SAFETY: the function stays mapped.
            unsafe { libc::atexit(note_thread) };
        }
    }
    _ => {
        fn register() {
            _ = exiting;
        }
    }
}
