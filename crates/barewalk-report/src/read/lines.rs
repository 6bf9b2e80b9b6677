//! Clean lines out of bytes, however an editor, a shell or a terminal saved them.

use std::{
    io::{self, Read},
    string::String,
    vec::Vec,
};

const CHUNK_BYTES: u64 = 32 << 10;
/// A JSON report of ten thousand threads is a tenth of this.
pub(super) const MAX_REPORT_BYTES: usize = 1 << 29;
/// What Windows-1252 has at 0x80 to 0x9f. Its other bytes are their own code points.
const WINDOWS_1252: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";

pub(super) struct Line {
    /// From 1.
    pub(super) number: u64,
    pub(super) text: String,
}

#[derive(Clone, Copy)]
enum Encoding {
    Bytes,
    Utf16(fn([u8; 2]) -> u16),
}

impl Encoding {
    /// Without a byte order mark, the zero halves of ASCII letters give UTF-16 away.
    fn of(start: &[u8]) -> Self {
        match start {
            [0xff, 0xfe, ..] | [1..=0xff, 0, 1..=0xff, 0, ..] => Self::Utf16(u16::from_le_bytes),
            [0xfe, 0xff, ..] | [0, 1..=0xff, 0, 1..=0xff, ..] => Self::Utf16(u16::from_be_bytes),
            _ => Self::Bytes,
        }
    }

    fn unit_bytes(self) -> usize {
        if matches!(self, Self::Bytes) { 1 } else { 2 }
    }

    /// The offset and the value of the first CR or LF.
    fn line_end(self, bytes: &[u8]) -> Option<(usize, u16)> {
        match self {
            Self::Bytes => memchr::memchr2(b'\n', b'\r', bytes).map(|at| (at, bytes[at].into())),
            Self::Utf16(unit) => {
                let units = bytes.as_chunks().0.iter().map(|pair| unit(*pair));
                (0..).step_by(2).zip(units).find(|(_, unit)| matches!(unit, 0x0a | 0x0d))
            }
        }
    }

    fn decode(self, bytes: &[u8]) -> String {
        match (self, str::from_utf8(bytes)) {
            (Self::Utf16(unit), _) => {
                let units: Vec<_> = bytes.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
                String::from_utf16_lossy(&units)
            }
            (Self::Bytes, Ok(text)) => text.into(),
            (Self::Bytes, Err(_)) => {
                let special = |byte: u8| WINDOWS_1252.chars().nth(byte.checked_sub(0x80)?.into());
                bytes.iter().map(|&byte| special(byte).unwrap_or(byte.into())).collect()
            }
        }
    }
}

pub(super) struct Lines<R> {
    /// `None` once it has ended or failed.
    input: Option<R>,
    pub(super) error: Option<io::Error>,
    encoding: Option<Encoding>,
    buffer: Vec<u8>,
    consumed: usize,
    number: u64,
    after_return: bool,
    /// Lines to be read again, the next one last.
    unread: Vec<Line>,
}

impl<R: Read> Lines<R> {
    pub(super) fn new(input: R) -> Self {
        Self {
            input: Some(input),
            error: None,
            encoding: None,
            buffer: Vec::new(),
            consumed: 0,
            number: 0,
            after_return: false,
            unread: Vec::new(),
        }
    }

    pub(super) fn unread(&mut self, lines: Vec<Line>) {
        self.unread.extend(lines.into_iter().rev());
    }

    pub(super) fn next(&mut self) -> Option<Line> {
        if let Some(line) = self.unread.pop() {
            return Some(line);
        }
        let mut searched = 0;
        loop {
            let encoding = self.encoding.unwrap_or(Encoding::Bytes);
            let rest = &self.buffer[self.consumed..];
            let (length, ending) = match encoding.line_end(&rest[searched..]) {
                Some((at, ending)) => (searched + at, ending),
                None if self.input.is_some() => {
                    searched = rest.len() - rest.len() % encoding.unit_bytes();
                    self.fill();
                    continue;
                }
                None if rest.is_empty() => return None,
                None => (rest.len(), 0),
            };
            let text = encoding.decode(&rest[..length]);
            self.consumed += rest.len().min(length + encoding.unit_bytes());
            let after_return = core::mem::replace(&mut self.after_return, ending == 0x0d);
            if !(after_return && length == 0 && ending == 0x0a) {
                self.number += 1;
                let number = self.number;
                let line = |text| Line { number, text: without_escapes(text) };
                let Some(message) = logged_message(&text) else { return Some(line(text)) };
                self.unread.extend(message.lines().rev().map(|text| line(text.into())));
                if let Some(first) = self.unread.pop() {
                    return Some(first);
                }
            }
            searched = 0;
        }
    }

    fn fill(&mut self) {
        let Some(input) = &mut self.input else { return };
        self.buffer.drain(..core::mem::take(&mut self.consumed));
        self.buffer.reserve(CHUNK_BYTES as usize);
        let read = match self.buffer.len() {
            MAX_REPORT_BYTES.. => {
                Err(io::Error::other("a line is too long to be part of a report"))
            }
            _ => input.take(CHUNK_BYTES).read_to_end(&mut self.buffer),
        };
        if !matches!(read, Ok(length) if length as u64 == CHUNK_BYTES) {
            (self.input, self.error) = (None, read.err());
        }
        self.encoding.get_or_insert_with(|| Encoding::of(&self.buffer));
    }
}

/// What a program wrote, if the line is an entry of Docker's JSON log or of `journalctl -o json`.
fn logged_message(line: &str) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct Entry {
        #[serde(alias = "MESSAGE")]
        log: String,
    }
    let may_be_entry = line.starts_with("{\"") && !line.starts_with("{\"format\"");
    may_be_entry.then(|| serde_json::from_str::<Entry>(line).ok())?.map(|entry| entry.log)
}

/// Drops byte order marks, padding and a terminal's colour sequences. No report holds them raw.
fn without_escapes(text: String) -> String {
    if memchr::memchr3(0x1b, 0xef, 0, text.as_bytes()).is_none() {
        return text;
    }
    let mut plain = String::with_capacity(text.len());
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        if letter == '\x1b' && letters.next_if_eq(&'[').is_some() {
            letters.find(|last| ('@'..='~').contains(last));
        } else if !matches!(letter, '\u{feff}' | '\0') {
            plain.push(letter);
        }
    }
    plain
}
