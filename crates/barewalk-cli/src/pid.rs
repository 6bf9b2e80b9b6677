//! `barewalk pid`

use std::process::ExitCode;

use barewalk_inspect::Inspector;

use crate::present::{self, Presenter, Stream, complain};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    present: present::Options,
    /// Say for each frame how it was found, and why other methods failed
    #[arg(long)]
    explain: bool,
    /// Tell on stderr the longest time for which a thread was stopped
    #[arg(long)]
    pause: bool,
    /// Stop every thread to get all its registers, even if that disturbs a blocking call
    #[arg(long)]
    stop: bool,
    /// The process's id
    pid: u32,
}

pub(crate) fn main(arguments: Arguments) -> ExitCode {
    // Text shows no registers.
    let inspector = Inspector::new().explain(arguments.explain).let_sleep(!arguments.present.json);
    let mut found = match inspector.stop_all(arguments.stop).process(arguments.pid) {
        Ok(found) => found,
        Err(error) => return crate::fail(error),
    };
    let presenter = Presenter::new(arguments.present, Stream::Stdout);
    presenter.name_generated_code(&mut found);
    let printed = presenter.print(&presenter.render_with(found.report, &found.files));
    if arguments.pause {
        complain(format_args!("longest pause: {} us", found.longest_pause.as_micros()));
    }
    crate::after_printing(printed, ExitCode::SUCCESS)
}
