//! Another process's memory and modules.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use barewalk_unwind::{Arch, Image, Memory, Os};
use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Diagnostics::Debug::{
    FlushInstructionCache, ReadProcessMemory, WriteProcessMemory,
};
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_IMAGE, MEMORY_BASIC_INFORMATION, PAGE_EXECUTE, PAGE_EXECUTE_READ,
    PAGE_EXECUTE_READWRITE, PAGE_EXECUTE_WRITECOPY, PAGE_GUARD, PAGE_NOACCESS, VirtualQueryEx,
};
use windows_sys::Win32::System::Threading::GetProcessTimes;
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetProcessMitigationPolicy, IsWow64Process, ProcessStrictHandleCheckPolicy,
};

use super::cached::Cached;
use super::{paths, succeeded};
use crate::snapshot::{LoadedModule, Mapping, SavedMemory, Snapshot};

pub(super) const OWN_ARCH: Arch =
    if cfg!(target_pointer_width = "64") { Arch::X86_64 } else { Arch::X86 };
const EXECUTABLE: u32 =
    PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
/// The rest of a deeper stack is read as the process runs on; it seldom changes.
const MAX_STACK_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(super) struct Process {
    pub(super) id: u32,
    pub(super) arch: Arch,
    handle: Arc<OwnedHandle>,
}

/// A run of pages that are alike.
pub(super) struct Region(MEMORY_BASIC_INFORMATION);

impl Region {
    fn start(&self) -> u64 {
        self.0.BaseAddress.addr() as u64
    }

    pub(super) fn end(&self) -> u64 {
        self.start() + self.0.RegionSize as u64
    }

    /// Where the reservation that it is part of begins.
    pub(super) fn allocation(&self) -> u64 {
        self.0.AllocationBase.addr() as u64
    }

    pub(super) fn is_committed(&self) -> bool {
        self.0.State == MEM_COMMIT && self.0.Protect & PAGE_NOACCESS == 0
    }

    pub(super) fn is_executable(&self) -> bool {
        self.is_committed() && self.0.Protect & EXECUTABLE != 0
    }

    /// Reading a guard page may disarm it, and its stack could then no longer grow.
    fn is_readable(&self) -> bool {
        self.is_committed() && self.0.Protect & PAGE_GUARD == 0
    }
}

fn is_wow64(process: HANDLE) -> bool {
    let mut answer = 0;
    // SAFETY: where the call fails, the answer stays no.
    unsafe { IsWow64Process(process, &mut answer) };
    answer != 0
}

impl Process {
    pub(super) fn new(id: u32, handle: OwnedHandle) -> Self {
        // SAFETY: it has no precondition.
        let system_is_64 = OWN_ARCH == Arch::X86_64 || is_wow64(unsafe { GetCurrentProcess() });
        let is_64 = system_is_64 && !is_wow64(handle.as_raw_handle());
        Self { id, arch: if is_64 { Arch::X86_64 } else { Arch::X86 }, handle: handle.into() }
    }

    pub(super) fn raw(&self) -> HANDLE {
        self.handle.as_raw_handle()
    }

    pub(super) fn region(&self, address: u64) -> Option<Region> {
        let mut region = MEMORY_BASIC_INFORMATION::default();
        let (address, bytes) = (usize::try_from(address).ok()?, size_of_val(&region));
        // SAFETY: the size is that of the buffer.
        (unsafe { VirtualQueryEx(self.raw(), address as _, &mut region, bytes) } != 0)
            .then_some(Region(region))
    }

    pub(super) fn word(&self, address: u64) -> Option<u64> {
        match self.arch {
            Arch::X86 => self.dword(address).map(u64::from),
            _ => self.array(address).map(u64::from_le_bytes),
        }
    }

    /// As many of the bytes as can be read.
    pub(super) fn copy(&self, address: u64, count: u64) -> Vec<u8> {
        let mut bytes = vec![0; count as usize];
        let length = self.read(address, &mut bytes);
        bytes.truncate(length);
        bytes
    }

