//! Running a program as its debugger, while it behaves as if it had none.

mod breakpoints;
mod command_line;
mod debuggee;
mod notice;
mod verdict;

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::io::{BorrowedHandle, OwnedHandle};
use std::time::{Duration, Instant};

use debuggee::Debuggee;
use windows_sys::Win32::Foundation::{
    DBG_CONTINUE, DBG_EXCEPTION_NOT_HANDLED, ERROR_ELEVATION_REQUIRED, ERROR_NOT_SUPPORTED,
    ERROR_SEM_TIMEOUT, HANDLE,
};
use windows_sys::Win32::System::Diagnostics::Debug::{
    CREATE_PROCESS_DEBUG_EVENT, CREATE_THREAD_DEBUG_EVENT, ContinueDebugEvent, DEBUG_EVENT,
    DebugActiveProcessStop, DebugSetProcessKillOnExit, EXCEPTION_DEBUG_EVENT,
    EXIT_PROCESS_DEBUG_EVENT, EXIT_THREAD_DEBUG_EVENT, LOAD_DLL_DEBUG_EVENT,
    OUTPUT_DEBUG_STRING_EVENT, UNLOAD_DLL_DEBUG_EVENT, WaitForDebugEvent,
};
use windows_sys::Win32::System::Threading::INFINITE;

use super::interrupts::IgnoredInterrupts;
use super::process::Process;
use super::{opened, succeeded};
use crate::Error;
use crate::snapshot::Snapshot;

type OnCrash<'a> = &'a mut dyn FnMut(Snapshot<'_>);

/// How often threads that are being held back are looked at.
const TICK_MS: u32 = 50;
/// Children that outlive the program are let go once they are quiet for a tick, or after this long.
const MAX_PARTING: Duration = Duration::from_secs(2);

pub(crate) fn run(
    program: &OsStr,
    arguments: &[OsString],
    on_crash: OnCrash<'_>,
) -> Result<i32, Error> {
    // Ctrl-C goes to the whole console, and is the program's to act on.
    let _interrupts = IgnoredInterrupts::new();
    let child =
        command_line::start(program, arguments).map_err(|cause| not_started(program, &cause))?;
    let mut session = Session { debuggees: HashMap::new(), on_crash, parting: false };
    session.watch(child.id()).map_err(|cause| Error::io("debug the program", &cause))
}

fn not_started(program: &OsStr, cause: &io::Error) -> Error {
    let program = program.display();
    if cause.kind() == io::ErrorKind::NotFound {
        return Error::ProgramNotFound(format!(
            "cannot run {program}: not found; give its path, or add its folder to PATH"
        ));
    }
    let way_out = match cause.raw_os_error().map(i32::cast_unsigned) {
        Some(ERROR_NOT_SUPPORTED) => "; a 64-bit program needs the 64-bit barewalk.exe",
        Some(ERROR_ELEVATION_REQUIRED) => "; run barewalk as an administrator",
        _ => "",
    };
    Error::ProgramNotStarted(format!("cannot run {program}: {cause}{way_out}"))
}

struct Session<'a> {
    debuggees: HashMap<u32, Debuggee>,
    on_crash: OnCrash<'a>,
    /// The program has ended, and its children are about to be let go.
    parting: bool,
}

