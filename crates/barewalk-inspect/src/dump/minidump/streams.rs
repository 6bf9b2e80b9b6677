//! A minidump's directory, lists and strings.
//!
//! Each record is read by itself, so that a truncated dump gives all that it has.

use std::cell::Cell;

use crate::{Error, bytes::Fields};

const HEADER_BYTES: usize = 32;
const VERSION: u16 = 0xa793;
const MAX_STREAMS: u64 = 4096;

#[derive(Clone, Copy)]
pub(super) enum Stream {
    Threads = 3,
    Modules = 4,
    Memory = 5,
    Exception = 6,
    System = 7,
    Memory64 = 9,
    UnloadedModules = 14,
    Miscellany = 15,
    MemoryInfo = 16,
    ThreadNames = 24,
    Crashpad = 0x4350_0001,
    Breakpad = 0x4767_0001,
    Assertion = 0x4767_0002,
    LinuxStatus = 0x4767_0004,
    LinuxMaps = 0x4767_0009,
    Summary = barewalk_report::minidump::SUMMARY as isize,
}

pub(super) struct Streams<'a> {
    pub(super) file: &'a [u8],
    directory: &'a [u8],
    /// Whether something lay beyond the end of the file.
    pub(super) is_truncated: Cell<bool>,
    /// Whether a list or a text claimed more than it can hold.
    pub(super) is_damaged: Cell<bool>,
    /// Records may all point at one long text, which must not multiply it without end.
    text_budget: Cell<u64>,
}

impl<'a> Streams<'a> {
    pub(super) fn new(file: &'a [u8]) -> Result<Self, Error> {
        if file.len() < HEADER_BYTES {
            return Err(Error::BadFile("the minidump is truncated within its header".into()));
        }
        if file.u16_at(4) != Some(VERSION) {
            return Err(Error::BadFile("the minidump is damaged: its version is unknown".into()));
        }
        let mut streams = Self {
            file,
            directory: &[],
            is_truncated: Cell::new(false),
            is_damaged: Cell::new(false),
            text_budget: Cell::new(2 * file.len() as u64),
        };
        let [count, at] = [8, 12].map(|at| file.size_at(at).unwrap_or(0));
        streams.directory = streams.bytes(at, 12 * count.min(MAX_STREAMS));
        streams.is_damaged.set(count > MAX_STREAMS);
        for entry in streams.directory.chunks_exact(12) {
            streams.located(entry, 4);
        }
        Ok(streams)
    }

    /// As many of them as the file has.
    pub(super) fn bytes(&self, at: u64, length: u64) -> &'a [u8] {
        let bytes = self.file.up_to(at, length);
        self.is_truncated.update(|before| before || (bytes.len() as u64) < length);
        bytes
    }

    /// Follows the `MINIDUMP_LOCATION_DESCRIPTOR` in `record`.
    pub(super) fn located(&self, record: &[u8], at: u64) -> &'a [u8] {
        match (record.size_at(at), record.size_at(at + 4)) {
            (Some(length), Some(offset @ 1..)) => self.bytes(offset, length),
            _ => &[],
        }
    }

    fn entry(&self, stream: Stream) -> Option<&'a [u8]> {
        self.directory.chunks_exact(12).find(|entry| entry.u32_at(0) == Some(stream as u32))
    }

    pub(super) fn has(&self, stream: Stream) -> bool {
        self.entry(stream).is_some()
    }

    /// No other writer lists its streams in this order.
    pub(super) fn is_by_barewalk(&self) -> bool {
        let first = [0, 12].map(|at| self.directory.u32_at(at));
        first == [Stream::System, Stream::Miscellany].map(|stream| Some(stream as u32))
            && self.directory.u32_at(36) == Some(Stream::ThreadNames as u32)
    }

    /// Empty if there is none.
    pub(super) fn get(&self, stream: Stream) -> &'a [u8] {
        self.entry(stream).map(|entry| self.located(entry, 4)).unwrap_or_default()
    }

    /// The records of a stream that begins with their count.
    pub(super) fn list(
        &self,
        stream: Stream,
        record_bytes: u64,
    ) -> std::slice::ChunksExact<'a, u8> {
        let declared = self.entry(stream).and_then(|entry| entry.size_at(4)).unwrap_or(0);
        let bytes = self.get(stream);
        let length = bytes.size_at(0).unwrap_or(0) * record_bytes;
        self.is_damaged.update(|before| before || length > declared.saturating_sub(4));
        // Some writers align the records to eight bytes.
        let start = if declared == 8 + length { 8 } else { 4 };
        bytes.up_to(start, length).chunks_exact(record_bytes as usize)
    }

    /// Whether there is room for `length` more bytes of text.
    pub(super) fn spend(&self, length: usize) -> bool {
        let left = self.text_budget.get().checked_sub(length as u64);
        self.text_budget.set(left.unwrap_or(0));
        self.is_damaged.update(|before| before || left.is_none());
        left.is_some()
    }

    /// Crashpad's counted UTF-8 at `at`.
    pub(super) fn utf8_string(&self, at: u64) -> Option<String> {
        let bytes = self.bytes(at + 4, self.bytes(at, 4).size_at(0).filter(|_| at != 0)?);
        self.spend(bytes.len()).then(|| String::from_utf8_lossy(bytes).into())
    }

    /// The `MINIDUMP_STRING` at `at`.
    pub(super) fn string(&self, at: u64) -> Option<String> {
        let length = self.bytes(at, 4).size_at(0).filter(|_| at != 0)?;
        // Of a text that exceeds the budget, no more is looked at than shows it.
        let units = self.bytes(at + 4, length).up_to(0, self.text_budget.get() + 2).as_chunks().0;
        let units = units.iter().map(|&unit| u16::from_le_bytes(unit));
        let units: Vec<_> = units.take_while(|&unit| unit != 0).collect();
        self.spend(2 * units.len()).then(|| String::from_utf16_lossy(&units))
    }
}
