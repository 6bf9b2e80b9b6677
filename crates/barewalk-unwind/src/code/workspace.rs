//! The memory and budgets that all searches of a walk share.

use super::{
    Forward,
    passed::PassedCalls,
    path::Path,
    pending::{Mark, Pending, Share},
    summary::Summaries,
    trail::Trails,
};
use crate::{
    hash,
    instruction::{Effect, Effects, Instruction, MAX_INSTRUCTION_BYTES},
    program::Program,
};

/// How deeply searches nest: a frame's, a check of its result, and callees within callees.
pub(super) const MAX_LEVELS: usize = 8;
const VISITED_SLOTS: usize = 8192;
const MAX_PROBES: usize = 24;
/// A block is visited again with another stack pointer, but only so often.
const MAX_VISITS_PER_BLOCK: usize = 3;
const WINDOW_BYTES: usize = 128;
const INSTRUCTIONS_PER_FINDER: u32 = 400_000;
const INSTRUCTIONS_PER_SECOND_OPINION: u32 = 25_000;
const INSTRUCTIONS_PER_SECOND_OPINION_ON_START: u32 = 100_000;
const INSTRUCTIONS_PER_FINDER_IN_CAPTURE: u32 = 60_000;
const INSTRUCTIONS_PER_WALK: u32 = 8_000_000;

pub(crate) struct Workspace {
    pending: Pending,
    visited: [Visit; VISITED_SLOTS],
    last_search: u32,
    pub(super) summaries: Summaries,
    pub(super) trails: Trails,
    passed_calls: PassedCalls,
    /// The frame at the first call of the latest search that entered handlers.
    pub(super) first_frame: Path,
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
            pending: Pending::new(),
            visited: [Visit { block: 0, search: 0, variant: 0, level: 0 }; VISITED_SLOTS],
            last_search: 0,
            summaries: Summaries::new(),
            trails: Trails::new(),
            passed_calls: PassedCalls::new(),
            first_frame: Path::EMPTY,
            walk_budget: 0,
        }
    }

    pub(crate) fn begin_walk(&mut self) {
        self.walk_budget = INSTRUCTIONS_PER_WALK;
        self.summaries.forget();
        self.passed_calls = PassedCalls::new();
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
    pub(crate) program: &'a Program<'a>,
    pub(super) work: &'a mut Workspace,
    frame_budget: u32,
    /// What each finder may spend.
    allowance: u32,
    /// A search that will go on, and the paths that it has put off. New ones open above it.
    held: Option<(Lane, Mark)>,
    /// The number of the search that runs at each level.
    searches: [u32; MAX_LEVELS],
    effects: Effects,
    window: [u8; WINDOW_BYTES],
    window_start: u64,
    window_length: usize,
}

/// One search's share of the workspace. Opening another at its level or below ends it.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    pub(super) level: u8,
    share: Share,
}

