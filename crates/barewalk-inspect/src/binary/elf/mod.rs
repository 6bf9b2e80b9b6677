//! An ELF module, read as its loader reads it: by program headers and the dynamic section.

mod relocations;
mod symbols;

use std::sync::OnceLock;

use memmap2::Mmap;

pub(crate) use relocations::Reference;
use relocations::Relocations;
pub(crate) use symbols::{Definition, Request};

use super::{Layout, layout::Segment};
use crate::{
    bytes::Fields,
    linux::elf::{self, PT_LOAD},
};

const DT_NEEDED: u64 = 1;
const DT_STRTAB: u64 = 5;
const DT_SYMBOLIC: u64 = 16;
const DT_TEXTREL: u64 = 22;
const DT_FLAGS: u64 = 30;
const DF_SYMBOLIC: u64 = 2;
const DF_TEXTREL: u64 = 4;
const MAX_SEGMENTS: usize = 128;
const MAX_DYNAMIC_ENTRIES: usize = 4096;

pub(crate) struct Elf {
    pub(crate) dynamic: Vec<(u64, u64)>,
    pub(super) relocates_code: bool,
    relocations: OnceLock<Relocations>,
}

impl Elf {
    pub(super) fn parse(file: Mmap) -> Option<(Layout, Self)> {
        let arch = elf::arch(&file)?;
        let linked_base = elf::linked_base(&file, arch)?;
        let mut segments = Vec::new();
        let loads = elf::program_headers(&file, arch).filter(|header| header.kind == PT_LOAD);
        for load in loads.take(MAX_SEGMENTS) {
            // A debug file keeps the headers of the code that it lacks.
            if load.executable && !load.writable && load.file_bytes < load.memory_bytes {
                return None;
            }
            let start = load.address.checked_sub(linked_base)?;
            let end = start.checked_add(load.file_bytes)?;
            // The first segment is mapped from the start of its page, and so holds the header.
            let (start, file_offset) =
                if segments.is_empty() { (0, 0) } else { (start, load.file_offset) };
            let (executable, writable) = (load.executable, load.writable);
            segments.push(Segment { offsets: start..end, file_offset, executable, writable });
        }
        let dynamic_offset = elf::dynamic_offset(&file, arch);
        let layout = Layout { file, arch, linked_base, segments };
        let section = dynamic_offset.map(|offset| layout.rest(offset)).unwrap_or_default();
        let dynamic = elf::tagged(section, arch).take(MAX_DYNAMIC_ENTRIES).collect();
        let mut elf = Self { dynamic, relocates_code: false, relocations: OnceLock::new() };
        elf.relocates_code = elf.has(DT_TEXTREL, DF_TEXTREL);
        Some((layout, elf))
    }

    fn value(&self, wanted: u64) -> Option<u64> {
        self.dynamic.iter().find(|&&(tag, _)| tag == wanted).map(|&(_, value)| value)
    }

    /// For properties that have both an old tag and a newer flag.
    fn has(&self, tag: u64, flag: u64) -> bool {
        self.value(tag).is_some() || self.value(DT_FLAGS).is_some_and(|flags| flags & flag != 0)
    }

    /// The bytes from the address in `tag` to the end of its segment.
    fn table<'a>(&self, layout: &'a Layout, tag: u64) -> Option<&'a [u8]> {
        self.value(tag).map(|address| layout.at_linked(address))
    }

    fn string<'a>(&self, layout: &'a Layout, offset: u64) -> &'a [u8] {
        self.table(layout, DT_STRTAB).unwrap_or_default().string_at(offset)
    }

    pub(super) fn relocations(&self, layout: &Layout) -> &Relocations {
        self.relocations.get_or_init(|| Relocations::index(self, layout))
    }

    /// The libraries that the module asks for, in order.
    pub(crate) fn needed<'a>(&'a self, layout: &'a Layout) -> impl Iterator<Item = &'a [u8]> {
        let needed = self.dynamic.iter().filter(|&&(tag, _)| tag == DT_NEEDED);
        needed.map(|&(_, name)| self.string(layout, name))
    }

    /// Whether the module's own definitions come before everyone else's.
    pub(crate) fn is_symbolic(&self) -> bool {
        self.has(DT_SYMBOLIC, DF_SYMBOLIC)
    }
}
