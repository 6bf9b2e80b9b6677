//! Whether the standard error handle is still standard error.
//!
//! `FreeConsole` and `CloseHandle` leave the number in place, and the next file that the program opens
//! may get it. A report that was written there would damage that file.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_TYPE_CHAR, FILE_TYPE_DISK, FILE_TYPE_UNKNOWN,
    GetFileInformationByHandle, GetFileType,
};
use windows_sys::Win32::System::Console::{
    GetConsoleCP, GetConsoleMode, GetStdHandle, STD_ERROR_HANDLE, STD_HANDLE, STD_INPUT_HANDLE,
};

// How things stood at install.
static ERROR: AtomicUsize = AtomicUsize::new(0);
static INPUT: AtomicUsize = AtomicUsize::new(0);
static IDENTITY: AtomicU64 = AtomicU64::new(0);

/// Runs at install.
pub(crate) fn remember() {
    let handle = standard(STD_ERROR_HANDLE);
    INPUT.store(standard(STD_INPUT_HANDLE).addr(), SeqCst);
    IDENTITY.store(identity(handle), SeqCst);
    ERROR.store(handle.addr(), SeqCst);
}

pub(super) fn get() -> Option<HANDLE> {
    let handle = standard(STD_ERROR_HANDLE);
    let is_set = !handle.is_null() && handle != INVALID_HANDLE_VALUE;
    (is_set && file_type(handle) != FILE_TYPE_UNKNOWN && !is_stale(handle)).then_some(handle)
}

fn is_stale(handle: HANDLE) -> bool {
    let has_installed = IDENTITY.load(SeqCst) != 0;
    if !has_installed || is_console(handle) {
        return false;
    }
    if handle.addr() == ERROR.load(SeqCst) {
        // `freopen` may get the same number again, but nothing tells that from any other `fopen`.
        return identity(handle) != IDENTITY.load(SeqCst);
    }
    // A program that redirects its errors leaves its input alone. `AllocConsole` sets both.
    // SAFETY: it has no precondition.
    standard(STD_INPUT_HANDLE).addr() != INPUT.load(SeqCst) && unsafe { GetConsoleCP() } == 0
}

/// Never 0. A question about a pipe would wait behind another thread's blocked write.
fn identity(handle: HANDLE) -> u64 {
    let (kind, mut file) = (file_type(handle), BY_HANDLE_FILE_INFORMATION::default());
    if kind == FILE_TYPE_DISK {
        // SAFETY: any handle may be asked about. Where the call fails, the fields stay 0.
        unsafe { GetFileInformationByHandle(handle, &mut file) };
    }
    let index = u64::from(file.nFileIndexHigh ^ file.dwVolumeSerialNumber) << 32;
    (index | u64::from(file.nFileIndexLow)) << 4
        | 8
        | u64::from(is_console(handle)) << 2
        | u64::from(kind & 3)
}

fn standard(which: STD_HANDLE) -> HANDLE {
    // SAFETY: it has no precondition.
    unsafe { GetStdHandle(which) }
}

pub(super) fn file_type(handle: HANDLE) -> u32 {
    // SAFETY: any handle may be asked about.
    unsafe { GetFileType(handle) }
}

pub(super) fn is_console(handle: HANDLE) -> bool {
    // SAFETY: any handle may be asked about.
    file_type(handle) == FILE_TYPE_CHAR && unsafe { GetConsoleMode(handle, &mut 0) } != 0
}
