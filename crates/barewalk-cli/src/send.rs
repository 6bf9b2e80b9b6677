//! `barewalk send`

use std::{
    cell::LazyCell,
    collections::BTreeMap,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use barewalk_report::{Harmless, Json};
use barewalk_send::{Outcome, Pending, Sender, envelope};
use clap::builder::{PathBufValueParser, TypedValueParser};
use indicatif::ProgressBar;

use crate::{
    binaries,
    inputs::{self, Content, Input},
    names,
    present::complain,
    triage::counted,
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Where to send them, like https://KEY@crashes.example.org/1
    #[arg(long, value_parser = dsn)]
    dsn: String,
    /// First name the frames from this folder, symbol store, symbol server or debuginfod
    #[arg(long, value_name = "DIR_OR_URL")]
    #[arg(value_parser = PathBufValueParser::new().try_map(names::source))]
    symbols: Vec<PathBuf>,
    /// Also send the minidump beside each report; it holds the stacks' contents
    #[arg(long)]
    minidump: bool,
    /// Show what would be sent, and send nothing
    #[arg(long)]
    print: bool,
    /// For `run`: each PATH is a report folder, of which only barewalk's own reports are sent
    #[arg(long, hide = true)]
    unattended: bool,
    /// Reports, minidumps and cores, and folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub(crate) fn dsn(text: &str) -> io::Result<String> {
    Sender::new(text).map(|_| text.into())
}

pub(crate) fn main(
    Arguments { dsn, symbols, minidump, print, unattended, mut paths }: Arguments,
) -> ExitCode {
    let sender = Sender::new(&dsn)
        .expect("the parser has checked it")
        .minidumps(minidump)
        .attended(!unattended);
    if unattended {
        paths =
            paths.iter().flat_map(|it| barewalk_send::reports_in_folder(it)).flatten().collect();
    }
    let inputs = inputs::without_twins(inputs::list(paths));
    let files = Vec::from_iter(inputs.iter().map(|input| input.path.clone()));
    let inputs = BTreeMap::from_iter(inputs.iter().map(|input| (&*input.path, input)));
    let symbolizer =
        (!symbols.is_empty()).then(|| names::symbolizer(names::sources(&symbols, true), true));
    let (inspector, local) =
        (LazyCell::new(|| binaries::inspector_for(&symbols)), binaries::local_inspector(&symbols));
    let name = |report: &mut _, files: &[_]| {
        symbolizer.iter().for_each(|it| it.name_frames(report, files))
    };
    let load = |path: &Path| -> Box<dyn Iterator<Item = Result<String, String>>> {
        let only = match open(inputs[path]) {
            Ok(Content::Reports(reports)) => {
                return Box::new(reports.map(|read| {
                    let mut saved = read?;
                    if !symbols.is_empty() {
                        local.spell_instruction(&mut saved.report);
                    }
                    name(&mut saved.report, &[]);
                    Ok(saved.to_json())
                }));
            }
            Ok(Content::Dump) => {
                inspector.dump(path).map_err(|it| it.to_string()).map(|mut found| {
                    name(&mut found.report, &found.files);
                    Json(&found.report).to_string()
                })
            }
            Err(reason) => Err(reason),
        };
        Box::new([only].into_iter())
    };
    let mut tally = Tally::default();
    if print {
        let mut printed = Ok(());
        sender.preview(&files, &load, &mut |path, pending| match pending {
            Ok(pending) if printed.is_ok() => printed = show(&pending),
            Ok(_) => {}
            Err(reason) => tally.add(path, Outcome::Unsent(reason)),
        });
        return crate::after_printing(printed, tally.finish());
    }
    let progress = ProgressBar::no_length().with_style(crate::parallel::style("{pos} reports"));
    sender.send_files(&files, &load, &mut |path, outcome| {
        progress.inc(1);
        progress.suspend(|| tally.add(path, outcome));
    });
    progress.finish_and_clear();
    let thinned = if tally.thinned == 0 {
        String::new()
    } else {
        format!(", and left out {}", counted(tally.thinned, "repeat"))
    };
    complain(format_args!("sent {}{thinned}", counted(tally.sent, "report")));
    tally.finish()
}

fn open(input: &Input) -> Result<Content, String> {
    match input.path.as_os_str() == inputs::STANDARD_INPUT {
        true => Err("only a file can be sent, since its receipt is kept beside it".into()),
        false => input.open(),
    }
}

/// The event and the report, a line each. Other files are only named.
fn show(pending: &Pending) -> io::Result<()> {
    let (envelope, mut out) = (pending.envelope(), io::stdout().lock());
    for item in envelope::read(&envelope).map_err(io::Error::other)? {
        if let Some(name) = item.file_name.filter(|name| name != envelope::REPORT) {
            let (name, bytes) = (barewalk_report::Quoted(name), item.payload.len());
            writeln!(out, r#"{{"attachment":{name},"bytes":{bytes}}}"#)?;
            continue;
        }
        // JSON allows some characters that a terminal acts on.
        let spelled = |letter: char| match letter.is_ascii() && letter != '\x7f'
            || Harmless(letter).to_string().starts_with(letter)
        {
            true => letter.to_string(),
            false => format!("\\u{:04x}", u32::from(letter)),
        };
        writeln!(
            out,
            "{}",
            String::from_iter(String::from_utf8_lossy(item.payload).chars().map(spelled))
        )?;
    }
    Ok(())
}

#[derive(Default)]
pub(crate) struct Tally {
    sent: usize,
    thinned: usize,
    has_refusals: bool,
    /// For each reason, the first file and how many there are.
    unsent: BTreeMap<String, (PathBuf, usize)>,
}

impl Tally {
    pub(crate) fn add(&mut self, path: &Path, outcome: Outcome) {
        match outcome {
            Outcome::Sent => self.sent += 1,
            Outcome::Unsent(reason) => self.unsent.entry(reason).or_insert((path.into(), 0)).1 += 1,
            Outcome::Refused(reason) => {
                self.has_refusals = true;
                complain(format_args!("{} is set aside: {reason}", path.display()));
            }
            _ => self.thinned += 1,
        }
    }

    pub(crate) fn finish(self) -> ExitCode {
        for (reason, (first, count)) in &self.unsent {
            let others =
                if *count > 1 { format!(" and {} more are", count - 1) } else { " is".into() };
            complain(format_args!("{}{others} not sent: {reason}", first.display()));
        }
        ExitCode::from(u8::from(self.has_refusals || !self.unsent.is_empty()))
    }
}
