//! The bytes that are the target's own: saved in a dump, or read from the live process.

use std::ops::Range;

use barewalk_unwind::Memory;
use elsa::FrozenMap;
use rustc_hash::FxBuildHasher;

use crate::{
    bytes::copy_prefix,
    snapshot::{SavedMemory, Snapshot},
};

/// No supported system has smaller pages, so one of these is readable as a whole or not at all.
pub(crate) const PAGE_BYTES: u64 = 4096;

/// Bytes, and their address.
#[derive(Clone, Copy, Default)]
pub(crate) struct Span<'a> {
    pub(crate) start: u64,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Span<'a> {
    pub(crate) fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    /// Empty unless `address` lies within.
    #[inline]
    pub(super) fn from(&self, address: u64) -> &'a [u8] {
        let skipped = usize::try_from(address.wrapping_sub(self.start)).unwrap_or(usize::MAX);
        self.bytes.get(skipped..).unwrap_or_default()
    }

    pub(super) fn clipped(&self, to: &Range<u64>) -> Self {
        let (start, end) = (self.start.max(to.start), self.end().min(to.end));
        Self { start, bytes: &self.from(start)[..end.saturating_sub(start) as usize] }
    }
}

/// Fills `into` from as many spans as adjoin.
pub(super) fn read_across<'a>(
    address: u64,
    into: &mut [u8],
    span_at: impl Fn(u64) -> Option<Span<'a>>,
) -> usize {
    let mut done = 0;
    while done < into.len()
        && let Some(at) = address.checked_add(done as u64)
        && let Some(bytes @ [_, ..]) = span_at(at).map(|span| span.from(at))
    {
        done += copy_prefix(bytes, &mut into[done..]);
    }
    done
}

/// What has been read from a live process, by address.
pub(crate) type LivePages = FrozenMap<u64, Vec<u8>, FxBuildHasher>;

pub(crate) struct OwnMemory<'a> {
    /// Ascending, and disjoint.
    saved: Vec<Span<'a>>,
    live: Option<(&'a dyn Memory, &'a LivePages)>,
}

impl<'a> OwnMemory<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'_>, pages: &'a LivePages) -> Self {
        let live = snapshot.live.as_deref().map(|live| (live as &dyn Memory, pages));
        let mut memory = Self { saved: Vec::new(), live };
        memory.turn_to(&snapshot.saved);
        memory
    }

    pub(super) fn turn_to(&mut self, copies: &'a [SavedMemory<'_>]) {
        let saved = &mut self.saved;
        let fitting =
            copies.iter().filter(|one| one.start.checked_add(one.bytes.len() as u64).is_some());
        saved.clear();
        saved.extend(fitting.map(|one| Span { start: one.start, bytes: &one.bytes }));
        saved.sort_by_key(|span| span.start);
        // The copy of a live stack may run on into the next, whose own copy is from the right moment.
        for index in (1..saved.len()).filter(|_| self.live.is_some()) {
            saved[index - 1] = saved[index - 1].clipped(&(0..saved[index].start));
        }
        let mut covered = 0;
        saved.retain_mut(|span| {
            *span = span.clipped(&(covered..u64::MAX));
            covered = span.end();
            !span.bytes.is_empty()
        });
    }

    pub(crate) fn is_live(&self) -> bool {
        self.live.is_some()
    }

    /// The span that holds `address`, or else the gap around it in which nothing is saved.
    pub(super) fn span_at(&self, address: u64) -> Result<Span<'a>, Range<u64>> {
        let after = self.saved.partition_point(|span| span.start <= address);
        let gap_start = match self.saved[..after].last() {
            Some(span) if address < span.end() => return Ok(*span),
            before => before.map_or(0, Span::end),
        };
        let gap = gap_start..self.saved.get(after).map_or(u64::MAX, |span| span.start);
        let page = self.live_page(address - address % PAGE_BYTES);
        if page.from(address).is_empty() { Err(gap) } else { Ok(page.clipped(&gap)) }
    }

    fn live_page(&self, start: u64) -> Span<'a> {
        let Some((live, pages)) = self.live.filter(|_| start.checked_add(PAGE_BYTES).is_some())
        else {
            return Span::default();
        };
        let fetch = || {
            let mut page = [0; PAGE_BYTES as usize];
            let length = live.read(start, &mut page);
            pages.insert(start, page[..length].to_vec())
        };
        Span { start, bytes: pages.get(&start).unwrap_or_else(fetch) }
    }

    /// What is saved of `addresses`.
    pub(crate) fn saved_within(&self, addresses: Range<u64>) -> impl Iterator<Item = Span<'a>> {
        let first = self.saved.partition_point(|span| span.end() <= addresses.start);
        let spans = self.saved[first..].iter().take_while(move |span| span.start < addresses.end);
        spans.map(move |span| span.clipped(&addresses))
    }
}

impl Memory for OwnMemory<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        read_across(address, into, |at| self.span_at(at).ok())
    }
}

#[cfg(test)]
mod tests {
    use barewalk_unwind::{Arch, Os};

    use super::*;

    struct Unreadable;

    impl Memory for Unreadable {
        fn read(&self, _address: u64, _into: &mut [u8]) -> usize {
            0
        }
    }

    #[test]
    fn each_live_stack_is_read_from_its_own_copy() {
        let mut snapshot = Snapshot::new(Os::Linux, Arch::X86_64);
        snapshot.live = Some(Box::new(Unreadable));
        for (start, bytes) in [(12, &b"bbbb"[..]), (10, b"aaaaaaaaaa"), (14, b"cccc")] {
            snapshot.saved.push(SavedMemory { start, bytes: bytes.into() });
        }
        let mut read = [0; 8];
        OwnMemory::new(&snapshot, &LivePages::default()).read(10, &mut read);
        assert_eq!(&read, b"aabbcccc");
    }
}
