//! Little-endian fields, written in order.

use core::{fmt, ops::Range};

use barewalk_unwind::Memory;

type Sink<'a> = &'a mut dyn FnMut(&[u8]);

/// Where the bytes go, and how many have gone.
pub(super) struct Out<'a> {
    /// `None` only counts, which is how the layout is found.
    sink: Option<Sink<'a>>,
    pub(super) position: u32,
}

// Out of line, since a copy for each field would be in every program.
impl<'a> Out<'a> {
    pub(super) fn new(sink: Option<Sink<'a>>) -> Self {
        Self { sink, position: 0 }
    }

    /// How many bytes `write` writes.
    pub(super) fn measure(write: impl FnOnce(&mut Out<'_>)) -> u32 {
        let mut out = Out::new(None);
        write(&mut out);
        out.position
    }

    #[inline(never)]
    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.position = self.position.wrapping_add(bytes.len() as u32);
        if let Some(sink) = &mut self.sink {
            sink(bytes);
        }
    }

    #[inline(never)]
    pub(super) fn u32s(&mut self, values: &[u32]) {
        values.iter().for_each(|value| self.bytes(&value.to_le_bytes()));
    }

    #[inline(never)]
    pub(super) fn u64s(&mut self, values: &[u64]) {
        values.iter().for_each(|value| self.bytes(&value.to_le_bytes()));
    }

    #[inline(never)]
    pub(super) fn zeros(&mut self, count: usize) {
        (0..count).for_each(|_| self.bytes(&[0]));
    }

    pub(super) fn align(&mut self) {
        self.zeros(self.position.wrapping_neg() as usize % 4);
    }

    /// A `MINIDUMP_STRING`.
    pub(super) fn string(&mut self, text: &str) {
        self.u32s(&[2 * text.encode_utf16().count() as u32]);
        text.encode_utf16().chain([0]).for_each(|unit| self.bytes(&unit.to_le_bytes()));
        self.align();
    }

    /// Zeros stand for what can no longer be read.
    pub(super) fn memory(&mut self, memory: &dyn Memory, range: &Range<u64>) {
        const PIECE_BYTES: usize = 256;
        if self.sink.is_none() {
            self.position = self.position.wrapping_add((range.end - range.start) as u32);
            return;
        }
        for address in range.clone().step_by(PIECE_BYTES) {
            let mut piece = [0; PIECE_BYTES];
            let piece = &mut piece[..(range.end - address).min(PIECE_BYTES as u64) as usize];
            memory.read(address, piece);
            self.bytes(piece);
        }
    }
}

impl fmt::Write for Out<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.bytes(text.as_bytes());
        Ok(())
    }
}
