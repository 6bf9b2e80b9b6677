//! `barewalk run`

use std::{ffi::OsString, process::ExitCode};

use barewalk_inspect::{Error, Inspector};

use crate::present::{self, Presenter, Stream, complain};

// As `env` and `timeout` have them, so that they are not taken for the program's own.
const OWN_FAILURE: u8 = 125;
const NOT_STARTED: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    present: present::Options,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub(crate) fn main(arguments: Arguments) -> ExitCode {
    let presenter = Presenter::new(arguments.present, Stream::Stderr);
    let mut on_crash = |found: barewalk_inspect::Inspection| {
        drop(presenter.print(&presenter.render_with(found.report, &found.files)))
    };
    match Inspector::default().run(&arguments.command[0], &arguments.command[1..], &mut on_crash) {
        // `ExitCode` holds 8 bits, and Windows has 32.
        Ok(status) => std::process::exit(status),
        Err(error) => {
            complain(&error);
            ExitCode::from(match error {
                Error::ProgramNotFound(_) => NOT_FOUND,
                Error::ProgramNotStarted(_) => NOT_STARTED,
                _ => OWN_FAILURE,
            })
        }
    }
}
