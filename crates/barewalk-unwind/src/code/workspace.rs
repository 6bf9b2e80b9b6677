//! The memory and budgets that all searches of a walk share.

use super::{path::Path, summary::Summaries, trail::Trails};
use crate::{
    hash,
    instruction::{Effects, Instruction, MAX_INSTRUCTION_BYTES},
    program::Program,
};

/// How deeply searches nest: a frame's, a check of its result, and callees within callees.
pub(super) const MAX_LEVELS: usize = 8;
const MAX_PENDING_PATHS: usize = 352;
const VISITED_SLOTS: usize = 8192;
const MAX_PROBES: usize = 24;
/// A block is visited again with another stack pointer, but only so often.
const MAX_VISITS_PER_BLOCK: usize = 3;
const WINDOW_BYTES: usize = 128;
const INSTRUCTIONS_PER_PROOF: u32 = 400_000;
const INSTRUCTIONS_PER_SECOND_OPINION: u32 = 25_000;
const INSTRUCTIONS_PER_WALK: u32 = 8_000_000;

pub(crate) struct Workspace {
    /// The paths that searches have put off. A nested search stacks its own on top.
    pending: [Path; MAX_PENDING_PATHS],
    ranks: [u64; MAX_PENDING_PATHS],
    visited: [Visit; VISITED_SLOTS],
    last_search: u32,
    pub(super) summaries: Summaries,
    pub(super) trails: Trails,
    walk_budget: u32,
}

#[derive(Clone, Copy)]
struct Visit {
    block: u32,
    search: u32,
    variant: u16,
    level: u8,
}

impl Workspace {
    pub(crate) const fn new() -> Self {
        Self {
            pending: [Path::EMPTY; MAX_PENDING_PATHS],
            ranks: [0; MAX_PENDING_PATHS],
            visited: [Visit { block: 0, search: 0, variant: 0, level: 0 }; VISITED_SLOTS],
            last_search: 0,
            summaries: Summaries::new(),
            trails: Trails::new(),
            walk_budget: 0,
        }
    }

    pub(crate) fn begin_walk(&mut self) {
        self.walk_budget = INSTRUCTIONS_PER_WALK;
        self.summaries.forget();
        // Each search costs an instruction at least, so one walk cannot use up the numbers.
        if self.last_search > u32::MAX / 2 {
            self.visited.iter_mut().for_each(|visit| visit.search = 0);
            self.last_search = 0;
        }
    }

    #[cfg(fuzzing)]
    pub(crate) fn spend_everything(&mut self) {
        self.walk_budget = 0;
    }

    pub(crate) fn followed_instructions(&self) -> u32 {
        INSTRUCTIONS_PER_WALK - self.walk_budget
    }
}

/// The analysis of one frame.
pub(crate) struct Machine<'a> {
    pub(super) program: &'a Program<'a>,
    pub(super) work: &'a mut Workspace,
    frame_budget: u32,
    /// What each proof may spend.
    allowance: u32,
    pending_count: usize,
    /// The number of the search that runs at each level.
    searches: [u32; MAX_LEVELS],
    /// Those of the instruction that was decoded last.
    pub(super) effects: Effects,
    window: [u8; WINDOW_BYTES],
    window_start: u64,
    window_length: usize,
}

/// One search's share of the workspace. Opening another at its level or below ends it.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    pub(super) level: u8,
    first_pending: usize,
    capacity: usize,
}

/// Whether a path may go on into a block.
#[derive(PartialEq)]
pub(super) enum Entry {
    First,
    Again,
    NoRoom,
}

impl<'a> Machine<'a> {
    pub(crate) fn new(program: &'a Program<'a>, work: &'a mut Workspace) -> Self {
        work.trails.clear();
        Self {
            program,
            work,
            frame_budget: INSTRUCTIONS_PER_PROOF,
            allowance: INSTRUCTIONS_PER_PROOF,
            pending_count: 0,
            searches: [0; MAX_LEVELS],
            effects: Effects::new(),
            window: [0; WINDOW_BYTES],
            window_start: 0,
            window_length: 0,
        }
    }

