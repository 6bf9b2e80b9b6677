//! Joins the lines that a console has broken at its width, wherever in a word that was.

use std::vec::Vec;

use crate::read::lines::Line;

/// A longer report is not kept for a second reading.
const MAX_KEPT_BYTES: usize = 4 << 20;
/// A console drops the spaces at the end of a line, and words are at most this many apart.
const MAX_DROPPED_SPACES: usize = 2;
/// One foreign line may follow the longest line by chance.
const MIN_BREAKS: usize = 2;

/// The lines of one report, each with whether it meant anything by itself.
#[derive(Default)]
pub(super) struct Kept {
    lines: Vec<(Line, bool)>,
    bytes: usize,
}

impl Kept {
    pub(super) fn push(&mut self, line: &Line, is_known: bool) {
        self.bytes += size_of::<Line>() + line.text.len();
        if self.bytes <= MAX_KEPT_BYTES {
            self.lines.push((Line { text: line.text.clone(), ..*line }, is_known));
        }
    }

    /// `None` unless the lines look wrapped.
    pub(super) fn joined(self) -> Option<Vec<Line>> {
        let width_of = |line: &Line| line.text.chars().count();
        let width = self.lines.iter().map(|(line, _)| width_of(line)).max()?;
        let (mut joined, mut breaks, mut room) = (Vec::<Line>::new(), 0, usize::MAX);
        for (line, is_known) in self.lines {
            let room_before = core::mem::replace(&mut room, width - width_of(&line));
            match joined.last_mut() {
                Some(last)
                    if !is_known && !line.text.is_empty() && room_before <= MAX_DROPPED_SPACES =>
                {
                    last.text.extend(core::iter::repeat_n(" ", room_before).chain([&*line.text]));
                    breaks += usize::from(room_before == 0);
                }
                _ => joined.push(line),
            }
        }
        (breaks >= MIN_BREAKS && self.bytes <= MAX_KEPT_BYTES).then_some(joined)
    }
}
