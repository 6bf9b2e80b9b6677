//! The bugs in words, for a terminal and for the page.

use std::io::{self, Write};

use barewalk_report::{Harmless, Report, Utc, grouping};

use super::{
    Summary,
    bugs::{self, Bug, Trend},
    groups::Group,
};
use crate::{layout::Layout, short_names::shortened};

const SHOWN_CALLERS: usize = 8;
const SHOWN_NOTES: usize = 8;
const SHOWN_NAMES: usize = 12;

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn time_in_words(time: Option<Utc>) -> String {
    time.map_or_else(|| "unknown".into(), |time| time.to_string())
}

/// A long list keeps both its ends.
fn listed(counts: &[(&str, usize)]) -> String {
    let mut words = Vec::from_iter(counts.iter().map(|(name, count)| format!("{name} ({count})")));
    if words.len() > SHOWN_NAMES {
        words.splice(SHOWN_NAMES / 2..words.len() - SHOWN_NAMES / 2, ["...".into()]);
    }
    words.join(", ")
}

impl Group {
    fn path(&self) -> String {
        Vec::from_iter(self.signature.frames.iter().map(|frame| shortened(frame).to_string()))
            .join(" < ")
    }
}

impl Bug<'_> {
    pub(super) fn title(&self) -> String {
        let signature = &self.0[0].signature;
        let exception = signature.exception.as_ref().map(|name| format!(" ({name})"));
        let top = signature
            .frames
            .first()
            .map_or("with no stack".into(), |it| format!("in {}", shortened(it)));
        format!("{}{} {top}", signature.fault, exception.unwrap_or_default())
    }

    pub(super) fn versions_in_words(&self) -> String {
        let mut versions = self.versions();
        let unknown = self.count() - versions.iter().map(|(_, count)| count).sum::<usize>();
        versions.extend((unknown > 0).then_some(("unknown", unknown)));
        listed(&versions)
    }

    /// Each with its label. `example` is that of its commonest group.
    pub(super) fn facts(&self, example: &Report<'_>) -> Vec<(&'static str, String)> {
        let line = grouping::blamed(example)
            .and_then(|(_, it)| Some(format!("{}:{}", it.file.as_ref()?, it.line?)));
        let message = example.crash.as_ref().and_then(|crash| crash.message.as_deref());
        let mut facts = vec![
            ("Cause:", shortened(&example.cause_text().to_string()).to_string()),
            ("Message:", message.unwrap_or_default().into()),
            ("Line:", line.unwrap_or_default()),
            ("Programs:", listed(&self.programs())),
        ];
        let notes = self.notes().into_iter().take(SHOWN_NOTES);
        facts.extend(notes.map(|(key, values)| ("Note:", format!("{key} = {}", listed(&values)))));
        if let [only] = self.0[..] {
            facts.extend([
                ("Group:", format!("{:016x}", only.signature.id)),
                ("Signature:", only.path()),
            ]);
        } else {
            facts.extend(self.0.iter().take(SHOWN_CALLERS).map(|group| {
                let reports = counted(group.sightings.len(), "report");
                (
                    "Caller:",
                    format!("{} ({reports}, group {:016x})", group.path(), group.signature.id),
                )
            }));
            let more = self.0.len().saturating_sub(SHOWN_CALLERS);
            facts.extend((more > 0).then(|| ("Caller:", format!("and {more} more"))));
        }
        facts.retain(|(_, value)| !value.is_empty());
        facts
    }
}

impl Trend<'_> {
    pub(super) fn in_words(self) -> String {
        match self {
            Self::New(version) => format!("new in {version}"),
            Self::Gone(version) => format!("gone in {version}"),
        }
    }
}

pub(super) fn stack(example: &Report<'_>, is_coloured: bool, is_for_reading: bool) -> String {
    // One customer's folders say nothing of a bug, and would push the names out of sight.
    let mut short = example.clone();
    for module in short.modules.to_mut() {
        module.path = module.name(example.os).to_owned().into();
    }
    let (layout, mut stack) = (
        Layout { report: if is_for_reading { example } else { &short }, is_coloured },
        String::new(),
    );
    let write = |thread| match is_for_reading {
        true => layout.stack(&mut stack, thread),
        false => layout.text().stack(&mut stack, thread),
    };
    layout.report.threads.iter().try_for_each(write).expect("a string takes any text");
    stack.trim_end().into()
}

impl Summary {
    pub(super) fn report_count(&self) -> usize {
        self.groups.iter().map(|group| group.sightings.len()).sum()
    }

    pub(super) fn share(&self, bug: &Bug<'_>) -> f64 {
        100.0 * bug.count() as f64 / self.total as f64
    }

    pub(super) fn headline(&self, bugs: usize) -> String {
        let mut line = format!(
            "{} in {}",
            counted(self.report_count(), "report"),
            counted(self.groups.len(), "group")
        );
        line.extend(
            (bugs < self.groups.len()).then(|| format!(", which are {}", counted(bugs, "bug"))),
        );
        line.extend(
            (!self.unreadable.is_empty())
                .then(|| format!("; {} unreadable", self.unreadable.len())),
        );
        line
    }

    pub(super) fn text(
        &self,
        out: &mut dyn Write,
        is_coloured: bool,
        is_for_reading: bool,
    ) -> io::Result<()> {
        let (bold, plain) = if is_coloured { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
        let bugs = bugs::ranked(&self.groups);
        writeln!(out, "{}", self.headline(bugs.len()))?;
        for (rank, bug) in (1..).zip(&bugs) {
            let (reports, share, example) =
                (counted(bug.count(), "report"), self.share(bug), self.example(bug)?);
            let from = Some(bug.installations()).filter(|&count| count > 0);
            let from = from
                .map(|count| format!(" from {}", counted(count, "installation")))
                .unwrap_or_default();
            let trend = self
                .releases
                .trend(bug)
                .map(|it| format!("  [{}]", it.in_words()))
                .unwrap_or_default();
            let title = Harmless(bug.title() + &trend);
            writeln!(out, "\n{bold}#{rank}  {reports} ({share:.1}%){from}  {title}{plain}")?;
            let [first, last] = bug.times().map(time_in_words);
            let file = self.inputs[bug.0[0].example_origin.0].name();
            let rest = [
                ("Versions:", bug.versions_in_words()),
                ("First:", first),
                ("Last:", last),
                ("Example:", file),
            ];
            for (label, value) in bug.facts(&example).into_iter().chain(rest) {
                writeln!(out, "    {label:11}{}", Harmless(value))?;
            }
            stack(&example, is_coloured, is_for_reading)
                .lines()
                .try_for_each(|line| writeln!(out, "    {line}"))?;
        }
        if !self.unreadable.is_empty() {
            writeln!(out, "\n{bold}Unreadable:{plain}")?;
        }
        self.unreadable.iter().try_for_each(|(file, reason)| {
            writeln!(out, "    {}: {}", Harmless(file), Harmless(reason))
        })
    }
}
