//! The paths that searches have put off. A nested search stacks its own on top.
//!
//! A path is large, and a function of 50 KB puts off thousands. So where a search runs out of room,
//! paths with one frame are merged into one that knows what is true of all, and keeps their pcs.

use core::ops::Range;

use super::path::{Next, Path};
use crate::program::Program;

const MAX_PATHS: usize = 256;
const MAX_MERGED: usize = 4096;

pub(super) struct Pending {
    paths: [Path; MAX_PATHS],
    /// Lower is better.
    ranks: [u64; MAX_PATHS],
    /// Twice the distance from the pc of the path that each was merged into, plus one for a call.
    merged: [i32; MAX_MERGED],
    pub(super) top: Mark,
}

/// How many of each there are.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    paths: usize,
    merged: usize,
}

impl Mark {
    pub(super) const BOTTOM: Self = Self { paths: 0, merged: 0 };
}

/// One search's part.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub(super) start: Mark,
    capacity: usize,
}

impl Pending {
    pub(super) const fn new() -> Self {
        Self { paths: [Path::EMPTY; _], ranks: [0; _], merged: [0; _], top: Mark::BOTTOM }
    }

    /// Leaves room for the searches that it will start.
    pub(super) fn share(&self, wanted_paths: usize) -> Share {
        Share { start: self.top, capacity: wanted_paths.min((MAX_PATHS - self.top.paths) * 2 / 3) }
    }

    /// Returns false if some path had to be dropped.
    pub(super) fn put_off(
        &mut self,
        program: &Program,
        share: Share,
        path: &Path,
        rank: u64,
    ) -> bool {
        let own = share.start.paths..self.top.paths;
        if own.len() < share.capacity {
            (self.paths[own.end], self.ranks[own.end]) = (*path, rank);
            self.top.paths += 1;
            return true;
        }
        let Some(worst) = self.worst(own.clone(), |_| true) else { return false };
        let merged =
            (!self.paths[worst].is_heavy()).then(|| self.merge_one(program, own, path)).flatten();
        if let Some(free) = merged.or((self.ranks[worst] > rank).then_some(worst)) {
            // Its pcs would be taken for the next host's.
            if matches!(self.paths[free].next, Next::Merged) {
                self.top.merged = share.start.merged;
            }
            (self.paths[free], self.ranks[free]) = (*path, rank);
        }
        merged.is_some()
    }

    fn worst(&self, among: Range<usize>, counts: impl Fn(usize) -> bool) -> Option<usize> {
        among.filter(|&index| counts(index)).max_by_key(|&index| self.ranks[index])
    }

    /// Merges a path into the search's one host, and returns the place that it leaves free. The first
    /// host has the frame of `latest`.
    fn merge_one(&mut self, program: &Program, own: Range<usize>, latest: &Path) -> Option<usize> {
        let host = own.clone().find(|&index| matches!(self.paths[index].next, Next::Merged));
        let host = host.or_else(|| {
            self.worst(own.clone(), |index| self.paths[index].can_merge(program, latest))
        })?;
        let guest = self.worst(own, |index| {
            index != host && self.paths[index].can_merge(program, &self.paths[host])
        })?;
        let [host_path, guest_path] = self.paths.get_disjoint_mut([host, guest]).ok()?;
        let place = |path: &Path| {
            let distance = i32::try_from(path.pc.wrapping_sub(host_path.pc) as i64).ok()?;
            Some(distance.checked_mul(2)? + i32::from(matches!(path.next, Next::Call)))
        };
        let places = [place(guest_path)?, place(host_path)?];
        let count = if matches!(host_path.next, Next::Merged) { 1 } else { 2 };
        self.merged
            .get_mut(self.top.merged..self.top.merged + count)?
            .copy_from_slice(&places[..count]);
        self.top.merged += count;
        host_path.merge(guest_path);
        self.ranks[host] = self.ranks[host].min(self.ranks[guest]);
        Some(guest)
    }

    /// Moves the best-ranked path into `path`.
    pub(super) fn take_up(&mut self, share: Share, path: &mut Path) -> bool {
        let own = share.start.paths..self.top.paths;
        let Some(best) = own.rev().min_by_key(|&index| self.ranks[index]) else { return false };
        *path = self.paths[best];
        if matches!(path.next, Next::Merged) && self.top.merged > share.start.merged {
            self.top.merged -= 1;
            let place = self.merged[self.top.merged];
            path.pc = path.pc.wrapping_add_signed((place >> 1).into());
            path.next = if place & 1 == 1 { Next::Call } else { Next::Block };
            if self.top.merged > share.start.merged {
                return true;
            }
        }
        self.top.paths -= 1;
        self.paths.copy_within(self.top.paths..=self.top.paths, best);
        self.ranks[best] = self.ranks[self.top.paths];
        true
    }
}
