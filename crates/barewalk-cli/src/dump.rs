//! `barewalk dump`

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use barewalk_inspect::Error;
use barewalk_report::Harmless;

use crate::{
    binaries, inputs, parallel,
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
    /// Minidumps and ELF cores, which may be compressed with zstd, xz, lz4 or gzip, or folders that hold them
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
    let mut status = ExitCode::SUCCESS;
    let mut files = Vec::new();
    for given in &arguments.files {
        let (listed, before) = (inputs::list(vec![given.clone()]), files.len());
        let dumps = listed.into_iter().filter(|input| !input.is_listed || input.may_be_dump());
        files.extend(dumps.map(|input| input.path));
        if files.len() == before {
            status = crate::fail(format_args!("{}: it holds no dump", given.display()));
        }
    }
    let has_headings = (files.len() > 1 || files != arguments.files) && !arguments.present.json;
    let presenter = Presenter::new(arguments.present, Stream::Stdout);
    let render = |path: &PathBuf| -> Result<Rendered, Error> {
        let found = inspector.dump(path)?;
        let mut text = presenter.render_with(found.report, &found.files);
        if has_headings {
            text = format!("File: {}\n{text}\n", Harmless(&path.to_string_lossy()));
        }
        Ok(Rendered { text, is_salvaged: found.is_salvaged })
    };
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
    let printed = parallel::for_each_in_order(&files, render, |path, one| print(path, one));
    crate::after_printing(printed, status)
}
