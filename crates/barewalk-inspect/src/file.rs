//! Maps files whose names are not to be trusted.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use memmap2::Mmap;

/// Maps a regular file. A pipe or a device is never opened: that alone can block, or have effects.
pub(crate) fn map(path: &Path) -> io::Result<Mmap> {
    require_regular(&fs::metadata(path)?)?;
    let mut options = File::options();
    // In case a pipe has just taken the file's place.
    #[cfg(target_os = "linux")]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        libc::O_NONBLOCK | libc::O_NOCTTY,
    );
    let file = options.read(true).open(path)?;
    require_regular(&file.metadata()?)?;
    map_open(&file)
}

pub(crate) fn map_open(file: &File) -> io::Result<Mmap> {
    // SAFETY: the bytes are only ever read as plain data, with every offset checked against the
    // map's fixed length. As with any mapped file, one that is cut short meanwhile ends us.
    unsafe { Mmap::map(file) }
}

fn require_regular(metadata: &fs::Metadata) -> io::Result<()> {
    match metadata.file_type() {
        kind if kind.is_file() => Ok(()),
        kind if kind.is_dir() => Err(io::Error::other("it is a folder")),
        _ => Err(io::Error::other("it is a pipe or a device; save its contents to a file")),
    }
}
