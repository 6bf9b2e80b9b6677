//! The kinds of file that hold names.

mod breakpad;
pub(crate) mod dwarf;
mod exports;
pub(crate) mod image;
mod pdb;
mod table;

use std::{
    collections::HashMap,
    error::Error,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
};

use barewalk_report::{Place, Symbol};
use memmap2::Mmap;

use crate::{
    demangle, file,
    identity::{Format, Identity},
};
pub(crate) use {breakpad::Breakpad, pdb::Pdb, table::Table};

pub(crate) type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A place in a module.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    /// Where the module was loaded.
    pub(crate) base: u64,
    pub(crate) offset: u64,
}

/// Debug information of any format.
pub(crate) trait Lines: Send {
    /// The functions there, innermost first, with their names still mangled.
    fn places(&self, address: Address) -> Vec<Place>;
}

/// Parsers of foreign files have been known to panic, and one bad file must not end a whole run.
pub(crate) fn guarded<T>(parse: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(parse)).unwrap_or_else(|_| Err("it is damaged".into()))
}

/// Maps a file and tells what it is.
pub(crate) fn open(path: &Path) -> Result<(Mmap, Identity)> {
    let bytes = file::map(path)?;
    let identity = guarded(|| match &bytes[..] {
        [0x7f, b'E', b'L', b'F', ..] => image::identify(&bytes, Format::Elf),
        [b'M', b'Z', ..] => image::identify(&bytes, Format::Pe),
        _ if bytes.starts_with(b"Microsoft C/C++ MSF") => pdb::identify(&bytes),
        _ => Ok(breakpad::identify(&bytes).ok_or("it is no ELF, PE, PDB or Breakpad file")?),
    })?;
    Ok((bytes, identity))
}

fn readable(name: &str) -> String {
    guarded(|| Ok(demangle(name))).unwrap_or_else(|_| name.into())
}

/// All that has been found for one module.
#[derive(Default)]
pub(crate) struct Names {
    pub(crate) lines: Vec<Box<dyn Lines>>,
    pub(crate) table: Option<Table>,
    /// Demangling takes longer than all the rest, and inlined functions recur.
    demangled: HashMap<String, String>,
}

impl Names {
    /// Whether an offset has the same names wherever the module was loaded.
    pub(crate) fn is_movable(&self) -> bool {
        self.table.as_ref().is_none_or(|table| !table.is_fixed())
    }

    pub(crate) fn at(&mut self, address: Address) -> Option<Symbol> {
        let mut places = Vec::new();
        for lines in &self.lines {
            if places.last().is_none_or(|place: &Place| place.function.is_none()) {
                let found = guarded(|| Ok(lines.places(address))).unwrap_or_default();
                places = if found.is_empty() { places } else { found };
            }
        }
        let mut place = places.pop().unwrap_or_default();
        // A symbol's name is whole where debug information has only the last part of a static
        // function's, so the table wins. An export is a last resort.
        let table =
            self.table.as_ref().filter(|table| !table.is_exports() || place.function.is_none());
        let listed = table.and_then(|table| guarded(|| Ok(table.function_at(address))).ok()?);
        place.function = listed.or(place.function);
        for function in
            places.iter_mut().chain([&mut place]).filter_map(|place| place.function.as_mut())
        {
            let entry = self.demangled.entry(std::mem::take(function));
            function.clone_from(entry.or_insert_with_key(|name| readable(name)));
        }
        (place != Place::default()).then_some(Symbol { place, inlined: places, _later_fields: () })
    }
}
