//! `barewalk symbolize`

use std::{
    cell::LazyCell,
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
};

use barewalk_inspect::Inspection;
use barewalk_report::{Json, Report, Text};

use crate::{
    binaries,
    inputs::{self, Content},
    names,
    present::{self, Stream},
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    present: present::Options,
    /// JSON or text reports, dumps, or logs, mail or folders that hold them [default: standard input]
    #[arg(value_name = "REPORT")]
    reports: Vec<PathBuf>,
}

pub(crate) fn main(Arguments { present, mut reports }: Arguments) -> ExitCode {
    if reports.is_empty() {
        if io::stdin().is_terminal() {
            present::complain("reading standard input; paste a report and end the input");
        }
        reports.push(inputs::STANDARD_INPUT.into());
    }
    let symbolizer = names::symbolizer(names::sources(&present.symbols, true), true);
    let coloured = Stream::Stdout.takes_colour();
    let name = |report: &mut Report<'_>, files: &[(u64, PathBuf)]| match present.raw {
        true => present::forget_names(report),
        false => symbolizer.name_frames(report, files),
    };
    let mut separator = "";
    let mut print = |report: &Report<'_>, json: &dyn Fn() -> String| {
        let before = std::mem::replace(&mut separator, "\n");
        let text = match present.json {
            true => json() + "\n",
            false => {
                let rows = || Text::new(report).coloured(coloured).to_string();
                before.to_owned()
                    + &present.for_reading(report, Stream::Stdout).unwrap_or_else(rows)
            }
        };
        io::stdout().write_all(text.as_bytes())
    };
    // A dump's binaries are sought where its symbols are.
    let inspector = LazyCell::new(|| binaries::inspector_for(&present.symbols));
    let local = binaries::local_inspector(&present.symbols);
    let mut status = ExitCode::SUCCESS;
    let printed =
        inputs::list(reports).iter().filter(|input| !input.is_twin()).try_for_each(|input| {
            let mut fail =
                |reason: &str| status = crate::fail(format_args!("{}: {reason}", input.name()));
            match input.open() {
                Ok(Content::Reports(reports)) => {
                    for mut saved in
                        reports.filter_map(|read| read.map_err(|reason| fail(&reason)).ok())
                    {
                        local.spell_instruction(&mut saved.report);
                        name(&mut saved.report, &[]);
                        print(&saved.report, &|| saved.to_json())?;
                    }
                }
                Ok(Content::Dump) if input.path.as_os_str() == inputs::STANDARD_INPUT => {
                    fail("it is a dump, which must be given as a file");
                }
                Ok(Content::Dump) => match inspector.dump(&input.path) {
                    Ok(Inspection { mut report, files, .. }) => {
                        name(&mut report, &files);
                        print(&report, &|| Json(&report).to_string())?;
                    }
                    Err(error) => fail(&error.to_string()),
                },
                Err(reason) => fail(&reason),
            }
            Ok(())
        });
    // Freeing what it has parsed would take a tenth of the time.
    std::mem::forget(symbolizer);
    crate::after_printing(printed, status)
}
