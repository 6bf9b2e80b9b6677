//! Another process's memory.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, ptr::without_provenance_mut};

use barewalk_examine::modules::MapsEntry;
use barewalk_unwind::Memory;

use super::Tid;

/// `/proc/PID/mem`. It outlives the thread that it was opened for, and works where a sandbox
/// forbids `process_vm_readv`.
pub(super) struct MemoryFile {
    file: File,
    /// The file would read guard pages and devices too. Ascending.
    off_limits: Vec<Range<u64>>,
}

impl MemoryFile {
    pub(super) fn open(tid: Tid, entries: &[MapsEntry<'_>]) -> io::Result<Self> {
        let off_limits = entries.iter().filter(|entry| entry.is_guard() || entry.is_device());
        Ok(Self {
            file: File::open(format!("/proc/{tid}/mem"))?,
            off_limits: off_limits.map(|entry| entry.addresses.clone()).collect(),
        })
    }
}

impl Memory for MemoryFile {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let next = self.off_limits.get(self.off_limits.partition_point(|one| one.end <= address));
        let allowed = next.map_or(u64::MAX, |next| next.start.saturating_sub(address));
        let length = allowed.min(into.len() as u64) as usize;
        self.file.read_at(&mut into[..length], address).unwrap_or(0)
    }
}

impl Memory for &MemoryFile {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        (**self).read(address, into)
    }
}

/// `process_vm_readv`, for where there is no `/proc`.
pub(super) struct MemoryCall(pub(super) Tid);

impl Memory for MemoryCall {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let Ok(address) = usize::try_from(address) else { return 0 };
        let ours = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        let theirs = libc::iovec { iov_base: without_provenance_mut(address), iov_len: into.len() };
        // SAFETY: `ours` describes `into`, and the kernel checks the other process's addresses.
        let length = unsafe { libc::process_vm_readv(self.0, &ours, 1, &theirs, 1, 0) };
        usize::try_from(length).unwrap_or(0)
    }
}
