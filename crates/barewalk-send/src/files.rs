//! Opens files in a folder that another user may be able to change.

use std::{
    fs::{File, OpenOptions},
    io::{self, Read},
    path::Path,
};

/// Follows no link, and waits for no pipe.
pub(crate) fn open(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::OpenOptionsExt;
        options.mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    }
    let file = options.open(path)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

/// `None` also for a file of more than `most` bytes.
pub(crate) fn read(path: &Path, most: u64) -> Option<Vec<u8>> {
    let (file, mut bytes) = (open(File::options().read(true), path).ok()?, Vec::new());
    let count = file.take(most.saturating_add(1)).read_to_end(&mut bytes).ok()?;
    (count as u64 <= most).then_some(bytes)
}
