//! The options that the environment can set, for the handler and for `barewalk run` alike.

use std::{env, ffi::OsString, path::PathBuf};

use crate::{store::Cap, sys};

/// What the variables say. One that is empty counts as not set.
pub struct Environment {
    /// The folder for reports.
    pub report_dir: Option<PathBuf>,
    /// That folder's limits.
    pub cap: Cap,
    /// Whether a minidump is saved with each report.
    pub minidump: bool,
    pub(crate) report_first: bool,
}

impl Environment {
    /// The variable for [`report_dir`](Self::report_dir).
    pub const REPORT_DIR: &str = "BAREWALK_REPORT_DIR";
    /// The variable for [`minidump`](Self::minidump).
    pub const MINIDUMP: &str = "BAREWALK_MINIDUMP";

    /// Reads the variables now.
    pub fn read() -> Self {
        let is_on = |name| variable(name).is_some_and(|value| value != "0");
        let number = |name| variable(name)?.to_str()?.parse::<u64>().ok();
        let reports = number("BAREWALK_MAX_REPORTS").and_then(|count| count.try_into().ok());
        Self {
            report_dir: variable(Self::REPORT_DIR).map(PathBuf::from),
            cap: Cap { reports, bytes: number("BAREWALK_MAX_BYTES") },
            minidump: is_on(Self::MINIDUMP),
            report_first: is_on("BAREWALK_REPORT_FIRST"),
        }
    }
}

/// Whoever starts a setuid program must not choose where it writes.
#[inline(never)]
fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty() && sys::trusts_environment())
}
