//! The bytes of one instruction, taken in order.

use crate::instruction::MAX_INSTRUCTION_BYTES;

pub(super) struct Reader<'a> {
    bytes: &'a [u8],
    taken: u8,
}

impl<'a> Reader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes: bytes.get(..MAX_INSTRUCTION_BYTES).unwrap_or(bytes), taken: 0 }
    }

    pub(super) fn taken(&self) -> u8 {
        self.taken
    }

    pub(super) fn peek(&self) -> Option<u8> {
        self.bytes.get(usize::from(self.taken)).copied()
    }

    pub(super) fn byte(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.taken += 1)
    }

    /// A little-endian number of up to eight bytes, sign-extended. No bytes make 0.
    pub(super) fn signed(&mut self, count: u8) -> Option<i64> {
        let bytes = self.bytes.get(usize::from(self.taken)..)?.get(..count.into())?;
        self.taken += count;
        let Some((&top, rest)) = bytes.split_last() else { return Some(0) };
        Some(rest.iter().rfold((top as i8).into(), |high, &low| high << 8 | i64::from(low)))
    }
}
