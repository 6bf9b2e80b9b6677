//! Frees file descriptors for a report in a process that has used them all.

use std::ffi::c_int;

use super::call::{File, syscall};

/// A report has at most this many files open at once.
const DESCRIPTORS_NEEDED: usize = 3;

/// The limit on open files as it was before a report raised it.
pub(crate) struct DescriptorLimit([u64; 2]);

impl DescriptorLimit {
    pub(crate) fn make_room(dying: bool) -> Option<Self> {
        if Self::has_room() {
            return None;
        }
        let mut limit = [0; 2];
        // SAFETY: the kernel writes one soft and one hard limit.
        unsafe { syscall!(SYS_prlimit64, 0, libc::RLIMIT_NOFILE, 0, &raw mut limit) }.ok()?;
        // A process that goes on may give another thread's new descriptor to `select`.
        let keeps_low = !dying && limit[0] <= libc::FD_SETSIZE as u64;
        let raised = if keeps_low { limit[1].min(libc::FD_SETSIZE as u64) } else { limit[1] };
        Self::set([raised, limit[1]]);
        if dying && !Self::has_room() {
            // In a table of this thread's own where the kernel can (5.9), so that no other thread
            // writes its data to a number that has become our file.
            let (first, last) = (3, 2 + DESCRIPTORS_NEEDED);
            // SAFETY: no memory is involved, and the process is about to end.
            if unsafe { syscall!(SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE) }.is_err()
            {
                (first..=last).for_each(|descriptor| drop(File(descriptor as c_int)));
            }
        }
        Some(Self(limit))
    }

    fn has_room() -> bool {
        let opened =
            [(); DESCRIPTORS_NEEDED].map(|()| File::CURRENT_FOLDER.open(c"/", libc::O_PATH));
        let mut errors = opened.iter().filter_map(|file| file.as_ref().err()?.raw_os_error());
        !errors.any(|error| error == libc::EMFILE)
    }

    fn set(limit: [u64; 2]) {
        // SAFETY: the kernel only reads the limits.
        _ = unsafe { syscall!(SYS_prlimit64, 0, libc::RLIMIT_NOFILE, &raw const limit, 0) };
    }
}

impl Drop for DescriptorLimit {
    fn drop(&mut self) {
        Self::set(self.0);
    }
}
