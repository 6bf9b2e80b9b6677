//! System calls, made directly: the C library's wrappers are cancellation points, and sanitizers
//! and other preloaded libraries put code that allocates in their place.

use std::ffi::{CStr, c_int, c_long};
use std::io;
use std::ptr::NonNull;

use super::signal::{Mask, SavedMask};

/// Seconds and nanoseconds, as the calls without "64" in their name take them.
pub(crate) type Timespec = [isize; 2];

macro_rules! syscall {
    ($number:ident $(, $argument:expr)*) => {
        $crate::sys::platform::call::checked(libc::syscall(libc::$number $(, $argument as usize)*))
    };
}
pub(crate) use syscall;

pub(crate) fn checked(result: c_long) -> io::Result<usize> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result as usize) }
}

/// Puts `errno` back when it is dropped.
pub(crate) struct KeptError(c_int);

impl KeptError {
    pub(crate) fn new() -> Self {
        // SAFETY: each thread has its `errno` from its start.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl Drop for KeptError {
    fn drop(&mut self) {
        // SAFETY: as in `new`.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

pub(crate) fn map(bytes: usize, protection: c_int) -> io::Result<NonNull<u8>> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new mapping disturbs no other.
    let start = unsafe {
        cfg_select! {
            target_pointer_width = "32" => { syscall!(SYS_mmap2, 0, bytes, protection, flags, -1isize, 0) }
            _ => { syscall!(SYS_mmap, 0, bytes, protection, flags, -1isize, 0) }
        }
    };
    NonNull::new(start? as *mut u8).ok_or(io::ErrorKind::OutOfMemory.into())
}

/// Writes without the signals that would change how the process ends, or stop it.
pub(crate) fn write(descriptor: c_int, bytes: &[u8]) -> io::Result<usize> {
    write_from(descriptor, bytes.as_ptr().expose_provenance(), bytes.len())
}

/// As [`write`], from memory that may not be there.
pub(crate) fn write_from(descriptor: c_int, address: usize, bytes: usize) -> io::Result<usize> {
    let _mask = SavedMask::adding(Mask::of(&[libc::SIGPIPE, libc::SIGXFSZ, libc::SIGTTOU]));
    loop {
        // SAFETY: the kernel checks the address, and only reads there.
        let error = match unsafe { syscall!(SYS_write, descriptor, address, bytes) } {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(count) => return Ok(count),
            Err(error) => error,
        };
        match error.raw_os_error() {
            Some(libc::EINTR) => continue,
            Some(libc::EPIPE) => Mask::of(&[libc::SIGPIPE]).discard_pending(),
            Some(libc::EFBIG) => Mask::of(&[libc::SIGXFSZ]).discard_pending(),
            _ => {}
        }
        return Err(error);
    }
}

/// Tells a file from every other that exists at the same time.
pub(crate) type Identity = (u64, u64);

pub(crate) fn status(descriptor: c_int) -> io::Result<libc::stat64> {
    // SAFETY: zeros are a valid `stat64`, which is all that the kernel writes.
    unsafe {
        let mut status: libc::stat64 = std::mem::zeroed();
        cfg_select! {
            target_pointer_width = "32" => { syscall!(SYS_fstat64, descriptor, &raw mut status)?; }
            _ => { syscall!(SYS_fstat, descriptor, &raw mut status)?; }
        }
        Ok(status)
    }
}

pub(crate) fn identity(descriptor: c_int) -> Option<Identity> {
    status(descriptor).ok().map(|status| (status.st_dev, status.st_ino))
}

/// An open file or folder.
pub(crate) struct File(pub(crate) c_int);

impl File {
    pub(crate) const CURRENT_FOLDER: &Self = &Self(libc::AT_FDCWD);

    /// What it creates is private to the user.
    pub(crate) fn open(&self, path: &CStr, flags: c_int) -> io::Result<Self> {
        let flags = flags | libc::O_CLOEXEC | libc::O_LARGEFILE | libc::O_NOCTTY;
        // SAFETY: the kernel only reads the path.
        let descriptor = unsafe { syscall!(SYS_openat, self.0, path.as_ptr(), flags, 0o600) }?;
        Ok(Self(descriptor as c_int))
    }

    pub(crate) fn to_read(path: &CStr) -> io::Result<Self> {
        Self::CURRENT_FOLDER.open(path, libc::O_RDONLY)
    }

    /// 0 at the end, or on an error.
    pub(crate) fn read(&self, into: &mut [u8]) -> usize {
        // SAFETY: the kernel writes within `into`.
        unsafe { syscall!(SYS_read, self.0, into.as_mut_ptr(), into.len()) }.unwrap_or(0)
    }

    pub(crate) fn read_at<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        // SAFETY: no memory is involved.
        unsafe { syscall!(SYS_lseek, self.0, offset, libc::SEEK_SET) }.ok()?;
        let mut bytes = [0; N];
        (self.read(&mut bytes) == N).then_some(bytes)
    }

    pub(crate) fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = bytes.get(write(self.0, bytes)?..).unwrap_or_default();
        }
        Ok(())
    }

    /// Lists a folder, leaving out symbolic links, and names that are not UTF-8.
    pub(crate) fn each_name(&self, visit: &mut dyn FnMut(&str)) -> io::Result<()> {
        const LENGTH_AT: usize = std::mem::offset_of!(libc::dirent64, d_reclen);
        const NAME_AT: usize = std::mem::offset_of!(libc::dirent64, d_name);
        const TYPE_AT: usize = std::mem::offset_of!(libc::dirent64, d_type);
        let mut buffer = [0u8; 4096];
        loop {
            // SAFETY: the kernel writes within `buffer`.
            let count =
                unsafe { syscall!(SYS_getdents64, self.0, buffer.as_mut_ptr(), buffer.len()) }?;
            if count == 0 {
                return Ok(());
            }
            let mut rest = buffer.get(..count).unwrap_or_default();
            while let Some(&[low, high]) = rest.get(LENGTH_AT..LENGTH_AT + 2)
                && let Some((entry, after)) =
                    rest.split_at_checked(u16::from_ne_bytes([low, high]).into())
                && let Some(Ok(name)) = entry.get(NAME_AT..).map(CStr::from_bytes_until_nul)
            {
                if entry.get(TYPE_AT) != Some(&libc::DT_LNK) {
                    _ = name.to_str().map(&mut *visit);
                }
                rest = after;
            }
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        _ = unsafe { syscall!(SYS_close, self.0) };
    }
}

/// Lends `text` to `action` as a C string. It must be short.
pub(crate) fn with_c_string<T>(
    text: &dyn std::fmt::Display,
    action: impl FnOnce(&CStr) -> io::Result<T>,
) -> io::Result<T> {
    let text = crate::sys::Fixed::<128>::of(&format_args!("{text}\0"));
    action(CStr::from_bytes_with_nul(text.as_bytes()).or(Err(io::ErrorKind::InvalidFilename))?)
}
