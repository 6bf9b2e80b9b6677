//! The files that are saved beside a report.

use std::path::{Path, PathBuf};

use barewalk_report::{Report, folder::Kind};

use crate::{envelope::MINIDUMP, files};

/// For all of one report's files. One that does not fit stays at home.
const MAX_BYTES: u64 = 15 << 20;
const MAX_ATTACHMENTS: usize = 8;

/// What an attachment is called in an envelope: `1.app.log` for `STEM.1.app.log.attached`.
pub fn attachment_label(name: &str) -> &str {
    let label = barewalk_report::folder::parse(name)
        .and_then(|(stem, _)| name[stem.len()..].strip_prefix('.')?.strip_suffix(".attached"));
    label.unwrap_or(name)
}

/// Where `collect` keeps an attachment, since it takes no name from a client.
pub fn numbered_attachment(report_file: &Path, index: usize) -> PathBuf {
    report_file.with_extension(format!("{}.{}", index + 1, Kind::Attachment.extension()))
}

/// Each one's name in an envelope, and its bytes.
pub(crate) fn read(file: &Path, report: &Report<'_>, has_minidump: bool) -> Vec<(String, Vec<u8>)> {
    let mut room = MAX_BYTES;
    let mut contents =
        |path: PathBuf| files::read(&path, room).inspect(|bytes| room -= bytes.len() as u64);
    let names = report.process.attachments.iter().take(MAX_ATTACHMENTS).enumerate();
    let mut found = Vec::from_iter(names.filter_map(|(index, name)| {
        // A report may name any file. Only one with its own stem and our extension is taken.
        let label = Some(attachment_label(name)).filter(|it| !it.contains(['/', '\\', ':']))?;
        let saved = file.with_extension(format!("{label}.{}", Kind::Attachment.extension()));
        let bytes = contents(saved).or_else(|| contents(numbered_attachment(file, index)))?;
        Some((label.to_owned(), bytes))
    }));
    let minidump = has_minidump.then(|| contents(file.with_extension(Kind::Minidump.extension())));
    found.extend(minidump.flatten().map(|bytes| (MINIDUMP.to_owned(), bytes)));
    found
}
