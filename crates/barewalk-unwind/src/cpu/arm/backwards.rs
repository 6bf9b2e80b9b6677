//! Code read backwards, where wide and narrow instructions and constants lie side by side.

use core::ops::Range;

use super::{
    PC, is_thumb,
    lower::decode,
    op::{ALWAYS, Op, bit},
    thumb::begins_wide,
};
use crate::{
    call_site::{Callee, Site},
    cpu::Tail,
    instruction::Operand,
    program::Program,
};

/// Whether an A32 instruction is `mov lr, pc`, which makes the next jump a call.
pub(super) fn sets_link(instruction: [u8; 4]) -> bool {
    u32::from_le_bytes(instruction) & 0x0fff_ffff == 0x01a0_e00f
}

/// The instructions that could end with `last`, at `end`: the wide one first.
fn ending_with(last: &[u8; 4], end: u64) -> impl Iterator<Item = (u8, Op)> {
    [4, 2].into_iter().filter_map(move |length: u8| {
        let decoded = decode(&last[4 - usize::from(length)..], end.wrapping_sub(length.into()))?;
        (decoded.length == length).then_some((decoded.condition, decoded.op))
    })
}

fn is_jump(op: Op) -> bool {
    match op {
        Op::Memory(traffic) => traffic.is_load && traffic.words & bit(PC) != 0,
        _ => matches!(op, Op::Jump(_) | Op::Set(PC, _)),
    }
}

pub(super) fn call_before(program: &Program, return_address: u64) -> Site {
    let (memory, end) = (program.memory(), return_address & !1);
    let Some(last) = memory.array(end.wrapping_sub(4)) else { return Site::Unreadable };
    let is_linked =
        || !is_thumb(return_address) && memory.array(end.wrapping_sub(8)).is_some_and(sets_link);
    let site = ending_with(&last, return_address).find_map(|(_, op)| match op {
        Op::Call(Operand::Constant(entry)) => program
            .may_be_code(entry as u64)
            .then_some(Site::Call(Callee { entry: entry as u64, pointer: None })),
        Op::Call(_) => Some(Site::IndirectCall),
        _ => (is_jump(op) && is_linked()).then_some(Site::IndirectCall),
    });
    site.unwrap_or(Site::NoCall)
}

pub(super) fn may_end_code(&[_, _, last @ ..]: &Tail, address: u64) -> bool {
    let is_end = |(condition, op)| {
        condition == ALWAYS && (is_jump(op) || matches!(op, Op::Call(_) | Op::Trap | Op::Nop))
    };
    (address & 2 == 0 && is_like_offset(last)) || ending_with(&last, address).any(is_end)
}

/// Most constants among the code are distances within the module.
fn is_like_offset(word: [u8; 4]) -> bool {
    matches!(word[3], 0 | 0xff)
}

pub(super) fn each_long_jump(
    bytes: &[u8],
    address: u64,
    targets: &Range<u64>,
    found: &mut dyn FnMut(u64, u64),
) {
    let step = if is_thumb(address) { 2 } else { 4 };
    for (index, word) in bytes.array_windows::<4>().enumerate().step_by(step) {
        let source = address.wrapping_add(index as u64);
        let is_branch = match is_thumb(address) {
            true => word[1] & 0xf8 == 0xf0 && word[3] & 0xc0 == 0x80,
            false => word[3] & 0x0f == 0x0a,
        };
        if is_branch
            && let Some(Op::Jump(Operand::Constant(target))) = decode(word, source).map(|it| it.op)
            && targets.contains(&(target as u64))
        {
            found(source, target as u64);
        }
    }
}

/// Whether an earlier instruction loads the word that holds `address`. Constants follow a call that
/// never returns, or end a function, with nothing else to mark them.
pub(super) fn is_literal(program: &Program, address: u64) -> bool {
    const CHUNK_BYTES: u64 = 512;
    let (literal, mode) = (address & !3, address & 1);
    let Some(word) = program.memory().array::<4>(literal) else { return false };
    // Only a load of one word reaches 4 KB, and it is seldom needed for other constants. In A32,
    // nearly all that looks like an unconditional instruction is one.
    let reach = match word {
        _ if is_like_offset(word) => 4096,
        [.., 0xe0..=0xef] if mode == 0 => return false,
        _ => 1024,
    };
    let mut chunk = [0; CHUNK_BYTES as usize + 4];
    (1..=reach / CHUNK_BYTES).any(|count| {
        let start = literal.wrapping_sub(count * CHUNK_BYTES);
        let length = program.memory().read(start, &mut chunk).min(chunk.len());
        let words = chunk[..length].as_chunks::<4>().0;
        (0..words.len().saturating_sub(1)).rev().any(|index| {
            let (offset, word) = (4 * index, words[index]);
            let loads = |offset: usize| {
                let source = start.wrapping_add(offset as u64) | mode;
                loads_literal(&chunk[offset..], source, literal)
                    && (mode == 0 || begins_instruction(&chunk[..offset]))
            };
            let distance = literal.wrapping_sub(start + offset as u64 + 4) / 4;
            let may_load = |low: u8, high: u8| {
                (high & 0xf8 == 0x48 && u64::from(low) == distance)
                    || (high >= 0xe8 && low & 0x9f == 0x9f)
            };
            match mode {
                0 => word[2] & 0x8f == 0x8f && loads(offset),
                _ => {
                    // The low half of another constant may read as a load.
                    (may_load(word[0], word[1])
                        && (word[1] >= 0xe8 || !is_like_offset(word))
                        && loads(offset))
                        || (may_load(word[2], word[3]) && loads(offset + 2))
                }
            }
        })
    })
}

fn loads_literal(bytes: &[u8], address: u64, literal: u64) -> bool {
    let Some(Op::Memory(traffic)) = decode(bytes, address).map(|it| it.op) else { return false };
    let covers = |first: u64| literal.wrapping_sub(first) < traffic.bytes.into();
    traffic.is_load && traffic.address.fixed().is_some_and(covers)
}

/// Whether a Thumb instruction begins after these bytes. Whatever is no first half of a wide one
/// ends one, so the halves since then come in pairs.
pub(super) fn begins_instruction(before: &[u8]) -> bool {
    let halves = before.as_rchunks().1.iter().rev();
    halves.take_while(|&&half| begins_wide(u16::from_le_bytes(half))).count() % 2 == 0
}
