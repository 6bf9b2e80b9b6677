//! A thread of another process.

use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::{io, ptr};

use barewalk_unwind::{Arch, Context, Registers, WindowsContext};
use windows_sys::Win32::Foundation::{HANDLE, LocalFree, WAIT_OBJECT_0};
use windows_sys::Win32::System::Diagnostics::Debug::{
    GetThreadContext, SetThreadContext, Wow64GetThreadContext, Wow64SetThreadContext,
};
use windows_sys::Win32::System::Threading::{ResumeThread, SuspendThread, WaitForSingleObject};

use super::process::OWN_ARCH;
use super::{succeeded, system_function};

const TRAP_FLAG: u8 = 1;

pub(super) struct Thread {
    pub(super) id: u32,
    arch: Arch,
    handle: OwnedHandle,
}

/// Room for the `CONTEXT` of either CPU.
#[repr(C, align(16))]
struct RawContext([u8; 1232]);

impl Thread {
    pub(super) fn new(id: u32, arch: Arch, handle: OwnedHandle) -> Self {
        Self { id, arch, handle }
    }

    fn raw(&self) -> HANDLE {
        self.handle.as_raw_handle()
    }

    fn eflags_at(&self) -> usize {
        if self.arch == Arch::X86 { 192 } else { 68 }
    }

    fn context(&self) -> io::Result<RawContext> {
        let &WindowsContext { flags_at, flags, .. } = WindowsContext::of(self.arch);
        let mut context = RawContext([0; _]);
        context.0[flags_at..][..4].copy_from_slice(&flags.to_le_bytes());
        let buffer = &raw mut context;
        // SAFETY: the buffer is aligned, and large enough for either structure.
        succeeded(unsafe {
            match self.arch {
                OWN_ARCH => GetThreadContext(self.raw(), buffer.cast()),
                _ => Wow64GetThreadContext(self.raw(), buffer.cast()),
            }
        })?;
        Ok(context)
    }

    /// They are valid only while the thread is suspended or held by a debugger.
    pub(super) fn registers(&self) -> Option<Registers> {
        Context::Windows.read(self.arch, &self.context().ok()?.0)
    }

    /// Makes a held thread go on at `pc`, or where it is, and perhaps trap after one instruction.
    pub(super) fn steer(&self, pc: Option<u64>, single_step: bool) -> io::Result<()> {
        let mut context = self.context()?;
        if let Some(pc) = pc {
            Context::Windows.write(&Registers::new(self.arch, pc), &mut context.0);
        }
        let flags_second_byte = &mut context.0[self.eflags_at() + 1];
        *flags_second_byte = *flags_second_byte & !TRAP_FLAG | u8::from(single_step);
        self.set_context(&context)
    }

    /// Sets those registers of a held thread that `registers` has.
    pub(super) fn set_registers(&self, registers: &Registers) -> io::Result<()> {
        let mut context = self.context()?;
        Context::Windows.write(registers, &mut context.0);
        self.set_context(&context)
    }

    fn set_context(&self, context: &RawContext) -> io::Result<()> {
        let buffer = ptr::from_ref(context);
        // SAFETY: the buffer is aligned, and holds what the system gave for this thread.
        succeeded(unsafe {
            match self.arch {
                OWN_ARCH => SetThreadContext(self.raw(), buffer.cast()),
                _ => Wow64SetThreadContext(self.raw(), buffer.cast()),
            }
        })
    }

    /// Returns whether a [`Thread::resume`] is now owed.
    pub(super) fn suspend(&self) -> bool {
        // SAFETY: the handle is open.
        unsafe { SuspendThread(self.raw()) != u32::MAX }
    }

    pub(super) fn resume(&self) {
        // SAFETY: the handle is open.
        unsafe { ResumeThread(self.raw()) };
    }

    pub(super) fn has_ended(&self) -> bool {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.raw(), 0) == WAIT_OBJECT_0 }
    }

    pub(super) fn name(&self) -> Option<String> {
        type Describe = unsafe extern "system" fn(HANDLE, *mut *mut u16) -> i32;
        let mut text = ptr::null_mut();
        // SAFETY: that is the function's type. On success it gives text with a closing zero, to free.
        unsafe {
            let describe: Describe = system_function(c"kernelbase.dll", c"GetThreadDescription")?;
            if describe(self.raw(), &mut text) < 0 {
                return None;
            }
            let units: Vec<_> =
                (0..).map(|index| *text.add(index)).take_while(|&unit| unit != 0).collect();
            LocalFree(text.cast());
            (!units.is_empty()).then(|| String::from_utf16_lossy(&units))
        }
    }
}
