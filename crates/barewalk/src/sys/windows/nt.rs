//! Small wrappers over the system's conventions.

use std::ffi::{CStr, c_void};
use std::fmt::{self, Display, Write};
use std::{io, slice};

use barewalk_unwind::{Context, Registers};
use windows_sys::Win32::Foundation::{
    CloseHandle, HANDLE, HMODULE, NTSTATUS, RtlNtStatusToDosError,
};
pub(super) use windows_sys::Win32::System::Diagnostics::Debug::CONTEXT;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};
use windows_sys::core::BOOL;

use crate::sys::ARCH;

/// The system demands an alignment that `windows-sys` does not give.
#[repr(C, align(16))]
#[derive(Default)]
pub(super) struct AlignedContext(pub(super) CONTEXT);

pub(super) fn registers(context: &CONTEXT) -> Option<Registers> {
    // SAFETY: a `CONTEXT` is integers with no padding between them.
    let bytes =
        unsafe { slice::from_raw_parts((&raw const *context).cast(), size_of::<CONTEXT>()) };
    Context::Windows.read(ARCH, bytes)
}

/// An open handle, closed when dropped.
pub(super) struct Handle(pub(super) HANDLE);

impl Handle {
    /// Takes the result of a call that returns null where it fails.
    pub(super) fn new(handle: HANDLE) -> io::Result<Self> {
        succeeded((!handle.is_null()).into()).map(|()| Self(handle))
    }

    pub(super) fn leak(self) -> HANDLE {
        std::mem::ManuallyDrop::new(self).0
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and this is its only owner.
        unsafe { CloseHandle(self.0) };
    }
}

pub(super) fn succeeded(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(super) fn checked(status: NTSTATUS) -> io::Result<()> {
    if status >= 0 {
        return Ok(());
    }
    // SAFETY: it only looks the number up.
    Err(io::Error::from_raw_os_error(unsafe { RtlNtStatusToDosError(status) } as i32))
}

/// A function of a system DLL that is always loaded. It takes the loader's lock.
pub(super) fn system_function(module: &CStr, name: &CStr) -> Option<*const c_void> {
    // SAFETY: the name ends in a zero, and such a module is never unloaded.
    unsafe { function(GetModuleHandleA(module.as_ptr().cast()), name) }
}

/// # Safety
/// `module` is null or loaded.
pub(super) unsafe fn function(module: HMODULE, name: &CStr) -> Option<*const c_void> {
    // SAFETY: the caller's promise, and the name ends in a zero.
    let found =
        (!module.is_null()).then(|| unsafe { GetProcAddress(module, name.as_ptr().cast()) });
    found.flatten().map(|function| function as *const c_void)
}

/// Ends the process at once, as an unhandled exception with this code does.
pub(super) fn terminate(code: u32) {
    // SAFETY: it has no precondition.
    unsafe { TerminateProcess(GetCurrentProcess(), code) };
}

/// UTF-16 as text, in which U+FFFD stands for a lone surrogate.
pub(super) fn lossy(units: impl Iterator<Item = u16> + Clone) -> impl Display {
    fmt::from_fn(move |out| {
        char::decode_utf16(units.clone())
            .try_for_each(|letter| out.write_char(letter.unwrap_or(char::REPLACEMENT_CHARACTER)))
    })
}
