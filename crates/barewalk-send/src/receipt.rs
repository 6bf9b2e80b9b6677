//! What has become of a file's reports. Lines are only added, so a kill can tear none but the last,
//! and that report is then sent again under the same id.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use barewalk_report::folder::{self, Kind};
use serde::{Deserialize, Serialize};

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
pub(crate) type FileVersion = (u64, Option<std::time::Duration>);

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
    let Some(facts) = path.symlink_metadata().ok().filter(fs::Metadata::is_file) else {
        return (Vec::new(), None);
    };
    (parse(&fs::read(path).unwrap_or_default()), facts.modified().ok())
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
        let path = path_of(report_file);
        if path.symlink_metadata().is_ok_and(|facts| !facts.is_file()) {
            return Err(io::Error::other("its name is taken by something that is no file"));
        }
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.read(true).write(true).create(true).truncate(false).open(path)?;
        // Where files cannot be locked, a report may go twice under its one id.
        _ = file.lock();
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
