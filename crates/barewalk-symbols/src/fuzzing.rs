//! A way in for the fuzz targets. Only `--cfg fuzzing` builds it.

use std::{hint::black_box, path::Path};

use barewalk_files::{
    Format,
    formats::{self, image},
};

use crate::formats::{Address, Breakpad, Lines, Table};

/// Looks offsets up in a Breakpad file, or in the symbols and exports of an ELF or PE file. DWARF,
/// PDB and mangled names are left out, since other crates parse them.
pub fn look_up(path: &Path, offsets: &mut dyn Iterator<Item = u64>) {
    let Ok((bytes, identity)) = formats::open(path) else { return };
    if identity.format == Format::Breakpad {
        let file = Breakpad::load(bytes);
        return offsets.for_each(|offset| _ = black_box(file.places(Address { base: 0, offset })));
    }
    black_box((image::debuglink(&bytes), image::pdb_path(&bytes), image::supplement(&bytes)));
    if let Ok(table) = Table::load(bytes) {
        offsets.for_each(|offset| _ = black_box(table.function_at(Address { base: 0, offset })));
    }
}
