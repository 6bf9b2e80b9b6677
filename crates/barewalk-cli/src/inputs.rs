//! The files behind the paths that `dump`, `symbolize` and `triage` are given.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use barewalk_report::{
    folder::{self, Kind},
    read::{Reports, Saved},
};
use walkdir::WalkDir;

pub(crate) const STANDARD_INPUT: &str = "-";
/// Enough to tell a dump from anything else.
const SIGNATURE_BYTES: u64 = 64;

pub(crate) struct Input {
    pub(crate) path: PathBuf,
    /// Whether it was found in a folder, and not asked for by name.
    pub(crate) is_listed: bool,
    /// Why it is not to be opened.
    obstacle: Option<String>,
}

pub(crate) enum Content {
    Dump,
    /// At least one item: a file without reports gives an error.
    Reports(Box<dyn Iterator<Item = Result<Saved, String>>>),
}

/// A folder stands for every file under it, in order of name.
pub(crate) fn list(paths: Vec<PathBuf>) -> Vec<Input> {
    let mut inputs = Vec::new();
    for path in paths {
        if path == Path::new(STANDARD_INPUT) || !path.is_dir() {
            inputs.push(Input { path, is_listed: false, obstacle: None });
            continue;
        }
        let start = inputs.len();
        inputs.extend(WalkDir::new(&path).follow_links(true).into_iter().filter_map(|entry| {
            match entry {
                Ok(entry) if entry.file_type().is_dir() || is_bookkeeping(entry.file_name()) => {
                    None
                }
                Ok(entry) => {
                    // A pipe that nobody asked for by name could block for ever.
                    let obstacle =
                        (!entry.file_type().is_file()).then(|| "it is not a regular file".into());
                    Some(Input { path: entry.into_path(), is_listed: true, obstacle })
                }
                Err(error) => {
                    let reason =
                        error.io_error().map_or_else(|| error.to_string(), io::Error::to_string);
                    Some(Input {
                        path: error.path().unwrap_or(&path).into(),
                        is_listed: true,
                        obstacle: Some(reason),
                    })
                }
            }
        }));
        inputs[start..]
            .sort_unstable_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
    }
    inputs
}

fn is_bookkeeping(name: &OsStr) -> bool {
    let kind = name.to_str().and_then(folder::parse).map(|(_, kind)| kind);
    name == folder::INSTALLATION || matches!(kind, Some(Kind::Attachment | Kind::Receipt))
}

impl Input {
    pub(crate) fn name(&self) -> String {
        match self.path == Path::new(STANDARD_INPUT) {
            true => "standard input".into(),
            false => self.path.display().to_string(),
        }
    }

    /// Whether it is a minidump that was saved beside the JSON report of the same crash.
    pub(crate) fn is_twin(&self) -> bool {
        let name = self.path.file_name().and_then(|name| name.to_str());
        self.is_listed
            && matches!(name.and_then(folder::parse), Some((_, Kind::Minidump)))
            && self.path.with_extension(Kind::Json.extension()).is_file()
    }

    /// Whether it may be a dump. One that cannot be read may be.
    pub(crate) fn may_be_dump(&self) -> bool {
        self.start().map_or(self.obstacle.is_none(), |(start, _)| barewalk_inspect::is_dump(&start))
    }

    /// The first bytes, and the rest.
    fn start(&self) -> Result<(Vec<u8>, Box<dyn Read>), String> {
        if let Some(obstacle) = &self.obstacle {
            return Err(obstacle.clone());
        }
        let mut file: Box<dyn Read> = match self.path == Path::new(STANDARD_INPUT) {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(&self.path).map_err(|error| error.to_string())?),
        };
        let mut start = Vec::with_capacity(SIGNATURE_BYTES as usize);
        file.by_ref()
            .take(SIGNATURE_BYTES)
            .read_to_end(&mut start)
            .map_err(|error| error.to_string())?;
        Ok((start, file))
    }

    pub(crate) fn open(&self) -> Result<Content, String> {
        let (start, file) = self.start()?;
        match start[..] {
            [] => return Err("it is empty".into()),
            _ if barewalk_inspect::is_dump(&start) => return Ok(Content::Dump),
            [0x7f, b'E', b'L', b'F', ..] | [b'M', b'Z', _, 0, ..] => {
                return Err(
                    "it is a program or a library, not a report; pass it with --symbols".into()
                );
            }
            [b'P', b'K', 3, 4, ..] => {
                return Err("it is compressed; unpack it first".into());
            }
            _ => {}
        }
        let reports = Reports::new(io::Cursor::new(start).chain(file));
        let mut reports =
            reports.map(|report| report.map_err(|error| error.to_string())).peekable();
        reports.peek().ok_or("it holds no barewalk report")?;
        Ok(Content::Reports(Box::new(reports)))
    }
}
