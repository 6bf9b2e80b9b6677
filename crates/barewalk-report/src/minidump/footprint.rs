//! The memory that a walk read, which is what another walk needs to find the same frames.

use core::ops::Range;

/// Reads are widened to this, so that neighbours join. No page boundary is ever crossed by it.
const GRAIN_BYTES: u64 = 256;

/// A set of addresses, in the caller's storage. When that is full, nothing apart is added.
#[derive(Debug)]
pub struct Footprint<'a> {
    /// The first `length` are in order, and do not touch.
    storage: &'a mut [Range<u64>],
    length: usize,
}

impl<'a> Footprint<'a> {
    /// An empty set.
    pub fn new(storage: &'a mut [Range<u64>]) -> Self {
        Self { storage, length: 0 }
    }

    /// Notes that `read` was read.
    pub fn add(&mut self, read: Range<u64>) {
        if read.is_empty() {
            return;
        }
        let end = read.end.checked_next_multiple_of(GRAIN_BYTES).unwrap_or(read.end);
        let mut new = read.start - read.start % GRAIN_BYTES..end;
        let first = self.ranges().partition_point(|range| range.end < new.start);
        let later = self.ranges().iter().skip(first);
        let mut joined = 0;
        for range in later.take_while(|range| range.start <= end) {
            new = new.start.min(range.start)..new.end.max(range.end);
            joined += 1;
        }
        let Some(tail) = self.storage.get_mut(first..self.length + usize::from(joined == 0)) else {
            return;
        };
        match joined {
            0 => tail.rotate_right(1),
            _ => tail.rotate_left(joined - 1),
        }
        if let Some(slot) = tail.first_mut() {
            *slot = new;
        }
        self.length = self.length + 1 - joined;
    }

    pub(super) fn ranges(&self) -> &[Range<u64>] {
        self.storage.get(..self.length).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use alloc::{collections::BTreeSet, vec, vec::Vec};

    use super::*;

    #[test]
    fn it_holds_exactly_the_grains_that_were_read() {
        let mut seed = 1u64;
        let mut random = |below: u64| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) % below
        };
        for _ in 0..200 {
            let (mut storage, mut wanted) = (vec![0..0; 64], BTreeSet::new());
            let mut footprint = Footprint::new(&mut storage);
            for _ in 0..40 {
                let start = random(30_000);
                let read = start..start + random(1500);
                wanted.extend(read.clone().map(|address| address / GRAIN_BYTES));
                footprint.add(read);
            }
            let ranges = footprint.ranges();
            assert!(ranges.windows(2).all(|pair| pair[0].end < pair[1].start));
            let grains =
                ranges.iter().flat_map(|range| range.start / GRAIN_BYTES..range.end / GRAIN_BYTES);
            assert_eq!(grains.collect::<Vec<_>>(), Vec::from_iter(wanted));
        }
    }

    #[test]
    fn a_full_one_still_grows_its_ranges() {
        let mut storage = [0..0, 0..0];
        let mut footprint = Footprint::new(&mut storage);
        for read in [0x1000..0x1001, 0x3000..0x3001, 0x2000..0x2001, 0x3100..0x3101] {
            footprint.add(read);
        }
        assert_eq!(footprint.ranges(), [0x1000..0x1100, 0x3000..0x3200]);
    }
}
