//! Gathers the lines of text reports. Lines that belong to no report are passed over.

mod cause;
mod draft;
mod line;
mod wrapped;

use std::{string::String, vec::Vec};

use super::{Error, Saved, lines::Line};
use draft::{Draft, Entry, Row, Stack};
pub(super) use line::is_gap;
use line::{Kind, Part};

const CHANGED: &str = "the text report was changed on its way, as when lines are cut or lost; \
                       its frames and identities may be wrong, and its callers are marked as guesses";
const LOST_CAUSE: &str = "the text report's cause was changed on its way, and is left out";
const MAYBE_WRAPPED: &str = "the text report seems to have been wrapped; its lines were joined again, \
                             but it is too old to have a check that would confirm the result";

#[derive(Default)]
pub(super) struct Parser {
    kept: wrapped::Kept,
    is_second_reading: bool,
    draft: Draft,
    part: Part,
    /// What stood before the report's own text on its latest title line.
    prefix: String,
    /// The stack that is being introduced.
    next: Stack,
    /// Whether the line before was a row or a module, which a mail program may have wrapped.
    may_continue: bool,
}

impl Parser {
    /// Whether a line is a report's own, and so holds no other report.
    pub(super) fn quotes(&self, line: &Line) -> bool {
        let Some(brace) = line.text.find('{').filter(|_| self.part != Part::Outside) else {
            return false;
        };
        let (whole, start) =
            (self.without_prefix(&line.text), self.without_prefix(&line.text[..brace]));
        line::recognize(start, self.part, false).is_some()
            || line::recognize(whole, self.part, false).is_some_and(|(at, _)| at < start.len())
    }

