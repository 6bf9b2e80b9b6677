//! Tells what one line of a text report is, whatever a log or a mail has put before it.

use std::{string::String, vec::Vec};

use crate::{Crash, End, Method, Os, State, escape::is_harmful, fault, read::hex};

/// A log's prefix is shorter. The bound keeps long foreign lines cheap.
const MAX_PREFIX_BYTES: usize = 1024;

/// The part of a report that has been reached. Lines of loose shape count only in their own part.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Part {
    #[default]
    Outside,
    Heading,
    Rows,
    Closing,
}

pub(super) enum Kind<'a> {
    Fault(Os, Crash<'static>),
    Message(&'a str),
    Cause(&'a str),
    State(State, Option<u64>),
    /// A row of the layout for reading: its marks and names, and where its frames are.
    Numbered(&'a str, &'a str),
    Thread(u64, Option<String>),
    SameStack(u64, Option<String>),
    Crashed(u64, Option<String>),
    FoundBy(Vec<(Method, usize)>),
    ColumnTitles,
    Row {
        pc: u64,
        frame: Option<u64>,
        digits: usize,
        rest: &'a str,
    },
    InlinedInto(&'a str),
    Why(&'a str),
    Omitted(u64),
    Repeats {
        length: usize,
        times: usize,
    },
    EndsEarly(End),
    ModulesTitle,
    Module {
        base: u64,
        end: u64,
        rest: &'a str,
    },
    /// A closing fact's label and value.
    Fact(&'static str, &'a str),
    Check(u32, Option<u16>),
    Last {
        has_suffix: bool,
        format: u64,
        os: &'a str,
        arch: &'a str,
    },
}

const FACTS: [&str; 14] = [
    "Parameters",
    "File version",
    "Registers",
    "Crash address",
    "Program",
    "Version",
    "System",
    "Process id",
    "Time",
    "Uptime",
    "Report id",
    "Breadcrumb",
    "Note",
    "Warning",
];

/// The length of the line's prefix, and what follows it. `is_bare` if none is to be expected.
pub(super) fn recognize(line: &str, part: Part, is_bare: bool) -> Option<(usize, Kind<'_>)> {
    let letters = line.char_indices().take_while(|(at, _)| *at < MAX_PREFIX_BYTES);
    let mut in_word = false;
    let words = letters.filter(|(_, letter)| {
        !core::mem::replace(&mut in_word, letter.is_alphanumeric()) && letter.is_alphanumeric()
    });
    // The program's last line may have had no end.
    let headings =
        ["Signal: ", "Exception code: "].into_iter().filter_map(|label| line.rfind(label));
    if part == Part::Heading && is_source_line(line) {
        return None;
    }
    let numbered = line.find('#').filter(|&at| part == Part::Rows && line[..at].trim().is_empty());
    let mut starts =
        numbered.into_iter().chain(words.map(|(at, _)| at)).chain(headings).chain(line.find('#'));
    // With a third column like a row's two, the first was a log's counter, or else a path looks so.
    let is_counted = |kind: &Kind<'_>| {
        !is_bare && matches!(kind, Kind::Row { rest, .. } if frame_column(word(rest).0).is_some())
    };
    starts.find_map(|at| {
        let kind = strict(&line[at..]).or_else(|| loose(&line[at..], part))?;
        (!is_counted(&kind)).then_some((at, kind))
    })
}

/// As in `> 48 | return *p;`, where anything may follow the bar.
fn is_source_line(line: &str) -> bool {
    line.split_once(" |")
        .is_some_and(|(before, _)| before.trim_start_matches([' ', '>']).parse::<u32>().is_ok())
}

fn state(text: &str) -> Option<Kind<'static>> {
    let (name, holder) =
        text.split_once(", and waits for a mutex that thread ").unwrap_or((text, ""));
    Some(Kind::State(
        *State::ALL.iter().find(|state| state.name() == name)?,
        word(holder).0.parse().ok(),
    ))
}

fn numbered(text: &str) -> Option<Kind<'_>> {
    let (number, rest) = word(text.strip_prefix('#')?);
    let (words, places) = rest.rsplit_once("@ ")?;
    number
        .split('-')
        .all(|it| it.parse::<u64>().is_ok())
        .then(|| Kind::Numbered(words.trim(), places))
}

fn strict(text: &str) -> Option<Kind<'_>> {
    let after = |label| text.strip_prefix(label);
    if let Some(rest) = after("Exception code:") {
        fault(Os::Windows, rest.trim_start())
    } else if let Some(rest) = after("Signal:") {
        let rest = rest.trim_start();
        fault(Os::Linux, if rest.starts_with('[') { rest } else { word(rest).1 })
    } else if let Some(rest) = after("Cause: ") {
        super::cause::kind(rest).map(|_| Kind::Cause(rest))
    } else if let Some(rest) = after("State: ") {
        state(rest)
    } else if text == "Frames, innermost first:" {
        Some(Kind::ColumnTitles)
    } else if let Some(rest) = after("Thread ") {
        thread(rest, Kind::Thread)
    } else if let Some(rest) = after("Same stack: thread ") {
        thread(rest, Kind::SameStack)
    } else if let Some(rest) = after("Crashed: thread ") {
        thread(rest, Kind::Crashed)
    } else if let Some(rest) = after("Found by: ") {
        rest.split(',').map(method).collect::<Option<_>>().map(Kind::FoundBy)
    } else if let Some(rest) = after("Check: ") {
        let of_cause = rest.get(9..13).and_then(|digits| u16::from_str_radix(digits, 16).ok());
        Some(Kind::Check(u32::from_str_radix(rest.get(..8)?, 16).ok()?, of_cause))
    } else if let Some(rest) = after("Address") {
        rest.split(is_gap)
            .filter(|word| !word.is_empty())
            .eq(["Frame", "Module"])
            .then_some(Kind::ColumnTitles)
    } else {
        let (format, platform) = after("End of barewalk report (format ")?.split_once(',')?;
        let (platform, suffix) = platform.split_once(')')?;
        let (os, arch) = word(platform.trim_start());
        Some(Kind::Last { has_suffix: !suffix.is_empty(), format: format.parse().ok()?, os, arch })
    }
}

