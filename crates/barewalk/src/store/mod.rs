//! The folder of report files. Saving needs no heap.

mod name;

use std::fmt::{Display, Write};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use barewalk_report::{Json, Report};
use name::{Kind, Name};

use crate::handler::Buffered;
use crate::sys::Folder;
use crate::sys::since_1970;

pub(crate) const DEFAULT_MAX_REPORTS: usize = 100;
/// Processes in different containers can share an id, a folder and a microsecond.
const MAX_NAMES_TRIED: u64 = 100;
/// Each removal lists the folder, so a lowered cap is reached over several crashes.
const MAX_REMOVALS: usize = 256;

/// Writes a file's bytes.
pub(crate) type Content<'a> = &'a mut dyn FnMut(&mut Buffered<'_>);

#[derive(Clone)]
pub(crate) struct Store {
    folder: Folder,
    max_reports: usize,
}

/// Saves a report as the handler does, and returns the path of its JSON file.
pub fn save_report(
    folder: &Path,
    max_reports: Option<usize>,
    report: &Report<'_>,
    minidump: Option<&[u8]>,
) -> io::Result<PathBuf> {
    let store = Store::new(folder, max_reports.unwrap_or(DEFAULT_MAX_REPORTS))?;
    let mut dump = minidump.map(|bytes| |out: &mut Buffered<'_>| out.put(bytes));
    let dump = dump.as_mut().map(|write| write as Content<'_>);
    let name = store.save(&mut |out| _ = writeln!(out, "{}", Json(report)), dump)?;
    Ok(folder.join(&*name))
}

impl Store {
    /// A relative `path` counts from where the program is now, not from where it crashes.
    pub(crate) fn new(path: &Path, max_reports: usize) -> io::Result<Self> {
        let folder = Folder::new(&std::path::absolute(path)?)?;
        Ok(Self { folder, max_reports: max_reports.max(1) })
    }

    pub(crate) fn folder(&self) -> impl Display {
        &self.folder
    }

    pub(crate) fn reports(&self) -> io::Result<Vec<PathBuf>> {
        let (folder, mut reports) = (self.folder.path(), Vec::new());
        let listed = self.folder.each_name(&mut |name| {
            if let Some((_, Kind::Json)) = name::parse(name) {
                reports.push(folder.join(name));
            }
        });
        // The stable sort, and that of paths by their components, take far more code.
        reports.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        match listed {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(reports),
        }
    }

    /// Returns the JSON file's name. That file comes first, being the smaller and the safer.
    pub(crate) fn save(
        &self,
        json: Content<'_>,
        minidump: Option<Content<'_>>,
    ) -> io::Result<Name> {
        self.folder.make()?;
        let (now, mut tried) = (since_1970(), 0);
        let stem = loop {
            let stem = name::stem(now + Duration::from_micros(tried), std::process::id());
            tried += 1;
            match self.write(&stem, Kind::Json, json) {
                Err(error)
                    if error.kind() == io::ErrorKind::AlreadyExists && tried < MAX_NAMES_TRIED => {}
                outcome => break outcome.map(|()| stem)?,
            }
        };
        self.remove_oldest(&stem);
        if let Some(minidump) = minidump {
            // The report stands without it, as on a disk with room for the JSON alone.
            _ = self.write(&stem, Kind::Minidump, minidump);
        }
        Ok(Kind::Json.name(&stem))
    }

    fn write(&self, stem: &str, kind: Kind, content: Content<'_>) -> io::Result<()> {
        let partial = Kind::Partial.name(stem);
        let mut file = self.folder.create(&partial)?;
        let mut sink = |bytes: &[u8]| file.write_all(bytes);
        let mut out = Buffered::new(&mut sink);
        content(&mut out);
        let outcome =
            out.flush().and_then(|()| self.folder.publish(file, &partial, &kind.name(stem)));
        if outcome.is_err() {
            _ = self.folder.remove(&partial);
        }
        outcome
    }

    /// The report just saved stays even if the clock has been set back.
    fn remove_oldest(&self, just_saved: &str) {
        for _ in 0..MAX_REMOVALS {
            let (mut reports, mut minidumps, mut oldest) = (0, 0, None::<Name>);
            _ = self.folder.each_name(&mut |name| {
                let Some((stem, kind)) = name::parse(name).filter(|found| found.0 != just_saved)
                else {
                    return;
                };
                // Minidumps count apart, for programs that collect and delete only the JSON.
                *if kind == Kind::Minidump { &mut minidumps } else { &mut reports } += 1;
                if oldest.as_deref().is_none_or(|oldest| stem < oldest) {
                    oldest = Some(Name::of(&stem));
                }
            });
            let over = usize::max(reports, minidumps) >= self.max_reports;
            let Some(oldest) = oldest.filter(|_| over) else { return };
            for kind in Kind::ALL {
                _ = self.folder.remove(&kind.name(&oldest));
            }
        }
    }
}
