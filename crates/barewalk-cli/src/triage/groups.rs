//! Sorts reports by signature. Each leaves one small record, and each group one example on disk.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    sync::Arc,
};

use barewalk_report::{
    CauseKind, Id, Json, Report,
    grouping::{self, Signature},
    read::Reports,
    signature::is_deliberate,
};

/// So much of a report's notes is counted.
const MAX_NOTES: usize = 16;
const MAX_NOTE_LETTERS: usize = 100;

/// The number of an input, and of a report within it.
pub(super) type Origin = (usize, usize);
/// A text that many reports share.
pub(super) type Word = Arc<str>;

/// One crash.
pub(super) struct Sighting {
    pub(super) installation: Option<Id>,
    pub(super) program: Option<Word>,
    pub(super) version: Option<Word>,
    pub(super) unix_seconds: Option<u64>,
    pub(super) notes: Box<[(Word, Word)]>,
}

impl Sighting {
    /// Adds what another form of the same report knows. Text lacks the installation.
    fn complete(&mut self, other: Self) {
        self.installation = self.installation.or(other.installation);
        self.program = self.program.take().or(other.program);
        self.version = self.version.take().or(other.version);
        self.unix_seconds = self.unix_seconds.or(other.unix_seconds);
        if other.notes.len() > self.notes.len() {
            self.notes = other.notes;
        }
    }
}

pub(super) struct Group {
    pub(super) signature: Signature,
    pub(super) sightings: Vec<Sighting>,
    /// The numbers of the inputs that hold its reports.
    pub(super) inputs: Vec<usize>,
    /// Its fault with each line that a report blames. Lines move from version to version.
    pub(super) blames: Vec<Word>,
    /// That of its first report in the order of input.
    pub(super) example_origin: Origin,
    example: (u64, usize),
}

/// The examples, as JSON in a nameless file.
pub(super) struct Examples(File);

impl Examples {
    fn add(&mut self, report: &Report<'_>) -> io::Result<(u64, usize)> {
        let (start, json) = (self.0.seek(SeekFrom::End(0))?, Json(&example(report)).to_string());
        self.0.write_all(json.as_bytes()).map(|()| (start, json.len()))
    }

    pub(super) fn json(&self, group: &Group) -> io::Result<Vec<u8>> {
        let (mut file, mut json) = (&self.0, vec![0; group.example.1]);
        file.seek(SeekFrom::Start(group.example.0))?;
        file.read_exact(&mut json).map(|()| json)
    }

    pub(super) fn report(&self, group: &Group) -> io::Result<Report<'static>> {
        let read = Reports::new(&*self.json(group)?).next().ok_or(io::ErrorKind::UnexpectedEof)?;
        read.map(|saved| saved.report).map_err(io::Error::other)
    }
}

pub(super) struct Groups {
    groups: Vec<Group>,
    by_signature: HashMap<u64, usize>,
    /// Each report's group, and its place among that group's sightings.
    by_report: HashMap<Id, (usize, usize)>,
    words: HashSet<Word>,
    examples: Examples,
}

impl Groups {
    pub(super) fn new() -> io::Result<Self> {
        let (groups, by_signature, by_report, words) = Default::default();
        Ok(Self {
            groups,
            by_signature,
            by_report,
            words,
            examples: Examples(tempfile::tempfile()?),
        })
    }

