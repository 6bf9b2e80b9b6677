//! The one place where a report is printed.

use std::{
    fmt,
    io::{self, IsTerminal, Write},
    path::PathBuf,
    sync::OnceLock,
};

use anstream::{AutoStream, ColorChoice};
use barewalk_files::file::open_regular;
use barewalk_inspect::Inspection;
use barewalk_report::{Harmless, Json, Report, Text};
use barewalk_symbols::{Symbolizer, name_generated_code};
use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::{excerpt, layout::Layout, names};

/// The flags that say how reports look.
#[derive(clap::Args)]
pub(crate) struct Options {
    /// Print JSON, one report a line
    #[arg(long)]
    pub(crate) json: bool,
    /// Lay text out for reading, as on a terminal
    #[arg(long, conflicts_with_all = ["json", "rows"])]
    readable: bool,
    /// Print text as rows of addresses, as for a pipe or a file
    #[arg(long, conflicts_with = "json")]
    rows: bool,
    /// Show addresses only, and look for no names
    #[arg(long)]
    pub(crate) raw: bool,
    /// Take names from this folder, symbol store, symbol server or debuginfod
    #[arg(long, value_name = "DIR_OR_URL")]
    #[arg(value_parser = PathBufValueParser::new().try_map(names::source))]
    pub(crate) symbols: Vec<PathBuf>,
}

/// Where reports go.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub(crate) fn takes_colour(self) -> bool {
        let choice = match self {
            Self::Stdout => AutoStream::auto(io::stdout()).current_choice(),
            Self::Stderr => AutoStream::auto(io::stderr()).current_choice(),
        };
        choice == ColorChoice::AlwaysAnsi
    }
}

impl Options {
    /// The report in the layout for reading, if that is the one for this stream.
    pub(crate) fn for_reading(&self, report: &Report<'_>, stream: Stream) -> Option<String> {
        self.wants_reading(stream)
            .then(|| Layout { report, is_coloured: stream.takes_colour() }.whole())
    }

    pub(crate) fn wants_reading(&self, stream: Stream) -> bool {
        let is_terminal = match stream {
            Stream::Stdout => io::stdout().is_terminal(),
            Stream::Stderr => io::stderr().is_terminal(),
        };
        self.readable || is_terminal && !self.rows
    }
}

/// Renders reports, from any number of threads at once.
pub(crate) struct Presenter {
    options: Options,
    stream: Stream,
    symbolizer: OnceLock<Symbolizer>,
}

impl Presenter {
    pub(crate) fn new(options: Options, stream: Stream) -> Self {
        Self { options, stream, symbolizer: OnceLock::new() }
    }

    /// The report as it is to be printed, with its last line ended. `binaries` are the files of
    /// this machine that some modules, named by base, were read from.
    pub(crate) fn render_with(
        &self,
        mut report: Report<'_>,
        binaries: &[(u64, PathBuf)],
    ) -> String {
        self.name_frames(&mut report, binaries);
        if self.options.json {
            return format!("{}\n", Json(&report));
        } else if let Some(text) = self.options.for_reading(&report, self.stream) {
            return text;
        }
        let coloured = self.stream.takes_colour();
        let source = excerpt::at_crash(&report, coloured).unwrap_or_default();
        format!("{}{source}", Text::new(&report).coloured(coloured))
    }

    pub(crate) fn name_frames(&self, report: &mut Report<'_>, binaries: &[(u64, PathBuf)]) {
        let Options { json, raw, ref symbols, .. } = self.options;
        let were_asked_for = !symbols.is_empty();
        if !raw && (were_asked_for || !json) {
            // Unasked, a crash report does not wait for the network.
            let new = || names::symbolizer(names::sources(symbols, were_asked_for), were_asked_for);
            self.symbolizer.get_or_init(new).name_frames(report, binaries);
        }
    }

    /// A process's own names for its generated code are gone with it, so they are always taken.
    pub(crate) fn name_generated_code(&self, found: &mut Inspection) {
        let Some(path) = found.perf_map.as_ref().filter(|_| !self.options.raw) else { return };
        if !open_regular(path).is_ok_and(|map| name_generated_code(&mut found.report, map)) {
            let warning = format!("{} cannot be read, or is larger than 1 GiB", path.display());
            found.report.warnings.to_mut().push(warning.into());
        }
    }

    pub(crate) fn print(&self, rendered: &str) -> io::Result<()> {
        match self.stream {
            Stream::Stdout => io::stdout().write_all(rendered.as_bytes()),
            Stream::Stderr => io::stderr().write_all(rendered.as_bytes()),
        }
    }
}

/// Prints one line on stderr. Control characters, which may come from a file, are spelled out.
pub(crate) fn complain(message: impl fmt::Display) {
    let line = format!("barewalk: {}\n", Harmless(message));
    // With stderr gone there is nobody left to tell.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// What `--raw` does to a report that was saved with names.
pub(crate) fn forget_names(report: &mut Report<'_>) {
    let frames = report.threads.to_mut().iter_mut().flat_map(|thread| thread.frames.to_mut());
    frames.for_each(|frame| frame.symbol = None);
    if let Some(origin) = report.cause.as_mut().and_then(|cause| cause.origin.as_mut()) {
        (origin.place, origin.callee_name) = (None, None);
    }
}
