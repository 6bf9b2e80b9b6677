//! The one place where a report is printed.

use std::{
    fmt,
    io::{self, Write},
    path::PathBuf,
};

use barewalk_report::{Json, Report, Text};

/// The flags that say how reports look.
#[derive(clap::Args)]
pub(crate) struct Options {
    /// Print JSON, one report a line
    #[arg(long)]
    pub(crate) json: bool,
    /// Show addresses only, and look for no names
    #[arg(long)]
    pub(crate) raw: bool,
    /// Take names from this folder or symbol server
    #[arg(long, value_name = "DIR_OR_URL")]
    pub(crate) symbols: Vec<String>,
}

/// Where reports go.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

/// Renders reports, from any number of threads at once.
pub(crate) struct Presenter {
    options: Options,
    stream: Stream,
}

impl Presenter {
    pub(crate) fn new(options: Options, stream: Stream) -> Self {
        Self { options, stream }
    }

    /// The report as it is to be printed, with its last line ended.
    pub(crate) fn render(&self, report: Report<'_>) -> String {
        self.render_with(report, &[])
    }

    /// The same, given the files of this machine that some modules, named by base, were read from.
    pub(crate) fn render_with(&self, report: Report<'_>, _binaries: &[(u64, PathBuf)]) -> String {
        match self.options.json {
            true => format!("{}\n", Json(&report)),
            false => Text::new(&report).to_string(),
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
    let mut line = String::from("barewalk: ");
    for letter in message.to_string().chars() {
        if letter.is_control() { line.extend(letter.escape_default()) } else { line.push(letter) }
    }
    line.push('\n');
    // With stderr gone there is nobody left to tell.
    let _ = io::stderr().write_all(line.as_bytes());
}
