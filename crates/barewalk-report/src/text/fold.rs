//! Finds recursion, so that a cycle of frames is shown once.

use crate::Frame;

/// The longest cycle that is looked for.
const MAX_CYCLE_FRAMES: usize = 128;
/// Shallower recursion reads better in full.
const MIN_HIDDEN_FRAMES: usize = 8;
const MIN_REPEATS: usize = 2;

/// Frames to show, and how many more times they follow.
pub struct Run<'a> {
    /// One frame, or one turn of a cycle.
    pub frames: &'a [Frame],
    /// 0 for a frame that is in no cycle.
    pub repeats: usize,
}

/// Whether two frames would read alike, their places on the stack aside.
pub(super) fn alike(one: &Frame, other: &Frame) -> bool {
    (one.pc, one.method, one.guess) == (other.pc, other.method, other.guess)
}

/// Splits a stack into single frames and cycles.
pub fn runs(mut rest: &[Frame]) -> impl Iterator<Item = Run<'_>> {
    core::iter::from_fn(move || {
        let (length, repeats) = best_cycle(rest).unwrap_or((1, 0));
        let frames = rest.get(..length)?;
        rest = rest.get(length * (repeats + 1)..)?;
        Some(Run { frames, repeats })
    })
}

/// The length and the repeats of the leading cycle that hides the most frames.
fn best_cycle(frames: &[Frame]) -> Option<(usize, usize)> {
    let mut best = None;
    let mut most_hidden = MIN_HIDDEN_FRAMES - 1;
    // Nothing is known of a gap, so no cycle spans one.
    let later = |skipped| frames.iter().skip(skipped).take_while(|frame| frame.omitted == 0);
    for length in 1..=later(1).take(MAX_CYCLE_FRAMES).count() {
        let matching = later(length).zip(frames).take_while(|(later, first)| alike(later, first));
        let repeats = matching.count() / length;
        if repeats >= MIN_REPEATS && repeats * length > most_hidden {
            (best, most_hidden) = (Some((length, repeats)), repeats * length);
        }
    }
    best
}
