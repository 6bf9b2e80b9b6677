//! Clean lines out of bytes, however an editor, a shell or a terminal saved them.

use std::{
    io::{self, BufRead, BufReader, Read},
    string::String,
    vec::Vec,
};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

const CHUNK_BYTES: usize = 32 << 10;
/// A JSON report of ten thousand threads is a tenth of this.
pub(super) const MAX_REPORT_BYTES: usize = 1 << 29;

pub(super) struct Line {
    /// From 1.
    pub(super) number: u64,
    pub(super) text: String,
}

pub(super) struct Lines<R> {
    input: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    has_failed: bool,
    pub(super) error: Option<io::Error>,
    number: u64,
    after_return: bool,
    /// Lines to be read again, the next one last.
    unread: Vec<Line>,
}

impl<R: Read> Lines<R> {
    pub(super) fn new(input: R) -> Self {
        let decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let input = BufReader::with_capacity(CHUNK_BYTES, decoded);
        Self {
            input,
            has_failed: false,
            error: None,
            number: 0,
            after_return: false,
            unread: Vec::new(),
        }
    }

    pub(super) fn unread(&mut self, lines: Vec<Line>) {
        self.unread.extend(lines.into_iter().rev());
    }

    pub(super) fn next(&mut self) -> Option<Line> {
        while self.unread.is_empty() && !self.has_failed {
            let mut bytes = Vec::new();
            let ending = self.read_line(&mut bytes).unwrap_or_else(|error| {
                (self.has_failed, self.error) = (true, Some(error));
                None
            });
            if bytes.is_empty() && ending.is_none() {
                break;
            }
            let text = without_escapes(
                String::from_utf8(bytes)
                    .unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into()),
            );
            let after_return = core::mem::replace(&mut self.after_return, ending == Some(b'\r'));
            if after_return && text.is_empty() && ending == Some(b'\n') {
                continue;
            }
            self.number += 1;
            let number = self.number;
            let Some(message) = logged_message(&text) else { return Some(Line { number, text }) };
            let logged = message
                .lines()
                .rev()
                .map(|text| Line { number, text: without_escapes(text.into()) });
            self.unread.extend(logged);
        }
        self.unread.pop()
    }

    /// Gives the CR or LF that ended the line.
    fn read_line(&mut self, line: &mut Vec<u8>) -> io::Result<Option<u8>> {
        while line.len() < MAX_REPORT_BYTES {
            let chunk = match self.input.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                chunk => chunk?,
            };
            let length = memchr::memchr2(b'\n', b'\r', chunk).unwrap_or(chunk.len());
            let ending = chunk.get(length).copied();
            line.extend_from_slice(&chunk[..length]);
            self.input.consume(length + usize::from(ending.is_some()));
            if ending.is_some() || length == 0 {
                return Ok(ending);
            }
        }
        line.clear();
        Err(io::Error::other("a line is too long to be part of a report"))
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

/// Drops a terminal's sequences, and the zeros of padding or of UTF-16 without a byte order mark.
fn without_escapes(text: String) -> String {
    match memchr::memchr2(0x1b, 0, text.as_bytes()) {
        Some(_) => anstream::adapter::strip_str(&text).to_string(),
        None => text,
    }
}
