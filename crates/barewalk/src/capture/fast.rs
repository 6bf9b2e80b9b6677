//! The usual capture: plain shortcuts, followed with only the stack pointer and the frame pointer.
//!
//! It makes no call, so that its values stay in registers.

use std::hint::{cold_path, select_unpredictable};

use barewalk_unwind::shortcut::Layout;

use super::{Output, stamp::Stamp, table::Key, unmarked};
use crate::sys::{self, ARCH, StackWindow};

const WORD: usize = size_of::<usize>();
/// Outside every window.
const NOT_SAVED: usize = 1 << (usize::BITS - 1);

/// The frame that has been reached, and not yet put out. Places are offsets in `stack`.
pub(super) struct Cursor {
    stack: StackWindow,
    pc: usize,
    sp: usize,
    first_fp: usize,
    /// Where the frame pointer was last saved. Few frames need it, so it is read only then.
    saved_fp: usize,
}

impl Cursor {
    #[inline(always)]
    pub(super) fn new(stack: StackWindow, pc: usize, sp: usize, fp: usize) -> Option<Self> {
        Some(Self { stack, pc, sp: stack.offset_of(sp)?, first_fp: fp, saved_fp: NOT_SAVED })
    }

    /// Goes through modules that stay loaded and the one with `stamp`, as far as plain shortcuts
    /// lead. Returns whether the capture is finished.
    #[inline(always)]
    pub(super) fn follow(
        mut self,
        is_interrupted: bool,
        stamp: Stamp,
        output: &mut Output,
    ) -> bool {
        let first = self.pc;
        if self.step(Key::shortcut(first, is_interrupted), stamp).is_err() {
            return false;
        }
        output.push(first);
        while let Some(entry) = output.pcs.get_mut(output.count) {
            let pc = self.pc;
            if let Err(layout) = self.step(Key::shortcut(pc, false), stamp) {
                if layout == Some(Layout::ROOT) {
                    (*entry, output.count) = (unmarked(pc), output.count + 1);
                }
                // Windows and coroutine libraries end a stack with a return address of 0.
                return pc == 0 || matches!(layout, Some(Layout::ROOT | Layout::NO_FRAME));
            }
            (*entry, output.count) = (unmarked(pc), output.count + 1);
        }
        true
    }

    /// Moves to the caller, or gives the layout that it could not follow.
    #[inline(always)]
    fn step(&mut self, key: Key, stamp: Stamp) -> Result<(), Option<Layout>> {
        let layout = Layout(key.first_word(stamp).ok_or(None)?);
        let mut base = self.sp;
        if !layout.is_plain(ARCH.sp()) {
            cold_path();
            let fp = layout.is_plain(ARCH.fp()).then(|| self.fp()).flatten();
            base = fp.filter(|&fp| fp >= base).ok_or(Some(layout))?;
        }
        let slot = base.wrapping_add(layout.offset_bytes() as usize);
        self.pc = sys::without_signature(self.stack.word_at(slot).ok_or(None)?);
        self.sp = slot + usize::from(layout.above_words()) * WORD;
        let saved_fp = slot.wrapping_add_signed(isize::from(layout.fp_words()) * WORD as isize);
        self.saved_fp = select_unpredictable(layout.fp_words() == 0, self.saved_fp, saved_fp);
        Ok(())
    }

    #[inline(always)]
    fn fp(&self) -> Option<usize> {
        self.stack.offset_of(match self.saved_fp {
            NOT_SAVED => self.first_fp,
            saved => self.stack.word_at(saved)?,
        })
    }
}
