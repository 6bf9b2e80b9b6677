//! Dynamic symbols, found through the hash tables and matched by version.

use std::iter::successors;

use super::Elf;
use crate::{binary::Layout, bytes::Fields};

const DT_HASH: u64 = 4;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_VERSYM: u64 = 0x6fff_fff0;
const DT_VERDEF: u64 = 0x6fff_fffc;
const DT_VERNEED: u64 = 0x6fff_fffe;
const STB_LOCAL: u8 = 0;
const STT_TLS: u8 = 6;
const STT_GNU_IFUNC: u8 = 10;
const SHN_UNDEF: u16 = 0;
const SHN_ABS: u16 = 0xfff1;
const VERSION_HIDDEN: u16 = 0x8000;
/// Lower indices mean that a symbol has no version.
const FIRST_VERSION: u16 = 2;
/// Ends a damaged chain of symbols or versions.
const MAX_CHAIN: usize = 4096;

/// What a module asks of the others.
pub(crate) struct Request<'a> {
    name: &'a [u8],
    version: Option<&'a [u8]>,
    is_call: bool,
    /// The module's own definition, where no other may replace it.
    pub(crate) fixed: Option<Definition>,
}

#[derive(Clone, Copy)]
pub(crate) enum Definition {
    /// Counted from the defining module's base.
    Offset(u64),
    /// Chosen at run time, as an IFUNC is.
    Unknown,
}

struct Symbol {
    name: u64,
    value: u64,
    info: u8,
    visibility: u8,
    section: u16,
}

impl Symbol {
    fn definition(&self, layout: &Layout) -> Definition {
        if matches!(self.info & 0xf, STT_TLS | STT_GNU_IFUNC) || self.section == SHN_ABS {
            return Definition::Unknown;
        }
        Definition::Offset(self.value.wrapping_sub(layout.linked_base))
    }

    fn is_local(&self) -> bool {
        self.info >> 4 == STB_LOCAL
    }
}

impl Elf {
    pub(crate) fn request<'a>(
        &self,
        layout: &'a Layout,
        index: u32,
        is_call: bool,
    ) -> Option<Request<'a>> {
        let symbol = self.symbol(layout, index).filter(|_| index != 0)?;
        let is_fixed = symbol.section != SHN_UNDEF && (symbol.is_local() || symbol.visibility != 0);
        let version = self.version_index(layout, index).unwrap_or(0) & !VERSION_HIDDEN;
        Some(Request {
            name: self.string(layout, symbol.name),
            version: self.version_name(layout, version),
            is_call,
            fixed: is_fixed.then(|| symbol.definition(layout)),
        })
    }

    pub(crate) fn define(&self, layout: &Layout, request: &Request<'_>) -> Option<Definition> {
        let mut default = None;
        for index in self.candidates(layout, request.name)? {
            let symbol = self.symbol(layout, index)?;
            // An undefined function with a value is the stub that stands for its address.
            let is_defined = symbol.section != SHN_UNDEF || symbol.value != 0 && !request.is_call;
            if !is_defined || symbol.is_local() || self.string(layout, symbol.name) != request.name
            {
                continue;
            }
            let field = self.version_index(layout, index).unwrap_or(0);
            let (version, is_hidden) = (field & !VERSION_HIDDEN, field & VERSION_HIDDEN != 0);
            let matches = match request.version {
                Some(_) if version < FIRST_VERSION => !is_hidden,
                Some(wanted) => self.version_name(layout, version) == Some(wanted),
                // A program from before the versions gets the oldest, or else the default.
                None => version <= FIRST_VERSION,
            };
            if matches {
                return Some(symbol.definition(layout));
            }
            if request.version.is_none() && !is_hidden {
                default = Some(symbol.definition(layout));
            }
        }
        default
    }

    fn symbol(&self, layout: &Layout, index: u32) -> Option<Symbol> {
        let word = layout.arch.word_bytes();
        let (entry_bytes, value_at, info_at) = if word == 4 { (16, 4, 12) } else { (24, 8, 4) };
        let entry = self.table(layout, DT_SYMTAB)?.rest(u64::from(index) * entry_bytes);
        Some(Symbol {
            name: entry.size_at(0)?,
            value: entry.word_at(value_at, word)?,
            info: entry.u8_at(info_at)?,
            visibility: entry.u8_at(info_at + 1)? & 3,
            section: entry.u16_at(info_at + 2)?,
        })
    }

    /// The symbols that a hash table does not rule out.
    fn candidates(&self, layout: &Layout, name: &[u8]) -> Option<Vec<u32>> {
        match self.table(layout, DT_GNU_HASH) {
            Some(table) => gnu_chain(table, layout.arch.word_bytes(), name),
            None => system_v_chain(self.table(layout, DT_HASH)?, name),
        }
    }

    fn version_index(&self, layout: &Layout, symbol: u32) -> Option<u16> {
        self.table(layout, DT_VERSYM)?.u16_at(2 * u64::from(symbol))
    }

    fn version_name<'a>(&self, layout: &'a Layout, index: u16) -> Option<&'a [u8]> {
        if index < FIRST_VERSION {
            return None;
        }
        let defined = || {
            let mut definitions = linked(self.table(layout, DT_VERDEF)?, 16);
            let definition = definitions.find(|entry| entry.u16_at(4) == Some(index))?;
            definition.size_at(definition.size_at(12)?)
        };
        let needed = || {
            let libraries = linked(self.table(layout, DT_VERNEED)?, 12);
            let versions = libraries.filter_map(|entry| Some(entry.rest(entry.size_at(8)?)));
            let mut versions = versions.flat_map(|first| linked(first, 12)).take(MAX_CHAIN);
            versions.find(|entry| entry.u16_at(6) == Some(index))?.size_at(8)
        };
        Some(self.string(layout, needed().or_else(defined)?))
    }
}

