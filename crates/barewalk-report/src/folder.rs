//! The layout of a report folder. A file's name is like `barewalk-20260131T235959.123456Z-4711.json`.

use core::fmt::{self, Display, Write};
use core::time::Duration;

use crate::{Json, Report, Utc, json::Form, signature};

/// On Linux, the folder within for the reports of processes that have given up root.
pub const UNPRIVILEGED: &str = ".unprivileged/reports";
/// The file that holds the folder's random id.
pub const INSTALLATION: &str = ".installation";
/// So much of a JSON file's beginning holds its crash key.
pub const HEAD_BYTES: usize = 64;
/// Each 0 stands for a digit. The process id follows.
const PATTERN: &str = "barewalk-00000000T000000.000000Z-";

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The report.
    Json,
    /// Its minidump.
    Minidump,
    /// The end of one of the program's files. Its number and its own name stand before the extension.
    Attachment,
    /// What `barewalk send` has done with the report.
    Receipt,
    /// Still being written, or left by a process that was killed meanwhile.
    Partial,
}

impl Kind {
    const ALL: [Self; 5] =
        [Self::Json, Self::Minidump, Self::Attachment, Self::Receipt, Self::Partial];

    /// What follows the stem and a dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Minidump => "dmp",
            Self::Attachment => "attached",
            Self::Receipt => "receipt",
            Self::Partial => "partial",
        }
    }
}

/// A name without its extension. Stems sort by time.
pub fn stem(time: Duration, process: u32) -> impl Display {
    struct WithoutPunctuation<'a>(&'a mut dyn Write);
    impl Write for WithoutPunctuation<'_> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let mut kept = text.bytes().filter(|byte| !matches!(byte, b'-' | b':' | b'Z'));
            kept.try_for_each(|byte| self.0.write_char(byte.into()))
        }
    }
    fmt::from_fn(move |out| {
        out.write_str("barewalk-")?;
        write!(WithoutPunctuation(out), "{}", Utc(time.as_secs()))?;
        write!(out, ".{:06}Z-{process}", time.subsec_micros())
    })
}

/// Displays a report as its JSON file holds it. That begins with the [`signature::crash_key`], so
/// that repeats can be counted without reading whole files.
pub struct Stored<'r, 'a>(pub &'r Report<'a>);

impl Display for Stored<'_, '_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Json(self.0).write(out, Form::Stored(signature::crash_key(self.0)))
    }
}

/// The crash key in the beginning of a JSON file, if it has one.
pub fn crash_key_in(head: &[u8]) -> Option<u64> {
    let digits = head.strip_prefix(br#"{"format":1,"crash_key":""#)?.get(..16)?;
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// The stem and kind of one of our own files; `None` for any other.
pub fn parse(name: &str) -> Option<(&str, Kind)> {
    let (stem, extension) = name.rsplit_once('.')?;
    let kind = Kind::ALL.into_iter().find(|kind| kind.extension() == extension)?;
    let (time, mut process) = stem.split_at_checked(PATTERN.len())?;
    if kind == Kind::Attachment {
        process = process.split('.').next()?;
    }
    let fits = |(byte, wanted): (u8, u8)| byte == wanted || wanted == b'0' && byte.is_ascii_digit();
    let ours = time.bytes().zip(PATTERN.bytes()).all(fits)
        && (1..=10).contains(&process.len())
        && process.bytes().all(|byte| byte.is_ascii_digit());
    ours.then_some((stem.get(..time.len() + process.len())?, kind))
}

#[cfg(test)]
mod tests {
    use alloc::{format, string::ToString};

    use super::*;
    use crate::{Arch, Crash, Os};

    #[test]
    fn a_stored_report_begins_with_its_key() {
        let report = Report { crash: Some(Crash::default()), ..Report::new(Os::Linux, Arch::X86) };
        let key = |text: &dyn Display| crash_key_in(&text.to_string().as_bytes()[..HEAD_BYTES]);
        assert_eq!(key(&Stored(&report)), Some(signature::crash_key(&report)));
        assert_eq!(key(&Json(&report)), None);
    }

    #[test]
    fn only_our_own_names_are_recognized() {
        let stem = stem(Duration::new(951_827_696, 42_000), 4711).to_string();
        assert_eq!(&*stem, "barewalk-20000229T123456.000042Z-4711");
        for kind in Kind::ALL {
            assert_eq!(parse(&format!("{stem}.{}", kind.extension())), Some((&*stem, kind)));
        }
        for foreign in [
            "barewalk-notes.json",
            "barewalk-20000229T123456.000042Z-.json",
            "barewalk-20000229T123456.000042Z-4711 (copy).json",
            "barewalk-20000229T123456.000042Z-4711.symbolized.json",
            "barewalk-20000229T123456.000042Z-4711.txt",
            "barewalk-20000229T123456.000042Zé4711.json",
        ] {
            assert_eq!(parse(foreign), None, "{foreign}");
        }
    }
}
