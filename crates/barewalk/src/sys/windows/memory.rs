//! This process's address space.

use std::io;
use std::ptr::{self, NonNull};

use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, MEMORY_BASIC_INFORMATION, PAGE_EXECUTE,
    PAGE_EXECUTE_READ, PAGE_EXECUTE_READWRITE, PAGE_EXECUTE_WRITECOPY, PAGE_GUARD, PAGE_NOACCESS,
    PAGE_READWRITE, VirtualAlloc, VirtualFree, VirtualQuery,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

const EXECUTABLE: u32 =
    PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;

/// The pages are committed now, because running out of memory is a common way to crash.
pub(crate) fn reserve(bytes: usize) -> io::Result<NonNull<u8>> {
    // SAFETY: the system chooses an unused address.
    let start =
        unsafe { VirtualAlloc(ptr::null(), bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) };
    NonNull::new(start.cast()).ok_or_else(io::Error::last_os_error)
}

/// # Safety
/// `start` comes from [`reserve`], and its pages are no longer in use.
pub(crate) unsafe fn release(start: NonNull<u8>, _bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { VirtualFree(start.as_ptr().cast(), 0, MEM_RELEASE) };
}

/// The run of like pages that starts at the page of `address`; `None` beyond user space.
pub(crate) fn region(address: usize) -> Option<MEMORY_BASIC_INFORMATION> {
    let mut region = MEMORY_BASIC_INFORMATION::default();
    // SAFETY: the size is that of the buffer, and the address is not followed.
    let filled = unsafe { VirtualQuery(address as _, &mut region, size_of_val(&region)) };
    (filled != 0).then_some(region)
}

/// A guard page counts as unreadable: touching another thread's would keep its stack from growing.
pub(crate) fn is_readable(address: usize) -> bool {
    let forbidden = PAGE_NOACCESS | PAGE_GUARD | PAGE_EXECUTE;
    region(address).is_some_and(|page| page.State == MEM_COMMIT && page.Protect & forbidden == 0)
}

/// Has the kernel copy from one page, which fails instead of faulting if it is being unmapped.
pub(crate) fn copy(address: usize, into: &mut [u8]) -> bool {
    let (to, bytes) = (into.as_mut_ptr().cast(), into.len());
    // SAFETY: the kernel checks the address, and writes within `into`.
    is_readable(address)
        && unsafe {
            ReadProcessMemory(GetCurrentProcess(), address as _, to, bytes, ptr::null_mut())
        } != 0
}

pub(crate) fn executes(region: &MEMORY_BASIC_INFORMATION) -> bool {
    region.State == MEM_COMMIT && region.Protect & EXECUTABLE != 0
}

pub(crate) fn is_executable(address: usize) -> bool {
    region(address).as_ref().is_some_and(executes)
}
