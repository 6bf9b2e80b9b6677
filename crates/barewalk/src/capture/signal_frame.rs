//! Looks up the calling thread's stack for the frame of a signal that is being handled.

use barewalk_unwind::{Registers, Walk};

use super::{general::Position, own::OwnProcess};
use crate::sys::BorrowedScratch;

const MAX_HANDLER_FRAMES: usize = 128;

/// The address of its context, and the registers that it holds. Only proved frames lead there.
pub(crate) fn nearest_signal_frame(registers: &Registers) -> Option<(usize, Registers)> {
    let (own, mut scratch) = (OwnProcess::new(), BorrowedScratch::take()?);
    let mut walk = Walk::new(&own, &mut scratch, *registers).in_running_program();
    for _ in 0..MAX_HANDLER_FRAMES {
        let (&registers, is_interrupted) = walk.upcoming_proved()?;
        own.enter(&Position { registers, is_interrupted });
        let context = walk.upcoming_signal_context();
        walk.next();
        if let Some(context) = context {
            return Some((context as usize, *walk.upcoming_proved()?.0));
        }
    }
    None
}
