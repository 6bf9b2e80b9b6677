//! The names of report files: `barewalk-20260131T235959.123456Z-4711.json`.

use std::fmt::{self, Write};
use std::time::Duration;

use barewalk_report::Utc;

use crate::sys::Fixed;

/// Each 0 stands for a digit. The process id follows.
const PATTERN: &str = "barewalk-00000000T000000.000000Z-";

pub(crate) type Name = Fixed<64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Json,
    Minidump,
    /// Still being written, or left by a process that was killed meanwhile.
    Partial,
}

impl Kind {
    pub(super) const ALL: [Self; 3] = [Self::Json, Self::Minidump, Self::Partial];

    fn extension(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Minidump => "dmp",
            Self::Partial => "partial",
        }
    }

    pub(super) fn name(self, stem: &str) -> Name {
        Name::of(&format_args!("{stem}.{}", self.extension()))
    }
}

/// A name without its extension. Stems sort by time.
pub(super) fn stem(time: Duration, process: u32) -> Name {
    Name::of(&fmt::from_fn(|out| {
        out.write_str("barewalk-")?;
        let date = Name::of(&Utc(time.as_secs()));
        date.chars()
            .filter(|letter| !"-:Z".contains(*letter))
            .try_for_each(|c| out.write_char(c))?;
        write!(out, ".{:06}Z-{process}", time.subsec_micros())
    }))
}

/// The stem and kind of one of our own files; `None` for any other.
pub(super) fn parse(name: &str) -> Option<(&str, Kind)> {
    let (stem, extension) = name.rsplit_once('.')?;
    let kind = Kind::ALL.into_iter().find(|kind| kind.extension() == extension)?;
    let (time, process) = stem.split_at_checked(PATTERN.len())?;
    let fits = |(byte, wanted): (u8, u8)| byte == wanted || wanted == b'0' && byte.is_ascii_digit();
    let ours = time.bytes().zip(PATTERN.bytes()).all(fits)
        && (1..=10).contains(&process.len())
        && process.bytes().all(|byte| byte.is_ascii_digit());
    ours.then_some((stem, kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_names_are_recognized() {
        let stem = stem(Duration::new(951_827_696, 42_000), 4711);
        assert_eq!(&*stem, "barewalk-20000229T123456.000042Z-4711");
        for kind in Kind::ALL {
            assert_eq!(parse(&kind.name(&stem)), Some((&*stem, kind)));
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