impl Session<'_> {
    /// Returns the program's exit code.
    fn watch(&mut self, program: u32) -> io::Result<i32> {
        let status = loop {
            let holding = self
                .debuggees
                .values_mut()
                .map(Debuggee::release_overdue)
                .filter(|&held| held)
                .count();
            let event = self.answer_next(if holding > 0 { TICK_MS } else { INFINITE })?;
            if let Some(event) = event.filter(|event| event.dwProcessId == program)
                && event.dwDebugEventCode == EXIT_PROCESS_DEBUG_EVENT
            {
                // SAFETY: the event's code says which member is valid.
                break unsafe { event.u.ExitProcess.dwExitCode };
            }
        };
        self.let_children_go()?;
        Ok(status.cast_signed())
    }

    fn let_children_go(&mut self) -> io::Result<()> {
        self.parting = true;
        // SAFETY: it has no precondition. A child that has not yet run is unknown to us, and must live.
        unsafe { DebugSetProcessKillOnExit(0) };
        self.debuggees.values_mut().for_each(Debuggee::withdraw);
        // A thread may have hit a breakpoint just before it was removed.
        let start = Instant::now();
        while !self.debuggees.is_empty() && start.elapsed() < MAX_PARTING {
            if self.answer_next(TICK_MS)?.is_none()
                && !self.debuggees.values().any(Debuggee::is_stepping)
            {
                break;
            }
        }
        for (id, mut debuggee) in self.debuggees.drain() {
            debuggee.settle_postponed(self.on_crash);
            debuggee.withdraw();
            // SAFETY: any id may be tried.
            unsafe { DebugActiveProcessStop(id) };
        }
        Ok(())
    }

    fn answer_next(&mut self, patience_ms: u32) -> io::Result<Option<DEBUG_EVENT>> {
        let mut event = DEBUG_EVENT::default();
        // SAFETY: the buffer is an event.
        match succeeded(unsafe { WaitForDebugEvent(&mut event, patience_ms) }) {
            Err(cause) if cause.raw_os_error() == Some(ERROR_SEM_TIMEOUT as i32) => {
                return Ok(None);
            }
            waited => waited?,
        }
        // SAFETY: the system has just filled in the event.
        let handled = unsafe { self.follow(&event) }?;
        let answer = if handled { DBG_CONTINUE } else { DBG_EXCEPTION_NOT_HANDLED };
        // SAFETY: the ids are the event's. It fails only if the process has been killed meanwhile.
        unsafe { ContinueDebugEvent(event.dwProcessId, event.dwThreadId, answer) };
        Ok(Some(event))
    }

    /// Returns false for an exception that is the program's to handle.
    ///
    /// # Safety
    /// The event is the system's, and has not been continued.
    unsafe fn follow(&mut self, event: &DEBUG_EVENT) -> io::Result<bool> {
        let (pid, thread) = (event.dwProcessId, event.dwThreadId);
        // SAFETY: the event's code says which member is valid. Its file handles are ours to close,
        // while those of processes and threads stay the system's.
        unsafe {
            let copy = |handle: HANDLE| -> io::Result<OwnedHandle> {
                BorrowedHandle::borrow_raw(handle).try_clone_to_owned()
            };
            if event.dwDebugEventCode == CREATE_PROCESS_DEBUG_EVENT {
                let created = event.u.CreateProcessInfo;
                drop(opened(created.hFile));
                let mut debuggee = Debuggee::new(Process::new(pid, copy(created.hProcess)?));
                debuggee.thread_started(
                    thread,
                    copy(created.hThread)?,
                    created.lpThreadLocalBase.addr() as u64,
                );
                if self.parting {
                    debuggee.withdraw();
                }
                self.debuggees.insert(pid, debuggee);
            }
            let Some(debuggee) = self.debuggees.get_mut(&pid) else {
                return Ok(event.dwDebugEventCode != EXCEPTION_DEBUG_EVENT);
            };
            match event.dwDebugEventCode {
                CREATE_THREAD_DEBUG_EVENT => debuggee.thread_started(
                    thread,
                    copy(event.u.CreateThread.hThread)?,
                    event.u.CreateThread.lpThreadLocalBase.addr() as u64,
                ),
                EXIT_THREAD_DEBUG_EVENT => debuggee.thread_ended(thread),
                LOAD_DLL_DEBUG_EVENT => {
                    drop(opened(event.u.LoadDll.hFile));
                    debuggee.module_loaded(event.u.LoadDll.lpBaseOfDll.addr() as u64);
                }
                UNLOAD_DLL_DEBUG_EVENT => {
                    debuggee.module_unloaded(event.u.UnloadDll.lpBaseOfDll.addr() as u64)
                }
                EXCEPTION_DEBUG_EVENT => {
                    return Ok(debuggee.exception(thread, &event.u.Exception, self.on_crash));
                }
                OUTPUT_DEBUG_STRING_EVENT => {
                    let text = event.u.DebugString.lpDebugStringData;
                    debuggee.debug_string_written(thread, text.addr() as u64);
                }
                EXIT_PROCESS_DEBUG_EVENT => {
                    debuggee.settle_postponed(self.on_crash);
                    self.debuggees.remove(&pid);
                }
                _ => {}
            }
        }
        Ok(true)
    }
}
