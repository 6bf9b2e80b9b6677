//! Stop, copy, resume.

use std::os::windows::io::AsRawHandle;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use barewalk_unwind::Registers;
use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_INVALID_PARAMETER};
use windows_sys::Win32::Storage::FileSystem::SYNCHRONIZE;
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::Threading::{
    GetProcessIdOfThread, OpenProcess, OpenThread, PROCESS_QUERY_INFORMATION,
    PROCESS_SUSPEND_RESUME, PROCESS_VM_READ, PROCESS_VM_WRITE, THREAD_GET_CONTEXT,
    THREAD_QUERY_INFORMATION, THREAD_SUSPEND_RESUME,
};

use super::freeze::Frozen;
use super::process::{OWN_ARCH, Process};
use super::thread::Thread;
use super::{opened, under_wine};
use crate::snapshot::{SavedThread, Snapshot};
use crate::walks::Walks;
use crate::{Error, Inspection};

/// A thread that is stuck in a driver gives no registers until it comes out.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_STUCK_THREADS: usize = 3;

pub(crate) fn sample<'a>(
    pid: u32,
    _overlaps: bool,
    walks: &dyn Fn() -> Walks<'a>,
) -> Result<Inspection, Error> {
    let (snapshot, longest_pause) = snapshot(pid)?;
    Ok(Inspection { longest_pause, ..walks().finish(snapshot, None) })
}

pub(crate) fn profile<'a>(
    _pid: u32,
    _length: Duration,
    _walks: &dyn Fn() -> Walks<'a>,
    _deliver: &mut dyn FnMut(Inspection),
) -> Result<(), Error> {
    Err(Error::Unsupported("sampling needs Linux, which tells which threads are running".into()))
}

fn snapshot(pid: u32) -> Result<(Snapshot<'static>, Duration), Error> {
    let process = open(pid)?;
    let (threads, refused) =
        threads_of(&process).map_err(|cause| Error::io("list the threads", &cause))?;
    let mut snapshot = process.snapshot();

    let start = Instant::now();
    let frozen = Frozen::new(&process, &threads);
    let mut registers = registers_of(&threads);
    for (thread, registers) in threads.iter().zip(&mut registers) {
        registers.take_if(|_| !frozen.holds(thread.id));
        snapshot.saved.extend(registers.and_then(|registers| process.copy_stack(registers.sp()?)));
    }
    drop(frozen);
    let pause = start.elapsed();

    let alive = threads
        .iter()
        .zip(registers)
        .filter(|(thread, registers)| registers.is_some() || !thread.has_ended());
    snapshot.threads = alive
        .map(|(thread, registers)| SavedThread {
            id: thread.id.into(),
            name: thread.name(),
            registers,
        })
        .chain(refused.into_iter().map(|id| SavedThread {
            id: id.into(),
            name: None,
            registers: None,
        }))
        .collect();
    if snapshot.threads.is_empty() {
        return Err(Error::NotFound(format!("process {pid} has ended")));
    }
    Ok((snapshot, pause))
}

fn open(pid: u32) -> Result<Process, Error> {
    if pid == std::process::id() {
        return Err(Error::Unsupported(format!("process {pid} is barewalk itself")));
    }
    _ = super::privilege::enable_debugging();
    // Nothing is written, but Wine attaches a debug object only with the right to.
    let for_wine = if under_wine() { PROCESS_VM_WRITE } else { 0 };
    let access = PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | PROCESS_SUSPEND_RESUME | for_wine;
    // SAFETY: any id may be tried.
    let handle = unsafe { opened(OpenProcess(access, 0, pid)) }.map_err(|cause| {
        match cause.raw_os_error().map(i32::cast_unsigned) {
            Some(ERROR_INVALID_PARAMETER) => Error::NotFound(format!("there is no process {pid}")),
            Some(ERROR_ACCESS_DENIED) => Error::Denied(format!(
                "access to process {pid} is denied; run barewalk as its user, or as an administrator"
            )),
            _ => Error::io(format_args!("open process {pid}"), &cause),
        }
    })?;
    let process = Process::new(pid, handle);
    if process.arch.word_bytes() > OWN_ARCH.word_bytes() {
        return Err(Error::Unsupported(format!(
            "process {pid} is 64-bit; use the 64-bit barewalk.exe"
        )));
    }
    Ok(process)
}

/// The threads that could be opened, and the ids of those that we are not allowed to.
fn threads_of(process: &Process) -> io::Result<(Vec<Arc<Thread>>, Vec<u32>)> {
    let (mut threads, mut refused) = (Vec::new(), Vec::new());
    // Each call may lower the size, and fill in no more than that.
    let blank = THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..Default::default() };
    let mut entry = blank;
    let access =
        THREAD_GET_CONTEXT | THREAD_QUERY_INFORMATION | THREAD_SUSPEND_RESUME | SYNCHRONIZE;
    // SAFETY: the entry has its size set, and each handle is used while it is open.
    unsafe {
        let list = opened(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0))?;
        let mut more = Thread32First(list.as_raw_handle(), &mut entry);
        while more != 0 {
            let id = entry.th32ThreadID;
            match (entry.th32OwnerProcessID == process.id)
                .then(|| opened(OpenThread(access, 0, id)))
            {
                // An id that has been freed may be another process's by now.
                Some(Ok(handle)) if GetProcessIdOfThread(handle.as_raw_handle()) == process.id => {
                    threads.push(Arc::new(Thread::new(id, process.arch, handle)));
                }
                Some(Err(cause)) if cause.kind() == io::ErrorKind::PermissionDenied => {
                    refused.push(id)
                }
                _ => {}
            }
            entry = blank;
            more = Thread32Next(list.as_raw_handle(), &mut entry);
        }
    }
    Ok((threads, refused))
}

/// Asks on a thread of our own, which is left behind if it gets no answer.
fn registers_of(threads: &[Arc<Thread>]) -> Vec<Option<Registers>> {
    let mut all = Vec::with_capacity(threads.len());
    for _ in 0..MAX_STUCK_THREADS {
        let (rest, (sender, answers)) = (threads[all.len()..].to_vec(), mpsc::channel());
        let asker = thread::spawn(move || {
            rest.iter().try_for_each(|thread| sender.send(thread.registers()).map_err(drop))
        });
        all.extend(std::iter::from_fn(|| answers.recv_timeout(PATIENCE).ok()));
        if all.len() == threads.len() {
            // Wine can hang a process that exits while one of its threads is ending.
            drop(asker.join());
            break;
        }
        if all.len() + 1 == threads.len() {
            break;
        }
        all.push(None);
    }
    all.resize(threads.len(), None);
    all
}
