//! The paths that searches have put off. A nested search stacks its own on top.
//!
//! A path is large, and a function of 50 KB puts off thousands. So where a search runs out of room,
//! paths with one frame are merged into one that knows what is true of all, and keeps their pcs.

use super::path::{Next, Path};
use crate::program::Program;

const MAX_PATHS: usize = 256;
const MAX_MERGED: usize = 4096;

pub(super) struct Pending {
    paths: [Path; MAX_PATHS],
    /// Lower is better.
    ranks: [u64; MAX_PATHS],
    /// As distances from the pc of the path that they were merged into.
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
        let is_host = |&index: &usize| matches!(self.paths[index].next, Next::Merged);
        let host = own.clone().find(is_host);
        let others = own.filter(|&index| Some(index) != host);
        let Some(worst) = others.clone().max_by_key(|&index| self.ranks[index]) else {
            return false;
        };
        let mut evicted = (*path, rank);
        if self.ranks[worst] > rank {
            core::mem::swap(&mut self.paths[worst], &mut evicted.0);
            core::mem::swap(&mut self.ranks[worst], &mut evicted.1);
        }
        let (evicted, rank) = (&evicted.0, evicted.1);
        let fits = |&index: &usize| self.paths[index].can_merge(program, evicted);
        let Some(host) =
            host.or(others.filter(fits).max_by_key(|&index| self.ranks[index])).filter(fits)
        else {
            return false;
        };
        let distance = i32::try_from(evicted.pc.wrapping_sub(self.paths[host].pc) as i64);
        let (Some(place), Ok(distance)) = (self.merged.get_mut(self.top.merged), distance) else {
            return false;
        };
        *place = distance;
        self.top.merged += 1;
        self.paths[host].merge(evicted);
        self.ranks[host] = self.ranks[host].max(rank);
        true
    }

    /// Moves the best-ranked path into `path`.
    pub(super) fn take_up(&mut self, share: Share, path: &mut Path) -> bool {
        let own = share.start.paths..self.top.paths;
        let Some(best) = own.rev().min_by_key(|&index| self.ranks[index]) else { return false };
        *path = self.paths[best];
        if matches!(path.next, Next::Merged) && self.top.merged > share.start.merged {
            self.top.merged -= 1;
            path.pc = path.pc.wrapping_add_signed(self.merged[self.top.merged].into());
            return true;
        }
        self.top.paths -= 1;
        self.paths.copy_within(self.top.paths..=self.top.paths, best);
        self.ranks[best] = self.ranks[self.top.paths];
        true
    }
}
