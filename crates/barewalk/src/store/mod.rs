//! The folder of report files. Saving needs no heap.

mod cap;

use std::fmt::{Display, Write};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use barewalk_report::folder::{self, INSTALLATION, Kind, Stored, UNPRIVILEGED};
use barewalk_report::{Harmless, Id, Report};
pub use cap::Cap;

use crate::context::{self, attachments::Attachment};
use crate::handler::Buffered;
use crate::sys::{self, Fixed, Folder};

/// Processes in different containers can share an id, a folder and a microsecond.
const MAX_NAMES_TRIED: u64 = 100;

/// A file's name, or its stem.
pub(crate) type Name = Fixed<96>;
/// What is saved of one report.
pub(crate) struct Files<'a> {
    /// Writes the JSON or the minidump, given the stem of the files' names.
    pub(crate) write: &'a mut dyn FnMut(Kind, &str, &mut Buffered<'_>),
    pub(crate) has_minidump: bool,
    pub(crate) attachments: &'a [&'a Attachment],
}

#[derive(Clone)]
pub(crate) struct Store {
    folder: Folder,
    cap: Cap,
}

#[inline(never)]
fn file_name(kind: Kind, stem: &str) -> Name {
    Name::of(&format_args!("{stem}.{}", kind.extension()))
}

/// Makes a report folder as the handler does at install, and says on standard error if it cannot.
pub fn make_folder(folder: &Path) {
    _ = Store::new(folder, Cap::default()).map(|store| store.make_folder());
}

/// Saves a report as the handler does.
pub fn save_report(
    folder: &Path,
    cap: Cap,
    report: &Report<'_>,
    minidump: Option<&[u8]>,
) -> io::Result<()> {
    let store = Store::new(folder, cap)?;
    let write = &mut |kind, _: &str, out: &mut Buffered<'_>| match kind {
        Kind::Json => _ = writeln!(out, "{}", Stored(report)),
        _ => out.put(minidump.unwrap_or_default()),
    };
    store.save(&mut Files { write, has_minidump: minidump.is_some(), attachments: &[] })?;
    store.enforce_cap();
    Ok(())
}

impl Store {
    /// A relative `path` counts from where the program is now, not from where it crashes.
    pub(crate) fn new(path: &Path, cap: Cap) -> io::Result<Self> {
        Ok(Self { folder: Folder::new(&std::path::absolute(path)?)?, cap })
    }

    /// Runs at install, where a mistake in the path can still be mended.
    pub(crate) fn prepare(&mut self) {
        if self.make_folder() {
            self.folder.hold_unprivileged();
        }
    }

    fn make_folder(&self) -> bool {
        if self.folder.is_for_another_user() {
            return false;
        }
        let Err(error) = self.folder.make() else { return true };
        let mut stderr = sys::write_stderr;
        let mut out = Buffered::new(&mut stderr);
        let (folder, cause) = (Harmless(&self.folder), error.kind());
        _ = writeln!(out, "barewalk: cannot make the report folder {folder}: {cause}");
        _ = out.flush();
        false
    }

    pub(crate) fn folder(&self) -> impl Display {
        &self.folder
    }

    /// Where reports go once the process has given up the right to write in the folder itself.
    pub(crate) fn unprivileged(&self) -> Option<Self> {
        Some(Self { folder: self.folder.unprivileged()?, cap: self.cap })
    }

    pub(crate) fn reports(&self) -> io::Result<Vec<PathBuf>> {
        let mut reports = Vec::new();
        let mut list = |folder: &Folder| {
            let path = folder.path();
            folder.each_name(&mut |name| {
                if let Some((_, Kind::Json)) = folder::parse(name) {
                    reports.push(path.join(name));
                }
            })
        };
        let listed = list(&self.folder);
        _ = Folder::new(&self.folder.path().join(UNPRIVILEGED)).map(|inner| list(&inner));
        // The stable sort takes far more code.
        reports.sort_unstable_by(|a, b| a.file_name().cmp(&b.file_name()));
        match listed {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(reports),
        }
    }

    pub(crate) fn stored_installation(&self) -> Option<Id> {
        let mut digits = [0; 32];
        self.folder.read_head(INSTALLATION, &mut digits).ok()?;
        Id::parse(str::from_utf8(&digits).ok()?)
    }

    /// The folder's id, which is made if it has none. Of two processes that do so, the first wins.
    pub(crate) fn installation(&self) -> Option<Id> {
        self.stored_installation().or_else(|| {
            self.folder.make().ok()?;
            let stem = Name::of(&folder::stem(sys::since_1970(), std::process::id()));
            _ = self
                .write(&stem, INSTALLATION, &mut |out| _ = writeln!(out, "{}", context::new_id()));
            self.stored_installation()
        })
    }

    /// Returns the JSON file's name. That file comes first, being the smaller and the safer.
    pub(crate) fn save(&self, files: &mut Files<'_>) -> io::Result<Name> {
        self.folder.make()?;
        let (now, mut tried) = (sys::since_1970(), 0);
        let stem = loop {
            let time = now + Duration::from_micros(tried);
            let stem = Name::of(&folder::stem(time, std::process::id()));
            tried += 1;
            match self.write(&stem, &file_name(Kind::Json, &stem), &mut |out| {
                (files.write)(Kind::Json, &stem, out)
            }) {
                Err(error)
                    if error.kind() == io::ErrorKind::AlreadyExists && tried < MAX_NAMES_TRIED => {}
                outcome => break outcome.map(|()| stem)?,
            }
        };
        // The report stands without these, as on a disk with room for the JSON alone.
        if files.has_minidump {
            let name = file_name(Kind::Minidump, &stem);
            _ = self.write(&stem, &name, &mut |out| (files.write)(Kind::Minidump, &stem, out));
        }
        for attachment in files.attachments {
            _ = self.write(&stem, &attachment.name(&stem), &mut |out| {
                attachment.read_end(&mut |bytes| out.put(bytes))
            });
        }
        Ok(file_name(Kind::Json, &stem))
    }

    pub(crate) fn enforce_cap(&self) {
        self.cap.enforce(&self.folder);
    }

    #[inline(never)]
    fn write(
        &self,
        stem: &str,
        name: &str,
        content: &mut dyn FnMut(&mut Buffered<'_>),
    ) -> io::Result<()> {
        let partial = file_name(Kind::Partial, stem);
        let mut file = self.folder.create(&partial)?;
        let mut sink = |bytes: &[u8]| file.write_all(bytes);
        let mut out = Buffered::new(&mut sink);
        content(&mut out);
        let outcome = out.flush().and_then(|()| self.folder.publish(file, &partial, name));
        if outcome.is_err() {
            _ = self.folder.remove(&partial);
        }
        outcome
    }
}
