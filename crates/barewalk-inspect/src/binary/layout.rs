//! A module's file, addressed by offsets from the module's base.

use std::ops::Range;

use barewalk_unwind::{Arch, Memory};
use memmap2::Mmap;

use crate::bytes::{Fields, copy_prefix};

/// The part of a segment or section whose bytes are in the file.
pub(crate) struct Segment {
    pub(crate) offsets: Range<u64>,
    pub(crate) file_offset: u64,
    pub(crate) executable: bool,
    pub(crate) writable: bool,
}

pub(crate) struct Layout {
    pub(crate) file: Mmap,
    pub(crate) arch: Arch,
    /// The base that the addresses within the file assume.
    pub(crate) linked_base: u64,
    pub(crate) segments: Vec<Segment>,
}

impl Layout {
    pub(crate) fn segment(&self, offset: u64) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.offsets.contains(&offset))
    }

    /// The bytes at an address that the file itself names.
    pub(super) fn at_linked(&self, address: u64) -> &[u8] {
        self.rest(address.wrapping_sub(self.linked_base))
    }

    /// False for a file that was cut short, and for one that holds debug information alone.
    pub(super) fn has_all_its_code(&self) -> bool {
        let length = |segment: &Segment| segment.offsets.end - segment.offsets.start;
        let is_whole = |one: &Segment| self.file.exactly(one.file_offset, length(one)).is_some();
        let mut code = self.segments.iter().filter(|segment| segment.executable);
        self.segments.iter().all(is_whole) && code.any(|segment| length(segment) > 0)
    }
}

impl Fields for Layout {
    /// Ends with the segment.
    fn rest(&self, offset: u64) -> &[u8] {
        let Some(segment) = self.segment(offset) else { return &[] };
        let bytes = self.file.rest(segment.file_offset);
        bytes.up_to(offset - segment.offsets.start, segment.offsets.end - offset)
    }
}

/// The module at address 0, with nothing relocated: enough to read its headers.
impl Memory for Layout {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        copy_prefix(self.rest(address), into)
    }
}
