//! `barewalk triage`

mod bugs;
mod groups;
mod html;
mod json;
mod text;
mod versions;

use std::{
    convert::Infallible,
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{Mutex, PoisonError},
};

use barewalk_inspect::Inspector;
use barewalk_report::{
    Report,
    grouping::{self, Signature},
};
use barewalk_symbols::Symbolizer;

use crate::{
    binaries,
    inputs::{self, Content, Input},
    names, parallel,
    present::{self, Stream},
};
use bugs::{Bug, Releases};
use groups::{Examples, Group, Groups, Origin};
pub(crate) use text::counted;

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
    /// Show only the groups that were first seen in this version
    #[arg(long, value_name = "VERSION")]
    new_in: Option<String>,
    /// Read only the reports of the program with this file name
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// Reports, minidumps and cores, and folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// What a run has found.
struct Summary {
    inputs: Vec<Input>,
    groups: Vec<Group>,
    examples: Examples,
    /// Of all the reports that were read, as are `releases`.
    total: usize,
    releases: Releases,
    /// Names an example from this machine's own files.
    local: Option<Symbolizer>,
    /// Each file's name, and what is wrong with it.
    unreadable: Vec<(String, String)>,
}

struct Sorter {
    inspector: Inspector,
    symbolizer: Option<Symbolizer>,
    is_raw: bool,
    program: Option<String>,
    groups: Mutex<Groups>,
}

pub(crate) fn main(
    Arguments { binaries, present, html, new_in, program, paths }: Arguments,
) -> ExitCode {
    let inspector = match binaries.inspector() {
        Ok(inspector) => inspector,
        Err(message) => return crate::fail(message),
    };
    // Groups must not depend on which reports' paths happen to exist on this machine.
    let is_named = !present.symbols.is_empty() && !present.raw;
    let symbolizer = is_named.then(|| names::for_foreign_reports(&present.symbols, true));
    let inputs = inputs::without_twins(inputs::list(paths));
    if let Some(page) = html.as_deref().filter(|page| !html::may_replace(page)) {
        return crate::fail(format_args!(
            "--html {}: the file exists and is no HTML page",
            page.display()
        ));
    }
    let groups = match Groups::new() {
        Ok(groups) => Mutex::new(groups),
        Err(error) => return crate::fail(format_args!("cannot make a temporary file: {error}")),
    };
    let wanted = program.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
    let mut summary =
        Sorter { inspector, symbolizer, is_raw: present.raw, program, groups }.sort(inputs);
    if let Some(version) = &new_in {
        let is_new =
            |group: &Group| Bug(vec![group]).versions().first().is_some_and(|it| it.0 == version);
        summary.groups.retain(is_new);
    }
    let is_page_printed = html.as_deref() == Some(Path::new(inputs::STANDARD_INPUT));
    let mut out = BufWriter::new(io::stdout().lock());
    let mut printed =
        if present.json && !is_page_printed { summary.json(&mut out) } else { Ok(()) };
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
            printed = summary.text(
                &mut out,
                Stream::Stdout.takes_colour(),
                present.wants_reading(Stream::Stdout),
            );
        }
    }
    printed = printed.and_then(|()| out.flush());
    if summary.total == 0 {
        status = crate::fail(format_args!("found no report or dump{wanted} to group"));
    }
    crate::after_printing(printed, status)
}

impl Summary {
    fn example(&self, bug: &Bug<'_>) -> io::Result<Report<'static>> {
        let mut example = self.examples.report(bug.0[0])?;
        self.local.iter().for_each(|local| local.name_frames(&mut example, &[]));
        Ok(example)
    }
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
        let (groups, examples) =
            self.groups.into_inner().unwrap_or_else(PoisonError::into_inner).ranked();
        let (total, releases) = (Bug(groups.iter().collect()).count(), Releases::of(&groups));
        let local = (!self.is_raw).then(|| names::symbolizer(names::sources([], false), false));
        Summary { inputs, groups, examples, total, releases, local, unreadable }
    }

    /// Returns what could not be read.
    fn sort_file(&self, input: &Input, number: usize) -> Vec<String> {
        match input.open() {
            Ok(Content::Reports(reports)) => {
                let sorted = reports.zip(0..).map(|(read, index)| {
                    read.and_then(|saved| self.sort_report(saved.report, &[], (number, index)))
                });
                sorted.filter_map(Result::err).collect()
            }
            Ok(Content::Dump) => {
                let dump = self.inspector.dump(&input.path).map_err(|error| error.to_string());
                let sorted = dump
                    .and_then(|found| self.sort_report(found.report, &found.files, (number, 0)));
                sorted.err().into_iter().collect()
            }
            Err(problem) => vec![problem],
        }
    }

    fn sort_report(
        &self,
        mut report: Report<'static>,
        binaries: &[(u64, PathBuf)],
        origin: Origin,
    ) -> Result<(), String> {
        if self.program.as_ref().is_some_and(|wanted| !is_of(&report, wanted)) {
            return Ok(());
        }
        let subject = grouping::subject(&report).map(|thread| thread.id);
        report.threads.to_mut().retain(|thread| Some(thread.id) == subject);
        if self.is_raw {
            present::forget_names(&mut report);
        } else if let Some(symbolizer) = &self.symbolizer {
            symbolizer.name_frames(&mut report, binaries);
        }
        let signature = Signature::of(&report);
        let mut groups = self.groups.lock().unwrap_or_else(PoisonError::into_inner);
        groups
            .add(signature, &report, origin)
            .map_err(|it| format!("cannot write a temporary file: {it}"))
    }
}

fn is_of(report: &Report<'_>, program: &str) -> bool {
    let name = grouping::program_name(report).unwrap_or_default();
    let is_on_windows =
        |it: &str| report.os == barewalk_report::Os::Windows && name.eq_ignore_ascii_case(it);
    [Some(name), report.process.program.as_deref()].contains(&Some(program))
        || is_on_windows(program)
        || is_on_windows(&format!("{program}.exe"))
}
