//! Asserts where a walk finds each return address, and whether it calls that proved.

use std::{cell::RefCell, fmt};

use barewalk_unwind::{End, Frame, Scratch, Walk, Witness};

use crate::made_up::{MadeUp, STACK};

/// One step of a walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// The caller is in the stack's word with this index.
    Proved(u64),
    Guess(u64),
    Ends(End),
}

/// Asserts the first steps of a walk on x86, where a frame's address gives its slot.
#[track_caller]
pub(crate) fn assert_steps(program: &MadeUp, expected: &[Verdict]) {
    let (frames, end) = program.walk();
    let word = program.registers.arch().word_bytes();
    let step = |pair: &[Frame]| {
        let index = (pair[0].frame.unwrap() + word).wrapping_sub(STACK) / word;
        let held = &program.stack[(index * word) as usize..][..word as usize];
        assert_eq!(held, &pair[1].pc.to_le_bytes()[..word as usize], "{}", explanation(program));
        if pair[1].guess { Verdict::Guess(index) } else { Verdict::Proved(index) }
    };
    let steps = frames.windows(2).take(expected.len()).map(step).chain([Verdict::Ends(end)]);
    assert_eq!(Vec::from_iter(steps.take(expected.len())), expected, "{}", explanation(program));
}

/// Asserts the callers that are not marked as guesses.
#[track_caller]
pub(crate) fn assert_proved_callers(program: &MadeUp, expected: &[u64]) {
    let proved = program.callers().into_iter().filter(|(.., guess)| !guess).map(|(pc, ..)| pc);
    assert_eq!(Vec::from_iter(proved), expected, "{}", explanation(program));
}

pub(crate) fn explanation(program: &MadeUp) -> String {
    struct Lines(RefCell<String>);
    impl Witness for Lines {
        fn note(&self, depth: usize, line: fmt::Arguments<'_>) {
            *self.0.borrow_mut() += &format!("\n{depth}: {line}");
        }
    }
    let (lines, mut scratch) = (Lines(RefCell::default()), Box::new(Scratch::new()));
    Walk::new(program, &mut scratch, program.registers).explained_to(&lines).for_each(drop);
    lines.0.into_inner()
}
