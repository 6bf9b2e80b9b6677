//! The calling thread's return addresses, as fast as they can be had.
//!
//! One [`table`] keeps the walker's rules, packed into shortcuts. [`fast`] follows the plain ones,
//! and [`general`] all others. Where there is none, the [`walker`] takes the step, spared by
//! [`long_rules`] and [`failures`] from doing any analysis twice.

mod backtrace;
mod failures;
mod fast;
mod general;
mod long_rules;
mod own;
mod pace;
#[cfg(target_os = "linux")]
mod search;
mod stamp;
mod table;
mod walker;

use std::ffi::c_void;

pub use backtrace::Backtrace;
use barewalk_unwind::Registers;
#[cfg(target_os = "linux")]
pub(crate) use search::nearest_frame;

use crate::sys::{self, StackWindow};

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
    capture_above(sys::Here::new().now(), pcs)
}

#[inline(never)]
fn capture_above(here: &sys::Here, pcs: &mut [usize]) -> usize {
    let mut output = Output::new(pcs, true);
    let stack = StackWindow::around(here.sp());
    if let Some(cursor) = fast::Cursor::new(stack, here.pc(), here.sp(), here.fp())
        && cursor.follow(true, stamp::Stamp::LASTING, &mut output)
    {
        return output.count;
    }
    // A copy, since a value whose address is taken would live in memory from the start.
    finish(here, Output { pcs: output.pcs, ..output })
}

/// Apart, so that the usual capture has little code and a small frame to bring into the CPU's caches.
#[cold]
#[inline(never)]
fn finish(here: &sys::Here, mut output: Output) -> usize {
    general::finish(&here.registers(), &mut output);
    output.count
}

/// As [`capture`], but from the context of a signal or an exception. The first entry is the
/// interrupted instruction.
///
/// # Safety
/// `context` is null, which gives no frames. Or on Linux it is the third argument of a `SA_SIGINFO`
/// handler that is still running. On Windows it points to a `CONTEXT` of the calling thread, in an
/// exception handler, or of a suspended thread of this process.
#[allow(unsafe_code)]
pub unsafe fn capture_from(context: *const c_void, pcs: &mut [usize]) -> usize {
    // SAFETY: as the caller promises.
    let registers = unsafe { sys::context_registers(context) };
    registers.map_or(0, |registers| walk_into(&registers, pcs))
}

/// Captures from `registers`, which are of this thread or a suspended one.
pub(crate) fn walk_into(registers: &Registers, pcs: &mut [usize]) -> usize {
    let mut output = Output::new(pcs, false);
    general::finish(registers, &mut output);
    output.count
}

#[inline(always)]
fn unmarked(pc: usize) -> usize {
    pc & const { sys::ARCH.unmarked(u64::MAX) as usize }
}

struct Output<'a> {
    pcs: &'a mut [usize],
    count: usize,
    skips_first: bool,
    skips_next: bool,
    /// The walker's work on these frames that the next capture would have to do again. `None` once
    /// a frame has been marked for that one to end at.
    repeated_instructions: Option<u32>,
    /// All of the walker's work, in followed instructions.
    work: u32,
}

impl<'a> Output<'a> {
    fn new(pcs: &'a mut [usize], skips_first: bool) -> Self {
        Self {
            pcs,
            count: 0,
            skips_first,
            skips_next: skips_first,
            repeated_instructions: Some(0),
            work: 0,
        }
    }

    fn is_full(&self) -> bool {
        self.count >= self.pcs.len()
    }

    fn push(&mut self, pc: usize) {
        if let Some(slot) = self.pcs.get_mut(self.count).filter(|_| !self.skips_next) {
            *slot = unmarked(pc);
            self.count += 1;
        }
        self.skips_next = false;
    }

    /// How many have been pushed, the skipped one included.
    fn frames(&self) -> usize {
        self.count + usize::from(self.skips_first && !self.skips_next)
    }

    /// Goes back to so many `frames`, and returns how many there were.
    fn rewind(&mut self, frames: usize) -> usize {
        let before = self.frames();
        self.skips_next = self.skips_first && frames == 0;
        self.count = frames.saturating_sub(self.skips_first.into());
        before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_smashed_stack_pointer_gives_only_the_first_frame() {
        let mut registers = Registers::new(sys::ARCH, sys::registers_here().pc());
        for sp in [0, 1, usize::MAX - 2, usize::MAX] {
            registers.set(sys::ARCH.sp(), sp as u64);
            registers.set(sys::ARCH.fp(), sp as u64);
            let mut pcs = [0; 8];
            let count = walk_into(&registers, &mut pcs);
            assert_eq!(pcs[..count], [registers.pc() as usize], "{sp:#x}");
        }
    }
}
