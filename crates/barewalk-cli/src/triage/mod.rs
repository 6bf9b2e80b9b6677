//! `barewalk triage`

mod groups;
mod html;
mod output;
pub(crate) mod plumbing;
mod signature;

use std::{
    collections::HashSet,
    convert::Infallible,
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{Mutex, PoisonError},
};

use barewalk_inspect::Inspector;
use barewalk_report::Report;
use barewalk_symbols::Symbolizer;

use crate::{
    binaries,
    inputs::{self, Content, Input},
    names, parallel,
    present::{self, Stream},
};
use groups::{Group, Groups, Origin};
use signature::Signature;

#[derive(clap::Args)]
#[command(mut_arg("json", |json| json.help("Print the groups as one JSON object")))]
pub(crate) struct Arguments {
    #[command(flatten)]
    binaries: binaries::Options,
    #[command(flatten)]
    present: present::Options,
    /// Also write one self-contained page that can be searched and sorted; - prints only the page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Reports, minidumps and cores, and folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// What a run has found.
struct Summary {
    inputs: Vec<Input>,
    groups: Vec<Group>,
    /// Each file's name, and what is wrong with it.
    unreadable: Vec<(String, String)>,
}

struct Sorter {
    inspector: Inspector,
    symbolizer: Option<Symbolizer>,
    is_raw: bool,
    groups: Mutex<Groups>,
}

pub(crate) fn main(Arguments { binaries, present, html, paths }: Arguments) -> ExitCode {
    let inspector = match binaries.inspector() {
        Ok(inspector) => inspector,
        Err(message) => return crate::fail(message),
    };
    let symbolizer = (!present.symbols.is_empty() && !present.raw).then(|| {
        // Groups must not depend on which reports' paths happen to exist on this machine.
        let mut sources = names::sources(&present.symbols, true);
        sources.ignore_recorded_paths();
        names::symbolizer(sources, true)
    });
    let mut inputs = inputs::list(paths);
    let mut seen = HashSet::new();
    inputs.retain(|input| seen.insert(input.path.clone()));
    drop(seen);
    if let Some(page) = html.as_deref().filter(|page| !html::may_replace(page)) {
        return crate::fail(format_args!(
            "--html {}: the file exists and is no HTML page",
            page.display()
        ));
    }
    let mut summary =
        Sorter { inspector, symbolizer, is_raw: present.raw, groups: Mutex::default() }
            .sort(inputs);

    let name_examples = |summary: &mut Summary| {
        let local = names::symbolizer(names::sources([], false), false);
        for group in summary.groups.iter_mut().filter(|_| !present.raw) {
            local.name_frames(&mut group.example, &[]);
        }
    };
    let is_page_printed = html.as_deref() == Some(Path::new(inputs::STANDARD_INPUT));
    let mut out = BufWriter::new(io::stdout().lock());
    // JSON has names only where they were asked for, so it is printed before the rest get theirs.
    let mut printed =
        if present.json && !is_page_printed { summary.json(&mut out) } else { Ok(()) };
    if !present.json || html.is_some() {
        name_examples(&mut summary);
    }
    let mut status = ExitCode::SUCCESS;
    if is_page_printed {
        printed = summary.html(&mut out);
    } else {
        if let Some(path) = &html
            && let Err(error) =
                File::create(path).and_then(|file| summary.html(&mut BufWriter::new(file)))
        {
            status = crate::fail(format_args!("cannot write {}: {error}", path.display()));
        }
        if !present.json {
            printed = summary.text(&mut out, Stream::Stdout.takes_colour());
        }
    }
    printed = printed.and_then(|()| out.flush());
    if summary.groups.is_empty() {
        status = crate::fail("found no report or dump to group");
    }
    crate::after_printing(printed, status)
}

impl Sorter {
    fn sort(self, inputs: Vec<Input>) -> Summary {
        let numbers: Vec<_> = (0..inputs.len()).collect();
        let mut unreadable = Vec::new();
        let work = |&number: &usize| self.sort_file(&inputs[number], number);
        let Ok(()) = parallel::for_each_in_order(&numbers, work, |&number, problems| {
            unreadable.extend(problems.into_iter().map(|problem| (inputs[number].name(), problem)));
            Ok::<(), Infallible>(())
        });
        let groups = self.groups.into_inner().unwrap_or_else(PoisonError::into_inner).ranked();
        Summary { inputs, groups, unreadable }
    }

    /// Returns what could not be read.
    fn sort_file(&self, input: &Input, number: usize) -> Vec<String> {
        match input.open() {
            Ok(Content::Reports(reports)) => {
                let sorted = reports.zip(0..).map(|(read, index)| {
                    read.map(|saved| self.sort_report(saved.report, &[], (number, index)))
                });
                sorted.filter_map(Result::err).collect()
            }
            Ok(Content::Dump) => {
                let dump = self.inspector.dump(&input.path);
                let sorted =
                    dump.map(|found| self.sort_report(found.report, &found.files, (number, 0)));
                sorted.err().iter().map(ToString::to_string).collect()
            }
            Err(problem) => vec![problem],
        }
    }

    fn sort_report(
        &self,
        mut report: Report<'static>,
        binaries: &[(u64, PathBuf)],
        origin: Origin,
    ) {
        let subject = signature::subject(&report).map(|thread| thread.id);
        report.threads.to_mut().retain(|thread| Some(thread.id) == subject);
        if self.is_raw {
            present::forget_names(&mut report);
        } else if let Some(symbolizer) = &self.symbolizer {
            symbolizer.name_frames(&mut report, binaries);
        }
        let signature = Signature::of(&report);
        self.groups.lock().unwrap_or_else(PoisonError::into_inner).add(signature, &report, origin);
    }
}
