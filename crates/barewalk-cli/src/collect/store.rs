//! The folder of received reports. Every file's name is made here, from the report's id.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use barewalk_report::{Id, folder::Kind, grouping};
use barewalk_send::{attachment_label, envelope, numbered_attachment};

use super::request::Refusal;
use crate::{inputs::RECEIVING, present::complain};

/// A small file takes a whole block.
const BLOCK_BYTES: u64 = 4096;
/// A full folder is measured again so often, in case it has been cleared.
const MEASURING_PAUSE: Duration = Duration::from_secs(10);
/// A report takes several times its size to read, so larger ones take turns.
const SMALL_REPORT_BYTES: usize = 256 << 10;

pub(super) struct Store {
    folder: PathBuf,
    max_bytes: u64,
    /// The folder's size, and when it was last measured.
    used: Mutex<(u64, Instant)>,
    reading: Mutex<()>,
}

impl Store {
    pub(super) fn open(folder: &Path, max_bytes: u64) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        for left_by_a_kill in files_of_kind(folder, RECEIVING)? {
            fs::remove_file(left_by_a_kill)?;
        }
        tempfile::tempfile_in(folder)?;
        let used = Mutex::new((measure(folder), Instant::now()));
        Ok(Self { folder: folder.into(), max_bytes, used, reading: Mutex::default() })
    }

    pub(super) fn reports(&self) -> io::Result<Vec<PathBuf>> {
        files_of_kind(&self.folder, Kind::Json.extension())
    }

    /// Returns once the report is on the disk. Gives its file, if that is new.
    pub(super) fn keep(&self, envelope: &[u8]) -> Result<(Id, Option<PathBuf>), Refusal> {
        let items = envelope::read(envelope).map_err(|reason| Refusal(400, reason))?;
        let named = |name: &str| {
            items
                .iter()
                .find(|item| item.file_name.as_deref() == Some(name))
                .map(|item| item.payload)
        };
        let json =
            named(envelope::REPORT).ok_or(Refusal(400, "the envelope holds no barewalk report"))?;
        let turn = (json.len() > SMALL_REPORT_BYTES).then(|| self.reading.lock());
        let report =
            envelope::report_in(json).map_err(|(status, reason)| Refusal(status, reason))?;
        let id = report.id.unwrap_or_else(|| grouping::derived_id(&report));
        let file = self.folder.join(format!("{id}.{}", Kind::Json.extension()));
        let mut files = Vec::new();
        if !file.exists() {
            let attachments = report.process.attachments.iter().take(8).enumerate();
            files.extend(attachments.filter_map(|(index, name)| {
                Some((numbered_attachment(&file, index), named(attachment_label(name))?))
            }));
            let minidump = file.with_extension(Kind::Minidump.extension());
            files.extend(named(envelope::MINIDUMP).map(|bytes| (minidump, bytes)));
            // Last, so that whoever finds the report finds the rest.
            files.push((file.clone(), json));
            self.make_room(files.iter().map(|(_, bytes)| blocks(bytes.len() as u64)).sum())?;
        }
        drop((report, turn));
        self.write(&files).map_err(|error| {
            complain(format_args!("cannot save a report in {}: {error}", self.folder.display()));
            Refusal(507, "the report cannot be saved")
        })?;
        Ok((id, (!files.is_empty()).then_some(file)))
    }

    fn make_room(&self, bytes: u64) -> Result<(), Refusal> {
        let (used, measured) = &mut *self.used.lock().unwrap_or_else(PoisonError::into_inner);
        if *used + bytes > self.max_bytes && measured.elapsed() > MEASURING_PAUSE {
            (*used, *measured) = (measure(&self.folder), Instant::now());
            if *used + bytes > self.max_bytes {
                complain(format_args!(
                    "{} is full; clear it, or raise --max-disk",
                    self.folder.display()
                ));
            }
        }
        let fitting = Some(*used + bytes).filter(|&total| total <= self.max_bytes);
        *used = fitting.ok_or(Refusal(507, "the folder of reports is full"))?;
        Ok(())
    }

    fn write(&self, files: &[(PathBuf, &[u8])]) -> io::Result<()> {
        let suffix = format!(".{RECEIVING}");
        for (path, bytes) in files {
            let mut file = tempfile::Builder::new().suffix(&suffix).tempfile_in(&self.folder)?;
            file.write_all(bytes)?;
            file.as_file().sync_all()?;
            match file.persist_noclobber(path) {
                Err(it) if it.error.kind() != io::ErrorKind::AlreadyExists => return Err(it.error),
                _ => {}
            }
        }
        // Also for a repeat, whose first copy may still be on its way to the disk.
        if cfg!(unix) { fs::File::open(&self.folder)?.sync_all() } else { Ok(()) }
    }
}

fn files_of_kind(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect())
}

fn blocks(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK_BYTES)
}

fn measure(folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|facts| blocks(facts.len())).sum()
}
