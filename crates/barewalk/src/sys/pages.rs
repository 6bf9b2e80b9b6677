//! Reads of this process's own memory, at any address.
//!
//! The walker makes very many small reads. So the system is asked once about each page, and the
//! bytes are then copied directly.

use std::cell::Cell;

use barewalk_unwind::Memory;

use super::platform;

/// The smallest page of any supported system.
pub(crate) const PAGE_BYTES: usize = 4096;
const REMEMBERED_PAGES: usize = 128;

pub(crate) struct Pages {
    /// Page numbers. Page 0, which fills it at first, is never looked up.
    readable: [Cell<usize>; REMEMBERED_PAGES],
}

impl Pages {
    pub(crate) const fn new() -> Self {
        Self { readable: [const { Cell::new(0) }; REMEMBERED_PAGES] }
    }

    pub(crate) fn is_readable(&self, page: usize) -> bool {
        let slot = &self.readable[page % REMEMBERED_PAGES];
        let readable =
            page != 0 && (slot.get() == page || platform::is_readable(page * PAGE_BYTES));
        if readable {
            slot.set(page);
        }
        readable
    }
}

impl Memory for Pages {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let Ok(start) = usize::try_from(address) else { return 0 };
        for (count, slot) in into.iter_mut().enumerate() {
            let address = start.wrapping_add(count);
            let new_page = count == 0 || address.is_multiple_of(PAGE_BYTES);
            if new_page && !self.is_readable(address / PAGE_BYTES) {
                return count;
            }
            // SAFETY: the page was found readable. Not `memcpy`, which sanitizers intercept.
            *slot = unsafe { std::ptr::with_exposed_provenance::<u8>(address).read_volatile() };
        }
        into.len()
    }
}
