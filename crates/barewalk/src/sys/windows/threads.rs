//! This process's threads, listed and read without the heap.

use std::{io, ptr};

use barewalk_unwind::Registers;
use windows_sys::Wdk::System::SystemInformation::{
    NtQuerySystemInformation, SystemProcessInformation,
};
use windows_sys::Wdk::System::Threading::NtQueryInformationThread;
use windows_sys::Win32::Foundation::STATUS_INFO_LENGTH_MISMATCH;
use windows_sys::Win32::System::Diagnostics::Debug::GetThreadContext;
use windows_sys::Win32::System::Threading::{
    GetProcessIdOfThread, OpenThread, ResumeThread, SuspendThread, THREAD_GET_CONTEXT,
    THREAD_QUERY_LIMITED_INFORMATION, THREAD_SUSPEND_RESUME,
};
use windows_sys::Win32::System::WindowsProgramming::{
    SYSTEM_PROCESS_INFORMATION, SYSTEM_THREAD_INFORMATION,
};

use super::nt::{self, AlignedContext, Handle};
use super::{cpu, memory};

/// The list is of the whole system's threads, and its buffer grows until it fits.
const FIRST_LIST_BYTES: usize = 1 << 20;
const MAX_LIST_BYTES: usize = 256 << 20;
const THREAD_NAME_INFORMATION: i32 = 38;
const MAX_NAME_UNITS: usize = 512;

/// Visits the id of each thread. Toolhelp would need the heap.
pub(super) fn each_id(visit: &mut dyn FnMut(u32)) -> io::Result<()> {
    let mut bytes = FIRST_LIST_BYTES;
    loop {
        let buffer = memory::reserve(bytes)?;
        // SAFETY: the size is that of the buffer, which is read only if it was filled.
        let status = unsafe {
            let list = buffer.as_ptr().cast();
            let status = NtQuerySystemInformation(
                SystemProcessInformation,
                list,
                bytes as u32,
                ptr::null_mut(),
            );
            if status >= 0 {
                visit_own(list.cast(), visit);
            }
            memory::release(buffer, bytes);
            status
        };
        bytes *= 4;
        if status != STATUS_INFO_LENGTH_MISMATCH || bytes > MAX_LIST_BYTES {
            return nt::checked(status);
        }
    }
}

/// # Safety
/// `process` is the first of a list that the system has filled in.
unsafe fn visit_own(mut process: *const SYSTEM_PROCESS_INFORMATION, visit: &mut dyn FnMut(u32)) {
    // SAFETY: each process is followed by its threads, and says where the next one is. Wine
    // does not align them.
    unsafe {
        while process.read_unaligned().UniqueProcessId.addr() != std::process::id() as usize {
            match process.read_unaligned().NextEntryOffset {
                0 => return,
                offset => process = process.byte_add(offset as usize),
            }
        }
        let threads = process.add(1).cast::<SYSTEM_THREAD_INFORMATION>();
        for index in 0..process.read_unaligned().NumberOfThreads as usize {
            visit(threads.add(index).read_unaligned().ClientId.UniqueThread.addr() as u32);
        }
    }
}

/// Fails also where the thread has ended and its id has gone to another process.
pub(super) fn open(id: u32, access: u32) -> io::Result<Handle> {
    // SAFETY: any id may be tried, and the handle is then open.
    unsafe {
        let thread = Handle::new(OpenThread(access | THREAD_QUERY_LIMITED_INFORMATION, 0, id))?;
        let is_ours = GetProcessIdOfThread(thread.0) == std::process::id();
        is_ours.then_some(thread).ok_or(io::ErrorKind::InvalidInput.into())
    }
}

/// Another thread, which stands still until this is dropped.
pub(super) struct Suspended(Handle);

impl Suspended {
    pub(super) fn new(id: u32) -> io::Result<Self> {
        let thread = open(id, THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT)?;
        // SAFETY: the handle is open. The caller takes no lock that the thread may hold.
        nt::succeeded((unsafe { SuspendThread(thread.0) } != u32::MAX).into())?;
        Ok(Self(thread))
    }

    /// `SuspendThread` only asks. A thread's registers are given once it has stopped.
    pub(super) fn wait_until_still(&self) {
        self.registers();
    }

    /// Under Wine, a thread whose maker we have stopped half way would never give its registers.
    fn is_unborn(&self) -> bool {
        const BASIC_INFORMATION: i32 = 0;
        // The thread block's address is the second of its words.
        let mut words = [usize::MAX; 5 + 8 / size_of::<usize>()];
        let (buffer, bytes) = (words.as_mut_ptr().cast(), size_of_val(&words) as u32);
        // SAFETY: the handle is open, and the size is that of the buffer.
        unsafe {
            NtQueryInformationThread(self.0.0, BASIC_INFORMATION, buffer, bytes, ptr::null_mut())
        };
        // For a 32-bit thread, Wine adds an offset even to null.
        words[1] < 64 << 10
    }

    pub(super) fn registers(&self) -> Option<Registers> {
        if self.is_unborn() {
            return None;
        }
        let AlignedContext(context) = &mut AlignedContext::default();
        context.ContextFlags = cpu::GENERAL_REGISTERS;
        // SAFETY: the handle is open, and the context is aligned.
        nt::succeeded(unsafe { GetThreadContext(self.0.0, context) }).ok()?;
        nt::registers(context)
    }
}

impl Drop for Suspended {
    fn drop(&mut self) {
        // SAFETY: the handle is open.
        unsafe { ResumeThread(self.0.0) };
    }
}

/// Lends out the name that `GetThreadDescription` would copy to the heap.
pub(super) fn with_name<T>(id: u32, take: impl FnOnce(&[u16]) -> T) -> Option<T> {
    let thread = open(id, 0).ok()?;
    // SAFETY: the handle is open, and the size is that of the buffer.
    let name = nt::Name::<MAX_NAME_UNITS>::ask(|buffer, bytes| unsafe {
        let class = THREAD_NAME_INFORMATION;
        NtQueryInformationThread(thread.0, class, buffer, bytes as u32, ptr::null_mut())
    });
    Some(name.units()).filter(|units| !units.is_empty()).map(take)
}
