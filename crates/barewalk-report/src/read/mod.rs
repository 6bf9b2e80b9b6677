//! Reads saved reports, JSON or text, out of whatever surrounds them.
//!
//! ```
//! use barewalk_report::read::Reports;
//!
//! let mail = r#"It died again:
//! > {"format": 1, "os": "linux", "arch": "x86", "threads": [], "pid": 7}"#;
//! let saved = Reports::new(mail.as_bytes()).next().unwrap()?;
//! assert_eq!(saved.report.process.pid, Some(7));
//! # Ok::<(), barewalk_report::read::Error>(())
//! ```

mod json;
mod json_finder;
mod lines;
mod renamed;
mod text;

use std::{
    borrow::ToOwned,
    collections::VecDeque,
    fmt,
    io::{self, Read},
    string::{String, ToString},
    vec::Vec,
};

use barewalk_unwind::Register;

use crate::{Arch, FORMAT, Json, Module, Os, Registers, Report};

/// A report that was read.
#[derive(Clone, Debug)]
pub struct Saved {
    /// What this version understands of it.
    pub report: Report<'static>,
    original_json: Option<String>,
}

impl Saved {
    /// One line of JSON. For a JSON report that is the original, fields unknown to this version
    /// included, with the names that the frames of [`Saved::report`] now have.
    pub fn to_json(&self) -> String {
        let original = self.original_json.as_ref();
        let merged = original.and_then(|original| renamed::with_names(original, &self.report));
        merged.unwrap_or_else(|| Json(&self.report).to_string())
    }
}

/// Why a report could not be read.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The input could not be read. Nothing follows this error.
    Io(io::Error),
    /// The report is of a later format than [`FORMAT`].
    Newer {
        /// The line on which the report begins, from 1.
        line: u64,
        /// The report's format.
        format: u64,
    },
    /// The report is cut short, or holds what no report can.
    Damaged {
        /// The line on which the report begins, from 1.
        line: u64,
        /// What is wrong with it.
        cause: String,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(out),
            Self::Newer { line, format } => write!(
                out,
                "the report on line {line} has format {format}, and this barewalk reads format \
                 {FORMAT}: use a newer barewalk"
            ),
            Self::Damaged { line, cause } => {
                write!(out, "the report on line {line} is damaged: {cause}")
            }
        }
    }
}

impl std::error::Error for Error {}

/// The reports in a stream, in order. A damaged one does not stop those after it.
pub struct Reports<R> {
    lines: lines::Lines<R>,
    text: text::Parser,
    ready: VecDeque<Result<Saved, Error>>,
}

impl<R: Read> Reports<R> {
    /// Reads UTF-8 or UTF-16, with any line ends, one report at a time. In other encodings, such as
    /// Windows-1252, letters beyond ASCII become U+FFFD.
    pub fn new(input: R) -> Self {
        let text = text::Parser::default();
        Self { lines: lines::Lines::new(input), text, ready: VecDeque::new() }
    }
}

impl<R: Read> Iterator for Reports<R> {
    type Item = Result<Saved, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            let Some(line) = self.lines.next() else {
                return self
                    .text
                    .finish()
                    .or_else(|| self.lines.error.take().map(Error::Io).map(Err));
            };
            // A text report's messages and notes may quote JSON.
            let found = match self.text.quotes(&line) {
                true => Vec::new(),
                false => json_finder::reports_from(&line, &mut self.lines),
            };
            if found.is_empty() {
                self.ready.extend(self.text.feed(&line));
            } else {
                self.ready.extend(self.text.finish().into_iter().chain(found));
            }
        }
        self.ready.pop_front()
    }
}

fn platform(os: &str, arch: &str) -> Result<(Os, Arch), String> {
    let known_os = [Os::Linux, Os::Windows].into_iter().find(|known| known.name() == os);
    let mut archs = Arch::ALL.into_iter();
    let known = known_os.zip(archs.find(|known| known.name() == arch));
    known.ok_or_else(|| std::format!("\"{os}\" on \"{arch}\" is no platform that barewalk knows"))
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

fn registers(arch: Arch, value_of: impl Fn(&str) -> Option<u64>) -> Option<Registers> {
    let mut registers = Registers::new(arch, value_of(arch.pc_name())?);
    for (number, name) in (0..).zip(arch.register_names()) {
        if let Some(value) = value_of(name) {
            registers.set(Register(number), value);
        }
    }
    Some(registers)
}

/// Keeps a frame's module and offset where the list of modules has lost them.
fn cover(modules: &mut Vec<Module<'static>>, path: &str, pc: u64, offset: u64) {
    let Some(base) = pc.checked_sub(offset) else { return };
    if modules.iter().any(|module| module.contains(pc)) {
        return;
    }
    let size = offset.saturating_add(1);
    match modules.iter_mut().find(|module| module.base == base) {
        Some(module) => module.size = size,
        None => {
            modules.push(Module { path: path.to_owned().into(), base, size, ..Module::default() })
        }
    }
}