/// Records that each give the distance to the next, or 0, at `next_at`.
fn linked(first: &[u8], next_at: u64) -> impl Iterator<Item = &[u8]> {
    let step = move |entry: &[u8]| entry.size_at(next_at).filter(|&distance| distance != 0);
    successors(Some(first), move |&entry| Some(entry.rest(step(entry)?))).take(MAX_CHAIN)
}

fn gnu_chain(table: &[u8], word: u64, name: &[u8]) -> Option<Vec<u32>> {
    let hash = name.iter().fold(5381u32, |hash, &b| hash.wrapping_mul(33).wrapping_add(b.into()));
    let (bucket_count, first_hashed) = (table.size_at(0)?, table.u32_at(4)?);
    let buckets = table.rest(16 + table.size_at(8)? * word);
    let first = buckets.u32_at(4 * u64::from(hash).checked_rem(bucket_count)?)?;
    let hashes = buckets.rest(4 * (bucket_count + u64::from(first.checked_sub(first_hashed)?)));
    let mut candidates = Vec::new();
    for (index, &own) in (first..=u32::MAX).zip(hashes.as_chunks().0).take(MAX_CHAIN) {
        let own = u32::from_le_bytes(own);
        if own | 1 == hash | 1 {
            candidates.push(index);
        }
        // The lowest bit marks the end of the chain.
        if own & 1 == 1 {
            break;
        }
    }
    Some(candidates)
}

fn system_v_chain(table: &[u8], name: &[u8]) -> Option<Vec<u32>> {
    let hash = name.iter().fold(0u32, |hash, &byte| {
        let hash = (hash << 4).wrapping_add(byte.into());
        (hash ^ (hash & 0xf000_0000) >> 24) & 0x0fff_ffff
    });
    let bucket_count = table.size_at(0)?;
    let first = table.u32_at(8 + 4 * u64::from(hash).checked_rem(bucket_count)?);
    let chain = successors(first, |&index| table.u32_at(8 + 4 * (bucket_count + u64::from(index))));
    Some(chain.take_while(|&index| index != 0).take(MAX_CHAIN).collect())
}
