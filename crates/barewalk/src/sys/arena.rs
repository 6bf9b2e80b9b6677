//! Memory that is reserved in advance and handed out without the heap.

use std::cell::Cell;
use std::fmt::{self, Display, Write};
use std::io;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

pub(crate) use barewalk_examine::lossy;
use barewalk_unwind::Scratch;

use super::platform;

/// What it hands out is never dropped. When it runs out, lists have no room and texts are empty.
pub(crate) struct Arena {
    start: NonNull<u8>,
    bytes: usize,
    used: Cell<usize>,
}

// SAFETY: the arena owns its mapping, which belongs to no thread.
unsafe impl Send for Arena {}

#[expect(clippy::mut_from_ref, reason = "each call hands out memory that no other call has")]
impl Arena {
    pub(crate) fn reserve(bytes: usize) -> io::Result<Self> {
        Ok(Self { start: platform::reserve(bytes)?, bytes, used: Cell::new(0) })
    }

    pub(crate) fn clear(&mut self) {
        self.used.set(0);
    }

    /// The capacity for a list: the `usual` one, or in a small arena the `least` that is of use.
    pub(crate) fn share_of(&self, usual: usize, least: usize) -> usize {
        const SMALL_BYTES: usize = 4 << 20;
        if self.bytes < SMALL_BYTES { least } else { usual }
    }

    fn take<T>(&self, count: usize) -> Option<&mut [MaybeUninit<T>]> {
        let offset = self.used.get().next_multiple_of(align_of::<T>());
        let end = offset.checked_add(size_of::<T>().checked_mul(count)?)?;
        self.used.set(Some(end).filter(|&end| end <= self.bytes)?);
        // SAFETY: the range is in the page-aligned mapping, is aligned for `T`, and is handed out
        // again only after `clear`, which needs every borrow to have ended.
        Some(unsafe {
            std::slice::from_raw_parts_mut(self.start.add(offset).cast().as_ptr(), count)
        })
    }

    /// An empty list, whose room is not touched until it is used.
    pub(crate) fn list<T>(&self, capacity: usize) -> List<'_, T> {
        List { room: self.take(capacity).unwrap_or_default(), length: 0 }
    }

    pub(crate) fn filled<T>(&self, count: usize, mut value: impl FnMut() -> T) -> &mut [T] {
        let mut list = self.list(count);
        while list.length < list.room.len() {
            list.push(value());
        }
        list.into_slice()
    }

    pub(crate) fn text(&self, text: &dyn Display) -> &str {
        struct Sink<F>(F);
        impl<F: FnMut(&str)> Write for Sink<F> {
            fn write_str(&mut self, piece: &str) -> fmt::Result {
                self.0(piece);
                Ok(())
            }
        }
        let mut length = 0;
        _ = write!(Sink(|piece: &str| length += piece.len()), "{text}");
        let mut bytes = self.list(length);
        _ = write!(Sink(|piece: &str| _ = piece.bytes().all(|byte| bytes.push(byte))), "{text}");
        str::from_utf8(bytes.into_slice()).unwrap_or_default()
    }

    /// A copy in which U+FFFD stands for what is not UTF-8.
    pub(crate) fn lossy(&self, bytes: &[u8]) -> &str {
        self.text(&lossy(bytes))
    }

    /// The walker's working memory, made without passing through the stack.
    pub(crate) fn scratch(&self) -> Option<&mut Scratch> {
        // Mutable only so that its zeros take no room in the file.
        static mut BLANK: Scratch = Scratch::new();
        // The optimiser may find that out. On Linux it then drops it, and on Windows stores it in full.
        let blank =
            if cfg!(windows) { std::hint::black_box(&raw mut BLANK) } else { &raw mut BLANK };
        let room = self.take::<Scratch>(1)?.first_mut()?;
        // SAFETY: `BLANK` is never written, and a `Scratch` owns nothing, so a copy is valid.
        unsafe {
            room.as_mut_ptr().copy_from_nonoverlapping(blank, 1);
            Some(room.assume_init_mut())
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: this is the mapping of `reserve`, and nothing borrows from it any more.
        unsafe { platform::release(self.start, self.bytes) };
    }
}

/// A vector of fixed capacity in an [`Arena`].
pub(crate) struct List<'a, T> {
    room: &'a mut [MaybeUninit<T>],
    length: usize,
}

impl<'a, T> List<'a, T> {
    /// Returns whether there was room.
    pub(crate) fn push(&mut self, value: T) -> bool {
        let Some(slot) = self.room.get_mut(self.length) else { return false };
        slot.write(value);
        super::keep_progress();
        self.length += 1;
        true
    }

    pub(crate) fn into_slice(self) -> &'a mut [T] {
        // SAFETY: `push` has written the first `length` values.
        unsafe { std::slice::from_raw_parts_mut(self.room.as_mut_ptr().cast(), self.length) }
    }
}

impl<T> Deref for List<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `push` has written the first `length` values.
        unsafe { std::slice::from_raw_parts(self.room.as_ptr().cast(), self.length) }
    }
}

impl<T> DerefMut for List<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: `push` has written the first `length` values.
        unsafe { std::slice::from_raw_parts_mut(self.room.as_mut_ptr().cast(), self.length) }
    }
}
