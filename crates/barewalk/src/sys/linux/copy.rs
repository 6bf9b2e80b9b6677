//! Has the kernel copy this process's memory, through a pipe.
//!
//! Sandboxes kill for `process_vm_readv`, and QEMU lacks it. /proc/self/mem needs /proc, and under
//! QEMU has other addresses. A pipe that is kept open could be closed by the program and its
//! numbers used again, so each capture that needs one opens its own.

use std::cell::{Cell, OnceCell};
use std::ffi::c_int;

use super::call::{File, syscall};

#[derive(Default)]
pub(in crate::sys) struct CopyChannel {
    pipe: OnceCell<Option<[File; 2]>>,
    was_refused: Cell<bool>,
}

impl CopyChannel {
    /// The bytes lie within one page, so the pipe takes all of them or none.
    pub(in crate::sys) fn copy(&self, address: usize, into: &mut [u8]) -> bool {
        if !self.was_refused.get()
            && let Some([from, to]) = self.pipe.get_or_init(open_pipe)
        {
            // SAFETY: the kernel checks the address, and only reads there.
            match unsafe { syscall!(SYS_write, to.0, address, into.len()) } {
                Ok(_) if from.read(into) == into.len() => return true,
                Err(error) if error.raw_os_error() == Some(libc::EFAULT) => return false,
                _ => {}
            }
        }
        self.was_refused.set(true);
        false
    }

    pub(in crate::sys) fn was_refused(&self) -> bool {
        self.was_refused.get()
    }
}

fn open_pipe() -> Option<[File; 2]> {
    let mut ends: [c_int; 2] = [-1; 2];
    // SAFETY: the kernel writes two descriptors into `ends`.
    unsafe { syscall!(SYS_pipe2, ends.as_mut_ptr(), libc::O_CLOEXEC | libc::O_NONBLOCK) }.ok()?;
    Some(ends.map(File))
}
