//! What kind of socket another process has open, and its timeouts.

use std::{
    ffi::CString,
    fs::Metadata,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::fs::FileTypeExt,
    },
    time::Duration,
};

use super::{
    Tid,
    proc::{self, Status},
};

pub(super) fn is(file: &Metadata) -> bool {
    file.file_type().is_socket()
}

/// Before Linux 5.15, a Unix socket's name does not tell its type, and this is `false`.
pub(super) fn is_stream(tid: Tid, descriptor: i32) -> bool {
    let name = protocol(tid, descriptor);
    [&b"TCP"[..], b"MPTCP", b"UNIX-STREAM"].iter().any(|stream| name.starts_with(stream))
}

pub(super) fn is_unix(tid: Tid, descriptor: i32) -> bool {
    protocol(tid, descriptor).starts_with(b"UNIX")
}

fn protocol(tid: Tid, descriptor: i32) -> [u8; 32] {
    let path = CString::new(format!("/proc/{tid}/fd/{descriptor}")).unwrap_or_default();
    let (attribute, mut name) = (c"system.sockprotoname", [0u8; 32]);
    // SAFETY: both names are C strings, and the kernel writes within `name`.
    unsafe {
        libc::getxattr(path.as_ptr(), attribute.as_ptr(), name.as_mut_ptr().cast(), name.len())
    };
    name
}

/// `None` also before Linux 5.6, and where a sandbox forbids the question.
pub(super) fn timeout(tid: Tid, descriptor: i32, option: i32) -> Option<Duration> {
    proc::open_file(tid, descriptor).filter(is)?;
    let pid = Status::of(tid)?.id("Tgid")?;
    // SAFETY: each descriptor is new, and so ours. Zeros are a valid time, and `bytes` is its size.
    unsafe {
        let owned = |result: libc::c_long| (result >= 0).then(|| OwnedFd::from_raw_fd(result as _));
        let process = owned(libc::syscall(libc::SYS_pidfd_open, pid, 0))?;
        let socket =
            owned(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), descriptor, 0))?;
        let mut time: libc::timeval = std::mem::zeroed();
        let mut bytes = size_of_val(&time) as libc::socklen_t;
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            option,
            (&raw mut time).cast(),
            &mut bytes,
        );
        let length =
            Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64);
        (!length.is_zero()).then_some(length)
    }
}
