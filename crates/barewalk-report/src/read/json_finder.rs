//! Finds JSON reports among other lines: on one line, indented over many, wrapped or prefixed.

use std::{io::Read, string::String, vec::Vec};

use super::{
    Error, Saved, json,
    lines::{Line, Lines, MAX_REPORT_BYTES},
    text::is_gap,
};

/// Without it, each of many lines with an open brace would be followed to the end of the input.
const MAX_DEPTH: usize = 32;

/// The reports that begin on `first`. Their further lines are taken from `lines`.
pub(super) fn reports_from(
    first: &Line,
    lines: &mut Lines<impl Read>,
) -> Vec<Result<Saved, Error>> {
    // A report as barewalk saved it needs no search for its end.
    if first.text.starts_with("{\"format\"")
        && let Some(Ok(saved)) = json::parse(&first.text, first.number)
    {
        return std::vec![Ok(saved)];
    }
    let mut found = Vec::new();
    let mut from = 0;
    while let Some(start) = object_start(&first.text, from) {
        let (prefix, rest) = first.text.split_at(start);
        let mut nesting = Nesting::default();
        let Some(length) = nesting.end_in(rest) else {
            found.extend(continued(first.number, prefix, rest, nesting, lines));
            break;
        };
        found.extend(json::parse(&rest[..length], first.number));
        from = start + length;
    }
    found
}

/// A brace that is followed by a key, or that ends the line.
fn object_start(line: &str, from: usize) -> Option<usize> {
    let mut braces = line[from..].match_indices('{').map(|(at, _)| from + at);
    braces.find(|at| matches!(line[at + 1..].trim_start().chars().next(), None | Some('"')))
}

fn continued(
    number: u64,
    prefix: &str,
    start: &str,
    mut nesting: Nesting,
    lines: &mut Lines<impl Read>,
) -> Option<Result<Saved, Error>> {
    let mut object = String::from(start);
    let mut taken = Vec::new();
    let mut rest = None;
    while rest.is_none() && object.len() < MAX_REPORT_BYTES && nesting.depth < MAX_DEPTH {
        let Some(line) = lines.next() else { break };
        let piece = without_prefix(&line.text, prefix);
        // Mail in HTML indents with no-break spaces, which JSON does not allow.
        let piece = if nesting.in_string { piece } else { piece.trim_start_matches(is_gap) };
        // A brace in quoted source code is not followed by a key.
        let keyless = object.trim_end() == "{" && !piece.trim_start().starts_with('"');
        if (keyless && !piece.trim().is_empty()) || piece.contains("{\"format\"") {
            taken.push(line);
            break;
        }
        let end = nesting.end_in(piece);
        // No line end is added, which mends a string that was wrapped.
        object.push_str(&piece[..end.unwrap_or(piece.len())]);
        rest = end.map(|end| Line { number: line.number, text: piece[end..].into() });
        taken.push(line);
    }
    let parsed = json::parse(&object, number);
    let is_whole = matches!(parsed, Some(Ok(_) | Err(Error::Newer { .. })));
    lines.unread(if is_whole && rest.is_some() { rest.into_iter().collect() } else { taken });
    parsed
}

/// Takes off what the first line had before its brace, if this line has the like. Digits may
/// differ, as those of a time do.
fn without_prefix<'a>(line: &'a str, prefix: &str) -> &'a str {
    let is_number = |letter: char| letter.is_ascii_digit();
    let prefix = prefix.trim_end_matches(['[', ',']);
    let (mut rest, mut wanted) = (line, prefix);
    while let Some(letter) = wanted.chars().next() {
        (rest, wanted) = if is_number(letter) && rest.starts_with(is_number) {
            (rest.trim_start_matches(is_number), wanted.trim_start_matches(is_number))
        } else if let Some(after) = rest.strip_prefix(letter) {
            (after, &wanted[letter.len_utf8()..])
        } else {
            return if wanted.trim().is_empty() { rest } else { line };
        };
    }
    rest
}

/// How deep in braces and strings a scan is.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// The offset just after the brace that closes the outermost object.
    fn end_in(&mut self, text: &str) -> Option<usize> {
        for (at, byte) in text.bytes().enumerate() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'"' => self.in_string = !self.in_string,
                b'\\' => self.escaped = self.in_string,
                _ if self.in_string => {}
                b'{' => self.depth += 1,
                b'}' if self.depth == 1 => return Some(at + 1),
                b'}' => self.depth -= 1,
                _ => {}
            }
        }
        None
    }
}
