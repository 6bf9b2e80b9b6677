//! Live Windows processes. `docs/windows.md` lists what is relied on beyond Microsoft's documentation.

mod cached;
mod freeze;
mod interrupts;
mod paths;
mod pid;
mod privilege;
mod process;
mod run;
mod thread;

use std::ffi::{CStr, c_void};
use std::io;
use std::os::windows::io::{FromRawHandle, OwnedHandle};

pub(crate) use pid::{profile, sample};
pub(crate) use run::run;
use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};
use windows_sys::core::BOOL;

fn succeeded(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// `handle` is the result of a call that opens one, and has no other owner.
unsafe fn opened(handle: HANDLE) -> io::Result<OwnedHandle> {
    succeeded((!handle.is_null() && handle != INVALID_HANDLE_VALUE).into())?;
    // SAFETY: the caller's promise.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

fn under_wine() -> bool {
    // SAFETY: the function is not called.
    unsafe { system_function::<usize>(c"ntdll.dll", c"wine_get_version") }.is_some()
}

/// A function that this version of an always loaded DLL may lack.
///
/// # Safety
/// `F` is the type of a pointer to that function.
unsafe fn system_function<F: Copy>(module: &CStr, name: &CStr) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<*const c_void>()) };
    // SAFETY: both names end in a zero, and the type is the caller's promise.
    unsafe {
        let module = GetModuleHandleA(module.as_ptr().cast());
        GetProcAddress(module, name.as_ptr().cast()).map(|found| std::mem::transmute_copy(&found))
    }
}
