//! The folder of downloads. A file enters it only whole, in one rename.

use std::{
    fs,
    io::{self, Seek},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use super::{default_cache, layout::Key};
use crate::{file, formats};

pub(super) fn temporary(cache: &Path) -> io::Result<NamedTempFile> {
    fs::create_dir_all(cache)?;
    // Not the library's private mode, since a cache may be shared.
    let create = |path: &Path| fs::File::create_new(path);
    tempfile::Builder::new().prefix(".partial-").make_in(cache, create)
}

pub(super) fn keep(file: NamedTempFile, destination: &Path) -> io::Result<()> {
    file.as_file().sync_all()?;
    fs::create_dir_all(destination.parent().unwrap_or(destination))?;
    match file.persist(destination) {
        // Windows cannot replace a file that another barewalk has fetched and is using.
        Err(failed) if formats::open(destination).is_err() => Err(failed.error),
        _ => Ok(()),
    }
}

/// The one file in a cabinet; `None` if `packed` is no sound cabinet.
pub(super) fn unpack(mut packed: &fs::File, cache: &Path) -> Option<NamedTempFile> {
    let unpacked = formats::guarded(|| {
        packed.rewind()?;
        let mut cabinet = cab::Cabinet::new(io::BufReader::new(packed))?;
        let first = cabinet.folder_entries().flat_map(|folder| folder.file_entries()).next();
        let name = first.ok_or("the cabinet is empty")?.name().to_owned();
        let mut unpacked = temporary(cache)?;
        io::copy(&mut cabinet.read_file(&name)?, &mut unpacked)?;
        Ok(unpacked)
    });
    unpacked.ok()
}

/// The unpacked copy, in the cache, of a file that a local store keeps as a cabinet.
pub(super) fn unpack_stored(cabinet: &Path, key: &Key) -> Option<PathBuf> {
    let packed = file::open_regular(cabinet).ok()?;
    let cache = default_cache();
    let destination = cache.join(&key.path);
    if formats::open(&destination).is_err() {
        keep(unpack(&packed, &cache)?, &destination).ok()?;
    }
    Some(destination)
}
