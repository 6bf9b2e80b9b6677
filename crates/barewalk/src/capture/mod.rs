//! The calling thread's return addresses.

use barewalk_unwind::{Registers, Walk};

use crate::snapshot::{self, View};
use crate::sys::{self, Arena};

/// Fills `pcs` with the calling thread's return addresses, innermost first, and returns how many.
///
/// The first is this call's own return address. It needs no [`install`](crate::install), no heap
/// and no lock, and may be called from a signal handler. It stops before a frame that is a guess.
///
/// ```
/// let mut pcs = [0; 64];
/// let count = barewalk::capture(&mut pcs);
/// println!("{:x?}", &pcs[..count]);
/// ```
#[inline(never)]
pub fn capture(pcs: &mut [usize]) -> usize {
    capture_callers(pcs)
}

/// As [`capture`], starting at the return address of the function that this is inlined into.
#[inline(always)]
pub fn capture_callers(pcs: &mut [usize]) -> usize {
    // The borrow keeps this frame, which the registers describe, from being left by a tail call.
    let registers = sys::registers_here();
    walk_into(&registers, 1, pcs)
}

#[inline(never)]
pub(crate) fn walk_into(registers: &Registers, skipped: usize, pcs: &mut [usize]) -> usize {
    let _errno = sys::KeptError::new();
    let Ok(arena) = Arena::reserve(snapshot::ARENA_BYTES) else { return 0 };
    let process = sys::Process::open(&arena);
    let (mut view, Some(scratch)) = (View::new(&arena, &process, false), arena.scratch()) else {
        return 0;
    };
    view.list_modules(&arena, snapshot::unguarded);
    let proved = Walk::new(&view, scratch, *registers).take_while(|frame| !frame.guess);
    let slots = pcs.iter_mut().zip(proved.skip(skipped));
    slots.map(|(slot, frame)| *slot = frame.pc as usize).count()
}
