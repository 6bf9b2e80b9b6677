//! The records of Breakpad's `.sym` files, which hold both names and unwind rules.

use std::ops::Range;

use crate::{Format, Identity};

/// `MODULE` and the `INFO` records come first.
const MAX_HEADER_BYTES: usize = 4096;

/// The line that begins at `at`, without its end.
pub fn line_at(bytes: &[u8], at: usize) -> &[u8] {
    let rest = bytes.get(at..).unwrap_or_default();
    &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())]
}

/// Each line's offset, and its text as far as that is UTF-8. Only a name can be anything else.
pub fn lines(bytes: &[u8], from: usize) -> impl Iterator<Item = (usize, &str)> {
    let mut next = from;
    std::iter::from_fn(move || {
        let (at, line) = (next, line_at(bytes, next));
        next += line.len() + 1;
        let valid_start = |_| line.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        (at < bytes.len())
            .then(|| (at, str::from_utf8(line).unwrap_or_else(valid_start).trim_end()))
    })
}

/// A record's first `N - 1` words, and the rest of it.
pub fn fields<const N: usize>(record: &str) -> [&str; N] {
    // `m` marks code that several functions share.
    let mut words = record.strip_prefix("m ").unwrap_or(record).splitn(N, ' ');
    std::array::from_fn(|_| words.next().unwrap_or_default())
}

/// A number as the records spell it.
pub fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok()
}

/// The offsets that a start and a size cover.
pub fn span(start: &str, size: &str) -> Option<Range<u64>> {
    let start = hex(start)?;
    Some(start..start.checked_add(hex(size)?)?)
}

pub(super) fn identify(bytes: &[u8]) -> Option<Identity> {
    let header = &bytes[..bytes.len().min(MAX_HEADER_BYTES)];
    let mut records = lines(header, 0).map(|(_, line)| line.trim_start_matches('\u{feff}'));
    let [_os, _cpu, debug_id, _name] = fields(records.next()?.strip_prefix("MODULE ")?);
    let code_id = records.find_map(|record| record.strip_prefix("INFO CODE_ID "));
    Some(Identity {
        code_id: code_id.map(|record| fields::<2>(record)[0].into()),
        debug_id: Some(debug_id.into()),
        ..Identity::new(Format::Breakpad)
    })
}
