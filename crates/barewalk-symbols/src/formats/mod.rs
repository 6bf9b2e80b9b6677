//! The kinds of file that hold names.

mod breakpad;
mod compilands;
pub(crate) mod dwarf;
mod exports;
mod image;
mod omap;
mod pdb;
mod table;

use std::collections::HashMap;

use barewalk_files::formats::{Result, guarded};
use barewalk_report::{Place, Symbol};

use crate::demangle;
pub(crate) use {breakpad::Breakpad, pdb::Pdb, table::Table};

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
