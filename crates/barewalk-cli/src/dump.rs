//! `barewalk dump`

use std::{path::PathBuf, process::ExitCode};

use crate::present::{self, complain};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    present: present::Options,
    /// Minidumps and cores
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub(crate) fn main(_arguments: Arguments) -> ExitCode {
    complain("no kind of dump can be read yet");
    ExitCode::FAILURE
}