    /// Takes so many instructions from the budgets, if they hold that many.
    pub(super) fn spend(&mut self, instructions: u32) -> bool {
        let has_enough = self.frame_budget.min(self.work.walk_budget) >= instructions;
        self.frame_budget = self.frame_budget.saturating_sub(instructions);
        self.work.walk_budget = self.work.walk_budget.saturating_sub(instructions);
        has_enough
    }

    pub(super) fn is_spent(&self) -> bool {
        self.frame_budget.min(self.work.walk_budget) == 0
    }

    /// Gives the next method a budget of its own, as far as the walk's allows.
    pub(super) fn renew_budget(&mut self) {
        self.frame_budget = self.allowance;
    }

    /// From here on the searches only check a result that is good already.
    pub(super) fn economize(&mut self) {
        self.allowance = INSTRUCTIONS_PER_SECOND_OPINION;
    }

    pub(super) fn decode(&mut self, address: u64) -> Option<Instruction> {
        let mut offset = address.wrapping_sub(self.window_start);
        if offset.saturating_add(MAX_INSTRUCTION_BYTES as u64) > self.window_length as u64 {
            self.window_length =
                self.program.memory().read(address, &mut self.window).min(WINDOW_BYTES);
            (self.window_start, offset) = (address, 0);
        }
        let bytes = &self.window[offset as usize..self.window_length];
        self.effects.clear();
        (self.program.cpu.code.lower)(self.program, address, bytes, &mut self.effects)
    }

    /// Opens a lane above `outer`, or the first one.
    pub(super) fn open_lane(&mut self, outer: Option<Lane>, wanted_paths: usize) -> Lane {
        let level = outer.map_or(0, |outer| outer.level + 1).min(MAX_LEVELS as u8 - 1);
        if outer.is_none() {
            self.pending_count = 0;
        }
        self.spend(1);
        self.work.last_search = self.work.last_search.wrapping_add(1);
        self.searches[usize::from(level)] = self.work.last_search;
        let room = MAX_PENDING_PATHS - self.pending_count;
        Lane { level, first_pending: self.pending_count, capacity: wanted_paths.min(room * 2 / 3) }
    }

    pub(super) fn close_lane(&mut self, lane: Lane) {
        self.pending_count = lane.first_pending;
    }

    /// Puts `path` off. Returns false if that cost the worst-ranked path its place.
    pub(super) fn put_off(&mut self, lane: Lane, path: &Path, rank: u64) -> bool {
        let own = lane.first_pending..self.pending_count;
        let has_room = own.len() < lane.capacity;
        let index = if has_room {
            self.pending_count += 1;
            Some(own.end)
        } else {
            own.max_by_key(|&index| self.work.ranks[index])
                .filter(|&worst| self.work.ranks[worst] > rank)
        };
        if let Some(index) = index {
            (self.work.pending[index], self.work.ranks[index]) = (*path, rank);
        }
        has_room
    }

    /// Moves the best-ranked path into `path`.
    pub(super) fn take_up(&mut self, lane: Lane, path: &mut Path) -> bool {
        let own = lane.first_pending..self.pending_count;
        let Some(best) = own.rev().min_by_key(|&index| self.work.ranks[index]) else {
            return false;
        };
        *path = self.work.pending[best];
        self.pending_count -= 1;
        if best != self.pending_count {
            self.work.pending[best] = self.work.pending[self.pending_count];
            self.work.ranks[best] = self.work.ranks[self.pending_count];
        }
        true
    }

    /// Records a visit. Searches end in the reverse order of their start, so the slots of ended
    /// ones can be reused without breaking the probe sequences of those that still run.
    pub(super) fn visit(&mut self, lane: Lane, block: u32, variant: u16) -> Entry {
        let search = self.searches[usize::from(lane.level)];
        let first = hash::mixed(block.into());
        let mut visits = 0;
        for index in first..first + MAX_PROBES {
            let visit = &mut self.work.visited[index % VISITED_SLOTS];
            if visit.level > lane.level || visit.search != self.searches[usize::from(visit.level)] {
                *visit = Visit { block, search, variant, level: lane.level };
                return Entry::First;
            }
            if visit.search == search && visit.block == block {
                visits += 1;
                if visit.variant == variant || visits == MAX_VISITS_PER_BLOCK {
                    return Entry::Again;
                }
            }
        }
        Entry::NoRoom
    }
}
