//! Remembers where the walker proved no caller, since finding that out takes its whole budget.
//!
//! A failure may be the stack's fault and not the code's: the stack is damaged, or the frame can be
//! proved only from a direct call. So a failure is remembered with a hash of the stack, and
//! another stack at the same pc gets its own attempt.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{general::Position, own::OwnProcess, stamp::Stamp, table::Key};
use crate::sys::{self, StackWindow};

/// After so many stacks in a row have failed at a pc, the code is taken to be the cause.
const MAX_ATTEMPTS: u64 = 16;
/// The hash does not cover all that the walker reads, so a few foretold failures are tried anyway.
const RETRY_INTERVAL: u32 = 1024;
const HASHED_WORDS: usize = 4096;
/// Off the thread's own stack, words have to be copied.
const HASHED_COPIED_WORDS: usize = 128;
/// Each word that may be an address costs a search for its module.
const HASHED_ADDRESSES: usize = 256;
/// Programs have no code below and above these.
const CODE_ADDRESSES: std::ops::Range<u64> = 1 << 16..1 << 52;

#[derive(Clone, Copy)]
pub(super) struct Failures {
    attempts: u64,
    /// The 16-bit hashes of the last four stacks.
    stacks: u64,
}

impl Failures {
    fn at(at: &Position) -> Option<Self> {
        let ([attempts, stacks], _) = key(at).find()?;
        Some(Self { attempts, stacks })
    }

    /// Whether the walker would fail again. Once `is_retry` is set it never would, since a proof may
    /// take a second walk through the same frame.
    pub(super) fn foretell(own: &OwnProcess, at: &Position, is_retry: &mut bool) -> bool {
        static FORETOLD: AtomicU32 = AtomicU32::new(1);
        let Some(Self { attempts, stacks }) = Self::at(at) else { return false };
        let has_failed = |hash| (0..4).any(|index| (stacks >> (16 * index)) as u16 == hash);
        if *is_retry || attempts < MAX_ATTEMPTS && !has_failed(stack_hash(own, at)) {
            return false;
        }
        *is_retry = FORETOLD.fetch_add(1, Relaxed).is_multiple_of(RETRY_INTERVAL);
        !*is_retry
    }

    pub(super) fn add(own: &OwnProcess, at: &Position) {
        let Self { attempts, stacks } = Self::at(at).unwrap_or(Self { attempts: 0, stacks: 0 });
        let hash = stack_hash(own, at);
        // A retry of the same stack is no new attempt.
        if attempts == 0 || stacks as u16 != hash {
            Self { attempts: attempts + 1, stacks: stacks << 16 | u64::from(hash) }.keep(at);
        }
    }

    /// Notes that some stack has been proved here. Only in a retry can it be one that has failed,
    /// and then perhaps under another hash, since a second walk knows more registers.
    pub(super) fn forgive(at: &Position, is_retry: bool) {
        if let Some(Self { stacks, .. }) = Self::at(at) {
            Self { attempts: 1, stacks: if is_retry { 0 } else { stacks } }.keep(at);
        }
    }

    /// It needs no stamp, since a failure that outlives its code leads to no false frame.
    fn keep(self, at: &Position) {
        key(at).keep([self.attempts, self.stacks], Stamp::LASTING);
    }
}

fn key(at: &Position) -> Key {
    Key::failures(at.pc(), at.is_interrupted)
}

/// Covers what proofs rest on, and leaves out the data that changes from one capture to the next:
/// the addresses of code, the frame pointer, and which registers are known.
#[inline(never)]
fn stack_hash(own: &OwnProcess, at: &Position) -> u16 {
    let stack = StackWindow::around(at.sp());
    let count = if stack.is_empty() { HASHED_COPIED_WORDS } else { HASHED_WORDS };
    let words = (0..count).map_while(|index| {
        let address = at.sp().wrapping_add(index * size_of::<usize>());
        if stack.is_empty() { own.word(address) } else { stack.word(address) }
    });
    let registers = at.registers.named().map(|(_, value)| value as usize);
    let addresses = registers.chain(words).map(sys::without_signature).enumerate();
    let code = addresses
        .filter(|&(_, word)| {
            CODE_ADDRESSES.contains(&(word as u64)) && stack.offset_of(word).is_none()
        })
        .take(HASHED_ADDRESSES)
        .filter(|&(_, word)| sys::may_be_in_module(word));
    let frame_bytes = at.fp().wrapping_sub(at.sp()).min(HASHED_WORDS * size_of::<usize>());
    let first = sys::mix(at.registers.named().count() as u64, frame_bytes as u64);
    let hash =
        code.fold(first, |sum, (index, word)| sys::mix(sys::mix(sum, index as u64), word as u64));
    // Never 0, which stands for no stack.
    ((hash >> 48) as u16).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each test has its own `pc`, since the table is shared.
    fn failed_at(own: &OwnProcess, pc: u64) -> Position {
        let registers = barewalk_unwind::Registers::new(sys::ARCH, pc);
        let at = Position { registers, is_interrupted: false };
        Failures::add(own, &at);
        at
    }

    #[test]
    fn a_retry_lasts_through_the_second_walk() {
        let (own, mut is_retry) = (OwnProcess::new(), false);
        let at = failed_at(&own, 0x100);
        assert!((0..100 * RETRY_INTERVAL).any(|_| !Failures::foretell(&own, &at, &mut is_retry)));
        assert!(!Failures::foretell(&own, &at, &mut is_retry));
    }

    #[test]
    fn a_failure_is_forgotten_when_its_retry_succeeds_and_not_when_another_stack_does() {
        let own = OwnProcess::new();
        let at = failed_at(&own, 0x200);
        // Any one of these may be picked for a retry.
        let is_foretold = || (0..8).any(|_| Failures::foretell(&own, &at, &mut false));
        Failures::forgive(&at, false);
        assert!(is_foretold());
        Failures::forgive(&at, true);
        assert!(!is_foretold());
    }
}
