//! `barewalk pid`

use std::{process::ExitCode, time::Duration};

use barewalk_inspect::Inspector;

use crate::present::{self, Presenter, Stream, complain};
use crate::profile::Profile;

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
    /// Sample the running threads 100 times a second for so long, and show where they spend their time
    #[arg(long, value_name = "SECONDS", value_parser = seconds, conflicts_with_all = ["json", "explain", "stop"])]
    sample: Option<Duration>,
    /// Print the samples as lines of `outer;inner COUNT`, for flame graph tools
    #[arg(long, requires = "sample")]
    folded: bool,
    /// The process's id
    pid: u32,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let length = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    length.filter(|length| !length.is_zero()).ok_or("it must be a number above 0")
}

fn sample(arguments: Arguments, length: Duration) -> ExitCode {
    let presenter = Presenter::new(arguments.present, Stream::Stdout);
    let (mut profile, mut longest_pause) = (Profile::default(), Duration::ZERO);
    // Finding names takes time in which nothing would be sampled.
    let (sender, receiver) = std::sync::mpsc::channel();
    let sampled = std::thread::scope(|scope| {
        scope.spawn(|| {
            for mut found in receiver {
                presenter.name_generated_code(&mut found);
                presenter.name_frames(&mut found.report, &found.files);
                profile.add(&found.report);
                longest_pause = longest_pause.max(found.longest_pause);
            }
        });
        Inspector::new().profile(arguments.pid, length, &mut move |found| drop(sender.send(found)))
    });
    if let Err(error) = sampled {
        return crate::fail(error);
    } else if profile.samples() == 0 {
        complain("no thread was running; without --sample, pid shows where they wait");
    }
    if arguments.pause {
        complain(format_args!("longest pause: {} us", longest_pause.as_micros()));
    }
    let printed =
        presenter.print(&if arguments.folded { profile.folded() } else { profile.tree() });
    crate::after_printing(printed, ExitCode::SUCCESS)
}

pub(crate) fn main(arguments: Arguments) -> ExitCode {
    if let Some(length) = arguments.sample {
        return sample(arguments, length);
    }
    // Text shows no registers.
    let inspector = Inspector::new().explain(arguments.explain).let_sleep(!arguments.present.json);
    let inspector = inspector.stamp(|report| barewalk::internal::stamp(report, None));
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
