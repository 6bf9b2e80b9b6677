//! The groups as text and as JSON.

use std::io::{self, Write};

use barewalk_report::{FORMAT, Harmless, Json, Quoted, Text, Utc};

use super::{Summary, groups::Group};

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Group {
    pub(super) fn title(&self) -> String {
        match self.frames.first() {
            Some(top) => format!("{} in {top}", self.fault),
            None => format!("{} with no stack", self.fault),
        }
    }

    /// Its percentage of `total` reports.
    pub(super) fn share(&self, total: usize) -> f64 {
        100.0 * self.count as f64 / total as f64
    }

    pub(super) fn versions_in_words(&self) -> String {
        let mut versions: Vec<_> =
            self.versions.iter().map(|(name, count)| format!("{name} ({count})")).collect();
        let unknown = self.count - self.versions.values().sum::<usize>();
        versions.extend((unknown > 0).then(|| format!("unknown ({unknown})")));
        versions.join(", ")
    }

    pub(super) fn example_stack(&self, coloured: bool) -> String {
        // One customer's folders say nothing of a bug, and would push the names out of sight.
        let mut example = self.example.clone();
        for module in example.modules.to_mut() {
            module.path = module.name(example.os).to_owned().into();
        }
        let (text, mut stack) = (Text::new(&example).coloured(coloured), String::new());
        let stacks = |stack: &mut String| {
            self.example.threads.iter().try_for_each(|each| text.stack(stack, each))
        };
        text.heading(&mut stack)
            .and_then(|()| stacks(&mut stack))
            .expect("a string takes any text");
        stack.truncate(stack.trim_end().len());
        stack
    }
}

pub(super) fn time_in_words(time: Option<Utc>) -> String {
    time.map_or_else(|| "unknown".into(), |time| time.to_string())
}

fn joined<T>(items: impl IntoIterator<Item = T>, spell: impl Fn(T) -> String) -> String {
    items.into_iter().map(spell).collect::<Vec<_>>().join(",")
}

impl Summary {
    pub(super) fn report_count(&self) -> usize {
        self.groups.iter().map(|group| group.count).sum()
    }

    pub(super) fn headline(&self) -> String {
        let (reports, groups) =
            (counted(self.report_count(), "report"), counted(self.groups.len(), "group"));
        match self.unreadable.len() {
            0 => format!("{reports} in {groups}"),
            count => format!("{reports} in {groups}; {count} unreadable"),
        }
    }

    pub(super) fn text(&self, out: &mut dyn Write, coloured: bool) -> io::Result<()> {
        let (bold, plain) = if coloured { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
        let total = self.report_count();
        writeln!(out, "{}", self.headline())?;
        for (rank, group) in (1..).zip(&self.groups) {
            let (reports, share) = (counted(group.count, "report"), group.share(total));
            writeln!(
                out,
                "\n{bold}#{rank}  {reports} ({share:.1}%)  {}{plain}",
                Harmless(group.title())
            )?;
            for (label, value) in [
                ("Group:", group.id.clone()),
                ("Signature:", group.frames.join(" < ")),
                ("Versions:", group.versions_in_words()),
                ("First:", time_in_words(group.first)),
                ("Last:", time_in_words(group.last)),
                ("Example:", self.inputs[group.example_origin.0].name()),
            ] {
                writeln!(out, "    {label:11}{}", Harmless(value))?;
            }
            group
                .example_stack(coloured)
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

    pub(super) fn json(&self, out: &mut dyn Write) -> io::Result<()> {
        let time =
            |time: Option<Utc>| time.map_or_else(|| "null".into(), |time| Quoted(time).to_string());
        let file = |&number: &usize| Quoted(self.inputs[number].name()).to_string();
        write!(out, r#"{{"format":{FORMAT},"reports":{},"groups":["#, self.report_count())?;
        for (index, group) in self.groups.iter().enumerate() {
            let Group { id, count, .. } = group;
            let (comma, fault) = (if index == 0 { "" } else { "," }, Quoted(&group.fault));
            let frames = joined(&group.frames, |frame| Quoted(frame).to_string());
            let versions =
                joined(&group.versions, |(name, count)| format!("{}:{count}", Quoted(name)));
            write!(
                out,
                r#"{comma}{{"id":"{id}","count":{count},"fault":{fault},"signature":[{frames}],"#
            )?;
            write!(
                out,
                r#""versions":{{{versions}}},"first":{},"last":{},"#,
                time(group.first),
                time(group.last)
            )?;
            write!(
                out,
                r#""files":[{}],"example":{}}}"#,
                joined(&group.inputs, file),
                Json(&group.example)
            )?;
        }
        let unreadable = joined(&self.unreadable, |(file, reason)| {
            format!(r#"{{"file":{},"reason":{}}}"#, Quoted(file), Quoted(reason))
        });
        writeln!(out, r#"],"unreadable":[{unreadable}]}}"#)
    }
}
