//! The privilege with which an administrator may open a service, or another user's process.

use std::os::windows::io::AsRawHandle;
use std::{io, ptr};

use windows_sys::Win32::Security::{
    AdjustTokenPrivileges, LookupPrivilegeValueW, SE_DEBUG_NAME, SE_PRIVILEGE_ENABLED,
    TOKEN_ADJUST_PRIVILEGES, TOKEN_PRIVILEGES,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::{opened, succeeded};

/// An administrator has it, but turned off. For anyone else this changes nothing.
pub(super) fn enable_debugging() -> io::Result<()> {
    let mut wanted = TOKEN_PRIVILEGES { PrivilegeCount: 1, ..Default::default() };
    wanted.Privileges[0].Attributes = SE_PRIVILEGE_ENABLED;
    let mut token = ptr::null_mut();
    // SAFETY: each pointer is to a live value or may be null, and the token's handle is ours to close.
    unsafe {
        succeeded(LookupPrivilegeValueW(
            ptr::null(),
            SE_DEBUG_NAME,
            &mut wanted.Privileges[0].Luid,
        ))?;
        succeeded(OpenProcessToken(GetCurrentProcess(), TOKEN_ADJUST_PRIVILEGES, &mut token))?;
        let token = opened(token)?;
        let (handle, no_earlier) = (token.as_raw_handle(), ptr::null_mut());
        succeeded(AdjustTokenPrivileges(handle, 0, &wanted, 0, no_earlier, ptr::null_mut()))
    }
}
