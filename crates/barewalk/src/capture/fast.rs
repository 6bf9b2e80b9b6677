//! Follows cached shortcuts, reading the stack directly.

use super::{
    Cursor, Output,
    cache::{Entry, Key, kind},
};
use crate::sys::{self, StackWindow};

const WORD: usize = size_of::<usize>();

/// Goes as far as the cache leads. Returns whether the capture is finished.
#[inline(always)]
pub(super) fn follow(at: &mut Cursor, stack: &mut StackWindow, output: &mut Output<'_>) -> bool {
    // The stamp of the last library that was seen to be still loaded.
    let mut stamp = 0;
    while !output.is_full() {
        let key = at.key();
        let found = key.find(stamp).or_else(|| {
            stamp = at.module_stamp()?;
            key.find(stamp)
        });
        // Coroutine libraries end a stack with a return address of 0.
        let Some(entry) = found else { return at.pc == 0 && !at.is_interrupted };
        match entry.kind() {
            kind::NO_FRAME => return true,
            kind::ROOT => {
                output.push(at.pc);
                return true;
            }
            _ => {}
        }
        let Some(caller) = step(*at, entry, |address| stack.probed_word(address)) else {
            return false;
        };
        output.push(at.pc);
        *at = caller;
        output.count +=
            run(at, stamp, stack, output.pcs.get_mut(output.count..).unwrap_or_default());
    }
    true
}

/// The inner loop, for frames that need nothing looked up or probed. Returns how many it put out.
#[inline(always)]
fn run(at: &mut Cursor, stamp: u64, stack: &StackWindow, pcs: &mut [usize]) -> usize {
    let mut frame = *at;
    let mut count = 0;
    for pc in pcs {
        let key = Key::new(frame.pc, false);
        let (mut entry, found) = key.peek();
        if found != 0 && found != stamp {
            std::hint::cold_path();
            let Some(collided) = key.find(stamp) else { break };
            entry = collided;
        }
        let Some(caller) = step(frame, entry, |address| stack.word(address)) else { break };
        *pc = frame.pc;
        (frame, count) = (caller, count + 1);
    }
    *at = frame;
    count
}

#[inline(always)]
fn step(at: Cursor, entry: Entry, mut read: impl FnMut(usize) -> Option<usize>) -> Option<Cursor> {
    let above = |address: usize, words: usize| address.wrapping_add(words * WORD);
    let below = |address: usize, words: usize| address.wrapping_sub(words * WORD);
    let caller = |pc: usize, sp: usize, fp: usize| Cursor {
        pc: sys::without_signature(pc),
        sp,
        fp,
        is_interrupted: false,
    };
    let mut through = |slot: usize| {
        let (pc, saved) = (read(slot)?, read(below(slot, entry.to_fp()))?);
        let fp = std::hint::select_unpredictable(entry.to_fp() == 0, at.fp, saved);
        Some(caller(pc, above(slot, entry.to_caller()), fp))
    };
    if entry.kind() == kind::SP {
        return through(above(at.sp, entry.to_slot()));
    }
    match entry.kind() {
        kind::FP if at.fp >= at.sp => through(above(at.fp, entry.to_slot())),
        kind::BELOW_FP => {
            let sp = read(below(at.fp, entry.to_slot())).filter(|&sp| sp > at.sp)?;
            Some(caller(read(below(sp, 1))?, sp, read(at.fp)?))
        }
        _ => None,
    }
}
