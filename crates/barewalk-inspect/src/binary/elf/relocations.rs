//! Finds the dynamic relocations of one page without reading those of all the others.

use std::ops::Range;

use barewalk_unwind::Arch;

use super::Elf;
use crate::{
    binary::{Fixup, Layout, Value, section_offsets},
    bytes::{Fields, partition_point},
};

const DT_PLTRELSZ: u64 = 2;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_REL: u64 = 17;
const DT_RELSZ: u64 = 18;
const DT_PLTREL: u64 = 20;
const DT_JMPREL: u64 = 23;
const DT_RELRSZ: u64 = 35;
const DT_RELR: u64 = 36;
const DT_RELACOUNT: u64 = 0x6fff_fff9;
const DT_RELCOUNT: u64 = 0x6fff_fffa;
/// A table with fewer relative relocations is cheap to sort. A larger one may have millions, so
/// its order is judged by this many samples: a linker sorts either all of them or none.
const ORDER_SAMPLES: u64 = 64;

/// A use of a dynamic symbol.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reference {
    pub(crate) symbol: u32,
    pub(crate) addend: u64,
    /// A call wants the function itself, never the stub that a program gives out as its address.
    pub(crate) is_call: bool,
    pub(crate) is_pc_relative: bool,
}

#[derive(Clone, Copy, Default)]
struct Table {
    offset: u64,
    count: u64,
    has_addends: bool,
}

pub(in crate::binary) struct Relocations {
    /// The leading relative relocations, which are searched where they lie.
    sorted: Table,
    /// All others, by offset.
    listed: Vec<Fixup>,
    /// Where the `DT_RELR` table lies.
    packed: Range<u64>,
}

impl Relocations {
    pub(super) fn index(elf: &Elf, layout: &Layout) -> Self {
        let offsets = |start_tag, size_tag| {
            let start = elf.value(start_tag)?.wrapping_sub(layout.linked_base);
            Some(start..start.checked_add(elf.value(size_tag)?)?)
        };
        let table = |offsets: Option<_>, has_addends| Table::new(layout, offsets, has_addends);
        let (main, count_tag) = match offsets(DT_RELA, DT_RELASZ) {
            Some(offsets) => (table(Some(offsets), true), DT_RELACOUNT),
            None => (table(offsets(DT_REL, DT_RELSZ), false), DT_RELCOUNT),
        };
        let mut sorted = Table { count: elf.value(count_tag).unwrap_or(0).min(main.count), ..main };
        if !sorted.looks_sorted(layout) {
            sorted.count = 0;
        }
        let calls = table(offsets(DT_JMPREL, DT_PLTRELSZ), elf.value(DT_PLTREL) == Some(DT_RELA));
        let mut listed: Vec<_> = main.fixups(layout, sorted.count..main.count).collect();
        listed.extend(calls.fixups(layout, 0..calls.count));
        if elf.dynamic.is_empty() {
            // A static program fills its own IFUNC slots, from a table that only a section names.
            for name in [".rela.plt", ".rela.dyn", ".rela.iplt", ".rel.plt", ".rel.dyn"] {
                let own = table(section_offsets(layout, name), name.starts_with(".rela"));
                listed.extend(own.fixups(layout, 0..own.count));
            }
        }
        listed.sort_by_key(|fixup| fixup.offset);
        Self { sorted, listed, packed: offsets(DT_RELR, DT_RELRSZ).unwrap_or_default() }
    }

    pub(in crate::binary) fn within(
        &self,
        layout: &Layout,
        starts: &Range<u64>,
        fixups: &mut Vec<Fixup>,
    ) {
        let first_at = |offset| {
            partition_point(self.sorted.count, |index| self.sorted.target(layout, index) < offset)
        };
        let sorted = self.sorted.fixups(layout, first_at(starts.start)..first_at(starts.end));
        fixups.extend(sorted.filter(|fixup| starts.contains(&fixup.offset)));
        let first = self.listed.partition_point(|fixup| fixup.offset < starts.start);
        fixups.extend(self.listed[first..].iter().take_while(|fixup| fixup.offset < starts.end));
        self.packed_within(layout, starts, fixups);
    }

