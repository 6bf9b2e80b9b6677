//! Symbol tables and export tables: names without lines.

use std::{cmp::Reverse, ops::Range};

use memmap2::Mmap;
use object::{Architecture, BinaryFormat, Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::{Address, Result, exports::Functions, image};
use crate::demangle::{undecorate, without_argument_bytes};

/// Tables of later kinds list more functions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    PeExports,
    ElfExports,
    MiniDebugInfo,
    Symbols,
}

struct Entry<'a> {
    /// For a symbol without a size, up to the end of its section.
    code: Range<u64>,
    is_sized: bool,
    name: &'a str,
    is_local: bool,
    is_weak: bool,
    /// It marks where an object file's section begins, and may have no name.
    is_section: bool,
}

impl Entry<'_> {
    /// Of several names for one address, the least is the one that programmers know.
    fn obscurity(&self) -> impl Ord + use<> {
        // Functions that were merged for having the same code are no aliases, and keep their order.
        let is_mangled = ["_Z", "_R", "?"].iter().any(|start| self.name.starts_with(start));
        (
            self.is_section.then_some(self.name.is_empty()),
            is_mangled,
            (!is_mangled).then(|| {
                (self.is_local, self.name.starts_with('_'), self.is_weak, self.name.len())
            }),
        )
    }
}

struct Parsed<'a> {
    kind: Kind,
    /// The base that the entries count from, if the file's addresses are those in memory.
    fixed_base: Option<u64>,
    /// By start, then by size, and then with the best name last.
    entries: Vec<Entry<'a>>,
    pe: Option<Functions<'a>>,
}

self_cell::self_cell!(
    struct Loaded {
        owner: (Mmap, Vec<u8>),
        #[not_covariant]
        dependent: Parsed,
    }
);

pub(crate) struct Table(Loaded);

impl Table {
    pub(crate) fn load(bytes: Mmap) -> Result<Self> {
        let packed = image::mini_debug_info(&bytes);
        Loaded::try_new((bytes, packed), |(bytes, packed)| {
            let file = object::File::parse(&bytes[..])?;
            let (pe, base) = (Functions::of(&file), image::linked_base(&file));
            let (mut kind, mut entries) = (Kind::Symbols, symbols(&file, base, file.symbols()));
            if entries.is_empty() {
                (kind, entries) = match &pe {
                    Some(pe) => (Kind::PeExports, pe.exports.iter().map(export).collect()),
                    None => (Kind::ElfExports, symbols(&file, base, file.dynamic_symbols())),
                };
                // It leaves out what is exported.
                if let Ok(mini) = object::File::parse(&packed[..]) {
                    kind = Kind::MiniDebugInfo;
                    entries.extend(symbols(&mini, base, mini.symbols()));
                }
            }
            entries.sort_by_key(|entry| {
                (entry.code.start, entry.is_sized, entry.code.end, Reverse(entry.obscurity()))
            });
            Ok(Parsed { kind, fixed_base: image::is_fixed(&file).then_some(base), entries, pe })
        })
        .map(Self)
    }

    pub(crate) fn kind(&self) -> Kind {
        self.0.with_dependent(|_, parsed| parsed.kind)
    }

    pub(crate) fn is_exports(&self) -> bool {
        self.kind() < Kind::MiniDebugInfo
    }

    pub(crate) fn is_fixed(&self) -> bool {
        self.0.with_dependent(|_, parsed| parsed.fixed_base.is_some())
    }

    pub(crate) fn function_at(&self, Address { base, offset }: Address) -> Option<String> {
        self.0.with_dependent(|_, Parsed { kind, fixed_base, entries, pe }| {
            let offset = offset.wrapping_add(base).wrapping_sub(fixed_base.unwrap_or(base));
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
            (is_inside && !is_data && !entry.name.is_empty()).then(|| entry.name.into())
        })
    }
}

fn export<'a>(&(start, name): &(u64, &'a str)) -> Entry<'a> {
    let name = if name.starts_with('?') { name } else { without_argument_bytes(name) };
    Entry {
        code: start..u64::MAX,
        is_sized: false,
        name,
        is_local: false,
        is_weak: false,
        is_section: false,
    }
}

fn symbols<'a>(
    file: &object::File<'a>,
    base: u64,
    all: impl Iterator<Item = impl ObjectSymbol<'a>>,
) -> Vec<Entry<'a>> {
    let is_elf = file.format() == BinaryFormat::Elf;
    let end_of = |section: object::Section<'_, '_>| {
        (section.index(), section.address().saturating_add(section.size()))
    };
    let ends: Vec<_> = file.sections().filter(image::holds_code).map(end_of).collect();
    let entries = all.filter_map(|symbol| {
        let &(_, section_end) =
            ends.iter().find(|(index, _)| Some(*index) == symbol.section_index())?;
        let name = symbol.name().ok()?;
        // In MinGW's libraries, cold code has no other symbol than that of its section.
        let is_section = !is_elf && name.starts_with(".text");
        // Assembly code often gives its functions no type.
        if symbol.kind() != SymbolKind::Text && !symbol.is_global() && !is_section {
            return None;
        }
        let name = match name {
            "" => return None,
            name if is_section => name.find("_Z").map_or("", |at| &name[at..]),
            name if is_elf => name.split('@').next()?,
            name if file.architecture() == Architecture::I386 => undecorate(name),
            name => name,
        };
        let is_sized = is_elf && symbol.size() > 0;
        // An odd address marks a Thumb function.
        let start = symbol.address() & !u64::from(file.architecture() == Architecture::Arm);
        let end = if is_sized { start.checked_add(symbol.size())? } else { section_end };
        Some(Entry {
            code: start.checked_sub(base)?..end.checked_sub(base)?,
            is_sized,
            name,
            is_local: symbol.is_local(),
            is_weak: symbol.is_weak(),
            is_section,
        })
    });
    entries.collect()
}
