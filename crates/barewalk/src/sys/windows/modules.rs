//! The loaded modules, found without the loader's lock.

use std::mem::offset_of;
use std::ops::Range;
use std::{fmt::Display, ptr};

use barewalk_unwind::Memory;
use windows_sys::Wdk::Storage::FileSystem::NtQueryVirtualMemory;
use windows_sys::Win32::Foundation::UNICODE_STRING;
use windows_sys::Win32::System::Kernel::LIST_ENTRY;
use windows_sys::Win32::System::LibraryLoader::GetModuleHandleW;
use windows_sys::Win32::System::Memory::MEM_IMAGE;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, PEB, PEB_LDR_DATA, TEB};
use windows_sys::Win32::System::WindowsProgramming::LDR_DATA_TABLE_ENTRY as Entry;

use super::{cpu, memory, nt};
use crate::sys::pages::Pages;

/// A list that is longer has a loop.
const MAX_ENTRIES: usize = 16384;
const MEMORY_MAPPED_FILENAME_INFORMATION: i32 = 2;
const MAX_MAPPED_NAME_UNITS: usize = 2048;

fn bytes<const N: usize>(pages: &Pages, address: usize) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (pages.read(address as u64, &mut bytes) == N).then_some(bytes)
}

pub(crate) fn word(pages: &Pages, address: usize) -> Option<usize> {
    bytes(pages, address).map(usize::from_le_bytes)
}

fn is_image(pages: &Pages, base: usize) -> bool {
    bytes(pages, base) == Some(*b"MZ")
}

pub(crate) fn program_base() -> usize {
    // SAFETY: with no name it looks nothing up, and so takes no lock.
    unsafe { GetModuleHandleW(ptr::null()) }.addr()
}

/// Visits each module's base and path.
pub(crate) fn each(pages: &Pages, visit: &mut dyn FnMut(usize, &dyn Display)) {
    // The loader keeps its list on the heap.
    if each_listed(pages, &mut |_, _| ()).is_some() {
        each_listed(pages, visit);
    } else {
        each_mapped(pages, visit);
    }
}

/// `None` if the loader's list is broken.
fn each_listed(pages: &Pages, visit: &mut dyn FnMut(usize, &dyn Display)) -> Option<()> {
    let field = |address: usize, offset: usize| word(pages, address.wrapping_add(offset));
    let peb = field(cpu::thread_block().addr(), offset_of!(TEB, ProcessEnvironmentBlock))?;
    let loader = field(peb, offset_of!(PEB, Ldr))?;
    let head = loader.wrapping_add(offset_of!(PEB_LDR_DATA, InMemoryOrderModuleList));
    let mut link = head;
    for _ in 0..MAX_ENTRIES {
        let next = field(link, offset_of!(LIST_ENTRY, Flink))?;
        link = (field(next, offset_of!(LIST_ENTRY, Blink))? == link).then_some(next)?;
        if link == head {
            return Some(());
        }
        let entry = link.wrapping_sub(offset_of!(Entry, InMemoryOrderLinks));
        let base =
            field(entry, offset_of!(Entry, DllBase)).filter(|&base| is_image(pages, base))?;
        let name = entry.wrapping_add(offset_of!(Entry, FullDllName));
        let length = u16::from_le_bytes(bytes(pages, name)?);
        let text = field(name, offset_of!(UNICODE_STRING, Buffer))?;
        let unit = |at: u16| bytes(pages, text.wrapping_add(at.into())).map(u16::from_le_bytes);
        unit(length.checked_sub(2)?)?;
        visit(base, &barewalk_examine::lossy_wide((0..length).step_by(2).map_while(unit)));
    }
    None
}

/// Asks the kernel, which is slower, and names files by their device.
fn each_mapped(pages: &Pages, visit: &mut dyn FnMut(usize, &dyn Display)) {
    let mut address = Some(0);
    while let Some(region) = address.and_then(memory::region) {
        let base = region.BaseAddress;
        if region.Type == MEM_IMAGE && base == region.AllocationBase && is_image(pages, base.addr())
        {
            // SAFETY: the size is that of the buffer.
            let name = nt::Name::<MAX_MAPPED_NAME_UNITS>::ask(|buffer, bytes| unsafe {
                let (process, class) = (GetCurrentProcess(), MEMORY_MAPPED_FILENAME_INFORMATION);
                NtQueryVirtualMemory(process, base, class, buffer, bytes, ptr::null_mut())
            });
            visit(base.addr(), &barewalk_examine::lossy_wide(name.units().iter().copied()));
        }
        address = base.addr().checked_add(region.RegionSize);
    }
}

/// The addresses of a module's import address table.
pub(crate) fn import_slots(pages: &Pages, base: usize) -> Option<Range<usize>> {
    const E_LFANEW: usize = 0x3c;
    /// From the PE signature to data directory 12, in a module of our own word size.
    const IAT_DIRECTORY: usize = 24 + 80 + 4 * size_of::<usize>() + 12 * 8;
    let dword =
        |offset: usize| Some(u32::from_le_bytes(bytes(pages, base.checked_add(offset)?)?) as usize);
    let directory = dword(E_LFANEW)?.checked_add(IAT_DIRECTORY)?;
    let start = base.checked_add(dword(directory)?)?;
    let region = memory::region(start).filter(|region| region.AllocationBase.addr() == base)?;
    let size = dword(directory.checked_add(4)?)?;
    Some(start..start.saturating_add(size).min(region.BaseAddress.addr() + region.RegionSize))
}
