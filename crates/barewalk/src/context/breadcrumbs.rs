//! What the program last did, in a ring that any thread adds to without a lock.

use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::*, fence};

use barewalk_report::Breadcrumb;

use crate::sys::{self, Arena};

/// A few more than the 100 that are promised, for those that are half written.
const SLOTS: usize = 128;
const MAX_CATEGORY_BYTES: usize = 31;
const MAX_MESSAGE_BYTES: usize = 256;
const TEXT_BYTES: usize = 1 + MAX_CATEGORY_BYTES + MAX_MESSAGE_BYTES;
const WORD: usize = size_of::<usize>();

struct Slot {
    /// Twice the number of its breadcrumb, counted from 1, less one while that is being written.
    stamp: AtomicU64,
    unix_milliseconds: AtomicU64,
    length: AtomicUsize,
    /// The category's length, the category and the message.
    text: [AtomicUsize; TEXT_BYTES / WORD],
}

static RING: [Slot; SLOTS] = [const {
    Slot {
        stamp: AtomicU64::new(0),
        unix_milliseconds: AtomicU64::new(0),
        length: AtomicUsize::new(0),
        text: [const { AtomicUsize::new(0) }; _],
    }
}; SLOTS];
static COUNT: AtomicU64 = AtomicU64::new(0);
/// The process that is reporting a crash, or 0. Busy writers would overtake the copy.
static READER: AtomicU32 = AtomicU32::new(0);

/// Adds a line to the trail that later reports show. They have at least the last 100.
///
/// It takes no lock and does not allocate. `category` is cut to 31 bytes, and `message` to 256.
pub fn add_breadcrumb(category: &str, message: &str) {
    add_bytes(category.as_bytes(), message.as_bytes());
}

/// Likewise, for text that need not be UTF-8.
pub fn add_bytes(category: &[u8], message: &[u8]) {
    let reader = READER.load(Relaxed);
    if reader != 0 && reader == std::process::id() {
        return;
    }
    let (category, message) = (cut(category, MAX_CATEGORY_BYTES), cut(message, MAX_MESSAGE_BYTES));
    let (mut text, length) = ([0; TEXT_BYTES], 1 + category.len() + message.len());
    text[0] = category.len() as u8;
    text[1..][..category.len()].copy_from_slice(category);
    text[1 + category.len()..length].copy_from_slice(message);
    let now = sys::coarse_since_1970();
    // A slot whose last writer has been held up for a whole round is passed over.
    let Some((slot, stamp)) = (0..SLOTS).find_map(|_| claim()) else { return };
    fence(Release);
    slot.unix_milliseconds.store(now.as_secs() * 1000 + u64::from(now.subsec_millis()), Relaxed);
    slot.length.store(length, Relaxed);
    for (word, bytes) in slot.text.iter().zip(text.as_chunks().0).take(length.div_ceil(WORD)) {
        word.store(usize::from_ne_bytes(*bytes), Relaxed);
    }
    slot.stamp.store(stamp, Release);
}

fn claim() -> Option<(&'static Slot, u64)> {
    let number = COUNT.fetch_add(1, Relaxed) + 1;
    let (slot, stamp) = (&RING[number as usize % SLOTS], 2 * number);
    let earlier = Some(slot.stamp.load(Relaxed)).filter(|&it| it % 2 == 0 && it < stamp)?;
    slot.stamp.compare_exchange(earlier, stamp - 1, Acquire, Relaxed).ok().map(|_| (slot, stamp))
}

/// Cuts between characters.
fn cut(text: &[u8], most: usize) -> &[u8] {
    let is_start = |&end: &usize| text.get(end).is_none_or(|byte| byte & 0xc0 != 0x80);
    let end = (most - 3..=most).rev().find(is_start).unwrap_or(most);
    text.get(..end).unwrap_or(text)
}

/// Has later breadcrumbs dropped, from a crash until the trail is copied.
pub(crate) fn freeze(is_frozen: bool) {
    READER.store(if is_frozen { std::process::id() } else { 0 }, SeqCst);
}

/// Oldest first.
pub(crate) fn copy(arena: &Arena) -> &[Breadcrumb<'_>] {
    let last = COUNT.load(SeqCst);
    let mut crumbs = arena.list(last.min(SLOTS as u64) as usize);
    for number in last.saturating_sub(SLOTS as u64) + 1..=last {
        let (slot, mut text) = (&RING[number as usize % SLOTS], [[0; WORD]; TEXT_BYTES / WORD]);
        let stamp = slot.stamp.load(Acquire);
        text.iter_mut()
            .zip(&slot.text)
            .for_each(|(bytes, word)| *bytes = word.load(Relaxed).to_ne_bytes());
        let (unix_milliseconds, length) =
            (slot.unix_milliseconds.load(Relaxed), slot.length.load(Relaxed));
        fence(Acquire);
        if [stamp, slot.stamp.load(Relaxed)] == [2 * number; 2]
            && let Some((&split, rest)) =
                text.as_flattened().get(..length).and_then(<[u8]>::split_first)
            && let Some((category, message)) = rest.split_at_checked(split.into())
        {
            let (category, message) = (arena.lossy(category).into(), arena.lossy(message).into());
            crumbs.push(Breadcrumb { unix_milliseconds, category, message, _later_fields: () });
        }
    }
    crumbs.into_slice()
}
