//! Whether a file fits what a dump holds of a module, where identities settle nothing.

use barewalk_unwind::{Arch, Memory, Os};

use crate::{
    binary::{Binary, Format},
    bytes::Fields,
    linux::elf,
    snapshot::LoadedModule,
    view::{OwnMemory, PAGE_BYTES},
};

/// Stripping changes the ELF header itself, and nothing else that is loaded.
const ELF_HEADER_BYTES: u64 = 64;
const DT_DEBUG: u64 = 21;
/// Breakpad leaves out the end of a module that only holds zeros; others round up to pages.
const LARGEST_PAGE_BYTES: u64 = 64 << 10;

pub(crate) struct Wanted<'a, 'm> {
    pub(crate) module: &'a LoadedModule,
    pub(crate) os: Os,
    pub(crate) arch: Arch,
    pub(crate) memory: &'a OwnMemory<'m>,
}

impl Wanted<'_, '_> {
    pub(super) fn has_layout_of(&self, binary: &Binary) -> bool {
        match &binary.format {
            // The loader changes a PE module's headers and code, so there is no more to compare.
            Format::Pe(_) => self.module.code_id.is_some(),
            Format::Elf(elf) => {
                self.has_size_of(binary)
                    && self.has_constant_bytes_of(binary)
                    && self.has_dynamic_section(binary, &elf.dynamic)
            }
        }
    }

    fn has_size_of(&self, binary: &Binary) -> bool {
        let stored = binary.layout.segments.iter().map(|segment| segment.offsets.end).max();
        let likely = stored.unwrap_or(0)..binary.size.saturating_add(LARGEST_PAGE_BYTES);
        self.module.size == 0 || likely.contains(&self.module.size)
    }

    /// Compares the header's page, and the start of each other piece that the dump has.
    fn has_constant_bytes_of(&self, binary: &Binary) -> bool {
        let base = self.module.base;
        let constant = binary.layout.segments.iter().filter(|segment| !segment.writable);
        let addresses = constant.map(|segment| {
            base.saturating_add(segment.offsets.start)..base.saturating_add(segment.offsets.end)
        });
        let saved = addresses.flat_map(|addresses| self.memory.saved_within(addresses));
        saved.map(|span| span.start - base).chain([0]).all(|offset| {
            let offset = offset.max(ELF_HEADER_BYTES);
            let in_file = binary.layout.up_to(offset, PAGE_BYTES);
            let mut own = vec![0; in_file.len()];
            let length = self.memory.read(base.saturating_add(offset), &mut own);
            own[..length] == in_file[..length]
        })
    }

    /// The dynamic section is writable, so every core has it, and it gives the size and place of
    /// many tables. The loader may have rebased its addresses.
    fn has_dynamic_section(&self, binary: &Binary, in_file: &[(u64, u64)]) -> bool {
        let Some(offset) = elf::dynamic_offset(&binary.layout.file, self.arch) else { return true };
        let mut own = vec![0; in_file.len() * 2 * self.arch.word_bytes() as usize];
        if self.memory.read(self.module.base.wrapping_add(offset), &mut own) < own.len() {
            return true;
        }
        let slide = self.module.base.wrapping_sub(binary.layout.linked_base);
        let mut own = elf::tagged(&own, self.arch);
        in_file.iter().all(|&(tag, value)| {
            own.next().is_some_and(|(own_tag, own_value)| {
                let is_same = own_value == value || own_value == value.wrapping_add(slide);
                own_tag == tag && (is_same || tag == DT_DEBUG)
            })
        })
    }
}
