//! Keeps a folder within its limits. Any number of processes may do so at once.
//!
//! The newest report always stays. What goes is the oldest of the most repeated crash, so that a
//! crash loop does not push a rare report out.

use std::time::Duration;

use barewalk_report::folder::{self, HEAD_BYTES, Kind};

use super::{Name, file_name};
use crate::sys::{self, Folder};

const DEFAULT_REPORTS: usize = 100;
const DEFAULT_BYTES_FOR_EACH_REPORT: u64 = 1 << 20;
/// Each removal reads the folder, so a lowered cap may be reached over several crashes.
const MAX_FILES_READ: usize = 50_000;
/// Of more different crashes than this, the rarest are not told apart.
const MAX_CRASHES: usize = 128;
/// No report takes this long to write, so an older partial file is that of a killed process.
const WRITING_TIME: Duration = Duration::from_secs(300);

/// The limits of a report folder. `None` is the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cap {
    pub(crate) reports: Option<usize>,
    pub(crate) bytes: Option<u64>,
}

/// A report's stem, in the order of age. One from the future counts as old: the clock was set back.
#[derive(Clone, Copy)]
struct Dated {
    is_past: bool,
    stem: Name,
}

impl Dated {
    #[inline(never)]
    fn is_older_than(&self, other: &Self) -> bool {
        (self.is_past, &*self.stem) < (other.is_past, &*other.stem)
    }
}

/// The reports of one crash.
#[derive(Clone, Copy)]
struct Repeats {
    key: u64,
    count: usize,
    oldest: Option<Dated>,
}

impl Repeats {
    const NONE: Self = Self { key: 0, count: 0, oldest: None };

    #[inline(never)]
    fn add(&mut self, report: Dated) {
        self.count += 1;
        if self.oldest.is_none_or(|oldest| report.is_older_than(&oldest)) {
            self.oldest = Some(report);
        }
    }

    #[inline(never)]
    fn goes_before(&self, other: &Self) -> bool {
        match (&self.oldest, &other.oldest) {
            (Some(own), Some(others)) if self.count == other.count => own.is_older_than(others),
            _ => self.count > other.count,
        }
    }
}

struct Census {
    reports: usize,
    minidumps: usize,
    bytes: u64,
    newest: Option<Dated>,
    crashes: [Repeats; MAX_CRASHES],
    /// Minidumps without their JSON. Some programs collect and delete only that.
    orphans: Repeats,
}

impl Cap {
    pub(super) fn enforce(&self, folder: &Folder) {
        let reports = self.reports.unwrap_or(DEFAULT_REPORTS).max(1);
        let allowance =
            DEFAULT_BYTES_FOR_EACH_REPORT.saturating_mul(reports.max(DEFAULT_REPORTS) as u64);
        let mut files_read = 0;
        while files_read < MAX_FILES_READ {
            let mut census = Census::new();
            census.take(folder);
            files_read += census.reports + census.minidumps;
            let is_too_large = census.bytes > self.bytes.unwrap_or(allowance);
            if census.reports.max(census.minidumps) <= reports && !is_too_large {
                return;
            }
            let Some(stem) = census.next_to_go(census.reports <= reports) else { return };
            let remove = |kind| match folder.remove(&file_name(kind, stem)) {
                // Another process may have been quicker.
                Err(error) => error.kind() == std::io::ErrorKind::NotFound,
                Ok(()) => true,
            };
            if !(remove(Kind::Json) & remove(Kind::Minidump)) {
                return;
            }
            _ = folder.each_name(&mut |name| {
                if folder::parse(name)
                    .is_some_and(|(own, kind)| own == stem && kind != Kind::Partial)
                {
                    _ = folder.remove(name);
                }
            });
            sys::keep_progress();
        }
    }
}

impl Census {
    /// As a constant, it would take room in the program's file.
    #[inline(always)]
    fn new() -> Self {
        let (crashes, orphans) = (std::array::from_fn(|_| Repeats::NONE), Repeats::NONE);
        Self { reports: 0, minidumps: 0, bytes: 0, newest: None, crashes, orphans }
    }

    /// It removes abandoned partial files on the way, and attachments whose report is gone.
    fn take(&mut self, folder: &Folder) {
        let now = sys::since_1970();
        let [abandoned, future] = [now.saturating_sub(WRITING_TIME), now + WRITING_TIME]
            .map(|time| Name::of(&folder::stem(time, 0)));
        _ = folder.each_name(&mut |name| {
            let Some((stem, kind)) = folder::parse(name) else { return };
            let report = Dated { is_past: stem < &*future, stem: Name::of(&stem) };
            let size_of = |name: &str| folder.read_head(name, &mut []);
            match kind {
                Kind::Json | Kind::Minidump => self.add(folder, report, kind),
                Kind::Partial if stem < &*abandoned || !report.is_past => _ = folder.remove(name),
                Kind::Partial => {}
                // The program has collected the report itself.
                _ if size_of(&file_name(Kind::Json, stem))
                    .is_err_and(|it| it.kind() == std::io::ErrorKind::NotFound) =>
                {
                    _ = folder.remove(name)
                }
                _ => self.bytes = self.bytes.saturating_add(size_of(name).unwrap_or(0)),
            }
        });
    }

