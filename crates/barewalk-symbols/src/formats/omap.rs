//! The table by which a PDB follows a program whose code was rearranged after linking.
//!
//! The `pdb2` crate uses it only if the PDB also has a copy of the sections as they were linked.

use pdb_addr2line::pdb::{PDB, Source, StreamIndex};

use super::Result;

const DBI_STREAM: u16 = 3;
const DBI_HEADER_BYTES: usize = 64;
/// Where the header has the sizes of the parts that come before the list of debug streams.
const EARLIER_PARTS: [usize; 6] = [24, 28, 32, 36, 40, 52];
// Places in that list.
const OMAP_TO_SOURCE: usize = 3;
const ORIGINAL_SECTIONS: usize = 10;

pub(super) struct Omap {
    /// Each block's offset in the program, and its offset as linked, or 0. Ascending.
    blocks: Vec<(u32, u32)>,
    /// The first section is the only one whose place as linked is still known.
    first_section: std::ops::Range<u32>,
}

impl Omap {
    /// `None` unless the PDB has a table that the crate would ignore.
    pub(super) fn ignored_in<'s>(pdb: &mut PDB<'s, impl Source<'s> + 's>) -> Result<Option<Self>> {
        let Some(dbi) = pdb.raw_stream(StreamIndex(DBI_STREAM))? else { return Ok(None) };
        let size = |at: usize| Some(u32::from_le_bytes(*dbi.get(at..)?.first_chunk()?) as usize);
        let stream = |place: usize| {
            let start = EARLIER_PARTS
                .into_iter()
                .try_fold(DBI_HEADER_BYTES, |sum, at| sum.checked_add(size(at)?))?;
            let index = u16::from_le_bytes(*dbi.get(start..)?.as_chunks().0.get(place)?);
            (index != u16::MAX).then_some(StreamIndex(index))
        };
        let (Some(index), None) = (stream(OMAP_TO_SOURCE), stream(ORIGINAL_SECTIONS)) else {
            return Ok(None);
        };
        let table = pdb.raw_stream(index)?.ok_or("its OMAP table is missing")?;
        let pairs = table.as_chunks().0.as_chunks().0.iter();
        let blocks =
            pairs.map(|&[from, to]| (u32::from_le_bytes(from), u32::from_le_bytes(to))).collect();
        let first = *pdb.sections()?.unwrap_or_default().first().ok_or("it lists no section")?;
        let first_section =
            first.virtual_address..first.virtual_address.saturating_add(first.virtual_size);
        Ok(Some(Self { blocks, first_section }))
    }

    pub(super) fn as_linked(&self, offset: u32) -> Option<u32> {
        let &(from, to) =
            self.blocks[..self.blocks.partition_point(|block| block.0 <= offset)].last()?;
        to.checked_add(offset.checked_sub(from)?)
            .filter(|linked| to != 0 && self.first_section.contains(linked))
    }
}