fn loose(text: &str, part: Part) -> Option<Kind<'_>> {
    let value = |label: &str| {
        let rest = text.strip_prefix(label)?.strip_prefix(':')?;
        Some(rest.strip_prefix(' ').unwrap_or(rest))
    };
    match part {
        Part::Outside => None,
        Part::Heading => value("Message").map(Kind::Message),
        Part::Rows if text == "Modules:" => Some(Kind::ModulesTitle),
        Part::Rows => row(text)
            .or_else(|| numbered(text))
            .or_else(|| remark(text))
            .or_else(|| text.strip_prefix("inlined into ").map(Kind::InlinedInto))
            .or_else(|| value("why").map(Kind::Why)),
        Part::Closing => module(text)
            .or_else(|| FACTS.into_iter().find_map(|label| Some(Kind::Fact(label, value(label)?)))),
    }
}

/// Whether a letter may be a space. A no-break one that was not saved as Unicode is unreadable.
pub(in crate::read) fn is_gap(letter: char) -> bool {
    letter.is_whitespace() || letter == char::REPLACEMENT_CHARACTER
}

/// The first word, and what follows the space after it.
pub(super) fn word(text: &str) -> (&str, &str) {
    let (first, rest) = text.split_once(is_gap).unwrap_or((text, ""));
    (first, rest.trim_start_matches(is_gap))
}

