use core::ops::Range;

use super::{CodeId, Segment, field};
use crate::{Arch, Memory};

const LITTLE_ENDIAN: u8 = 1;
const PT_LOAD: u64 = 1;
const PT_DYNAMIC: u64 = 2;
const PT_NOTE: u64 = 4;
pub(super) const PT_GNU_EH_FRAME: u64 = 0x6474_e550;
const PT_GNU_RELRO: u64 = 0x6474_e552;
const PF_X: u64 = 1;
const DT_NULL: u64 = 0;
const DT_PLTRELSZ: u64 = 2;
pub(super) const DT_PLTGOT: u64 = 3;
const MAX_DYNAMIC_ENTRIES: usize = 512;
const NT_GNU_BUILD_ID: u64 = 3;
const MAX_SEGMENTS: u64 = 128;
const MAX_NOTES: usize = 64;
const FIRST_PAGE_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug)]
pub(super) struct Headers {
    pub(super) bias: u64,
    pub(super) entry: u64,
    pub(super) size: u64,
    wide: bool,
    segments_at: u64,
    segment_count: u64,
}

struct ProgramHeader {
    kind: u64,
    flags: u64,
    file_offset: u64,
    addresses: Range<u64>,
    alignment: u64,
}

impl Headers {
    pub(super) fn read(memory: &dyn Memory, base: u64) -> Option<(Arch, Self)> {
        let header: [u8; 64] = memory.array(base)?;
        let [_, _, _, _, class, LITTLE_ENDIAN, ..] = header else { return None };
        let arch = Arch::of_elf(field::<2>(&header, 18) as u16, 4 * u64::from(class))?;
        let wide = arch.word_bytes() == 8;
        let (entry, offset, count) = if wide {
            (field::<8>(&header, 24), field::<8>(&header, 32), field::<2>(&header, 56))
        } else {
            (field::<4>(&header, 24), field::<4>(&header, 28), field::<2>(&header, 44))
        };
        let mut headers = Self {
            bias: 0,
            entry,
            size: 0,
            wide,
            segments_at: base + u64::from(u32::try_from(offset).ok()?),
            segment_count: count.min(MAX_SEGMENTS),
        };
        let first = headers.of_kind(memory, PT_LOAD).next()?;
        let linked_base = first.addresses.start.wrapping_sub(first.file_offset);
        let end = headers.of_kind(memory, PT_LOAD).map(|load| load.addresses.end).max()?;
        headers.size = end.checked_sub(linked_base)?;
        headers.bias = base.wrapping_sub(linked_base);
        headers.entry = entry.wrapping_add(headers.bias);
        Some((arch, headers))
    }

    fn of_kind(self, memory: &dyn Memory, kind: u64) -> impl Iterator<Item = ProgramHeader> {
        let all =
            (0..self.segment_count).map_while(move |index| self.program_header(memory, index));
        all.filter(move |header| header.kind == kind)
    }

    fn program_header(&self, memory: &dyn Memory, index: u64) -> Option<ProgramHeader> {
        let [kind, flags, file_offset, start, size, alignment] = if self.wide {
            let bytes: [u8; 56] = memory.array(self.segments_at + index * 56)?;
            let [offset, start, size, alignment] = [8, 16, 40, 48].map(|at| field::<8>(&bytes, at));
            [field::<4>(&bytes, 0), field::<4>(&bytes, 4), offset, start, size, alignment]
        } else {
            let bytes: [u8; 32] = memory.array(self.segments_at + index * 32)?;
            [0, 24, 4, 8, 20, 28].map(|at| field::<4>(&bytes, at))
        };
        let start = start.wrapping_add(self.bias);
        let addresses = start..start.saturating_add(size);
        Some(ProgramHeader { kind, flags, file_offset, addresses, alignment })
    }

    pub(super) fn filled_segment(&self, memory: &dyn Memory, kind: u64) -> Option<Range<u64>> {
        Some(self.of_kind(memory, kind).next()?.addresses).filter(|it| !it.is_empty())
    }

    /// Whether `address` lies in the read-only GOT, or is a slot of the `.got.plt` at `plt_got`.
    pub(super) fn is_in_got(
        &self,
        memory: &dyn Memory,
        plt_got: Option<u64>,
        address: u64,
    ) -> bool {
        // Three words come first. A relocation is three times as large as its slot, or twice.
        let (lead, ratio) = if self.wide { (24, 3) } else { (12, 2) };
        let is_in = |(start, relocation_bytes): (u64, u64)| {
            address.wrapping_sub(start) < lead + relocation_bytes / ratio
        };
        // The program's own constant pointers lie before the dynamic section, and a loop may pick among them.
        let follows_dynamic = self.dynamic_section(memory).is_none_or(|it| it.start < address);
        (follows_dynamic
            && self.of_kind(memory, PT_GNU_RELRO).any(|relro| relro.addresses.contains(&address)))
            || plt_got.zip(self.dynamic(memory, DT_PLTRELSZ)).is_some_and(is_in)
    }

