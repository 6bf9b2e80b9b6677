//! The files of the report folder.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use barewalk_report::folder::UNPRIVILEGED;

use super::call::{self, File, syscall, with_c_string};
use super::unprivileged::{self, Held};
use crate::sys::arena::lossy;

const PATH_BYTES: usize = libc::PATH_MAX as usize;

/// It is opened by its path each time: the program could close a descriptor, and reuse its number.
#[derive(Clone)]
pub(crate) struct Folder {
    path: [u8; PATH_BYTES],
    held: Option<Held>,
    /// Whether this stands for the `held` folder within the one at `path`.
    is_unprivileged: bool,
}

impl Folder {
    pub(crate) fn new(path: &Path) -> io::Result<Self> {
        let (given, mut bytes) = (path.as_os_str().as_bytes(), [0; PATH_BYTES]);
        if given.len() >= PATH_BYTES || given.contains(&0) {
            let problem = "the report folder's path is too long or holds a NUL";
            return Err(io::Error::new(io::ErrorKind::InvalidFilename, problem));
        }
        bytes[..given.len()].copy_from_slice(given);
        Ok(Self { path: bytes, held: None, is_unprivileged: false })
    }

    fn c_path(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.path).unwrap_or_default()
    }

    pub(crate) fn path(&self) -> PathBuf {
        OsStr::from_bytes(self.c_path().to_bytes()).into()
    }

    fn open(&self, flags: i32) -> io::Result<File> {
        match self.held.filter(|_| self.is_unprivileged) {
            Some(held) => held.open(flags),
            None => File::CURRENT_FOLDER.open(self.c_path(), libc::O_DIRECTORY | flags),
        }
    }

    /// Whether root would make it in a place that is everyone's or another user's. It is then left for the crash, by
    /// when the program may be running as one of them, who could not enter root's folder.
    pub(crate) fn is_for_another_user(&self) -> bool {
        let mut start = self.path;
        let mut ends = (0..self.c_path().count_bytes()).rev().filter(|&end| self.path[end] == b'/');
        let mut parent = || {
            ends.find_map(|end| {
                start[(end + 1) % PATH_BYTES] = 0;
                let path = CStr::from_bytes_until_nul(&start).ok()?;
                call::status(File::CURRENT_FOLDER.open(path, libc::O_PATH).ok()?.0).ok()
            })
        };
        unprivileged::is_root()
            && self.open(libc::O_PATH).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
            && parent().is_some_and(|it| it.st_uid != 0 || it.st_mode & libc::S_IWOTH != 0)
    }

    /// Runs at install.
    pub(crate) fn hold_unprivileged(&mut self) {
        self.held = self.open(libc::O_PATH).ok().and_then(|folder| Held::within(&folder));
    }

    pub(crate) fn unprivileged(&self) -> Option<Self> {
        self.held.filter(Held::is_open).map(|_| Self { is_unprivileged: true, ..*self })
    }

    pub(crate) fn make(&self) -> io::Result<()> {
        if self.open(libc::O_PATH).is_ok() {
            return Ok(());
        }
        let (mut start, mut outcome) = ([0; PATH_BYTES], Ok(()));
        for (place, &byte) in self.c_path().to_bytes_with_nul().iter().enumerate() {
            if place > 0 && matches!(byte, b'/' | 0) {
                // SAFETY: the kernel only reads the path, which the zeros after it end.
                let made = unsafe { syscall!(SYS_mkdirat, libc::AT_FDCWD, start.as_ptr(), 0o700) };
                if let Some(error) =
                    made.err().filter(|error| error.raw_os_error() != Some(libc::EEXIST))
                {
                    outcome = outcome.and(Err(error));
                }
            }
            start[place % PATH_BYTES] = byte;
        }
        self.open(libc::O_PATH).map(drop).or_else(|error| outcome.and(Err(error)))
    }

    pub(crate) fn create(&self, name: &str) -> io::Result<File> {
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL;
        with_c_string(&name, |name| self.open(libc::O_PATH)?.open(name, flags))
    }

    pub(crate) fn publish(&self, file: File, from: &str, to: &str) -> io::Result<()> {
        drop(file);
        let folder = self.open(libc::O_PATH)?;
        let rename = |from: &CStr, to: &CStr| {
            let (at, from, to) = (folder.0, from.as_ptr(), to.as_ptr());
            let unless_taken = |error: io::Error| match error.kind() {
                io::ErrorKind::AlreadyExists => Err(error),
                _ => Ok(()),
            };
            // SAFETY: the kernel only reads the names.
            unsafe {
                let Err(error) = syscall!(SYS_renameat2, at, from, at, to, libc::RENAME_NOREPLACE)
                else {
                    return Ok(0);
                };
                unless_taken(error)?;
                // NFS has no such rename, but a link does not replace either.
                let Err(error) = syscall!(SYS_linkat, at, from, at, to, 0) else {
                    return syscall!(SYS_unlinkat, at, from, 0);
                };
                unless_taken(error)?;
                // Many FUSE mounts have neither. The kernel has just found the name free.
                syscall!(SYS_renameat2, at, from, at, to, 0)
            }
        };
        with_c_string(&from, |from| with_c_string(&to, |to| rename(from, to))).map(drop)
    }

    pub(crate) fn remove(&self, name: &str) -> io::Result<()> {
        let folder = self.open(libc::O_PATH)?;
        // SAFETY: the kernel only reads the name.
        with_c_string(&name, |name| unsafe { syscall!(SYS_unlinkat, folder.0, name.as_ptr(), 0) })
            .map(drop)
    }

    /// Fills as much of `head` as the file has, and returns the file's size.
    pub(crate) fn read_head(&self, name: &str, head: &mut [u8]) -> io::Result<u64> {
        let flags = libc::O_RDONLY | libc::O_NONBLOCK | libc::O_NOFOLLOW;
        let file = with_c_string(&name, |name| self.open(libc::O_PATH)?.open(name, flags))?;
        file.read(head);
        Ok(call::status(file.0)?.st_size as u64)
    }

    /// For a path that is that of a regular file: gives `sink` its last `bytes`.
    pub(crate) fn read_end(&self, bytes: u32, sink: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        // Merely opening a pipe or a device has effects.
        let status = call::status(File::CURRENT_FOLDER.open(self.c_path(), libc::O_PATH)?.0)?;
        if status.st_mode & libc::S_IFMT != libc::S_IFREG {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        if bytes == 0 {
            return Ok(());
        }
        let file = File::CURRENT_FOLDER.open(self.c_path(), libc::O_RDONLY | libc::O_NONBLOCK)?;
        let (mut left, mut piece) = (status.st_size.min(bytes.into()) as usize, [0; 1024]);
        // SAFETY: no memory is involved. Beyond 2 GB a 32-bit kernel gives an error, but still moves.
        _ = unsafe { syscall!(SYS_lseek, file.0, left.wrapping_neg(), libc::SEEK_END) };
        while let count @ 1.. = file.read(&mut piece[..left.min(1024)]) {
            sink(piece.get(..count).unwrap_or_default());
            left = left.saturating_sub(count);
        }
        Ok(())
    }

    pub(crate) fn each_name(&self, visit: &mut dyn FnMut(&str)) -> io::Result<()> {
        self.open(libc::O_RDONLY)?.each_name(visit)
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        lossy(self.c_path().to_bytes()).fmt(out)?;
        if self.is_unprivileged { write!(out, "/{UNPRIVILEGED}") } else { Ok(()) }
    }
}