fn fault(os: Os, text: &str) -> Option<Kind<'static>> {
    let (code, words) = text.strip_prefix('[')?.split_once(']')?;
    let code = u32::from_str_radix(code, if os == Os::Windows { 16 } else { 10 }).ok()?;
    let bracketed = words.rsplit_once('(').and_then(|(_, rest)| Some(rest.split_once(')')?.0));
    let subcode = bracketed.and_then(|name| match name.strip_prefix("subcode ") {
        Some(number) => number.parse().ok(),
        None => fault::causes(os, code).find(|cause| cause.1.name == name).map(|cause| cause.0),
    });
    let fault_address = words.rsplit_once(" at 0x").and_then(|(_, address)| hex(address));
    Some(Kind::Fault(os, Crash { code, subcode, fault_address, ..Crash::default() }))
}

fn thread<'a>(text: &str, kind: fn(u64, Option<String>) -> Kind<'a>) -> Option<Kind<'a>> {
    let (id, name) = word(text);
    let quotes = ['"', '“', '”', char::REPLACEMENT_CHARACTER];
    let name = match name {
        "" => None,
        _ => Some(unescape(
            name.strip_suffix(quotes).map(|name| name.strip_prefix(quotes).unwrap_or(name))?,
        )),
    };
    Some(kind(id.parse().ok()?, name))
}

fn method(text: &str) -> Option<(Method, usize)> {
    let (name, count) = word(text.trim());
    let count = if count.is_empty() { 1 } else { count.strip_prefix('x')?.parse().ok()? };
    Some((*Method::ALL.iter().find(|method| method.name() == name)?, count))
}

fn address(text: &str) -> Option<u64> {
    matches!(text.len(), 8..=16).then(|| hex(text))?
}

fn frame_column(text: &str) -> Option<Option<u64>> {
    match address(text) {
        None if !text.is_empty() && text.chars().all(|dash| "-–—".contains(dash)) => Some(None),
        known => known.map(Some),
    }
}

fn row(text: &str) -> Option<Kind<'_>> {
    let (first, rest) = word(text);
    let (second, after) = word(rest);
    // Dashes that a word processor has lengthened may be unreadable too.
    let has_lost_dashes = text[..text.len() - rest.len()].contains(char::REPLACEMENT_CHARACTER);
    let column = frame_column(second).map(|frame| (frame, after));
    let (frame, rest) = column.or(has_lost_dashes.then_some((None, rest)))?;
    Some(Kind::Row { pc: address(first)?, frame, digits: first.len(), rest })
}

fn remark(text: &str) -> Option<Kind<'static>> {
    if let Some(reason) = text.strip_prefix("the stack ends early:") {
        let known = End::ALL.iter().find(|end| end.description() == reason.trim());
        return Some(Kind::EndsEarly(known.copied().unwrap_or(End::NoCaller)));
    }
    let words: Vec<_> = text.split_whitespace().take(9).collect();
    let (length, times) = match words[..] {
        [count, "frame" | "frames", "omitted"] => return count.parse().ok().map(Kind::Omitted),
        ["the", "frame", "above", "repeats", times, "more", "times"] => ("1", times),
        ["the", length, "frames", "above", "repeat", times, "more", "times"] => (length, times),
        _ => return None,
    };
    Some(Kind::Repeats { length: length.parse().ok()?, times: times.parse().ok()? })
}

fn module(text: &str) -> Option<Kind<'_>> {
    let (range, rest) = word(text);
    let (base, end) = range.split_once('-')?;
    Some(Kind::Module { base: address(base)?, end: address(end)?, rest })
}

/// Undoes [`Harmless`](crate::Harmless).
pub(super) fn unescape(text: &str) -> String {
    let mut pieces = text.split("\\u{");
    let mut plain = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escape = piece.split_once('}').and_then(|(digits, rest)| {
            let letter = char::from_u32(u32::from_str_radix(digits, 16).ok()?)?;
            is_harmful(letter).then_some((letter, rest))
        });
        match escape {
            Some((letter, rest)) => plain.extend([letter].into_iter().chain(rest.chars())),
            None => plain.extend(["\\u{", piece]),
        }
    }
    plain
}
