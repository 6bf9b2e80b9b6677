//! Little-endian fields at offsets that a file chose, and that may therefore be anything.

pub(crate) trait Fields {
    /// Everything from `at` on; empty beyond the end.
    fn rest(&self, at: u64) -> &[u8];

    /// As many of the `length` bytes at `at` as there are.
    fn up_to(&self, at: u64, length: u64) -> &[u8] {
        let rest = self.rest(at);
        &rest[..length.min(rest.len() as u64) as usize]
    }

    fn exactly(&self, at: u64, length: u64) -> Option<&[u8]> {
        self.rest(at).get(..usize::try_from(length).ok()?)
    }

    fn u8_at(&self, at: u64) -> Option<u8> {
        self.rest(at).first().copied()
    }

    fn u16_at(&self, at: u64) -> Option<u16> {
        self.rest(at).first_chunk().copied().map(u16::from_le_bytes)
    }

    fn u32_at(&self, at: u64) -> Option<u32> {
        self.rest(at).first_chunk().copied().map(u32::from_le_bytes)
    }

    fn u64_at(&self, at: u64) -> Option<u64> {
        self.rest(at).first_chunk().copied().map(u64::from_le_bytes)
    }

    /// A 32-bit offset, size or count, widened for arithmetic that cannot overflow.
    fn size_at(&self, at: u64) -> Option<u64> {
        self.u32_at(at).map(u64::from)
    }

    fn word_at(&self, at: u64, word_bytes: u64) -> Option<u64> {
        if word_bytes == 4 { self.size_at(at) } else { self.u64_at(at) }
    }

    /// The bytes before the next zero.
    fn string_at(&self, at: u64) -> &[u8] {
        self.up_to(at, MAX_STRING_BYTES).split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

/// Linux's `PATH_MAX`, and longer than all but freak symbol names.
pub(crate) const MAX_STRING_BYTES: u64 = 4096;

impl Fields for [u8] {
    fn rest(&self, at: u64) -> &[u8] {
        usize::try_from(at).ok().and_then(|at| self.get(at..)).unwrap_or_default()
    }
}

/// Copies as much as both sides allow, and returns how much that was.
pub(crate) fn copy_prefix(from: &[u8], into: &mut [u8]) -> usize {
    let length = from.len().min(into.len());
    into[..length].copy_from_slice(&from[..length]);
    length
}

/// The first index below `count` that is not `is_before`, in a table sorted by it.
pub(crate) fn partition_point(count: u64, is_before: impl Fn(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low + (high - low) / 2;
        if is_before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}