/// Whether a path may go on into a block.
#[derive(PartialEq)]
pub(super) enum Entry {
    First,
    Again,
    NoRoom,
}

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(crate) fn new(program: &'a Program<'a>, work: &'a mut Workspace) -> Self {
        work.trails.clear();
        let allowance = if program.is_running {
            INSTRUCTIONS_PER_FINDER_IN_CAPTURE
        } else {
            INSTRUCTIONS_PER_FINDER
        };
        Self {
            program,
            work,
            frame_budget: allowance,
            held: None,
            allowance,
            searches: [0; MAX_LEVELS],
            effects: Effects::new(),
            window: [0; WINDOW_BYTES],
            window_start: 0,
            window_length: 0,
        }
    }

    /// Takes so many instructions from the budgets, if they hold that many.
    pub(crate) fn spend(&mut self, instructions: u32) -> bool {
        let has_enough = self.frame_budget.min(self.work.walk_budget) >= instructions;
        self.frame_budget = self.frame_budget.saturating_sub(instructions);
        self.work.walk_budget = self.work.walk_budget.saturating_sub(instructions);
        has_enough
    }

    pub(super) fn is_spent(&self) -> bool {
        self.frame_budget.min(self.work.walk_budget) == 0
    }

    pub(crate) fn is_walk_spent(&self) -> bool {
        self.work.walk_budget == 0
    }

    /// Whether so much is spent that what is left should go to the frame's own function.
    pub(super) fn is_short(&self) -> bool {
        self.frame_budget < self.allowance / 2
    }

    /// Gives the next finder a budget of its own, as far as the walk's allows.
    pub(crate) fn renew_budget(&mut self) {
        self.frame_budget = self.allowance;
    }

    /// From here on the searches only check a result that is good already.
    pub(crate) fn economize(&mut self) {
        self.allowance = self.allowance.min(INSTRUCTIONS_PER_SECOND_OPINION);
        self.renew_budget();
    }

    /// A large function's start takes longer to find, and without it a proof needs the caller's frame
    /// to be whole. So that search gets more, while the walk can spare it.
    pub(crate) fn economize_on_start(&mut self) {
        self.allowance = self.allowance.min(INSTRUCTIONS_PER_SECOND_OPINION_ON_START);
        self.renew_budget();
        if self.program.is_running || self.work.walk_budget < INSTRUCTIONS_PER_WALK / 4 * 3 {
            self.economize();
        }
    }

    /// Keeps `forward`'s search alive while others run, or lets it go on with `None`.
    pub(crate) fn hold(&mut self, forward: Option<&Forward>) {
        self.work.pending.top = self.held.map_or(self.work.pending.top, |(_, top)| top);
        self.held = forward.map(|forward| (forward.search.lane, self.work.pending.top));
    }

    pub(crate) fn trails(&self) -> &Trails {
        &self.work.trails
    }

    pub(crate) fn passed_calls(&mut self) -> &mut PassedCalls {
        &mut self.work.passed_calls
    }

    /// Those of the instruction that was decoded last.
    pub(crate) fn effects(&self) -> &[Effect] {
        self.effects.as_slice()
    }

    pub(crate) fn decode(&mut self, address: u64) -> Option<Instruction> {
        let start = self.program.cpu.unmarked(address);
        let needed = (self.program.decoder.lead_bytes + MAX_INSTRUCTION_BYTES) as u64;
        let mut offset = start.wrapping_sub(self.window_start);
        if offset.saturating_add(needed) > self.window_length as u64 {
            self.window_length = self.program.read_code(start, &mut self.window);
            (self.window_start, offset) = (start, 0);
        }
        let bytes = &self.window[offset as usize..self.window_length];
        self.effects.clear();
        (self.program.decoder.lower)(self.program, address, bytes, &mut self.effects)
    }

    /// Opens a lane above `outer`, or the first one.
    pub(super) fn open_lane(&mut self, outer: Option<Lane>, wanted_paths: usize) -> Lane {
        if outer.is_none() {
            self.work.pending.top = self.held.map_or(Mark::BOTTOM, |(_, top)| top);
        }
        let outer = outer.or(self.held.map(|(lane, _)| lane));
        let level = outer.map_or(0, |outer| outer.level + 1).min(MAX_LEVELS as u8 - 1);
        self.spend(1);
        self.work.last_search = self.work.last_search.wrapping_add(1);
        self.searches[usize::from(level)] = self.work.last_search;
        Lane { level, share: self.work.pending.share(wanted_paths) }
    }

    pub(super) fn close_lane(&mut self, lane: Lane) {
        self.work.pending.top = lane.share.start;
    }

    /// Returns false if some path had to be dropped.
    pub(super) fn put_off(&mut self, lane: Lane, path: &Path, rank: u64) -> bool {
        self.work.pending.put_off(self.program, lane.share, path, rank)
    }

    pub(super) fn take_up(&mut self, lane: Lane, path: &mut Path) -> bool {
        self.work.pending.take_up(lane.share, path)
    }

    /// Records a visit. Searches end in the reverse order of their start, so the slots of ended
    /// ones can be reused without breaking the probe sequences of those that still run.
    pub(super) fn visit(&mut self, lane: Lane, address: u64, variant: u16) -> Entry {
        let block = block_of(address);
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

    /// Records a visit to `key`, and returns whether it is the first.
    pub(super) fn visit_once(&mut self, lane: Lane, key: u64) -> bool {
        self.visit(lane, key, 0) == Entry::First
    }

    pub(super) fn has_visited(&self, lane: Lane, address: u64) -> bool {
        let (block, search) = (block_of(address), self.searches[usize::from(lane.level)]);
        let probed = (hash::mixed(block.into())..).take(MAX_PROBES);
        probed
            .map(|index| self.work.visited[index % VISITED_SLOTS])
            .any(|it| (it.block, it.search) == (block, search))
    }
}

fn block_of(address: u64) -> u32 {
    (address ^ address >> 32) as u32
}
