//! Symbol tables and export tables: names without lines.

use std::ops::Range;

use memmap2::Mmap;
use object::{
    Architecture, BinaryFormat, Object, ObjectSection, ObjectSymbol, SectionFlags, SectionKind,
    SymbolKind,
};

use super::{Result, exports::Functions, image};
use crate::demangle::{undecorate, without_argument_bytes};

/// Tables of later kinds list more functions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    PeExports,
    ElfExports,
    Symbols,
}

struct Entry<'a> {
    /// For a symbol without a size, up to the end of its section.
    code: Range<u64>,
    is_sized: bool,
    name: &'a str,
}

struct Parsed<'a> {
    kind: Kind,
    /// By start, and then by size.
    entries: Vec<Entry<'a>>,
    pe: Option<Functions<'a>>,
}

self_cell::self_cell!(
    struct Loaded {
        owner: Mmap,
        #[not_covariant]
        dependent: Parsed,
    }
);

pub(crate) struct Table(Loaded);

impl Table {
    pub(crate) fn load(bytes: Mmap) -> Result<Self> {
        Loaded::try_new(bytes, |bytes| {
            let file = object::File::parse(&bytes[..])?;
            let pe = Functions::of(&file);
            let (mut kind, mut entries) = (Kind::Symbols, symbols(&file, file.symbols()));
            if entries.is_empty() {
                (kind, entries) = match &pe {
                    Some(pe) => (Kind::PeExports, pe.exports.iter().map(export).collect()),
                    None => (Kind::ElfExports, symbols(&file, file.dynamic_symbols())),
                };
            }
            entries.sort_by_key(|entry| (entry.code.start, entry.is_sized, entry.code.end));
            Ok(Parsed { kind, entries, pe })
        })
        .map(Self)
    }

    pub(crate) fn kind(&self) -> Kind {
        self.0.with_dependent(|_, parsed| parsed.kind)
    }

    pub(crate) fn is_exports(&self) -> bool {
        self.kind() != Kind::Symbols
    }

    pub(crate) fn function_at(&self, offset: u64) -> Option<String> {
        self.0.with_dependent(|_, Parsed { kind, entries, pe }| {
            let entry =
                entries[..entries.partition_point(|entry| entry.code.start <= offset)].last()?;
            let start = entry.code.start;
            let is_inside = entry.code.contains(&offset)
                && match (kind, pe) {
                    _ if entry.is_sized || offset == start => true,
                    (Kind::PeExports, Some(pe)) => pe.proves(start, offset),
                    // `strip -x` leaves a table without its static functions.
                    (Kind::Symbols, Some(pe)) => {
                        pe.listed_start(offset).is_none_or(|own| own <= start)
                    }
                    _ => *kind == Kind::Symbols,
                };
            // GNU ld puts these lists among the code. They only end the function before them.
            let is_data = entry.name.ends_with("TOR_LIST__");
            (is_inside && !is_data).then(|| entry.name.into())
        })
    }
}

fn export<'a>(&(start, name): &(u64, &'a str)) -> Entry<'a> {
    let name = if name.starts_with('?') { name } else { without_argument_bytes(name) };
    Entry { code: start..u64::MAX, is_sized: false, name }
}

fn symbols<'a>(
    file: &object::File<'a>,
    all: impl Iterator<Item = impl ObjectSymbol<'a>>,
) -> Vec<Entry<'a>> {
    let (base, is_elf) = (image::linked_base(file), file.format() == BinaryFormat::Elf);
    let holds_code = |section: &object::Section<'_, '_>| match section.flags() {
        // In a file of debug information, only the flag tells that a section was code.
        SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(object::elf::SHF_EXECINSTR),
        _ => section.kind() == SectionKind::Text,
    };
    let end_of = |section: object::Section<'_, '_>| {
        (section.index(), section.address().saturating_add(section.size()))
    };
    let ends: Vec<_> = file.sections().filter(holds_code).map(end_of).collect();
    let entries = all.filter_map(|symbol| {
        let &(_, section_end) =
            ends.iter().find(|(index, _)| Some(*index) == symbol.section_index())?;
        // Assembly code often gives its functions no type.
        if symbol.kind() != SymbolKind::Text && !symbol.is_global() {
            return None;
        }
        let name = match symbol.name().ok()? {
            "" => return None,
            name if is_elf => name.split('@').next()?,
            name if file.architecture() == Architecture::I386 => undecorate(name),
            name => name,
        };
        let is_sized = is_elf && symbol.size() > 0;
        let end = if is_sized { symbol.address().checked_add(symbol.size())? } else { section_end };
        Some(Entry {
            code: symbol.address().checked_sub(base)?..end.checked_sub(base)?,
            is_sized,
            name,
        })
    });
    entries.collect()
}
