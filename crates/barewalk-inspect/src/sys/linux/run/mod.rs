//! Runs a program under ptrace.
//!
//! This process becomes the program, and a detached process traces it. So the program has the id,
//! the parent, the terminal, the signals and the ending that it would have had alone, and nothing
//! needs to be relayed.

mod crash;
mod events;
mod inherited;
mod init;
mod origin;
mod resumptions;
mod tracer;

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read, Write},
    os::{
        fd::AsRawFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    process::Command,
};

use super::signals;
use super::{Tid, ptrace::Tracee, refusal};
use crate::{Error, snapshot::Snapshot};

/// Returns only on failure, or in a container's first process.
pub(crate) fn run(
    program: &OsStr,
    arguments: &[OsString],
    on_crash: &mut dyn FnMut(Snapshot<'_>),
    on_end: &dyn Fn(),
) -> Result<i32, Error> {
    let failed = |cause| Error::io("start the tracer", &cause);
    if let Some(status) = init::stand_in().map_err(failed)? {
        return Ok(status);
    }
    let own = std::process::id() as Tid;
    if let Some(cause) = start_tracer(own, on_crash, on_end).map_err(failed)? {
        return Err(Error::Denied(format!(
            "cannot trace the program: {}. The preload library needs no tracing: \
             LD_PRELOAD=libbarewalk_preload.so {}",
            refusal::explain(own, &cause),
            program.display()
        )));
    }
    let mut command = Command::new(program);
    // SAFETY: `exec` does not fork, so the closure runs in an ordinary process.
    unsafe { command.pre_exec(inherited::restore) };
    Err(not_started(program, &command.args(arguments).exec()))
}

fn not_started(program: &OsStr, cause: &io::Error) -> Error {
    let (name, is_path) = (program.display(), program.as_encoded_bytes().contains(&b'/'));
    match cause.kind() {
        io::ErrorKind::NotFound if !is_path => Error::ProgramNotFound(format!(
            "cannot run {name}: not found in PATH; for a file in this folder, write ./{name}"
        )),
        io::ErrorKind::NotFound if Path::new(program).exists() => Error::ProgramNotStarted(
            format!("cannot run {name}: its interpreter or dynamic loader is not installed"),
        ),
        io::ErrorKind::NotFound => {
            Error::ProgramNotFound(format!("cannot run {name}: no such file; check its path"))
        }
        io::ErrorKind::PermissionDenied => Error::ProgramNotStarted(format!(
            "cannot run {name}: permission denied; it must be an executable file (chmod +x)"
        )),
        _ => Error::ProgramNotStarted(format!("cannot run {name}: {cause}")),
    }
}

/// Returns the reason if the system refused to let it trace us.
fn start_tracer(
    program: Tid,
    on_crash: &mut dyn FnMut(Snapshot<'_>),
    on_end: &dyn Fn(),
) -> io::Result<Option<io::Error>> {
    let (ours, theirs) = UnixStream::pair()?;
    let had_sigchld = signals::is_pending(libc::SIGCHLD);
    let middle = fork()?;
    if middle == 0 {
        drop(ours);
        // Forked twice, it is no child that the program could wait for. In a session of its own,
        // it gets no Ctrl-C or Ctrl-Z.
        // SAFETY: the call has no arguments.
        unsafe { libc::setsid() };
        if matches!(fork(), Ok(0)) {
            drop(catch_unwind(AssertUnwindSafe(|| trace(program, theirs, on_crash, on_end))));
        }
        // SAFETY: this copy of the process must not return into the caller's code.
        unsafe { libc::_exit(0) };
    }
    drop(theirs);
    let tracer = receive(&ours)?;
    // SAFETY: the calls take numbers, and a null status. Without Yama the first fails harmlessly.
    unsafe {
        libc::prctl(libc::PR_SET_PTRACER, tracer as libc::c_ulong);
        libc::waitpid(middle, std::ptr::null_mut(), 0);
    }
    if !had_sigchld {
        // If it is blocked it outlives `exec`, and tells the program of a child that it never had.
        signals::discard_pending(libc::SIGCHLD);
    }
    send(&ours, 0)?;
    // A sandbox may kill whoever calls ptrace.
    let errno = receive(&ours).unwrap_or(libc::EPERM);
    Ok((errno != 0).then(|| io::Error::from_raw_os_error(errno)))
}

fn trace(
    program: Tid,
    channel: UnixStream,
    on_crash: &mut dyn FnMut(Snapshot<'_>),
    on_end: &dyn Fn(),
) -> io::Result<()> {
    send(&channel, std::process::id() as i32)?;
    receive(&channel)?;
    let seized = Tracee::seize(program, tracer::OPTIONS);
    send(&channel, seized.as_ref().err().and_then(io::Error::raw_os_error).unwrap_or(0))?;
    drop(channel);
    release_descriptors();
    tracer::watch(seized?, on_crash);
    on_end();
    Ok(())
}

/// A pipe that the program closes must reach its end, so the tracer keeps stderr alone.
fn release_descriptors() {
    const MAX_DESCRIPTORS_CLOSED_SINGLY: i32 = 4096;
    // SAFETY: nothing that this process goes on to use owns any of these descriptors.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0) == -1 {
            (3..MAX_DESCRIPTORS_CLOSED_SINGLY).for_each(|descriptor| _ = libc::close(descriptor));
        }
        if let Ok(nothing) = File::open("/dev/null").or_else(|_| File::open("/")) {
            libc::dup2(nothing.as_raw_fd(), libc::STDIN_FILENO);
            libc::dup2(nothing.as_raw_fd(), libc::STDOUT_FILENO);
        }
    }
}

fn fork() -> io::Result<Tid> {
    // SAFETY: the C library leaves its allocator usable in the child, and `Inspector::run` asks
    // for a process with one thread, so no other lock is held.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        child => Ok(child),
    }
}

fn send(mut channel: &UnixStream, value: i32) -> io::Result<()> {
    channel.write_all(&value.to_ne_bytes())
}

fn receive(mut channel: &UnixStream) -> io::Result<i32> {
    let mut bytes = [0; 4];
    channel.read_exact(&mut bytes).map(|()| i32::from_ne_bytes(bytes))
}
