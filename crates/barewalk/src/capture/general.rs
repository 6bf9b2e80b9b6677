//! Any capture: every kind of shortcut, followed with all registers, and the walker for the rest.

use barewalk_unwind::{Registers, shortcut::Layout, shortcut::Shortcut};

use super::{Output, fast::Cursor, pace::Pace, stamp::Stamp, table::Key, walker};
use crate::sys::{self, ARCH, StackWindow};

/// A frame that has been reached.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) registers: Registers,
    pub(super) is_interrupted: bool,
}

impl Position {
    /// With its mark, as it lies on the stack.
    pub(super) fn pc(&self) -> usize {
        self.registers.marked_pc() as usize
    }

    pub(super) fn sp(&self) -> usize {
        self.registers.sp().unwrap_or(0) as usize
    }

    /// 0 if it is unknown.
    pub(super) fn fp(&self) -> usize {
        self.registers.get(ARCH.fp()).unwrap_or(0) as usize
    }

    /// An address in the frame's code: a call can be the last instruction of its module.
    pub(super) fn instruction(&self) -> usize {
        (self.registers.pc() as usize).wrapping_sub(usize::from(!self.is_interrupted))
    }

    pub(super) fn key(&self) -> Key {
        Key::shortcut(self.pc(), self.is_interrupted)
    }

    /// The caller, and whether it lacks a register that the walker might have found.
    fn caller(&self, shortcut: Shortcut, stack: &mut StackWindow) -> Option<(Self, bool)> {
        let mut drops_registers = shortcut.drops_registers();
        let word = |address| {
            let word = stack.probed_word(address as usize);
            drops_registers |= word.is_none();
            Some(word? as u64)
        };
        let mut registers = shortcut.caller(sys::OS, &self.registers, word)?;
        registers.set_pc(sys::without_signature(registers.marked_pc() as usize) as u64);
        let caller = Self { registers, is_interrupted: false };
        // A function that has made no call may have put nothing on the stack.
        (caller.sp() > self.sp() || self.is_interrupted && caller.sp() == self.sp())
            .then_some((caller, drops_registers))
    }
}

/// Finishes a capture from `start` that the fast loop has left at `output`'s end, if it has run.
///
/// That loop drops most registers. So this one goes over the same frames again, takes the step
/// that the other could not, and lets it run ahead once more.
#[inline(never)]
pub(super) fn finish(start: &Registers, output: &mut Output) {
    let _errno = sys::KeptError::new();
    let start = Position { registers: *start, is_interrupted: true };
    let (mut at, mut stack) = (start, StackWindow::around(start.sp()));
    let mut hard_frame = output.rewind(0);
    // The last two libraries that were seen to be still loaded.
    let mut loaded = [Stamp::LASTING; 2];
    let (mut has_dropped_registers, mut pace) = (false, None);
    while !output.is_full() && (at.pc() != 0 || at.is_interrupted) {
        let found = at.key().find().filter(|&(_, stamp)| {
            if stamp != Stamp::LASTING && stamp != loaded[0] {
                if stamp != loaded[1] && !stamp.holds_at(at.pc()) {
                    return false;
                }
                loaded = [stamp, loaded[0]];
            }
            true
        });
        match found.map(|([layout, saves], _)| Shortcut { layout: Layout(layout), saves }) {
            Some(Shortcut { layout: Layout::NO_FRAME, .. }) => return,
            Some(Shortcut { layout: Layout::ROOT, .. }) => return output.push(at.pc()),
            Some(shortcut) if let Some((caller, drops)) = at.caller(shortcut, &mut stack) => {
                output.push(at.pc());
                at = caller;
                has_dropped_registers |= drops;
            }
            _ => {
                // A capture that leaves out its own first frame is no signal's.
                if !output.skips_first && pace.is_none() {
                    pace = Pace::begin(&start.registers);
                    if pace.is_none() {
                        return if at.is_interrupted {
                            output.push(at.pc())
                        };
                    }
                }
                let next = walker::advance(&start, &at, has_dropped_registers, output);
                pace.as_ref().inspect(|pace| pace.note(output.work));
                let Some(next) = next else { return };
                (at, stack) = (next, StackWindow::around(next.sp()));
            }
        }
        if let reached = output.frames()
            && reached > hard_frame
            && let Some(cursor) = Cursor::new(stack, at.pc(), at.sp(), at.fp())
        {
            if cursor.follow(at.is_interrupted, loaded[0], output) {
                return;
            }
            hard_frame = output.rewind(reached);
        }
    }
}