    /// An even entry is an address; an odd one is a bitmap of the words that follow.
    fn packed_within(&self, layout: &Layout, starts: &Range<u64>, fixups: &mut Vec<Fixup>) {
        let word = layout.arch.word_bytes();
        let entries = layout.up_to(self.packed.start, self.packed.end - self.packed.start);
        let mut next = 0;
        for entry in entries.chunks_exact(word as usize).filter_map(|entry| entry.word_at(0, word))
        {
            let (first, bitmap, words) = match entry & 1 {
                0 => (entry.wrapping_sub(layout.linked_base), 1, 1),
                _ => (next, entry >> 1, 8 * word - 1),
            };
            next = first.saturating_add(words * word);
            if first >= starts.end || next <= starts.start {
                continue;
            }
            let marked = (0..words).filter(|bit| bitmap >> bit & 1 == 1);
            let offsets = marked.map(|bit| first.saturating_add(bit * word));
            fixups.extend(offsets.filter(|offset| starts.contains(offset)).filter_map(|offset| {
                Some(Fixup { offset, value: Value::Rebased(layout.word_at(offset, word)?) })
            }));
        }
    }
}

impl Table {
    fn new(layout: &Layout, offsets: Option<Range<u64>>, has_addends: bool) -> Self {
        let Range { start, end } = offsets.unwrap_or_default();
        let table = Self { offset: start, count: 0, has_addends };
        Self {
            count: layout.up_to(start, end - start).len() as u64 / table.stride(layout),
            ..table
        }
    }

    fn stride(&self, layout: &Layout) -> u64 {
        layout.arch.word_bytes() * if self.has_addends { 3 } else { 2 }
    }

    fn field(&self, layout: &Layout, index: u64, field: u64) -> Option<u64> {
        let word = layout.arch.word_bytes();
        layout.word_at(self.offset + index * self.stride(layout) + field * word, word)
    }

    fn target(&self, layout: &Layout, index: u64) -> u64 {
        self.field(layout, index, 0).unwrap_or(0).wrapping_sub(layout.linked_base)
    }

    fn looks_sorted(&self, layout: &Layout) -> bool {
        let sample = |index| self.target(layout, index * (self.count - 1) / ORDER_SAMPLES);
        self.count > ORDER_SAMPLES && (0..=ORDER_SAMPLES).map(sample).is_sorted()
    }

    fn fixups(self, layout: &Layout, indices: Range<u64>) -> impl Iterator<Item = Fixup> {
        indices.filter_map(move |index| self.fixup(layout, index))
    }

    fn fixup(&self, layout: &Layout, index: u64) -> Option<Fixup> {
        let offset = self.target(layout, index);
        let info = self.field(layout, index, 1)?;
        let (symbol, kind) = match layout.arch.word_bytes() {
            4 => ((info >> 8) as u32, info as u8 as u32),
            _ => ((info >> 32) as u32, info as u32),
        };
        let kind = Kind::of(layout.arch, kind)?;
        let addend = match kind {
            _ if self.has_addends => self.field(layout, index, 2)?,
            // What these slots hold in the file is no addend.
            Kind::Address | Kind::Call | Kind::Other => 0,
            _ => layout.word_at(offset, layout.arch.word_bytes())?,
        };
        let value = match kind {
            Kind::Relative => Value::Rebased(addend),
            Kind::Other => Value::Unknown,
            _ => Value::Symbol(Reference {
                symbol,
                addend,
                is_call: matches!(kind, Kind::Call | Kind::PcRelative),
                is_pc_relative: kind == Kind::PcRelative,
            }),
        };
        Some(Fixup { offset, value })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// `R_386_32`, `R_X86_64_64`, `R_AARCH64_ABS64`, `R_ARM_ABS32`
    Absolute,
    /// `R_386_PC32`, `R_ARM_REL32`
    PcRelative,
    /// `GLOB_DAT`
    Address,
    /// `JUMP_SLOT`
    Call,
    /// `RELATIVE`
    Relative,
    /// `IRELATIVE`, `COPY` and thread-local storage
    Other,
}

impl Kind {
    /// `None` for `R_*_NONE`.
    fn of(arch: Arch, kind: u32) -> Option<Self> {
        Some(match (arch, kind) {
            (_, 0) => return None,
            (Arch::X86 | Arch::X86_64, 1) | (Arch::Aarch64, 257) | (Arch::Arm, 2) => Self::Absolute,
            (Arch::X86, 2) | (Arch::Arm, 3) => Self::PcRelative,
            (Arch::X86 | Arch::X86_64, 6) | (Arch::Aarch64, 1025) | (Arch::Arm, 21) => {
                Self::Address
            }
            (Arch::X86 | Arch::X86_64, 7) | (Arch::Aarch64, 1026) | (Arch::Arm, 22) => Self::Call,
            (Arch::X86 | Arch::X86_64, 8) | (Arch::Aarch64, 1027) | (Arch::Arm, 23) => {
                Self::Relative
            }
            _ => Self::Other,
        })
    }
}
