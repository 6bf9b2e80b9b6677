//! Looks up the calling thread's stack for a frame of signal handling.

use barewalk_unwind::{Registers, Walk};

use super::{general::Position, own::OwnProcess};
use crate::sys::{self, BorrowedScratch};

const MAX_HANDLER_FRAMES: usize = 128;

pub(crate) struct Found {
    pub(crate) registers: Registers,
    /// The address of the context that holds them, if a signal has interrupted this frame.
    pub(crate) context: Option<u64>,
}

/// Only proved frames lead there.
pub(crate) fn nearest_frame(
    registers: &Registers,
    is_wanted: &dyn Fn(&Found) -> bool,
) -> Option<Found> {
    let (own, mut scratch) = (OwnProcess::new(), BorrowedScratch::take()?);
    let mut walk = Walk::by(sys::DECODER, &own, &mut scratch, *registers).in_running_program();
    let mut context = None;
    for _ in 0..MAX_HANDLER_FRAMES {
        let (&registers, is_interrupted) = walk.upcoming_proved()?;
        let found = Found { registers, context };
        if is_wanted(&found) {
            return Some(found);
        }
        own.enter(&Position { registers, is_interrupted });
        context = walk.upcoming_signal_context();
        walk.next();
    }
    None
}