    pub(super) fn copy_stack(&self, sp: u64) -> Option<SavedMemory<'static>> {
        let count = (self.region(sp)?.end() - sp).min(MAX_STACK_BYTES);
        Some(SavedMemory { start: sp, bytes: self.copy(sp, count).into() })
    }

    /// Whether it has asked for an exception at each use of a bad handle.
    pub(super) fn checks_handles_strictly(&self) -> bool {
        const RAISE_EXCEPTION_ON_INVALID_HANDLE_REFERENCE: u32 = 1;
        let (policy, mut flags) = (ProcessStrictHandleCheckPolicy, 0_u32);
        // SAFETY: the policy is one word of flags. Where the call fails, none is set.
        unsafe {
            GetProcessMitigationPolicy(
                self.raw(),
                policy,
                (&raw mut flags).cast(),
                size_of::<u32>(),
            )
        };
        flags & RAISE_EXCEPTION_ON_INVALID_HANDLE_REFERENCE != 0
    }

    pub(super) fn write_code(&self, address: u64, byte: u8) -> io::Result<()> {
        let address = address as usize as _;
        // SAFETY: one byte of ours is read; the address is in the other process.
        unsafe {
            succeeded(WriteProcessMemory(
                self.raw(),
                address,
                (&raw const byte).cast(),
                1,
                &mut 0,
            ))?;
            succeeded(FlushInstructionCache(self.raw(), address, 1))
        }
    }

    fn uptime_seconds(&self) -> Option<u64> {
        const TICKS_PER_SECOND: u64 = 10_000_000;
        const SECONDS_FROM_1601_TO_1970: u64 = 11_644_473_600;
        let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
        // SAFETY: the handle is open, and each pointer is to a live time.
        succeeded(unsafe {
            GetProcessTimes(self.raw(), &mut start, &mut end, &mut kernel, &mut user)
        })
        .ok()?;
        let ticks = u64::from(start.dwHighDateTime) << 32 | u64::from(start.dwLowDateTime);
        let start = (ticks / TICKS_PER_SECOND).checked_sub(SECONDS_FROM_1601_TO_1970)?;
        Some(std::time::UNIX_EPOCH.elapsed().ok()?.as_secs().saturating_sub(start))
    }

    /// Everything but the threads. The kernel's map names the modules, since the loader's own list
    /// may be damaged, or not be made yet.
    pub(super) fn snapshot(&self) -> Snapshot<'static> {
        let mut snapshot = Snapshot::new(Os::Windows, self.arch);
        snapshot.process.uptime_seconds = self.uptime_seconds();
        let (drives, headers) = (paths::Drives::now(), Cached::of(self));
        let regions = std::iter::successors(self.region(0), |last| self.region(last.end()));
        for region in regions.filter(Region::is_committed) {
            let (start, executable) = (region.start(), region.is_executable());
            snapshot.mappings.push(Mapping {
                addresses: start..region.end(),
                executable,
                readable: region.0.Protect & (PAGE_NOACCESS | PAGE_GUARD) == 0,
            });
            // A 32-bit process also has the 64-bit modules that emulate it.
            if region.0.Type == MEM_IMAGE
                && region.allocation() == start
                && Image::at(&headers, start).is_some_and(|image| image.arch() == self.arch)
            {
                let path = drives.module_path(self, start);
                snapshot.modules.extend(LoadedModule::read(&headers, start, path));
            }
        }
        let program = paths::program(self);
        let is_program =
            |path: &str| program.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(path));
        snapshot.modules.sort_by_key(|module| !is_program(&module.path));
        snapshot.process.pid = Some(self.id);
        snapshot.process.program = program.map(Into::into);
        snapshot.process.unix_seconds =
            SystemTime::now().duration_since(UNIX_EPOCH).ok().map(|time| time.as_secs());
        snapshot.live = Some(Box::new(self.clone()));
        snapshot
    }
}

/// Values of a fixed size, read whole or not at all.
pub(super) trait Fields: Memory {
    fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.read(address, &mut bytes) == N).then_some(bytes)
    }

    fn dword(&self, address: u64) -> Option<u32> {
        self.array(address).map(u32::from_le_bytes)
    }
}

impl<M: Memory> Fields for M {}

impl Memory for Process {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let mut done = 0;
        while done < into.len() {
            let at = address.wrapping_add(done as u64);
            let Some(region) = self.region(at).filter(Region::is_readable) else { break };
            let count = (region.end() - at).min((into.len() - done) as u64) as usize;
            let part = into[done..].as_mut_ptr().cast();
            // SAFETY: `count` bytes fit in what is left of `into`.
            if unsafe { ReadProcessMemory(self.raw(), at as usize as _, part, count, &mut 0) } == 0
            {
                break;
            }
            done += count;
        }
        done
    }
}
