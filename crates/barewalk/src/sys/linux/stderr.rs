//! Standard error, which may be closed, full, or by now some other file.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::{env, io};

use super::call::{self, Timespec, syscall};
use super::trusts_environment;

/// A reader that takes nothing from a full pipe for this long is taken to be gone.
const PATIENCE: Timespec = [1, 0];
/// A descriptor that does not block may refuse a write just after it was found to have room.
const MAX_REFUSALS: usize = 1000;

/// Descriptor 2 was closed at install, so whatever has that number now is the program's data.
static WAS_CLOSED: AtomicBool = AtomicBool::new(false);
/// The device and inode of descriptor 2 at install.
static IDENTITY: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
/// The last wait for room was in vain, so the next one is not worth its time.
static IS_STALLED: AtomicBool = AtomicBool::new(false);

/// Runs at install.
pub(crate) fn prepare() {
    WAS_CLOSED.store(descriptor_flags().is_err(), Relaxed);
    let (device, inode) = call::identity(libc::STDERR_FILENO).unwrap_or_default();
    IDENTITY[0].store(device, Relaxed);
    IDENTITY[1].store(inode, Relaxed);
}

/// Runs at install. Daemons, and Rust's runtime, put /dev/null in place of a closed stderr.
pub(crate) fn folder_for_lack_of_stderr() -> Option<PathBuf> {
    let lacking = call::status(libc::STDERR_FILENO).map_or(true, |status| {
        (status.st_mode & libc::S_IFMT, status.st_rdev) == (libc::S_IFCHR, libc::makedev(1, 3))
    });
    if !lacking || !trusts_environment() {
        return None;
    }
    users_report_folder(&env::current_exe().ok().or_else(|| Some(env::args_os().next()?.into()))?)
}

/// Where a program's reports go if it has named no folder.
pub fn users_report_folder(program: &std::path::Path) -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state =
        absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")))?;
    Some(state.join("barewalk").join(program.file_name()?))
}

fn descriptor_flags() -> io::Result<usize> {
    // SAFETY: no memory is involved.
    unsafe { syscall!(SYS_fcntl, libc::STDERR_FILENO, libc::F_GETFD) }
}

/// Whether descriptor 2 is a file of the program's that took the number when that was free. Such
/// files close on exec. Some runtimes mark the real stderr so too, but it is still the same file.
fn is_programs_data() -> bool {
    let at_install = (IDENTITY[0].load(Relaxed), IDENTITY[1].load(Relaxed));
    WAS_CLOSED.load(Relaxed)
        || descriptor_flags().is_ok_and(|flags| flags != 0)
            && call::identity(libc::STDERR_FILENO) != Some(at_install)
}

pub(crate) fn write_stderr(mut bytes: &[u8]) -> io::Result<()> {
    if is_programs_data() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let mut refusals = 0;
    while !bytes.is_empty() {
        await_room()?;
        match call::write(libc::STDERR_FILENO, bytes.get(..libc::PIPE_BUF).unwrap_or(bytes)) {
            Ok(count) => bytes = bytes.get(count..).unwrap_or_default(),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && refusals < MAX_REFUSALS => {
                refusals += 1;
                super::pause();
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn await_room() -> io::Result<()> {
    let mut wanted = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
    let mut patience = if IS_STALLED.load(Relaxed) { [0, 0] } else { PATIENCE };
    // SAFETY: the kernel writes only to these two locals.
    let ready = unsafe { syscall!(SYS_ppoll, &raw mut wanted, 1, &raw mut patience, 0, 0) };
    let is_stalled = matches!(ready, Ok(0));
    IS_STALLED.store(is_stalled, Relaxed);
    if is_stalled { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
}
