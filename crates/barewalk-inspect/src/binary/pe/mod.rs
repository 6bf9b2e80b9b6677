//! A PE module's sections and base relocations.

mod imports;

use std::{ops::Range, sync::OnceLock};

use barewalk_unwind::Arch;
use memmap2::Mmap;

pub(crate) use imports::Import;

use super::{Fixup, Layout, Value, layout::Segment};
use crate::bytes::Fields;

const RELOCATION_DIRECTORY: usize = 5;
const REL_BASED_HIGHLOW: u16 = 3;
const REL_BASED_DIR64: u16 = 10;
const RELOCATION_PAGE_BYTES: u64 = 4096;
const SECTION_EXECUTE: u32 = 0x2000_0000;
const SECTION_WRITE: u32 = 0x8000_0000;
/// The limit of the Windows loader.
const MAX_SECTIONS: usize = 96;
const MAX_DIRECTORIES: u64 = 16;

#[derive(Clone, Copy)]
pub(crate) enum ExportName<'a> {
    Name(&'a [u8]),
    Ordinal(u16),
}

pub(crate) struct Pe {
    directories: Vec<Range<u64>>,
    /// The page that each block relocates and where its entries lie, by page.
    relocation_blocks: OnceLock<Vec<(u64, Range<u64>)>>,
    import_tables: OnceLock<Vec<imports::Table>>,
}

impl Pe {
    pub(super) fn parse(file: Mmap) -> Option<(Layout, Self)> {
        let header_at = file.size_at(0x3c).filter(|_| file.starts_with(b"MZ"))?;
        let header = file.rest(header_at).strip_prefix(b"PE\0\0")?;
        let optional = header.rest(20);
        let arch = Arch::of_pe(header.u16_at(0)?)?;
        let (linked_base, directories_at) = match arch.word_bytes() {
            4 => (optional.size_at(28)?, 96),
            _ => (optional.u64_at(24)?, 112),
        };
        let directory_count = optional.size_at(directories_at - 4)?.min(MAX_DIRECTORIES);
        let directory = |index: u64| {
            let start = optional.size_at(directories_at + 8 * index)?;
            Some(start..start + optional.size_at(directories_at + 8 * index + 4)?)
        };
        let directories = (0..directory_count).map(directory).collect::<Option<_>>()?;

        let offsets = 0..optional.size_at(60)?;
        let headers = Segment { offsets, file_offset: 0, executable: false, writable: false };
        let sections = optional.rest(header.u16_at(16)?.into()).chunks_exact(40);
        let sections = sections.take(usize::from(header.u16_at(2)?).min(MAX_SECTIONS));
        let segments = sections.filter_map(section).chain([headers]).collect();
        let pe = Self {
            directories,
            relocation_blocks: OnceLock::new(),
            import_tables: OnceLock::new(),
        };
        Some((Layout { file, arch, linked_base, segments }, pe))
    }

    fn directory(&self, index: usize) -> Option<Range<u64>> {
        self.directories.get(index).filter(|offsets| offsets.start != 0).cloned()
    }

    pub(super) fn base_relocations(
        &self,
        layout: &Layout,
        starts: &Range<u64>,
        fixups: &mut Vec<Fixup>,
    ) {
        let word = layout.arch.word_bytes();
        let whole_word = if word == 4 { REL_BASED_HIGHLOW } else { REL_BASED_DIR64 };
        let blocks = self.relocation_blocks.get_or_init(|| self.list_blocks(layout));
        let first =
            blocks.partition_point(|(page, _)| page + RELOCATION_PAGE_BYTES <= starts.start);
        for (page, entries) in blocks[first..].iter().take_while(|(page, _)| *page < starts.end) {
            for &entry in layout.up_to(entries.start, entries.end - entries.start).as_chunks().0 {
                let entry = u16::from_le_bytes(entry);
                let offset = page + u64::from(entry & 0xfff);
                if entry >> 12 == whole_word
                    && starts.contains(&offset)
                    && let Some(address) = layout.word_at(offset, word)
                {
                    fixups.push(Fixup { offset, value: Value::Rebased(address) });
                }
            }
        }
    }

    fn list_blocks(&self, layout: &Layout) -> Vec<(u64, Range<u64>)> {
        let Range { start, end } = self.directory(RELOCATION_DIRECTORY).unwrap_or_default();
        let table = layout.up_to(start, end - start);
        let (mut blocks, mut at) = (Vec::new(), 0);
        while let (Some(page), Some(size @ 8..)) = (table.size_at(at), table.size_at(at + 4)) {
            blocks.push((page, start + at + 8..start + at + size));
            at += size;
        }
        blocks.sort_by_key(|(page, _)| *page);
        blocks
    }
}

fn section(header: &[u8]) -> Option<Segment> {
    let (start, stored_bytes) = (header.size_at(12)?, header.size_at(16)?);
    // Old linkers leave the virtual size zero.
    let length = match header.size_at(8)? {
        0 => stored_bytes,
        size => size.min(stored_bytes),
    };
    let flags = header.u32_at(36)?;
    Some(Segment {
        offsets: start..start + length,
        file_offset: header.size_at(20)?,
        executable: flags & SECTION_EXECUTE != 0,
        writable: flags & SECTION_WRITE != 0,
    })
}