    fn without_prefix<'a>(&self, text: &'a str) -> &'a str {
        text.strip_prefix(&self.prefix).unwrap_or(text)
    }

    /// Takes one line, and gives a report if the line ends one.
    pub(super) fn feed(&mut self, line: &Line) -> Option<Result<Saved, Error>> {
        // Mail in HTML keeps columns apart with no-break spaces.
        let whole = line.text.replace('\u{a0}', " ");
        let text = self.without_prefix(&whole).trim_end();
        let may_continue = core::mem::take(&mut self.may_continue);
        let is_bare = whole.starts_with(&self.prefix);
        let Some((prefix_bytes, kind)) = line::recognize(text, self.part, is_bare) else {
            self.may_continue = may_continue && self.continue_wrapped(text.trim_start());
            if self.part != Part::Outside {
                self.kept.push(line, false);
            }
            return None;
        };
        let starts_report = match kind {
            Kind::Fault(..) => true,
            Kind::Cause(_) => {
                !matches!(self.part, Part::Heading | Part::Outside) || self.draft.cause.is_some()
            }
            Kind::Thread(..) => self.part == Part::Closing,
            Kind::ColumnTitles => {
                self.part == Part::Closing
                    || (self.part == Part::Rows && self.next.owners.is_empty())
            }
            _ => false,
        };
        let ended = if starts_report { self.finish() } else { None };
        if matches!(kind, Kind::Fault(..) | Kind::ColumnTitles) {
            self.prefix = whole[..whole.trim_end().len() - text.len() + prefix_bytes].into();
            self.draft.line.get_or_insert(line.number);
        }
        self.kept.push(line, true);
        ended.or(self.take(kind))
    }

    /// Ends the report that is being read, if there is one.
    pub(super) fn finish(&mut self) -> Option<Result<Saved, Error>> {
        let Self { draft, kept, is_second_reading, .. } = core::mem::take(self);
        let (check, cause_check) = (draft.check, draft.cause_check);
        let mut read = draft.into_saved()?;
        let has_frames = |saved: &Saved| check == Some(saved.report.text_check());
        let has_cause =
            |saved: &Saved| check.is_none() || cause_check == saved.report.cause_check();
        let is_intact = |saved: &Saved| has_frames(saved) && has_cause(saved);
        if is_second_reading || (read.as_ref().is_ok_and(is_intact) && cause_check.is_none()) {
            return Some(read);
        }
        let mut parser = Self { is_second_reading: true, ..Self::default() };
        let again = kept.joined().and_then(|lines| {
            lines.iter().find_map(|line| parser.feed(line)).or_else(|| parser.finish())?.ok()
        });
        match (again, &mut read) {
            (Some(saved), _) if is_intact(&saved) => read = Ok(saved),
            (_, Ok(saved)) if has_frames(saved) => {}
            (Some(saved), _) if has_frames(&saved) => read = Ok(saved),
            (Some(mut saved), _) if check.is_none() => {
                saved.report.warnings.to_mut().push(MAYBE_WRAPPED.into());
                read = Ok(saved);
            }
            (_, Ok(Saved { report, .. })) if check.is_some() => {
                for thread in report.threads.to_mut() {
                    thread.frames.to_mut().iter_mut().skip(1).for_each(|frame| frame.guess = true);
                }
                report.warnings.to_mut().push(CHANGED.into());
            }
            _ => {}
        }
        if let Ok(saved) = &mut read
            && !has_cause(saved)
        {
            saved.report.cause = None;
            saved.report.warnings.to_mut().push(LOST_CAUSE.into());
        }
        Some(read)
    }

    fn take(&mut self, kind: Kind<'_>) -> Option<Result<Saved, Error>> {
        let draft = &mut self.draft;
        self.may_continue = matches!(kind, Kind::Row { .. } | Kind::Module { .. });
        match kind {
            Kind::Fault(os, crash) => (draft.fault, self.part) = (Some((os, crash)), Part::Heading),
            Kind::Message(text) => draft.message.push(line::unescape(text)),
            Kind::Cause(sentence) => {
                (draft.cause, self.part) = (Some(sentence.into()), Part::Heading)
            }
            Kind::State(state, holder) => {
                (self.next.state, self.next.waits_for) = (Some(state), holder)
            }
            Kind::Numbered(words, places) => {
                let words = if places.contains(", ") { "" } else { words };
                places.split(", ").for_each(|place| {
                    draft.push(Entry::Numbered { place: place.into(), words: words.into() })
                });
            }
            Kind::Thread(id, name) => {
                self.next = Stack { owners: Vec::from([(id, name)]), ..Stack::default() };
            }
            Kind::SameStack(id, name) => self.next.owners.push((id, name)),
            Kind::Crashed(id, name) => draft.crashed = Some((id, name)),
            Kind::FoundBy(methods) if self.part == Part::Closing => draft.crashed_methods = methods,
            Kind::FoundBy(methods) => self.next.methods = methods,
            Kind::ColumnTitles => {
                draft.stacks.push(core::mem::take(&mut self.next));
                self.part = Part::Rows;
            }
            Kind::ModulesTitle => self.part = Part::Closing,
            Kind::Module { base, end, rest } => draft.modules.push((base, end, rest.into())),
            Kind::Fact(label, value) => draft.facts.push((label, line::unescape(value))),
            Kind::Check(..) if self.part == Part::Outside => {}
            Kind::Check(check, of_cause) => {
                (draft.check, draft.cause_check) = (Some(check), of_cause)
            }
            Kind::Last { has_suffix, format, os, arch } => {
                draft.has_suffix = has_suffix;
                draft.last = Some((format, super::platform(os, arch)));
                return self.finish();
            }
            Kind::Row { pc, frame, digits, rest } => {
                draft.is_wide |= digits > 8;
                draft.push(Entry::Row(Row { pc, frame, rest: rest.into() }));
            }
            Kind::InlinedInto(text) => draft.push(Entry::InlinedInto(text.into())),
            Kind::Why(text) => draft.push(Entry::Why(line::unescape(text))),
            Kind::Omitted(count) => draft.push(Entry::Omitted(count)),
            Kind::Repeats { length, times } => draft.push(Entry::Repeats { length, times }),
            Kind::EndsEarly(end) => draft.push(Entry::EndsEarly(end)),
        }
        None
    }

    /// Adds `text` to the row or module before it, if that lacks what `text` may bring.
    fn continue_wrapped(&mut self, text: &str) -> bool {
        let entry = self.draft.stacks.last_mut().and_then(|stack| stack.entries.last_mut());
        let (rest, needed, optional) = match (self.draft.modules.last_mut(), entry) {
            (Some((.., rest)), _) => (rest, ["code_id="; 2], ["debug_id=", "debug_file="]),
            (None, Some(Entry::Row(Row { rest, .. }))) => {
                (rest, ["+0x", "(no module)"], ["(guess)", "(interrupted)"])
            }
            _ => return false,
        };
        let continues = !needed.iter().any(|word| rest.contains(word))
            || optional.iter().any(|word| text.starts_with(word));
        if continues {
            rest.extend([if rest.is_empty() { "" } else { " " }, text]);
        }
        continues && !text.is_empty()
    }
}