    pub(super) fn add(
        &mut self,
        signature: Signature,
        report: &Report<'_>,
        origin: Origin,
    ) -> io::Result<()> {
        let id = grouping::id_of(report);
        let earlier = id.and_then(|id| self.by_report.get(&id).copied());
        let blame = blame(&signature, report).map(|blame| self.word(&blame));
        let sighting = self.sighting(report);
        let index = earlier
            .map(|(group, _)| group)
            .or_else(|| self.by_signature.get(&signature.id).copied());
        let index = match index {
            Some(index) => {
                let group = &mut self.groups[index];
                // Threads finish in any order, and the result must not depend on it.
                if origin < group.example_origin && signature.id == group.signature.id {
                    (group.example, group.example_origin, group.signature) =
                        (self.examples.add(report)?, origin, signature);
                }
                index
            }
            None => {
                let example = self.examples.add(report)?;
                self.by_signature.insert(signature.id, self.groups.len());
                let (sightings, inputs, blames) =
                    (Vec::with_capacity(1), Vec::with_capacity(1), Vec::with_capacity(1));
                self.groups.push(Group {
                    signature,
                    sightings,
                    inputs,
                    blames,
                    example_origin: origin,
                    example,
                });
                self.groups.len() - 1
            }
        };
        let group = &mut self.groups[index];
        if let Some((_, place)) = earlier {
            group.sightings[place].complete(sighting);
        } else {
            self.by_report.extend(id.map(|id| (id, (index, group.sightings.len()))));
            group.sightings.push(sighting);
        }
        group.inputs.extend(Some(origin.0).filter(|it| group.inputs.last() != Some(it)));
        group.blames.extend(blame.filter(|it| group.blames.last() != Some(it)));
        Ok(())
    }

    fn word(&mut self, text: &str) -> Word {
        self.words.get(text).cloned().unwrap_or_else(|| {
            let word = Word::from(text);
            self.words.insert(word.clone());
            word
        })
    }

    fn sighting(&mut self, report: &Report<'_>) -> Sighting {
        let mut short =
            |text: &str| self.word(&String::from_iter(text.chars().take(MAX_NOTE_LETTERS)));
        let notes = report.process.notes.iter().take(MAX_NOTES);
        Sighting {
            notes: notes.map(|(key, value)| (short(key), short(value))).collect(),
            installation: report.installation,
            program: grouping::program_name(report).map(|name| self.word(name)),
            version: report.process.version.as_deref().map(|version| self.word(version)),
            unix_seconds: report.process.unix_seconds,
        }
    }

    /// The commonest first.
    pub(super) fn ranked(self) -> (Vec<Group>, Examples) {
        let mut groups = self.groups;
        groups.sort_unstable_by_key(|group| {
            (std::cmp::Reverse(group.sightings.len()), group.example_origin)
        });
        for group in &mut groups {
            group.inputs.sort_unstable();
            group.inputs.dedup();
        }
        (groups, self.examples)
    }
}

fn blame(signature: &Signature, report: &Report<'_>) -> Option<String> {
    let (crash, top) = (report.crash.as_ref()?, signature.frames.first()?);
    let is_assertion = report.cause.as_ref().is_some_and(|it| it.kind == CauseKind::Assertion);
    let line = match grouping::blamed(report) {
        // Which line meets the end of the stack is chance.
        _ if signature.is_overflow() => return None,
        Some((_, place)) => {
            format!("{top} {}:{}", place.file.as_deref()?.rsplit(['/', '\\']).next()?, place.line?)
        }
        None if is_assertion => crash.message.as_deref()?.into(),
        // The top frame may be that of a runtime which is linked in.
        None if is_deliberate(crash, report.os) => return None,
        None => {
            let frame = grouping::subject(report)?.frames.iter().filter(|frame| !frame.guess);
            let mut places = frame.map(|frame| Some((report.module_at(frame.pc)?, frame.pc)));
            let (module, pc) = places
                .find(|it| it.is_none_or(|(it, _)| !grouping::is_of_system(report, it)))??;
            format!("{}+{:x}", module.code_id.as_deref().unwrap_or(&module.path), pc - module.base)
        }
    };
    Some(format!("{} {:?} {line}", signature.fault, signature.exception))
}

/// The report's one thread, with the modules that this needs.
fn example<'a>(report: &Report<'a>) -> Report<'a> {
    let thread = grouping::subject(report);
    let frames = thread.iter().flat_map(|thread| &*thread.frames).map(|frame| frame.pc);
    let origin =
        report.cause.iter().flat_map(|cause| &cause.origin).flat_map(|it| [it.pc, it.callee]);
    let addresses = frames.chain(origin.flatten());
    let modules =
        report.modules.iter().filter(|module| addresses.clone().any(|pc| module.contains(pc)));
    Report {
        process: report.process.clone(),
        crash: report.crash.clone(),
        cause: report.cause.clone(),
        warnings: report.warnings.clone(),
        threads: thread.into_iter().cloned().collect(),
        modules: modules.cloned().collect(),
        ..*report
    }
}
