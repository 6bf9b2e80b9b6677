//! The program's own keys and values, kept where a handler can read them without a lock.

use std::borrow::Cow;
use std::sync::{Mutex, PoisonError};

use crate::sys::{Arena, SharedText};

const MAX_NOTES: usize = 128;
const MAX_KEY_BYTES: usize = 128;
const MAX_VALUE_BYTES: usize = 1024;

/// Each holds a key, a NUL and a value, so that the pair changes as one. Free ones are empty.
static NOTES: [SharedText<{ MAX_KEY_BYTES + 1 + MAX_VALUE_BYTES }>; MAX_NOTES] =
    [const { SharedText::new() }; MAX_NOTES];

/// The key in each of [`NOTES`]. Only writers take the lock.
static KEYS: Mutex<Vec<Option<String>>> = Mutex::new(Vec::new());

/// Adds a key and its value to every later report, or changes the key's value.
///
/// Keys are cut to 128 bytes and values to 1,024. Returns `false` if 128 other keys are in use.
pub fn set_note(key: &str, value: &str) -> bool {
    let (key, value) = (cut_key(key), &value[..value.floor_char_boundary(MAX_VALUE_BYTES)]);
    let mut keys = KEYS.lock().unwrap_or_else(PoisonError::into_inner);
    keys.resize(MAX_NOTES, None);
    let place_of = |wanted| keys.iter().position(|key| key.as_deref() == wanted);
    let Some(place) = place_of(Some(key)).or_else(|| place_of(None)) else { return false };
    keys[place].get_or_insert_with(|| key.to_owned());
    NOTES[place].set(&[key, "\0", value]);
    true
}

/// Takes a key of [`set_note`] out of later reports.
pub fn remove_note(key: &str) {
    let mut keys = KEYS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(place) = keys.iter().position(|kept| kept.as_deref() == Some(cut_key(key))) {
        keys[place] = None;
        NOTES[place].set(&[]);
    }
}

fn cut_key(key: &str) -> &str {
    let key = key.split('\0').next().unwrap_or_default();
    &key[..key.floor_char_boundary(MAX_KEY_BYTES)]
}

pub(crate) fn copy(arena: &Arena) -> &[(Cow<'_, str>, Cow<'_, str>)] {
    let mut notes = arena.list(MAX_NOTES);
    for (key, value) in NOTES.iter().filter_map(|note| note.copy(arena)?.split_once('\0')) {
        notes.push((key.into(), value.into()));
    }
    notes.into_slice()
}
