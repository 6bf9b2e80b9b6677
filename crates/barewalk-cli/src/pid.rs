//! `barewalk pid`

use std::process::ExitCode;

use barewalk_inspect::Inspector;

use crate::present::{self, Presenter, Stream, complain};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    present: present::Options,
    /// The process's id
    pid: u32,
}

pub(crate) fn main(arguments: Arguments) -> ExitCode {
    let presenter = Presenter::new(arguments.present, Stream::Stdout);
    match Inspector::default().process(arguments.pid) {
        Ok(sample) => {
            ExitCode::from(u8::from(presenter.print(&presenter.render(sample.report)).is_err()))
        }
        Err(error) => {
            complain(error);
            ExitCode::FAILURE
        }
    }
}
