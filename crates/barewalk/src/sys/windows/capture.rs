//! What a capture needs to know of modules and stacks, without the loader's lock.

use std::num::NonZero;
use std::ops::Range;

use barewalk_unwind::{Image, Memory};
use windows_sys::Win32::System::Memory::MEM_IMAGE;

use super::{memory, modules, stack};
use crate::sys::{Module, Pages, mix};

/// They hold the timestamp, the checksum and the size of each section.
const HEADER_BYTES: usize = 1024;

#[derive(Default)]
pub(in crate::sys) struct CopyChannel;

impl CopyChannel {
    pub(in crate::sys) fn copy(&self, address: usize, into: &mut [u8]) -> bool {
        memory::copy(address, into)
    }

    /// A process may always read itself.
    pub(in crate::sys) fn was_refused(&self) -> bool {
        false
    }
}

fn base_of(address: usize) -> Option<usize> {
    memory::region(address)
        .filter(|region| region.Type == MEM_IMAGE)
        .map(|region| region.AllocationBase.addr())
}

/// `copier` reads what `FreeLibrary` may be unmapping.
pub(crate) fn module_at(pages: &Pages, copier: &dyn Memory, address: usize) -> Option<Module> {
    let base = base_of(address)?;
    if base == modules::program_base() || Some(base) == base_of(base_of as *const () as usize) {
        return Module::holding(pages, base, address, true);
    }
    let is_lasting = Image::at(copier, base as u64)?.is_windows_itself(copier);
    Module::holding(copier, base, address, is_lasting)
}

/// Only a system call could tell.
pub(crate) fn may_be_in_module(_address: usize) -> bool {
    true
}

pub(crate) fn may_be_generated_code(address: usize) -> bool {
    memory::is_executable(address)
}

/// Only ELF modules have one.
pub(crate) fn unindexed_eh_frame(_module_base: u64) -> Option<Range<u64>> {
    None
}

/// The address and a hash of a module's headers.
pub(crate) fn signature(memory: &dyn Memory, base: usize) -> Option<(usize, u32)> {
    let mut headers = [0; HEADER_BYTES];
    (memory.read(base as u64, &mut headers) == HEADER_BYTES).then(|| (base, hash(&headers)))
}

/// Whether [`signature`] would still give these.
pub(crate) fn has_signature(address: usize, signature: u32) -> bool {
    let mut headers = [0; HEADER_BYTES];
    memory::copy(address, &mut headers) && hash(&headers) == signature
}

fn hash(headers: &[u8; HEADER_BYTES]) -> u32 {
    let words = headers.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
    (words.fold(0, mix) >> 32) as u32
}

/// Exception handlers run on the thread's own stack.
pub(in crate::sys) fn signal_stack_top(_sp: usize) -> Option<usize> {
    None
}

/// The end of the calling thread's or fiber's stack, if `sp` lies in its committed part.
#[inline]
pub(in crate::sys) fn stack_top(sp: usize) -> Option<NonZero<usize>> {
    Some(stack::bounds())
        .filter(|stack| stack.contains(&sp))
        .and_then(|stack| NonZero::new(stack.end))
}