    fn add(&mut self, folder: &Folder, report: Dated, kind: Kind) {
        let mut head = [0; HEAD_BYTES];
        let mut size_of = |kind| match folder.read_head(&file_name(kind, &report.stem), &mut head) {
            // Another user's file, which still counts.
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Some(0),
            size => size.ok(),
        };
        let Some(size) = size_of(kind) else { return };
        self.bytes = self.bytes.saturating_add(size);
        if self.newest.is_none_or(|newest| newest.is_older_than(&report)) {
            self.newest = Some(report);
        }
        if kind == Kind::Minidump {
            self.minidumps += 1;
            if size_of(Kind::Json).is_none() {
                self.orphans.add(report);
            }
            return;
        }
        self.reports += 1;
        // Reports without a key count as one crash, and so go in the order of their age.
        let key = folder::crash_key_in(&head).unwrap_or(0);
        let same_or_rarest = self.crashes.iter_mut().reduce(|best, crash| {
            let is_same = |crash: &Repeats| crash.key == key && crash.count > 0;
            if !is_same(best) && (is_same(crash) || best.goes_before(crash)) { crash } else { best }
        });
        if let Some(crash) = same_or_rarest {
            if crash.key != key {
                *crash = Repeats { key, ..Repeats::NONE };
            }
            crash.add(report);
        }
    }

    fn next_to_go(&self, takes_orphans: bool) -> Option<&str> {
        let newest = self.newest.as_ref()?;
        let may_go =
            |crash: &&Repeats| crash.oldest.is_some_and(|oldest| oldest.is_older_than(newest));
        let orphans = Some(&self.orphans).filter(|_| takes_orphans).filter(may_go);
        let crashes = self.crashes.iter().filter(may_go);
        let crash =
            crashes.reduce(|best, crash| if crash.goes_before(best) { crash } else { best });
        Some(&orphans.or(crash)?.oldest.as_ref()?.stem)
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::PathBuf};

    use super::*;

    /// A folder whose reports are told by their process ids.
    struct Filled(PathBuf);

    impl Filled {
        fn new(name: &str) -> Self {
            let path = std::env::temp_dir().join(format!("barewalk-{name}-{}", std::process::id()));
            fs::create_dir(&path).unwrap();
            Self(path)
        }

        fn add(&self, id: u32, seconds_from_now: i64, kind: Kind, key: u64, bytes: usize) {
            let seconds = sys::since_1970().as_secs().strict_add_signed(seconds_from_now);
            let stem = folder::stem(Duration::from_secs(seconds), id).to_string();
            let head = format!(r#"{{"format":1,"crash_key":"{key:016x}""#);
            fs::write(self.0.join(&*file_name(kind, &stem)), format!("{head:bytes$}")).unwrap();
        }

        fn left_by(&self, reports: usize, bytes: Option<u64>) -> Vec<String> {
            let folder = Folder::new(&self.0).unwrap();
            Cap { reports: Some(reports), bytes }.enforce(&folder);
            let mut left = Vec::new();
            folder
                .each_name(&mut |name| left.extend(name.split_once("Z-").map(|it| it.1.into())))
                .unwrap();
            left.sort();
            left
        }
    }

    impl Drop for Filled {
        fn drop(&mut self) {
            fs::remove_dir_all(&self.0).unwrap();
        }
    }

    #[test]
    fn the_oldest_of_the_most_repeated_crash_goes_and_the_newest_stays() {
        let folder = Filled::new("repeated");
        for (id, key) in (1..).zip([7, 8, 9, 9, 8, 9, 5]) {
            folder.add(id, i64::from(id) * 10 - 100, Kind::Json, key, 0);
        }
        assert_eq!(
            folder.left_by(6, None),
            ["1.json", "2.json", "4.json", "5.json", "6.json", "7.json"]
        );
        assert_eq!(folder.left_by(4, None), ["1.json", "5.json", "6.json", "7.json"]);
        assert_eq!(folder.left_by(1, Some(0)), ["7.json"]);
    }

    #[test]
    fn bytes_count_and_a_minidump_goes_with_its_report() {
        let folder = Filled::new("bytes");
        for (id, key) in (1..).zip([7, 8, 8, 8]) {
            let age = i64::from(id) * 10 - 100;
            folder.add(id, age, Kind::Json, key, 100);
        }
        for entry in fs::read_dir(&folder.0).unwrap().collect::<Vec<_>>() {
            fs::write(entry.unwrap().path().with_extension("dmp"), [0; 900]).unwrap();
        }
        folder.add(5, -200, Kind::Minidump, 0, 900);
        assert_eq!(folder.left_by(9, Some(4900)).len(), 9);
        assert_eq!(folder.left_by(9, Some(2999)), ["1.dmp", "1.json", "4.dmp", "4.json"]);
    }

    #[test]
    fn a_file_that_is_being_written_stays_and_one_from_the_future_is_old() {
        let folder = Filled::new("times");
        folder.add(1, -1000, Kind::Partial, 0, 0);
        folder.add(2, -20, Kind::Partial, 0, 0);
        folder.add(3, 100_000, Kind::Json, 7, 0);
        folder.add(4, -10, Kind::Json, 7, 0);
        assert_eq!(folder.left_by(1, None), ["2.partial", "4.json"]);
    }

    #[test]
    fn a_loop_is_found_among_more_crashes_than_are_told_apart() {
        let (folder, rare) = (Filled::new("many"), MAX_CRASHES as u32 + 20);
        (1..=rare).for_each(|id| folder.add(id, -100, Kind::Json, id.into(), 0));
        (1000..1100).for_each(|id| folder.add(id, -10, Kind::Json, 1000, 0));
        let left = folder.left_by(rare as usize + 95, None);
        assert_eq!(
            left.iter().filter(|name| name.len() < "1000.json".len()).count(),
            rare as usize
        );
        assert_eq!(left.len(), rare as usize + 95);
    }
}
