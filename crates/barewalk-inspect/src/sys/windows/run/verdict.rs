//! One report for each crash, though it may be seen several times, and on several threads.

use std::ffi::CString;
use std::os::windows::io::AsRawHandle;
use std::time::{Duration, Instant};

use barewalk_unwind::Registers;
use windows_sys::Win32::Foundation::WAIT_OBJECT_0;
use windows_sys::Win32::Storage::FileSystem::SYNCHRONIZE;
use windows_sys::Win32::System::Threading::{OpenEventA, WaitForSingleObject};

use super::opened;

/// How long the program's own handlers get to end the process before other threads go on.
const HANDLER_TIME: Duration = Duration::from_secs(2);
/// An abort this soon after the same thread's report is how its handler ends the process.
const SAME_CRASH: Duration = Duration::from_secs(30);

/// Where a crash was seen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// On its way to the program's handlers, barewalk's among them if it is linked in.
    BeforeHandlers,
    /// No handler can be called, since there is no stack for one.
    Undeliverable,
    /// The process is about to end.
    Fatal,
}

/// The latest report on one process.
pub(super) struct Verdict {
    pid: u32,
    last: Option<Reported>,
}

struct Reported {
    thread: u32,
    sp: Option<u64>,
    pc: u64,
    time: Instant,
}

impl Verdict {
    pub(super) fn new(pid: u32) -> Self {
        Self { pid, last: None }
    }

    /// Whether another thread has just crashed, so that this one should wait for the end.
    pub(super) fn should_hold(&self, thread: u32) -> bool {
        self.last
            .as_ref()
            .is_some_and(|last| last.thread != thread && last.time.elapsed() < HANDLER_TIME)
    }

    /// `is_sequel` is for what follows from an earlier crash where there was one, as an abort does.
    pub(super) fn is_new(
        &self,
        thread: u32,
        registers: &Registers,
        stage: Stage,
        is_sequel: bool,
    ) -> bool {
        let left_to_handler = match stage {
            Stage::BeforeHandlers => self.own_handler().is_some(),
            Stage::Undeliverable => false,
            Stage::Fatal => self.own_handler() == Some(OwnHandler::HasReported),
        };
        let is_repeat = |last: &Reported| {
            // A breakpoint's pc is a byte further in some of the system's contexts.
            let same_place = last.sp == registers.sp() && last.pc.abs_diff(registers.pc()) <= 1;
            last.thread == thread && last.time.elapsed() < SAME_CRASH && (same_place || is_sequel)
        };
        !left_to_handler && !self.should_hold(thread) && !self.last.as_ref().is_some_and(is_repeat)
    }

    pub(super) fn reported(&mut self, thread: u32, registers: &Registers) {
        self.last =
            Some(Reported { thread, sp: registers.sp(), pc: registers.pc(), time: Instant::now() });
    }

    /// The `barewalk` crate makes this event at install, and sets it once it has reported.
    pub(super) fn own_handler(&self) -> Option<OwnHandler> {
        let name = CString::new(format!(r"Local\barewalk-handler-{}", self.pid)).ok()?;
        // SAFETY: the name ends in a zero, and the handle is used while it is open.
        unsafe {
            let event = opened(OpenEventA(SYNCHRONIZE, 0, name.as_ptr().cast())).ok()?;
            let is_set = WaitForSingleObject(event.as_raw_handle(), 0) == WAIT_OBJECT_0;
            Some(if is_set { OwnHandler::HasReported } else { OwnHandler::Installed })
        }
    }
}

#[derive(PartialEq, Eq)]
pub(super) enum OwnHandler {
    Installed,
    HasReported,
}
