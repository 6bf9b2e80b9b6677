//! Reports, parsed as an outside reader would, with none of barewalk's own code.

use std::{fs, path::Path};

use crate::{Program, Value};

/// Parses a hexadecimal number, with or without `0x`.
#[track_caller]
pub fn hex(text: &str) -> u64 {
    try_hex(text).unwrap_or_else(|| panic!("{text:?} is not hexadecimal"))
}

fn try_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

/// The function at `offset` where `module` is one of `programs`; else the module's name, or `?`.
fn name(module: Option<&str>, offset: u64, interrupted: bool, programs: &[&Program]) -> String {
    let Some(module) = module else { return "?".into() };
    let program = programs.iter().find(|program| program.name() == module);
    let inside = offset.saturating_sub(u64::from(!interrupted));
    program.and_then(|program| program.symbols().function_at(inside)).unwrap_or(module).into()
}

/// A JSON report.
#[derive(Clone)]
pub struct Report {
    /// The whole document.
    pub json: Value,
}

/// One frame of a JSON report, with the same fields.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "docs/report-format.md explains the fields")]
pub struct Frame {
    pub pc: u64,
    pub frame: Option<u64>,
    pub module: Option<String>,
    pub offset: Option<u64>,
    pub method: String,
    pub guess: bool,
    pub omitted: u64,
}

impl Frame {
    /// Its function if it lies in one of `programs`; else its module's name, or `?`.
    pub fn name(&self, programs: &[&Program]) -> String {
        let interrupted = matches!(self.method.as_str(), "context" | "signal");
        name(self.module.as_deref(), self.offset.unwrap_or(0), interrupted, programs)
    }
}

impl Report {
    /// Parses one report.
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        Self { json: serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}")) }
    }

    /// The reports among the lines of `text`.
    pub fn all_in(text: &str) -> Vec<Self> {
        text.lines().filter(|line| line.starts_with('{')).map(Self::parse).collect()
    }

    /// The reports in the `*.json` files of `folder`, by file name.
    pub fn all_in_folder(folder: &Path) -> Vec<Self> {
        let entries = fs::read_dir(folder).into_iter().flatten();
        let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        files.sort();
        files.iter().map(|file| Self::parse(&fs::read_to_string(file).unwrap())).collect()
    }

    /// The only report in `folder`.
    #[track_caller]
    pub fn only_in_folder(folder: &Path) -> Self {
        let mut reports = Self::all_in_folder(folder);
        assert_eq!(reports.len(), 1, "wanted exactly one report file: {reports:?}");
        reports.remove(0)
    }

    /// The threads, the crashed one first.
    pub fn threads(&self) -> &[Value] {
        self.json["threads"].as_array().expect("a report has threads")
    }

    /// The frames of the thread at this index.
    pub fn frames(&self, thread: usize) -> Vec<Frame> {
        let parse = |frame: &Value| Frame {
            pc: hex(frame["pc"].as_str().unwrap()),
            frame: frame["frame"].as_str().map(hex),
            module: frame["module"].as_str().map(Into::into),
            offset: frame["offset"].as_str().map(hex),
            method: frame["method"].as_str().unwrap().into(),
            guess: frame["guess"].as_bool().unwrap(),
            omitted: frame["omitted"].as_u64().unwrap_or(0),
        };
        self.threads()[thread]["frames"].as_array().unwrap().iter().map(parse).collect()
    }

    /// [`Frame::name`] of each frame of the thread at this index.
    pub fn stack(&self, thread: usize, programs: &[&Program]) -> Vec<String> {
        self.frames(thread).iter().map(|frame| frame.name(programs)).collect()
    }
}

impl std::fmt::Debug for Report {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}", self.json)
    }
}

/// The first stack of a text report.
#[derive(Clone, Debug)]
pub struct TextReport {
    /// The `Exception code:` or `Signal:` line.
    pub headline: String,
    /// The frames that are shown, without remarks such as a fold.
    pub rows: Vec<TextRow>,
}

/// One frame of a text report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TextRow {
    /// The Address column.
    pub address: u64,
    /// The Frame column.
    pub frame: Option<u64>,
    /// The module's full path and the offset in it.
    pub place: Option<(String, u64)>,
    /// The whole line.
    pub line: String,
}

impl TextReport {
    /// Every crash report in `text`.
    pub fn all_in(text: &str) -> Vec<Self> {
        let mut reports = Vec::new();
        let mut lines = text.lines();
        let is_headline =
            |line: &&str| line.contains("Exception code:") || line.starts_with("Signal:");
        while let Some(headline) = lines.find(is_headline) {
            let table = lines.clone().skip_while(|line| !line.starts_with("Address"));
            let rows = table.take_while(|line| !line.is_empty()).filter_map(TextRow::parse);
            reports.push(Self { headline: headline.into(), rows: rows.collect() });
        }
        reports
    }

    /// As [`Report::stack`]. Only the first row counts as interrupted, since text does not say.
    pub fn stack(&self, programs: &[&Program]) -> Vec<String> {
        let name_of = |(index, row): (usize, &TextRow)| {
            let module = row.place.as_ref().and_then(|(path, _)| path.rsplit(['/', '\\']).next());
            name(module, row.place.as_ref().map_or(0, |place| place.1), index == 0, programs)
        };
        self.rows.iter().enumerate().map(name_of).collect()
    }
}

impl TextRow {
    fn parse(line: &str) -> Option<Self> {
        let (address, rest) = line.split_once(' ')?;
        let (frame, rest) = rest.trim_start().split_once(' ').unwrap_or((rest.trim(), ""));
        let place = rest
            .trim_start()
            .split_once("+0x")
            .and_then(|(path, rest)| Some((path.to_owned(), try_hex(rest.split(' ').next()?)?)));
        Some(Self { address: try_hex(address)?, frame: try_hex(frame), place, line: line.into() })
    }
}
