//! Small wrappers over the system's conventions.

use std::ffi::{CStr, c_void};
use std::{io, ptr, slice};

use barewalk_unwind::{Context, Registers};
use windows_sys::Win32::Foundation::{
    CloseHandle, HANDLE, HMODULE, NTSTATUS, RtlNtStatusToDosError, UNICODE_STRING,
};
use windows_sys::Win32::Storage::FileSystem::WriteFile;
pub(crate) use windows_sys::Win32::System::Diagnostics::Debug::CONTEXT;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};
use windows_sys::core::BOOL;

use crate::sys::ARCH;

/// The system demands an alignment that `windows-sys` does not give.
#[repr(C, align(16))]
#[derive(Default)]
pub(crate) struct AlignedContext(pub(super) CONTEXT);

pub(crate) fn registers(context: &CONTEXT) -> Option<Registers> {
    // SAFETY: a `CONTEXT` is integers with no padding between them.
    let bytes =
        unsafe { slice::from_raw_parts((&raw const *context).cast(), size_of::<CONTEXT>()) };
    Context::Windows.read(ARCH, bytes)
}

/// An open handle, closed when dropped.
pub(crate) struct Handle(pub(super) HANDLE);

impl Handle {
    /// Takes the result of a call that returns null where it fails.
    pub(crate) fn new(handle: HANDLE) -> io::Result<Self> {
        succeeded((!handle.is_null()).into()).map(|()| Self(handle))
    }

    pub(crate) fn leak(self) -> HANDLE {
        std::mem::ManuallyDrop::new(self).0
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and this is its only owner.
        unsafe { CloseHandle(self.0) };
    }
}

pub(crate) fn succeeded(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(crate) fn checked(status: NTSTATUS) -> io::Result<()> {
    if status >= 0 {
        return Ok(());
    }
    // SAFETY: it only looks the number up.
    Err(io::Error::from_raw_os_error(unsafe { RtlNtStatusToDosError(status) } as i32))
}

/// A function of a system DLL that is always loaded. It takes the loader's lock.
pub(crate) fn system_function(module: &CStr, name: &CStr) -> Option<*const c_void> {
    // SAFETY: the name ends in a zero, and such a module is never unloaded.
    unsafe { function(GetModuleHandleA(module.as_ptr().cast()), name) }
}

/// # Safety
/// `module` is null or loaded.
pub(crate) unsafe fn function(module: HMODULE, name: &CStr) -> Option<*const c_void> {
    // SAFETY: the caller's promise, and the name ends in a zero.
    let found =
        (!module.is_null()).then(|| unsafe { GetProcAddress(module, name.as_ptr().cast()) });
    found.flatten().map(|function| function as *const c_void)
}

/// Ends the process at once, as an unhandled exception with this code does.
pub(crate) fn terminate(code: u32) {
    // SAFETY: it has no precondition.
    unsafe { TerminateProcess(GetCurrentProcess(), code) };
}

pub(crate) fn write_all(file: HANDLE, bytes: &[u8]) -> io::Result<()> {
    // SAFETY: the length is within the slice.
    write_in_parts(bytes, |part, length, written| unsafe {
        WriteFile(file, part.as_ptr(), length, written, ptr::null_mut())
    })
}

/// Repeats a call that is given a length, and may write less.
pub(crate) fn write_in_parts<T>(
    mut rest: &[T],
    write: impl Fn(&[T], u32, &mut u32) -> BOOL,
) -> io::Result<()> {
    while !rest.is_empty() {
        let mut written = 0;
        succeeded(write(rest, rest.len().try_into().unwrap_or(u32::MAX), &mut written))?;
        let unwritten = rest.get(written as usize..).filter(|_| written > 0);
        rest = unwritten.ok_or(io::ErrorKind::WriteZero)?;
    }
    Ok(())
}

/// The answer to a query for a name: a `UNICODE_STRING`, and room for the text that it points to.
#[repr(C)]
pub(crate) struct Name<const UNITS: usize>(UNICODE_STRING, [u16; UNITS]);

impl<const UNITS: usize> Name<UNITS> {
    /// `query` is given a buffer and its size. Where it fails, the name is empty.
    pub(crate) fn ask(query: impl FnOnce(*mut c_void, usize) -> NTSTATUS) -> Self {
        let mut name = Self(UNICODE_STRING::default(), [0; UNITS]);
        let status = query((&raw mut name).cast(), size_of::<Self>());
        // Nothing promises that the text begins right after the structure.
        let start = name.0.Buffer.addr().wrapping_sub(name.1.as_ptr().addr()) / 2;
        let text = start..start + usize::from(name.0.Length / 2);
        if status >= 0 && text.end <= UNITS {
            name.1.copy_within(text, 0);
        } else {
            name.0.Length = 0;
        }
        name
    }

    pub(crate) fn units(&self) -> &[u16] {
        self.1.get(..usize::from(self.0.Length / 2)).unwrap_or_default()
    }
}
