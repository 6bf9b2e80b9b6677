//! The classic walk: the frame pointer leads to the caller's, with the return address above it.

use super::root;
use crate::{
    Method, Register, Rule,
    call_site::Site,
    cpu::MAX_REGISTERS,
    evidence::{Assumptions, Candidate, Facts, Finder},
    position::Position,
    program::Program,
    term::Term,
};

/// A frame pointer further than this from the stack pointer belongs to something else, or to a
/// frame that called on another stack.
const MAX_FRAME_BYTES: u64 = 64 << 20;

pub(super) fn find(program: &Program, position: &Position) -> Option<Candidate> {
    let (fp, own) = (position.fp()?, Term::of(program.cpu.fp));
    let candidate = |rule| Candidate::new(Finder::Chain, rule, Assumptions::KEEPS_RECORD);
    if fp == 0 && program.convention.reserves_fp && position.is_chained {
        let is_root = root::is_nothing_above(program, position.sp());
        return is_root.then(|| candidate(Rule { method: Method::FramePointer, ..Rule::EMPTY }));
    }
    let (caller_fp, return_address) = record(program, fp)?;
    let (slot, cfa) = (own.plus(program.word_bytes()), own.plus(2 * program.word_bytes()));
    let saved = |register| if register == program.cpu.fp { own.load() } else { Term::UNKNOWN };
    let candidate = candidate(Rule::new(program, Method::FramePointer, cfa, slot.load(), saved));
    if !climbs(position.sp(), fp) {
        // Only a direct call to the function can bear such a record out.
        let is_direct = matches!(Site::before(program, return_address), Site::Call(_));
        return is_direct.then_some(candidate);
    }
    if (caller_fp, return_address) == (0, 0) {
        return root::may_end_chain(program, position, fp)
            .then(|| candidate.with(Facts::FIRST_FRAME));
    }
    // A second link is what tells a chain from a chance. A capture does not look at words that
    // point into generated code, so it could not tell whether the chain skips a frame.
    let has_second_link = || match record(program, caller_fp).filter(|_| climbs(fp + 1, caller_fp))
    {
        Some((0, 0)) => true,
        Some((_, next)) => Site::before(program, next).is_possible(),
        None => false,
    };
    let is_linked = !holds_copy(program, position, fp, return_address)
        && (program.convention.reserves_fp || (!program.is_running && has_second_link()));
    Some(candidate.with(if is_linked { Facts::LINKED } else { Facts::empty() }))
}

/// Whether the record is that of a frame which GCC has realigned. That holds a copy of the return
/// address, and below it or in a register a pointer to where the frame really ends.
fn holds_copy(program: &Program, position: &Position, fp: u64, return_address: u64) -> bool {
    const MAX_ALIGNMENT_BYTES: u64 = 256;
    let ends_frame = |end: u64| {
        end.wrapping_sub(program.words_from(fp, 3)) < MAX_ALIGNMENT_BYTES
            && program.word(program.words_from(end, -1)) == Some(return_address)
    };
    let saved = (-6..0).filter_map(|words| program.word(program.words_from(fp, words)));
    let held =
        (0..MAX_REGISTERS as u8).filter_map(|number| position.registers.get(Register(number)));
    saved.chain(held).any(ends_frame)
}

fn climbs(from: u64, to: u64) -> bool {
    to.checked_sub(from).is_some_and(|bytes| bytes <= MAX_FRAME_BYTES)
}

/// The caller's frame pointer and the return address.
fn record(program: &Program, fp: u64) -> Option<(u64, u64)> {
    let caller_fp = program.word(fp).filter(|_| fp.is_multiple_of(program.cpu.word_bytes))?;
    Some((caller_fp, program.strip_signature(program.word(program.words_from(fp, 1))?)))
}