    pub(super) fn dynamic_section(&self, memory: &dyn Memory) -> Option<Range<u64>> {
        Some(self.of_kind(memory, PT_DYNAMIC).next()?.addresses)
    }

    pub(super) fn has_code_at(
        &self,
        memory: &dyn Memory,
        addresses: &Range<u64>,
        file_offset: u64,
    ) -> bool {
        self.of_kind(memory, PT_LOAD).any(|load| {
            let Range { start, end } = load.addresses;
            load.flags & PF_X != 0
                && start.max(addresses.start) < end.min(addresses.end)
                && start.wrapping_sub(load.file_offset) == addresses.start.wrapping_sub(file_offset)
        })
    }

    pub(super) fn dynamic(&self, memory: &dyn Memory, wanted: u64) -> Option<u64> {
        let word = if self.wide { 8 } else { 4 };
        let entries = self.dynamic_section(memory)?.step_by(2 * word as usize);
        let tagged = |entry| Some((entry, memory.word(word, entry).filter(|&tag| tag != DT_NULL)?));
        let mut entries = entries.take(MAX_DYNAMIC_ENTRIES).map_while(tagged);
        let (entry, _) = entries.find(|&(_, tag)| tag == wanted)?;
        memory.word(word, entry.wrapping_add(word))
    }

    pub(super) fn segment(&self, memory: &dyn Memory, address: u64) -> Option<Segment> {
        let load = self.of_kind(memory, PT_LOAD).find(|load| load.addresses.contains(&address))?;
        Some(Segment { addresses: load.addresses, executable: load.flags & PF_X != 0 })
    }

    pub(super) fn build_id(&self, memory: &dyn Memory, base: u64) -> Option<CodeId> {
        let mut listed = self.of_kind(memory, PT_NOTE);
        let in_listed =
            |notes: ProgramHeader| build_id_among(memory, notes.addresses, notes.alignment);
        // Go's linker puts the note in the first page, and in no `PT_NOTE`.
        let mut unlisted = (base..base + FIRST_PAGE_BYTES)
            .step_by(4)
            .filter(|at| memory.array(at + 8) == Some(*b"\x03\0\0\0GNU\0"));
        listed
            .find_map(in_listed)
            .or_else(|| unlisted.find_map(|at| build_id_among(memory, at..at + 16, 4)))
    }
}

fn build_id_among(memory: &dyn Memory, notes: Range<u64>, alignment: u64) -> Option<CodeId> {
    let alignment = if alignment == 8 { 8 } else { 4 };
    let mut at = notes.start;
    for _ in 0..MAX_NOTES {
        if notes.end.saturating_sub(at) < 16 {
            break;
        }
        let note: [u8; 16] = memory.array(at)?;
        let [name_bytes, value_bytes, kind] = [0, 4, 8].map(|at| field::<4>(&note, at));
        let value_offset = (12 + name_bytes).next_multiple_of(alignment);
        if kind == NT_GNU_BUILD_ID && name_bytes == 4 && note.ends_with(b"GNU\0") {
            let mut id = [0; CodeId::MAX_BUILD_ID_BYTES];
            let id = id.get_mut(..value_bytes as usize)?;
            let whole = memory.read(at + value_offset, id) == id.len();
            return CodeId::elf(id).filter(|_| whole);
        }
        at = at.checked_add(value_offset + value_bytes.next_multiple_of(alignment))?;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Words([u32; 14]);

    impl Memory for Words {
        fn read(&self, address: u64, into: &mut [u8]) -> usize {
            let bytes = self.0.iter().flat_map(|word| word.to_le_bytes()).skip(address as usize);
            into.iter_mut().zip(bytes).map(|(place, byte)| *place = byte).count()
        }
    }

    #[test]
    fn the_dynamic_section_ends_at_its_null_entry() {
        let headers =
            Headers { bias: 0, entry: 0, size: 56, wide: false, segments_at: 0, segment_count: 1 };
        // One program header, and the three entries that it points to.
        let after = |tag| Words([2, 32, 32, 32, 24, 24, 6, 4, tag, 0, 3, 0x4000, 0, 0]);
        assert_eq!(headers.dynamic(&after(21), DT_PLTGOT), Some(0x4000));
        assert_eq!(headers.dynamic(&after(0), DT_PLTGOT), None);
    }
}
