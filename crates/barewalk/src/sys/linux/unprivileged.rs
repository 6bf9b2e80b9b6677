//! A folder for reports that a process can still write in after it has given up root.
//!
//! The kernel checks a folder's rights at each `openat`, so holding the report folder open would not
//! help. This one is open to all, but lies within a private one. So only a process that holds its
//! descriptor can reach it.

use std::ffi::{CStr, c_int};
use std::io;
use std::mem::ManuallyDrop;
use std::sync::{Mutex, PoisonError};

use barewalk_report::folder::UNPRIVILEGED;

use super::call::{self, File, Identity, syscall, with_c_string};

/// Above the numbers that programs and shell scripts count on, and within the kernel's first table.
const LOWEST_DESCRIPTOR: c_int = 48;

/// That of the latest install.
static LATEST: Mutex<Option<Held>> = Mutex::new(None);

#[derive(Clone, Copy)]
pub(super) struct Held {
    descriptor: c_int,
    identity: Identity,
}

impl Held {
    /// Runs at install. `None` unless the process is root, and only root can write in `folder`.
    pub(super) fn within(folder: &File) -> Option<Self> {
        let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
        drop(latest.take().filter(Self::is_open).map(|held| File(held.descriptor)));
        let is_roots = |folder: &File, others: libc::mode_t| {
            call::status(folder.0).is_ok_and(|it| it.st_uid == 0 && it.st_mode & others == 0)
        };
        (is_root() && is_roots(folder, libc::S_IWOTH)).then_some(())?;
        let (outer, inner) = UNPRIVILEGED.split_once('/')?;
        let outer = with_c_string(&outer, |name| made_in(folder, name)).ok();
        let outer = outer.filter(|outer| is_roots(outer, libc::S_IRWXG | libc::S_IRWXO))?;
        let inner = with_c_string(&inner, |name| made_in(&outer, name)).ok()?;
        // SAFETY: no memory is involved.
        let descriptor = unsafe {
            syscall!(SYS_fchmod, inner.0, 0o777).ok()?;
            syscall!(SYS_fcntl, inner.0, libc::F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR).ok()?
        };
        *latest =
            Some(Self { descriptor: descriptor as c_int, identity: call::identity(inner.0)? });
        *latest
    }

    /// The program may have closed it, and given its number to another file.
    pub(super) fn is_open(&self) -> bool {
        call::identity(self.descriptor) == Some(self.identity)
    }

    pub(super) fn open(&self, flags: c_int) -> io::Result<File> {
        if !self.is_open() {
            return Err(io::ErrorKind::NotFound.into());
        }
        ManuallyDrop::new(File(self.descriptor)).open(c".", libc::O_DIRECTORY | flags)
    }
}

pub(super) fn is_root() -> bool {
    // SAFETY: the call has no arguments.
    unsafe { libc::geteuid() == 0 }
}

fn made_in(folder: &File, name: &CStr) -> io::Result<File> {
    // SAFETY: the kernel only reads the name.
    _ = unsafe { syscall!(SYS_mkdirat, folder.0, name.as_ptr(), 0o700) };
    folder.open(name, libc::O_RDONLY | libc::O_DIRECTORY | libc::O_NOFOLLOW)
}
