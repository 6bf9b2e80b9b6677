//! Has the kernel copy this process's memory, through a pipe.
//!
//! Sandboxes kill for `process_vm_readv`, and QEMU lacks it. /proc/self/mem needs /proc, and under
//! QEMU has other addresses. A pipe that is kept open could be closed by the program and its
//! numbers used again, so each capture that needs one opens its own.

use std::cell::{Cell, OnceCell};
use std::ffi::c_int;

use super::call::{File, syscall, write_from};
use crate::sys::copier::BLOCK_BYTES;

#[derive(Default)]
pub(in crate::sys) struct CopyChannel {
    pipe: OnceCell<Option<[File; 2]>>,
    was_refused: Cell<bool>,
}

impl CopyChannel {
    /// The bytes lie within one page, so the pipe takes all of them or none.
    pub(in crate::sys) fn copy(&self, address: usize, into: &mut [u8; BLOCK_BYTES]) -> bool {
        if !self.was_refused.get()
            && let Some([from, to]) = self.pipe.get_or_init(open_pipe)
        {
            // One byte more shows whether the program has written to the pipe too.
            let mut bytes = [0; BLOCK_BYTES + 1];
            match write_from(to.0, address, BLOCK_BYTES) {
                Ok(BLOCK_BYTES) if from.read(&mut bytes) == BLOCK_BYTES => {
                    into.copy_from_slice(&bytes[..BLOCK_BYTES]);
                    return true;
                }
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
    let [from, to] = ends.map(above_standard);
    Some([from?, to?])
}

/// A program that has closed a standard descriptor may still print to it, or `dup2` onto it.
#[inline(never)]
fn above_standard(end: c_int) -> Option<File> {
    if end > libc::STDERR_FILENO {
        return Some(File(end));
    }
    // SAFETY: neither command that is given below involves memory.
    let control =
        |command: c_int| unsafe { syscall!(SYS_fcntl, end, command, libc::STDERR_FILENO + 1) };
    let moved = control(libc::F_DUPFD_CLOEXEC).ok().map(|moved| File(moved as c_int));
    // `dup2` clears the flag, and `close` fails the call. The number is then the program's, and `moved` may be its file.
    if !matches!(control(libc::F_GETFD), Ok(1..)) {
        return None;
    }
    drop(File(end));
    moved
}
