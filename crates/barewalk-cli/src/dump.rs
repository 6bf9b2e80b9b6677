//! `barewalk dump`

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use barewalk_inspect::Error;
use barewalk_report::Harmless;

use crate::{
    binaries, parallel,
    present::{self, Presenter, Stream, complain},
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    binaries: binaries::Options,
    #[command(flatten)]
    present: present::Options,
    /// Say for each frame how it was found, and why other methods failed
    #[arg(long)]
    explain: bool,
    /// Minidumps and ELF cores, which may be compressed with zstd
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

struct Rendered {
    text: String,
    is_salvaged: bool,
}

pub(crate) fn main(arguments: Arguments) -> ExitCode {
    let inspector = match arguments.binaries.inspector() {
        Ok(inspector) => inspector.explain(arguments.explain),
        Err(message) => return crate::fail(message),
    };
    let has_headings = arguments.files.len() > 1 && !arguments.present.json;
    let presenter = Presenter::new(arguments.present, Stream::Stdout);
    let render = |path: &PathBuf| -> Result<Rendered, Error> {
        let found = inspector.dump(path)?;
        let mut text = presenter.render_with(found.report, &found.files);
        if has_headings {
            text = format!("File: {}\n{text}\n", Harmless(&path.to_string_lossy()));
        }
        Ok(Rendered { text, is_salvaged: found.is_salvaged })
    };
    let mut status = ExitCode::SUCCESS;
    let mut print = |path: &Path, rendered: Result<Rendered, Error>| -> io::Result<()> {
        let path = path.display();
        match rendered {
            Ok(Rendered { text, is_salvaged }) => {
                presenter.print(&text)?;
                if is_salvaged {
                    complain(format_args!(
                        "{path}: warning: truncated or damaged; the report has what could be saved"
                    ));
                }
            }
            Err(error) => status = crate::fail(format_args!("{path}: {error}")),
        }
        Ok(())
    };
    let printed =
        parallel::for_each_in_order(&arguments.files, render, |path, one| print(path, one));
    crate::after_printing(printed, status)
}
