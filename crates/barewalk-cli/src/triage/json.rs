//! The groups as one JSON object.

use std::{
    collections::HashMap,
    fmt::Display,
    io::{self, Write},
};

use barewalk_report::{FORMAT, Quoted};

use super::{
    Summary,
    bugs::{self, Bug, Trend},
};

fn joined<T>(items: impl IntoIterator<Item = T>, spell: impl Fn(T) -> String) -> String {
    items.into_iter().map(spell).collect::<Vec<_>>().join(",")
}

fn counts(counts: &[(&str, usize)]) -> String {
    format!("{{{}}}", joined(counts, |(name, count)| format!("{}:{count}", Quoted(name))))
}

fn or_null(text: Option<impl Display>) -> String {
    text.map_or_else(|| "null".into(), |text| Quoted(text).to_string())
}

impl Summary {
    pub(super) fn json(&self, out: &mut dyn Write) -> io::Result<()> {
        let file = |&number: &usize| Quoted(self.inputs[number].name()).to_string();
        let mut bug_of = HashMap::new();
        for Bug(groups) in bugs::ranked(&self.groups) {
            bug_of.extend(groups.iter().map(|group| (group.signature.id, groups[0].signature.id)));
        }
        write!(out, r#"{{"format":{FORMAT},"reports":{},"groups":["#, self.report_count())?;
        for (index, group) in self.groups.iter().enumerate() {
            let (signature, alone) = (&group.signature, Bug(vec![group]));
            let ([first, last], versions) = (alone.times().map(or_null), alone.versions());
            let version = |it: Option<&(&str, _)>| or_null(it.map(|it| it.0));
            let trend = self.releases.trend(&alone);
            let notes = joined(alone.notes(), |(key, values)| {
                format!("{}:{}", Quoted(key), counts(&values))
            });
            let fields = [
                ("id", format!(r#""{:016x}""#, signature.id)),
                ("count", alone.count().to_string()),
                ("fault", Quoted(&signature.fault).to_string()),
                (
                    "signature",
                    format!("[{}]", joined(&signature.frames, |it| Quoted(it).to_string())),
                ),
                ("versions", counts(&versions)),
                ("first", first),
                ("last", last),
                ("files", format!("[{}]", joined(&group.inputs, file))),
                ("example", String::from_utf8_lossy(&self.examples.json(group)?).into()),
                ("exception", or_null(signature.exception.as_ref())),
                ("bug", format!(r#""{:016x}""#, bug_of[&signature.id])),
                ("installations", alone.installations().to_string()),
                ("programs", counts(&alone.programs())),
                ("notes", format!("{{{notes}}}")),
                ("first_version", version(versions.first())),
                ("last_version", version(versions.last())),
                ("new", matches!(trend, Some(Trend::New(_))).to_string()),
                ("gone", matches!(trend, Some(Trend::Gone(_))).to_string()),
            ];
            let comma = if index == 0 { "" } else { "," };
            write!(
                out,
                "{comma}{{{}}}",
                joined(fields, |(name, value)| format!(r#""{name}":{value}"#))
            )?;
        }
        let unreadable = joined(&self.unreadable, |(file, reason)| {
            format!(r#"{{"file":{},"reason":{}}}"#, Quoted(file), Quoted(reason))
        });
        writeln!(out, r#"],"unreadable":[{unreadable}]}}"#)
    }
}
