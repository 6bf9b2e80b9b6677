//! Turns the gathered lines of one text report into the model.

use std::{boxed::Box, collections::BTreeMap, string::String, vec::Vec};

use super::{
    cause,
    line::{is_gap, unescape, word},
};
use crate::{
    Arch, Breadcrumb, Crash, End, FORMAT, FileVersion, Frame, Id, Method, Milliseconds, Module, Os,
    Place, Report, State, Symbol, Thread, Utc,
    read::{Error, Saved, cover, hex, registers},
};

/// A few short lines can claim any number of frames. This is 1,024 threads of the deepest stacks.
const MAX_UNFOLDED_FRAMES: usize = 1 << 20;
/// So many bytes of names count as one more frame, since each copy of a frame repeats them.
const NAME_BYTES_OF_FRAME: usize = 256;
const CUT_SHORT: &str = "the text report has lost its last lines; without them the CPU is \
                         inferred, and callers of unknown origin count as found by scan";
const HAS_SUFFIXES: &str = "a log has put text after each of its lines; export the messages alone";

type Owner = (u64, Option<String>);
type Platform = Result<(Os, Arch), String>;

#[derive(Default)]
pub(super) struct Draft {
    pub(super) line: Option<u64>,
    pub(super) fault: Option<(Os, Crash<'static>)>,
    pub(super) message: Vec<String>,
    pub(super) cause: Option<String>,
    pub(super) cause_check: Option<u16>,
    pub(super) stacks: Vec<Stack>,
    pub(super) is_wide: bool,
    /// Each module's base, end, and path with identity.
    pub(super) modules: Vec<(u64, u64, String)>,
    pub(super) crashed: Option<Owner>,
    pub(super) crashed_methods: Vec<(Method, usize)>,
    pub(super) facts: Vec<(&'static str, String)>,
    pub(super) check: Option<u32>,
    pub(super) last: Option<(u64, Platform)>,
    /// Whether a log has put something after the last line's own text.
    pub(super) has_suffix: bool,
}

#[derive(Default)]
pub(super) struct Stack {
    /// The crashed thread's stack has none.
    pub(super) owners: Vec<Owner>,
    pub(super) methods: Vec<(Method, usize)>,
    pub(super) state: Option<State>,
    pub(super) waits_for: Option<u64>,
    pub(super) entries: Vec<Entry>,
}

pub(super) enum Entry {
    Row(Row),
    /// A row that gives only a module and an offset.
    Numbered {
        place: String,
        words: String,
    },
    InlinedInto(String),
    Why(String),
    Omitted(u64),
    Repeats {
        length: usize,
        times: usize,
    },
    EndsEarly(End),
}

pub(super) struct Row {
    pub(super) pc: u64,
    pub(super) frame: Option<u64>,
    pub(super) rest: String,
}

impl Draft {
    pub(super) fn push(&mut self, entry: Entry) {
        if let Some(stack) = self.stacks.last_mut() {
            stack.entries.push(entry);
        }
    }

    pub(super) fn into_saved(self) -> Option<Result<Saved, Error>> {
        // A heading alone may be somebody quoting it.
        let line = self.line.filter(|_| !self.stacks.is_empty() || self.last.is_some())?;
        Some(match self.last {
            Some((format, _)) if format > FORMAT => Err(Error::Newer { line, format }),
            _ if self.has_suffix && self.stacks.is_empty() => {
                Err(Error::Damaged { line, cause: HAS_SUFFIXES.into() })
            }
            _ => match self.into_report() {
                Ok(report) => Ok(Saved { report, original_json: None }),
                Err(cause) => Err(Error::Damaged { line, cause }),
            },
        })
    }

    fn into_report(mut self) -> Result<Report<'static>, String> {
        let mut modules: Vec<_> = self.modules.iter().map(module).collect();
        let (crashed_id, crashed_name) = self.crashed.take().unwrap_or_default();
        // Where the list of modules never came, the last rows may be lost too.
        let is_cut = self.last.is_none() && modules.is_empty();
        let mut threads = Vec::new();
        let mut room = MAX_UNFOLDED_FRAMES;
        for mut stack in self.stacks.drain(..) {
            if stack.owners.is_empty() {
                stack.owners.push((crashed_id, crashed_name.clone()));
                stack.methods.clone_from(&self.crashed_methods);
            }
            stack.into_threads(&mut threads, &mut modules, &mut room)?;
        }
        if let Some(last) = threads.last_mut().filter(|last| is_cut && last.end == End::Root) {
            last.end = End::Interrupted;
        }

        let (os, arch) = match &self.last {
            Some((_, platform)) => platform.clone()?,
            None => self.likely_platform(&modules),
        };
        let mut report = Report::new(os, arch);
        let message = (!self.message.is_empty()).then(|| self.message.join("\n").into());
        report.crash =
            self.fault.take().map(|(_, crash)| Crash { thread: crashed_id, message, ..crash });
        report.cause = self.cause.as_ref().and_then(|sentence| cause::parse(sentence, &modules));
        (report.threads, report.modules) = (threads.into(), modules.into());
        self.add_facts(&mut report);
        Ok(report)
    }

    fn likely_platform(&self, modules: &[Module<'_>]) -> (Os, Arch) {
        let has_drive = modules.iter().any(|module| module.path.contains(":\\"));
        let by_paths = if has_drive { Os::Windows } else { Os::Linux };
        let arch = if self.is_wide { Arch::X86_64 } else { Arch::X86 };
        (self.fault.as_ref().map_or(by_paths, |fault| fault.0), arch)
    }

    fn add_facts(self, report: &mut Report<'static>) {
        let process = &mut report.process;
        let mut address = None;
        let mut modules_by_name = BTreeMap::<String, Vec<usize>>::new();
        for (index, module) in report.modules.iter().enumerate().rev() {
            modules_by_name.entry(module.name(report.os).into()).or_default().push(index);
        }
        let (mut saved_registers, mut note_indexes) = (String::new(), BTreeMap::new());
        for (label, value) in self.facts {
            match label {
                "Registers" => saved_registers.extend([" ", &value]),
                "Crash address" => address = hex(&value),
                "Parameters" => {
                    if let Some(crash) = &mut report.crash {
                        crash.parameters = value.split(is_gap).filter_map(hex).collect();
                    }
                }
                "File version" => {
                    let (version, name) = word(&value);
                    // Modules of one name come in the order of the list.
                    if let Some(index) = modules_by_name.get_mut(name).and_then(Vec::pop) {
                        report.modules.to_mut()[index].version = FileVersion::parse(version);
                    }
                }
                "Program" => process.program = Some(value.into()),
                "Version" => process.version = Some(value.into()),
                "System" => process.system = Some(value.into()),
                "Uptime" => process.uptime_seconds = word(&value).0.parse().ok(),
                "Report id" => report.id = Id::parse(&value),
                "Breadcrumb" => process.breadcrumbs.to_mut().extend(breadcrumb(&value)),
                "Process id" => process.pid = value.parse().ok(),
                "Time" => process.unix_seconds = Utc::parse(&value).map(|time| time.0),
                "Note" => {
                    let bare = (value.trim_end_matches(" ="), "");
                    let (key, text) = value.split_once(" = ").unwrap_or(bare);
                    let notes = process.notes.to_mut();
                    let index = *note_indexes.entry(String::from(key)).or_insert(notes.len());
                    // Keys that hold " = " may be read as one, and JSON has no room for a key twice.
                    match notes.get_mut(index) {
                        Some((_, earlier)) => earlier.to_mut().extend(["\n", text]),
                        None => notes.push((String::from(key).into(), String::from(text).into())),
                    }
                }
                _ => report.warnings.to_mut().push(value.into()),
            }
        }
        if self.last.is_none() {
            report.warnings.to_mut().push(CUT_SHORT.into());
        }
        let address = address.or(report.implied_crash_address());
        let Some(crash) = &mut report.crash else { return };
        crash.address = address.unwrap_or(0);
        if let Some(thread) =
            report.threads.to_mut().iter_mut().find(|each| each.id == crash.thread)
        {
            let pairs = saved_registers.split(is_gap).filter_map(|pair| pair.split_once('='));
            let value_of = |name: &str| hex(pairs.clone().find(|pair| pair.0 == name)?.1);
            thread.registers = registers(report.arch, value_of);
        }
    }
}

impl Stack {
    fn into_threads(
        self,
        threads: &mut Vec<Thread<'static>>,
        modules: &mut Vec<Module<'static>>,
        room: &mut usize,
    ) -> Result<(), String> {
        let mut claim = |frames: usize| {
            *room =
                room.checked_sub(frames).ok_or("it claims more frames than a report can hold")?;
            Ok::<_, String>(())
        };
        let mut methods =
            self.methods.iter().flat_map(|&(method, count)| (0..count).map(move |_| method));
        let mut frames = Vec::<Frame>::new();
        let (mut omitted, mut end, mut end_explanation) = (0, End::Root, Vec::new());
        for mut entry in self.entries {
            if let Entry::Numbered { place, words } = &entry {
                let pc = cause::address(place, modules).ok_or("a frame's module is not listed")?;
                let place = if place.contains('+') { place } else { "(no module)" };
                entry = Entry::Row(Row {
                    pc,
                    frame: None,
                    rest: std::format!("{place} {}", words.trim_start_matches('?').trim()),
                });
            }
            match (entry, frames.last_mut()) {
                (Entry::Row(row), last) => {
                    let weakest = if last.is_none() { Method::Context } else { Method::Scan };
                    let frame = row.into_frame(methods.next().unwrap_or(weakest), modules);
                    frames.push(Frame { omitted: core::mem::take(&mut omitted), ..frame });
                }
                (Entry::InlinedInto(text), Some(last)) => {
                    let symbol = last.symbol.get_or_insert_default();
                    symbol.inlined.push(core::mem::replace(&mut symbol.place, place(&text)));
                }
                (Entry::Why(text), Some(last)) if end == End::Root => last.explanation.push(text),
                (Entry::Why(text), _) => end_explanation.push(text),
                (Entry::InlinedInto(_), None) | (Entry::Numbered { .. }, _) => {}
                (Entry::Omitted(count), _) => omitted = count,
                (Entry::EndsEarly(reason), _) => end = reason,
                (Entry::Repeats { length, times }, _) => {
                    let start = frames.len().checked_sub(length);
                    let start = start.ok_or("it repeats rows that it does not have")?;
                    claim(weight(&frames[start..]).saturating_mul(times))?;
                    for index in start..start + length * times {
                        frames.push(Frame { omitted: 0, ..elsewhere(&frames[index]) });
                    }
                }
            }
        }
        let explanation_bytes: usize =
            end_explanation.iter().map(|line| size_of::<String>() + line.len()).sum();
        let each = weight(&frames) + explanation_bytes / NAME_BYTES_OF_FRAME;
        claim(each.saturating_mul(self.owners.len()))?;
        for (id, name) in self.owners {
            let next = frames.iter().map(elsewhere).collect();
            let thread = Thread::new(id, core::mem::replace(&mut frames, next), end);
            let end_explanation = end_explanation.clone();
            threads.push(Thread {
                name: name.map(Into::into),
                state: self.state,
                waits_for: self.waits_for,
                end_explanation,
                ..thread
            });
        }
        Ok(())
    }
}

fn breadcrumb(text: &str) -> Option<Breadcrumb<'static>> {
    let (time, rest) = text.split_once(' ')?;
    let (category, message) = rest.split_once(": ").unwrap_or((rest.trim_end_matches(':'), ""));
    let (category, message) = (String::from(category).into(), String::from(message).into());
    Some(Breadcrumb {
        unix_milliseconds: Milliseconds::parse(time)?.0,
        category,
        message,
        _later_fields: (),
    })
}

fn weight(frames: &[Frame]) -> usize {
    let places = frames.iter().flat_map(|frame| &frame.symbol).flat_map(|symbol| symbol.places());
    let bytes = |place: &Place| {
        let texts = [&place.function, &place.file].into_iter().flatten();
        size_of::<Place>() + texts.map(String::len).sum::<usize>()
    };
    frames.len() + places.map(bytes).sum::<usize>() / NAME_BYTES_OF_FRAME
}

/// The same frame at a place on the stack that the text does not show.
fn elsewhere(frame: &Frame) -> Frame {
    Frame { frame: None, explanation: Vec::new(), ..frame.clone() }
}

impl Row {
    fn into_frame(self, method: Method, modules: &mut Vec<Module<'static>>) -> Frame {
        let mut frame = Frame { frame: self.frame, ..Frame::new(self.pc, method) };
        let base = modules.iter().find(|module| module.contains(self.pc)).map(|module| module.base);
        let mut offsets = self.rest.match_indices("+0x").filter_map(|(at, _)| {
            let (offset, after) = word(&self.rest[at + 1..]);
            Some((&self.rest[..at], hex(offset)?, after))
        });
        let located = offsets.find(|found| base.is_none_or(|base| self.pc - base == found.1));
        let mut rest =
            self.rest.strip_prefix("(no module)").unwrap_or_default().trim_start_matches(is_gap);
        if let Some((path, offset, after)) = located {
            cover(modules, &unescape(path), self.pc, offset);
            rest = after;
        }
        if let ("(interrupted)", after) = word(rest) {
            (frame.method, rest) = (Method::Signal, after);
        }
        if let ("(guess)", after) = word(rest) {
            (frame.guess, rest) = (true, after);
        }
        let symbol =
            || Box::new(Symbol { place: place(rest), inlined: Vec::new(), _later_fields: () });
        Frame { symbol: (!rest.is_empty()).then(symbol), ..frame }
    }
}

fn place(text: &str) -> Place {
    let (function, source) = text.split_once(" at ").unwrap_or((text, ""));
    let numbered =
        source.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
    let file = numbered.map_or(source, |(file, _)| file);
    Place {
        function: (function != "?").then(|| unescape(function)),
        file: (!file.is_empty()).then(|| unescape(file)),
        line: numbered.map(|(_, line)| line),
        _later_fields: (),
    }
}

fn module((base, end, rest): &(u64, u64, String)) -> Module<'static> {
    let mut rest = rest.as_str();
    let [debug_file, debug_id, code_id] = ["debug_file=", "debug_id=", "code_id="].map(|key| {
        let (before, value) = rest.rsplit_once(key)?;
        rest = before.trim_end_matches(is_gap);
        (value != "none").then(|| unescape(value).into())
    });
    let (path, size) = (unescape(rest).into(), end.saturating_sub(*base));
    Module { path, base: *base, size, code_id, debug_id, debug_file, ..Module::default() }
}
