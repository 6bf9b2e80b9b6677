use core::ops::Range;

use super::{FileVersion, Segment, Table, field};
use crate::{Arch, Memory};

const EXPORT_DIRECTORY: u64 = 0;
const RESOURCE_DIRECTORY: u64 = 2;
const EXCEPTION_DIRECTORY: u64 = 3;
const DEBUG_DIRECTORY: u64 = 6;
const IAT_DIRECTORY: u64 = 12;
const DEBUG_ENTRY_BYTES: usize = 28;
const DEBUG_TYPE_CODEVIEW: u64 = 2;
const SECTION_EXECUTE: u64 = 0x2000_0000;
/// The limit of the Windows loader.
const MAX_SECTIONS: u64 = 96;
const MAX_DEBUG_ENTRIES: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(super) struct Headers {
    pub(super) timestamp: u32,
    pub(super) size: u32,
    pub(super) entry: u32,
    pub(super) preferred_base: u64,
    directories_at: u64,
    directory_count: u64,
    sections_at: u64,
    section_count: u64,
}

impl Headers {
    pub(super) fn read(memory: &dyn Memory, base: u64) -> Option<(Arch, Self)> {
        let signature_at = base + u64::from(memory.u32(base + 0x3c)?);
        let file: [u8; 24] = memory.array(signature_at)?;
        let optional_at = signature_at + 24;
        let optional: [u8; 112] = memory.array(optional_at)?;
        let arch =
            Arch::of_pe(field::<2>(&file, 4) as u16).filter(|_| file.starts_with(b"PE\0\0"))?;
        let (preferred_base, directories_offset) = match field::<2>(&optional, 0) {
            0x10b => (field::<4>(&optional, 28), 96),
            0x20b => (field::<8>(&optional, 24), 112),
            _ => return None,
        };
        let headers = Self {
            timestamp: field::<4>(&file, 8) as u32,
            size: field::<4>(&optional, 56) as u32,
            entry: field::<4>(&optional, 16) as u32,
            preferred_base,
            directories_at: optional_at + directories_offset as u64,
            directory_count: field::<4>(&optional, directories_offset - 4),
            sections_at: optional_at + field::<2>(&file, 20),
            section_count: field::<2>(&file, 6).min(MAX_SECTIONS),
        };
        Some((arch, headers))
    }

    fn directory(&self, memory: &dyn Memory, base: u64, index: u64) -> Option<Range<u64>> {
        let entry: [u8; 8] = memory.array(self.directories_at + 8 * index)?;
        let addresses = span(base, field::<4>(&entry, 0), field::<4>(&entry, 4));
        (index < self.directory_count && !addresses.is_empty()).then_some(addresses)
    }

    fn sections(self, memory: &dyn Memory) -> impl Iterator<Item = [u8; 40]> {
        (0..self.section_count).map_while(move |index| memory.array(self.sections_at + 40 * index))
    }

    pub(super) fn section(&self, memory: &dyn Memory, base: u64, address: u64) -> Option<Segment> {
        let header =
            self.sections(memory).find(|one| section_span(base, one).contains(&address))?;
        let flags = field::<4>(&header, 36);
        Some(Segment {
            addresses: section_span(base, &header),
            executable: flags & SECTION_EXECUTE != 0,
        })
    }

    pub(super) fn exports(&self, memory: &dyn Memory, base: u64) -> Option<Range<u64>> {
        self.directory(memory, base, EXPORT_DIRECTORY)
    }

    pub(super) fn import_slots(&self, memory: &dyn Memory, base: u64) -> Option<Range<u64>> {
        self.directory(memory, base, IAT_DIRECTORY)
    }

    pub(super) fn table(&self, memory: &dyn Memory, base: u64, arch: Arch) -> Option<Table> {
        if arch.cpu().formats.has_pdata {
            return self.directory(memory, base, EXCEPTION_DIRECTORY).map(Table::Pdata);
        }
        // MinGW's table. Its name is cut to eight letters, or is in a string table that is not
        // mapped; then it is known by its first entry, a CIE with an augmentation.
        let is_eh_frame = |header: &[u8; 40]| {
            let first = || memory.array::<10>(section_span(base, header).start);
            header.starts_with(b".eh_fram")
                || (header[0] == b'/'
                    && matches!(first(), Some([1..=255, 0, 0, 0, 0, 0, 0, 0, 1 | 3, b'z'])))
        };
        self.sections(memory).find(is_eh_frame).map(|it| Table::EhFrame(section_span(base, &it)))
    }

    pub(super) fn file_version(&self, memory: &dyn Memory, base: u64) -> Option<FileVersion> {
        const RT_VERSION: u32 = 16;
        const MAX_TYPES: u16 = 256;
        /// `VS_FIXEDFILEINFO` follows a header and the key "VS_VERSION_INFO".
        const FIXED_INFO_OFFSET: u64 = 40;
        let root = self.directory(memory, base, RESOURCE_DIRECTORY)?.start;
        let child = |entry: u64| Some(root + u64::from(memory.u32(entry + 4)? & 0x7fff_ffff));
        let count = memory.u16(root + 12)?.saturating_add(memory.u16(root + 14)?).min(MAX_TYPES);
        let mut types = (0..u64::from(count)).map(|index| root + 16 + 8 * index);
        let names = child(types.find(|&entry| memory.u32(entry) == Some(RT_VERSION))?)?;
        // The first name, in its first language.
        let data = child(child(names + 16)? + 16)?;
        FileVersion::of(&memory.array(base + u64::from(memory.u32(data)?) + FIXED_INFO_OFFSET)?)
    }

    pub(super) fn codeview(&self, memory: &dyn Memory, base: u64) -> Option<Range<u64>> {
        let entries = self.directory(memory, base, DEBUG_DIRECTORY)?.step_by(DEBUG_ENTRY_BYTES);
        entries
            .take(MAX_DEBUG_ENTRIES)
            .map_while(|at| memory.array::<DEBUG_ENTRY_BYTES>(at))
            .find(|entry| {
                field::<4>(entry, 12) == DEBUG_TYPE_CODEVIEW && field::<4>(entry, 20) != 0
            })
            .map(|entry| span(base, field::<4>(&entry, 20), field::<4>(&entry, 16)))
    }
}

fn span(base: u64, rva: u64, size: u64) -> Range<u64> {
    base + rva..base + rva + size
}

fn section_span(base: u64, header: &[u8; 40]) -> Range<u64> {
    // Old linkers leave the virtual size zero.
    let size = match field::<4>(header, 8) {
        0 => field::<4>(header, 16),
        size => size,
    };
    span(base, field::<4>(header, 12), size)
}
