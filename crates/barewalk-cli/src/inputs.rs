//! The files behind the paths that `dump`, `symbolize` and `triage` are given.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use barewalk_report::{
    Id,
    folder::{self, Kind},
    read::{Reports, Saved},
};
use walkdir::WalkDir;

pub(crate) const STANDARD_INPUT: &str = "-";
/// The extension of a file that `collect` is still writing.
pub(crate) const RECEIVING: &str = "receiving";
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
            // The shell's `*` lists these too.
            let is_wanted = !path.file_name().is_some_and(is_bookkeeping);
            inputs.extend(is_wanted.then(|| Input::named(path)));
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
    let extensions = [
        Kind::Attachment.extension(),
        Kind::Receipt.extension(),
        Kind::Partial.extension(),
        RECEIVING,
    ];
    let extension = Path::new(name).extension().and_then(OsStr::to_str);
    name == folder::INSTALLATION || extension.is_some_and(|it| extensions.contains(&it))
}

/// Each file once, and no minidump that was saved beside one of the JSON reports.
pub(crate) fn without_twins(mut inputs: Vec<Input>) -> Vec<Input> {
    let mut paths = HashSet::new();
    inputs.retain(|input| paths.insert(input.path.clone()));
    inputs.retain(|input| !input.twin().is_some_and(|report| paths.contains(&report)));
    inputs
}

impl Input {
    pub(crate) fn named(path: PathBuf) -> Self {
        Self { path, is_listed: false, obstacle: None }
    }

    pub(crate) fn name(&self) -> String {
        match self.path == Path::new(STANDARD_INPUT) {
            true => "standard input".into(),
            false => self.path.display().to_string(),
        }
    }

    /// Whether it was found as a minidump beside the JSON report of the same crash.
    pub(crate) fn is_twin(&self) -> bool {
        self.is_listed && self.twin().is_some_and(|report| report.is_file())
    }

    /// For a minidump that the handler or `collect` has named, where its JSON report would be.
    fn twin(&self) -> Option<PathBuf> {
        let name = self.path.file_name()?.to_str()?;
        let stem = name.strip_suffix(Kind::Minidump.extension())?.strip_suffix('.')?;
        let is_ours = folder::parse(name).is_some() || Id::parse(stem).is_some();
        is_ours.then(|| self.path.with_extension(Kind::Json.extension()))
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
