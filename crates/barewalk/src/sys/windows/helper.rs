//! A thread made at install, for what a blocked thread cannot do for itself. It makes the writes to
//! standard error, which may never return, and it ends a process whose report hangs.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::{io, mem, ptr};

use windows_sys::Win32::Foundation::{HANDLE, WAIT_OBJECT_0, WAIT_TIMEOUT};
use windows_sys::Win32::Storage::FileSystem::SYNCHRONIZE;
use windows_sys::Win32::System::Threading::{
    CreateEventW, CreateThread, GetExitCodeThread, INFINITE, SetEvent, WaitForMultipleObjects,
    WaitForSingleObject,
};

use super::nt::{self, Handle};
use super::{milliseconds, stderr, thread_id, threads};
use crate::sys::pause;

/// Less than other threads wait for a report, so that the process ends with the crash's status.
const REPORT_DEADLINE_MS: u32 = 25_000;
const START_PATIENCE_MS: u64 = 200;
/// "barewalk", and a closing zero.
const NAME: &[u16] = &[0x62, 0x61, 0x72, 0x65, 0x77, 0x61, 0x6c, 0x6b, 0];
const NO_REPORT: u64 = u64::MAX;

static ID: AtomicU32 = AtomicU32::new(0);
static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static WAKE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
/// The exception code of the report that is under way.
static REPORTING: AtomicU64 = AtomicU64::new(NO_REPORT);

pub(crate) fn id() -> u64 {
    ID.load(SeqCst).into()
}

/// Runs at install, perhaps under the loader's lock, which keeps the thread from starting.
pub(crate) fn start() -> io::Result<()> {
    if id() != 0 {
        return Ok(());
    }
    let starter = threads::open(thread_id() as u32, SYNCHRONIZE)?;
    // SAFETY: the module is pinned, the event is never closed, and the thread owns `starter`.
    unsafe {
        WAKE.store(Handle::new(CreateEventW(ptr::null(), 0, 0, ptr::null()))?.leak(), SeqCst);
        let thread = CreateThread(ptr::null(), 0, Some(serve), starter.leak(), 0, ID.as_ptr());
        let thread = Handle::new(thread)?;
        // Windows 10 has had it since version 1607.
        if let Some(set_name) = nt::system_function(c"kernelbase.dll", c"SetThreadDescription") {
            type SetName = extern "system" fn(HANDLE, *const u16) -> i32;
            mem::transmute::<*const c_void, SetName>(set_name)(thread.0, NAME.as_ptr());
        }
    }
    // 32-bit Wine 8 may die of a signal if the process exits while a thread is starting.
    if nt::system_function(c"ntdll.dll", c"wine_get_version").is_some() {
        let deadline = milliseconds() + START_PATIENCE_MS;
        while !HAS_STARTED.load(SeqCst) && milliseconds() < deadline {
            pause();
        }
    }
    Ok(())
}

/// Returns whether there is a thread to wake.
pub(crate) fn wake() -> bool {
    // SAFETY: the event is never closed.
    id() != 0 && unsafe { SetEvent(WAKE.load(SeqCst)) } != 0
}

/// With a code, the process ends with it unless there is another sign of life in time.
pub(crate) fn set_deadline(code: Option<u32>) {
    REPORTING.store(code.map_or(NO_REPORT, u64::from), SeqCst);
    wake();
}

/// A process lives as long as any of its threads, and this one must not keep it. So it always
/// watches one other thread, and ends with the last.
unsafe extern "system" fn serve(starter: *mut c_void) -> u32 {
    HAS_STARTED.store(true, SeqCst);
    let mut watched = Handle(starter);
    loop {
        let reporting = REPORTING.load(SeqCst);
        let patience = if reporting == NO_REPORT { INFINITE } else { REPORT_DEADLINE_MS };
        let handles = [WAKE.load(SeqCst), watched.0];
        // SAFETY: both handles are open.
        match unsafe { WaitForMultipleObjects(2, handles.as_ptr(), 0, patience) } {
            WAIT_OBJECT_0 => stderr::write_what_is_waiting(),
            WAIT_TIMEOUT => nt::terminate(reporting as u32),
            woken => match another_thread().filter(|_| woken == WAIT_OBJECT_0 + 1) {
                Some(another) => watched = another,
                None => break,
            },
        }
    }
    ID.store(0, SeqCst);
    let mut status = 0;
    // SAFETY: the handle is open.
    unsafe { GetExitCodeThread(watched.0, &mut status) };
    status
}

fn another_thread() -> Option<Handle> {
    let mut found = None;
    // SAFETY: the handle is open.
    let is_running = |thread: &Handle| unsafe { WaitForSingleObject(thread.0, 0) } == WAIT_TIMEOUT;
    _ = threads::each_id(&mut |id| {
        // Another copy of barewalk in this process has a helper too, which must not be waited for.
        let is_helper = || {
            u64::from(id) == thread_id()
                || threads::with_name(id, |name| name == &NAME[..NAME.len() - 1]) == Some(true)
        };
        if found.is_none() && !is_helper() {
            found = threads::open(id, SYNCHRONIZE).ok().filter(is_running);
        }
    });
    found
}
