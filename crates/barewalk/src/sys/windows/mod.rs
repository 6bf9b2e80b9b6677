//! Windows. `docs/windows.md` lists what is relied on beyond Microsoft's documentation.

mod capture;
#[cfg_attr(target_arch = "x86", path = "cpu/x86.rs")]
#[cfg_attr(target_arch = "x86_64", path = "cpu/x86_64.rs")]
pub(crate) mod cpu;
mod folder;
pub(crate) mod helper;
pub(crate) mod memory;
pub(crate) mod modules;
pub(crate) mod nt;
mod private;
mod process;
pub(crate) mod stack;
mod stderr;
pub(crate) mod stderr_handle;
mod system;
mod threads;
pub(crate) mod unloaded;

use std::ffi::c_void;
use std::path::PathBuf;
use std::{env, io, ptr};

use barewalk_unwind::{Os, Registers};
pub(super) use capture::{CopyChannel, signal_stack_top, stack_top};
pub(crate) use capture::{
    has_signature, may_be_generated_code, may_be_in_module, module_at, signature,
    unindexed_eh_frame,
};
pub(crate) use folder::Folder;
pub(super) use memory::{is_readable, release, reserve};
pub(crate) use process::Process;
pub(crate) use stack::guarded;
pub(crate) use stderr::write_stderr;
pub(crate) use system::{random_seed, system_name, uptime_seconds};
use windows_sys::Win32::Foundation::{GetLastError, SetLastError};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};
use windows_sys::Win32::System::SystemInformation::GetTickCount64;
use windows_sys::Win32::System::Threading::{GetCurrentThreadId, Sleep};

pub(crate) const OS: Os = Os::Windows;

/// Filters that were set after ours call into this module, and no one can tell them to stop. So
/// `FreeLibrary` must leave it in place.
pub(crate) fn pin_own_module() -> io::Result<()> {
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    let own_address = pin_own_module as *const u16;
    // SAFETY: with these flags the name is taken as an address and never read.
    nt::succeeded(unsafe { GetModuleHandleExW(flags, own_address, &mut ptr::null_mut()) })
}

/// Every thread reports on the one prepared stack, so none needs anything of its own.
pub(crate) fn thread_init() -> io::Result<()> {
    Ok(())
}

/// Windows has no setuid, and elevation within one account is no security boundary.
pub(crate) fn trusts_environment() -> bool {
    true
}

/// Runs at install.
pub(crate) fn folder_for_lack_of_stderr() -> Option<PathBuf> {
    stderr_handle::remember();
    folder_for_loss_of_stderr().filter(|_| lacks_stderr())
}

/// Runs at install. A program may give its console up later.
pub(crate) fn folder_for_loss_of_stderr() -> Option<PathBuf> {
    users_report_folder(&env::current_exe().ok()?)
}

pub(crate) fn lacks_stderr() -> bool {
    stderr_handle::get().is_none()
}

/// Where a program's reports go if it has named no folder.
pub fn users_report_folder(program: &std::path::Path) -> Option<PathBuf> {
    let local = env::var_os("LOCALAPPDATA").filter(|folder| !folder.is_empty());
    let parent = local.map_or_else(env::temp_dir, PathBuf::from);
    Some(parent.join("barewalk").join(program.file_stem()?))
}

pub(crate) fn thread_id() -> u64 {
    // SAFETY: it has no precondition.
    unsafe { GetCurrentThreadId() }.into()
}

pub(crate) fn milliseconds() -> u64 {
    // SAFETY: it has no precondition.
    unsafe { GetTickCount64() }
}

/// There is no `fork` here.
pub(crate) fn after_fork(_action: extern "C" fn()) {}

/// Every thread drops its thread-local values.
pub(crate) fn at_thread_end(_action: extern "C" fn(*mut std::ffi::c_void)) {}

/// For a module in which a thread may still run when the program unloads it.
pub fn stay_loaded() {
    _ = pin_own_module();
}

/// Has `spawn` start a thread that runs our code. It is not for a handler.
pub(crate) fn start_thread<T>(spawn: impl FnOnce() -> T) -> T {
    stay_loaded();
    spawn()
}

/// A thread's stack has at least a megabyte unless the program has asked for less.
pub(crate) fn with_room_for_report(report: &mut dyn FnMut()) -> io::Result<()> {
    report();
    Ok(())
}

pub(crate) fn coarse_since_1970() -> std::time::Duration {
    crate::sys::since_1970()
}

pub(crate) fn pause() {
    // SAFETY: it has no precondition.
    unsafe { Sleep(1) };
}

/// Puts the thread's last-error code back when dropped.
pub(crate) struct KeptError(u32);

impl KeptError {
    pub(crate) fn new() -> Self {
        // SAFETY: it has no precondition.
        Self(unsafe { GetLastError() })
    }
}

impl Drop for KeptError {
    fn drop(&mut self) {
        // SAFETY: it has no precondition.
        unsafe { SetLastError(self.0) };
    }
}

/// # Safety
/// `context` is null or points to a `CONTEXT`.
pub(crate) unsafe fn context_registers(context: *const c_void) -> Option<Registers> {
    // SAFETY: the caller's promise.
    nt::registers(unsafe { context.cast::<nt::CONTEXT>().as_ref() }?)
}
