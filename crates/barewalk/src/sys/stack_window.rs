//! Direct reads of a stack, inside bounds that are known to be mapped.

use std::num::NonZero;
use std::ops::Range;

use super::pages::PAGE_BYTES;
use super::platform;

const WORD: usize = size_of::<usize>();
/// A coroutine's frame is taken to be no larger.
const MAX_PROBED_FRAME_BYTES: usize = 1 << 20;

/// As much of the stack that holds `sp` as is known. Of a coroutine's, that is one page.
pub(crate) fn stack_around(sp: usize) -> Range<usize> {
    let page = page_of(sp);
    let top = platform::stack_top(sp).map(NonZero::get).or_else(|| platform::signal_stack_top(sp));
    page..top.unwrap_or(page.saturating_add(PAGE_BYTES))
}

fn page_of(address: usize) -> usize {
    address - address % PAGE_BYTES
}

/// It must not outlive the frames that it is used to read.
#[derive(Clone, Copy)]
pub(crate) struct StackWindow {
    start: usize,
    /// How many addresses from `start` on begin a readable word.
    span: usize,
    /// Whether it reaches the top of the calling thread's stack.
    is_whole: bool,
}

impl StackWindow {
    /// From the page of `sp` to the top of the calling thread's stack. On any other stack, such as a
    /// coroutine's, the window is empty and each page is probed.
    #[inline]
    pub(crate) fn around(sp: usize) -> Self {
        let top = platform::stack_top(sp);
        Self { is_whole: top.is_some(), ..Self::between(page_of(sp), top.map_or(0, NonZero::get)) }
    }

    fn between(start: usize, end: usize) -> Self {
        Self { start, span: end.saturating_sub(start).saturating_sub(WORD - 1), is_whole: false }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.span == 0
    }

    /// How far `address` lies into the window.
    #[inline(always)]
    pub(crate) fn offset_of(&self, address: usize) -> Option<usize> {
        Some(address.wrapping_sub(self.start)).filter(|&offset| offset < self.span)
    }

    #[inline(always)]
    pub(crate) fn word_at(&self, offset: usize) -> Option<usize> {
        let pointer = std::ptr::with_exposed_provenance::<usize>(self.start.wrapping_add(offset));
        // SAFETY: it lies within the window. That is the calling thread's stack, or pages that were
        // just probed, which the program does not unmap if they hold this thread's frames.
        (offset < self.span).then(|| unsafe { pointer.read_unaligned() })
    }

    pub(crate) fn word(&self, address: usize) -> Option<usize> {
        self.word_at(self.offset_of(address)?)
    }

    /// The word at `address`, where a proved frame's rule says that the stack goes on.
    #[inline]
    pub(crate) fn probed_word(&mut self, address: usize) -> Option<usize> {
        self.word(address).or_else(|| self.move_to(address)?.word(address))
    }

    /// A damaged frame pointer may point anywhere, so only pages close above a coroutine's are probed,
    /// and the one below: a frame's saved registers are read after its return address.
    #[cold]
    fn move_to(&mut self, address: usize) -> Option<&Self> {
        let (whole, page) = (Self::around(address), page_of(address));
        if whole.is_whole {
            *self = whole;
            return Some(self);
        }
        let end = self.start.wrapping_add(self.span.next_multiple_of(PAGE_BYTES));
        let is_below = self.start.wrapping_sub(page) == PAGE_BYTES;
        let is_near =
            !self.is_whole && (is_below || page.wrapping_sub(end) < MAX_PROBED_FRAME_BYTES);
        let is_readable = |_: &usize| is_near && page != 0 && platform::is_readable(page);
        let new_end = page.checked_add(PAGE_BYTES).filter(is_readable)?;
        let start = if page == end { self.start } else { page };
        *self = Self::between(start, if is_below { end } else { new_end });
        Some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_on_a_coroutine_grows_down_by_one_page_at_a_time() {
        let words = vec![7usize; 8 * PAGE_BYTES / WORD];
        let sp = words.as_ptr().expose_provenance();
        let (mut window, high) = (StackWindow::around(sp), page_of(sp) + 6 * PAGE_BYTES);
        assert_eq!(window.probed_word(high), Some(7));
        assert_eq!(window.probed_word(high - PAGE_BYTES - WORD), None);
        assert_eq!(window.probed_word(high - WORD), Some(7));
        assert_eq!(window.word(high), Some(7));
    }
}
