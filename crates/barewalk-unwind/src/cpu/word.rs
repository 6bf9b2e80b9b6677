//! The fields of an instruction that fits in 32 bits.

#[derive(Clone, Copy)]
pub(super) struct Word(pub(super) u32);

impl Word {
    pub(super) fn bits(self, low: u32, count: u32) -> u32 {
        self.0 >> low & ((1 << count) - 1)
    }

    pub(super) fn signed(self, low: u32, count: u32) -> i64 {
        ((self.0 << (32 - low - count)) as i32 >> (32 - count)).into()
    }

    pub(super) fn has(self, bit: u32) -> bool {
        self.bits(bit, 1) == 1
    }

    pub(super) fn matches(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }
}
