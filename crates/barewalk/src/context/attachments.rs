//! The program's own files, whose ends are saved beside each report.

use std::fmt::{self, Write};
use std::io;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use barewalk_report::folder::Kind;

use crate::store::Name;
use crate::sys::{Arena, Fixed, Folder};

const MAX_FILES: usize = 8;
const MAX_SAVED_BYTES: u32 = 256 << 10;
const MAX_NAME_BYTES: usize = 40;

/// Each lies in a mapping of its own, since the heap may be what is damaged.
static FILES: [OnceLock<&Attachment>; MAX_FILES] = [const { OnceLock::new() }; MAX_FILES];

pub(crate) struct Attachment {
    path: Folder,
    /// Its number and its own name.
    label: Fixed<MAX_NAME_BYTES>,
}

/// Has the last 256 KiB of a file, as it is at the crash, saved beside each later report. The file
/// need not exist yet. A relative `path` counts from where the program is now.
///
/// On Linux, reading a file ends the process's `fcntl` locks on it. Do not attach a file that the
/// program locks that way, such as an SQLite database, if it also asks for reports or has heartbeats.
///
/// # Errors
/// [`io::ErrorKind::QuotaExceeded`] if eight other files are attached, or if the path is unusable.
pub fn attach_file(path: impl AsRef<Path>) -> io::Result<()> {
    attach(&std::path::absolute(path)?)
}

fn attach(path: &Path) -> io::Result<()> {
    static ADDING: Mutex<()> = Mutex::new(());
    let _turn = ADDING.lock().unwrap_or_else(PoisonError::into_inner);
    if all().any(|file| file.path.path() == path) {
        return Ok(());
    }
    let (number, place) = (1..)
        .zip(&FILES)
        .find(|(_, place)| place.get().is_none())
        .ok_or(io::ErrorKind::QuotaExceeded)?;
    let name = path.file_name().ok_or(io::ErrorKind::InvalidFilename)?.as_encoded_bytes();
    let plain = |&byte: &u8| {
        if byte.is_ascii_alphanumeric() || b".-".contains(&byte) { byte.into() } else { '_' }
    };
    let label = fmt::from_fn(|out| {
        write!(out, "{number}.")
            .and_then(|()| name.iter().map(plain).try_for_each(|it| out.write_char(it)))
    });
    let attachment = Attachment { path: Folder::new(path)?, label: Fixed::of(&label) };
    let mut room = Box::leak(Box::new(Arena::reserve(size_of::<Attachment>())?)).list(1);
    room.push(attachment);
    place.get_or_init(|| &room.into_slice()[0]);
    Ok(())
}

fn all() -> impl Iterator<Item = &'static Attachment> {
    FILES.iter().filter_map(OnceLock::get).copied()
}

/// Those that exist now.
pub(crate) fn present(arena: &Arena) -> &[&'static Attachment] {
    let mut present = arena.list(MAX_FILES);
    all()
        .filter(|file| file.path.read_end(0, &mut |_| {}).is_ok())
        .for_each(|file| _ = present.push(file));
    present.into_slice()
}

impl Attachment {
    /// What its copy is called, beside the report with this stem.
    pub(crate) fn name(&self, stem: &str) -> Name {
        Name::of(&format_args!("{stem}.{}.{}", &*self.label, Kind::Attachment.extension()))
    }

    pub(crate) fn read_end(&self, sink: &mut dyn FnMut(&[u8])) {
        _ = self.path.read_end(MAX_SAVED_BYTES, sink);
    }
}
