//! What has become of a file's reports. Lines are only added, so a kill can tear none but the last,
//! and that report is then sent again under the same id.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use barewalk_report::folder::{self, Kind};
use serde::{Deserialize, Serialize};

use crate::files;

const PATIENCE: Duration = Duration::from_secs(40);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Entry {
    /// `repeats` is equal for one day's reports of one signature.
    Sent {
        id: String,
        repeats: String,
    },
    Thinned {
        id: String,
        repeats: String,
    },
    /// By the user.
    Declined {
        id: String,
    },
    Refused {
        id: String,
        server: String,
        reason: String,
        is_final: bool,
        time: u64,
    },
    Wait {
        server: String,
        until: u64,
    },
    /// Nothing is left to do for the file as it was then.
    Settled {
        server: String,
        file: FileVersion,
    },
}

/// A file's size, and the time of its last change.
pub(crate) type FileVersion = (u64, Option<Duration>);

pub(crate) fn version_of(report_file: &Path) -> FileVersion {
    let time = |facts: &fs::Metadata| facts.modified().ok()?.duration_since(UNIX_EPOCH).ok();
    report_file.metadata().map_or((0, None), |facts| (facts.len(), time(&facts)))
}

fn path_of(report_file: &Path) -> PathBuf {
    match report_file.file_name().and_then(|name| folder::parse(name.to_str()?)) {
        // The folder's cap removes this one with its report.
        Some((_, Kind::Json)) => report_file.with_extension(Kind::Receipt.extension()),
        _ => report_file.with_added_extension(Kind::Receipt.extension()),
    }
}

/// The entries so far, and when the file was last tried.
pub(crate) fn peek(report_file: &Path) -> (Vec<Entry>, Option<SystemTime>) {
    let path = path_of(report_file);
    let tried = path.symlink_metadata().and_then(|facts| facts.modified()).ok();
    (parse(&files::read(&path, u64::MAX).unwrap_or_default()), tried)
}

fn parse(bytes: &[u8]) -> Vec<Entry> {
    bytes
        .split(|&byte| byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect()
}

/// While one sender holds it, another waits.
pub(crate) struct Receipt(File);

impl Receipt {
    pub(crate) fn take(report_file: &Path) -> io::Result<(Self, Vec<Entry>)> {
        let mut file = files::open(
            File::options().read(true).append(true).create(true),
            &path_of(report_file),
        )?;
        // Without the lock, a report may go twice under its one id. A program that forked and exited
        // while it sent has left the lock with its child.
        let start = Instant::now();
        while matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))
            && start.elapsed() < PATIENCE
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        _ = file.set_modified(SystemTime::now());
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        if bytes.last().is_some_and(|&last| last != b'\n') {
            file.write_all(b"\n")?;
        }
        Ok((Self(file), parse(&bytes)))
    }

    pub(crate) fn add(&mut self, entry: &Entry) -> io::Result<()> {
        self.0.write_all((serde_json::to_string(entry)? + "\n").as_bytes())
    }
}

impl Drop for Receipt {
    /// Closing is not enough if the program has forked meanwhile.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}
