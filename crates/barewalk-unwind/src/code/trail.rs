//! The instructions that shaped a path's frame, recorded for explanations.

use crate::program::Program;

const MAX_MARKS: usize = 1024;
const MAX_SHOWN: usize = 24;

/// A path's latest mark, counted from 1.
#[derive(Clone, Copy)]
pub(crate) struct Trail(u16);

impl Trail {
    pub(crate) const EMPTY: Self = Self(0);
    /// Some marks found no room.
    const CUT: Self = Self(u16::MAX);
}

/// The marks of all paths, each with the one before it on its path.
pub(crate) struct Trails {
    marks: [(u64, Trail); MAX_MARKS],
    count: usize,
}

impl Trails {
    pub(super) const fn new() -> Self {
        Self { marks: [(0, Trail::EMPTY); MAX_MARKS], count: 0 }
    }

    pub(super) fn clear(&mut self) {
        self.count = 0;
    }

    pub(super) fn extended(&mut self, trail: Trail, address: u64) -> Trail {
        let Some(mark) = self.marks.get_mut(self.count) else { return Trail::CUT };
        *mark = (address, trail);
        self.count += 1;
        Trail(self.count as u16)
    }

    /// Notes the instructions of `trail` in the order in which they run.
    pub(crate) fn explain(&self, program: &Program, trail: Trail) {
        let mark =
            |trail: Trail| self.marks[..self.count].get(usize::from(trail.0).checked_sub(1)?);
        let latest_first = || core::iter::successors(mark(trail), |&&(_, before)| mark(before));
        let count = latest_first().count();
        for (position, index) in (0..count).rev().enumerate() {
            if position.min(index) == MAX_SHOWN / 2 && position <= index {
                program.note(format_args!("    ..."));
            }
            let Some(&(address, _)) =
                latest_first().nth(index).filter(|_| position.min(index) < MAX_SHOWN / 2)
            else {
                continue;
            };
            let spelt = program.arch.spell(program, address);
            program.note(format_args!("    {address:#x}  {spelt}"));
        }
        if trail.0 == Trail::CUT.0 {
            program.note(format_args!("    (the path is too long to list)"));
        }
    }
}
