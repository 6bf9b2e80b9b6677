//! The classic walk: the frame pointer leads to the caller's, with the return address above it.

use crate::{
    Arch, Method,
    call_site::Site,
    cpu::aarch64::leaf as aarch64,
    position::{Position, Step, Trust},
    program::{Program, note},
};

/// A frame pointer further than this above the stack pointer belongs to something else.
const MAX_FRAME_BYTES: u64 = 64 << 20;

pub(crate) enum Chain {
    /// The record is the last of its chain: both of its words are zero.
    Ends,
    Broken,
}

pub(crate) fn step(program: &Program, position: &Position) -> Result<Step, Chain> {
    let broken = |why: &str| {
        note!(program, "frame pointer: {why}");
        Chain::Broken
    };
    let fp = position.fp().ok_or_else(|| broken("its value is unknown"))?;
    let (caller_fp, return_address) = record(program, fp, position.sp()).map_err(broken)?;
    if (caller_fp, return_address) == (0, 0) {
        return Err(Chain::Ends);
    }
    let site = Site::before(program, return_address);
    note!(
        program,
        "frame pointer: the record at {fp:#x} holds {return_address:#x}, which {}",
        site.description()
    );
    if !site.is_possible() {
        return Err(Chain::Broken);
    }
    let frame_words = match program.arch {
        Arch::Aarch64 => aarch64::words_above_record(program, position.pc.address()),
        _ => Some(2),
    };
    let caller_sp = program.words_from(fp, frame_words.unwrap_or(2));
    let mut caller = position.caller(return_address, caller_sp, Some(caller_fp));
    (caller.sp_is_exact, caller.is_chained) = (frame_words.is_some(), true);

    let is_proved = if program.arch == Arch::Aarch64 {
        // The procedure call standard reserves x29 for the chain.
        true
    } else {
        // On x86 the register may hold anything. Code that is at hand would have shown its role;
        // without the code, a second link is what tells a chain from a chance.
        let is_linked = match record(program, caller_fp, caller_sp) {
            Ok((0, 0)) => true,
            Ok((_, next)) => Site::before(program, next).is_possible(),
            Err(_) => false,
        };
        is_linked && !program.is_readable(position.pc.inside())
    };
    let trust = if is_proved { Trust::Proved } else { Trust::Guess };
    Ok(Step { caller, frame: Some(fp), method: Method::FramePointer, trust, rule: None })
}

/// The caller's frame pointer and the return address.
fn record(program: &Program, fp: u64, sp: u64) -> Result<(u64, u64), &'static str> {
    if !fp.is_multiple_of(program.arch.word_bytes()) {
        return Err("it is misaligned");
    }
    if fp < sp || fp - sp > MAX_FRAME_BYTES {
        return Err("it does not climb the stack");
    }
    let words = program.word(fp).zip(program.word(program.words_from(fp, 1)));
    let (caller_fp, return_address) = words.ok_or("it points at unreadable memory")?;
    Ok((caller_fp, program.strip_signature(return_address)))
}
