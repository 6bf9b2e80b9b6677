//! What little is read of AArch64 code where no table describes it: whether the innermost frame's
//! caller is in `lr` alone, and how large a frame with a record is.

use crate::{
    Arch, Method,
    call_site::Site,
    position::{Position, Step, Trust},
    program::{Program, note},
};

/// A function with no frame record is short.
const MAX_LEAF_BYTES: u64 = 4096;

pub(crate) fn by_link_register(program: &Program, position: &Position) -> Option<Step> {
    let lr = position.registers.get(super::LR).filter(|_| program.arch == Arch::Aarch64)?;
    let return_address = program.strip_signature(lr);
    let pc = position.pc.address();
    let site = Site::before(program, return_address);
    let recorded = position.fp().and_then(|fp| program.word(fp.wrapping_add(8)));
    let is_recorded = recorded.map(|word| program.strip_signature(word)) == Some(return_address);
    let trust = match site {
        Site::Call { target } if is_frameless_run(program, target, pc) => Trust::Proved,
        _ if is_recorded || !site.is_possible() => return None,
        // After a call of its own, a function's link register points into itself.
        _ if is_same_function(program, return_address, pc) => return None,
        _ => Trust::LoneGuess,
    };
    note!(
        program,
        "code: the link register holds {return_address:#x}, which {}",
        site.description()
    );
    let mut caller = position.untouched_caller(program, return_address, position.sp());
    caller.sp_is_exact = trust == Trust::Proved;
    let method = if trust == Trust::Proved { Method::Code } else { Method::Scan };
    Some(Step { caller, frame: position.registers.sp(), method, trust, rule: None })
}

/// The size of the frame at `pc`, if its prologue allocates all of it as it pushes the record.
pub(crate) fn words_above_record(program: &Program, pc: u64) -> Option<i64> {
    let word_before = |count: u64| program.memory().u32(pc.wrapping_sub(4 * count));
    // Any `stp x29, x30, [sp, ..]`.
    let stores_record = |word: u32| word & 0xfe40_7fff == 0xa800_7bfd;
    let words = (1..MAX_LEAF_BYTES / 4).map_while(|count| Some((count, word_before(count)?)));
    let (count, store) = { words }.find(|&(_, word)| stores_record(word))?;
    let is_first_move = moves_sp(store) && !word_before(count + 1).is_some_and(moves_sp);
    let offset_words = i64::from((store << 10) as i32 >> 25);
    (is_first_move && offset_words <= -2).then_some(-offset_words)
}

/// The instructions in `start..end`, if that is a short stretch.
fn instructions(
    program: &Program,
    start: u64,
    end: u64,
) -> Option<impl Iterator<Item = Option<u32>>> {
    let is_short = end.checked_sub(start)? < MAX_LEAF_BYTES;
    is_short.then(|| (start..end).step_by(4).map(|address| program.memory().u32(address)))
}

/// `b`, `bl`, `br`, `blr` or `ret`.
fn is_unconditional_branch(word: u32) -> bool {
    word & 0x7c00_0000 == 0x1400_0000 || word & 0xfe00_0000 == 0xd600_0000
}

/// An `add` or `sub` into `sp`, or a load or store that writes `sp` back.
fn moves_sp(word: u32) -> bool {
    let is_arithmetic = word & 0x3f80_001f == 0x1100_001f || word & 0x3fe0_001f == 0x0b20_001f;
    let is_indexed = word & 0x3a80_0000 == 0x2880_0000 || word & 0x3b20_0400 == 0x3800_0400;
    is_arithmetic || (is_indexed && word >> 5 & 31 == 31)
}

/// Whether the code runs straight from `entry` to `pc` and leaves `sp` and `lr` alone.
fn is_frameless_run(program: &Program, entry: u64, pc: u64) -> bool {
    instructions(program, entry, pc).is_some_and(|mut words| {
        words.all(|word| word.is_some_and(|word| !is_unconditional_branch(word) && !moves_sp(word)))
    })
}

/// Whether nothing between the two addresses ends a function or builds a frame.
fn is_same_function(program: &Program, one: u64, other: u64) -> bool {
    const RET: u32 = 0xd65f_03c0;
    instructions(program, one.min(other), one.max(other)).is_some_and(|mut words| {
        words.all(|word| word.is_some_and(|word| word != RET && !moves_sp(word)))
    })
}
