//! `.ARM.exidx`, by Arm's exception handling ABI. An entry describes a function's body and not its
//! prologue or epilogue, and linkers merge the equal entries of neighbours.

use core::ops::Range;

use super::{LR, PC, SP};
use crate::{
    Method, Register, Rule, position::Pc, program::Program, table::last_where, term::Term,
};

/// The function has no table. That says nothing of whether it has a caller.
const CANNOT_UNWIND: u32 = 1;
const ENTRY_BYTES: u64 = 8;
const FINISH: u8 = 0xb0;

pub(super) fn look_up(program: &Program, _base: u64, index: &Range<u64>, pc: Pc) -> Option<Rule> {
    let (memory, address) = (program.memory(), pc.in_tables(program.cpu));
    let pointed = |at: u64| {
        let distance = (memory.u32(at)? << 1) as i32 >> 1;
        Some(program.cpu.wrap(at.wrapping_add_signed(distance.into())))
    };
    let entry = |row: u64| index.start + row * ENTRY_BYTES;
    let count = (index.end - index.start) / ENTRY_BYTES;
    let row = last_where(count, |row| Some(pointed(entry(row))? & !1 <= address))?;
    let data = match memory.u32(entry(row) + 4)? {
        CANNOT_UNWIND => return None,
        0x8000_0000.. => entry(row) + 4,
        _ => pointed(entry(row) + 4)?,
    };
    // Where the instructions begin, counted in bytes from the top of each word, and the further words.
    let (data, skipped, words) = match memory.u32(data)?.to_be_bytes() {
        [0x80, ..] => (data, 1, 0),
        [0x81 | 0x82, words, ..] => (data, 2, words),
        [0x83..=0xff, ..] => return None,
        // A language's own routine. Those of GCC and LLVM all take this form.
        _ => (data + 4, 1, memory.u32(data + 4)?.to_be_bytes()[0]),
    };
    let positions = skipped..4 * (u64::from(words) + 1);
    let rule = run(program, positions.map(|at| memory.array(data + (at ^ 3)).map(|[byte]| byte)))?;
    // A linker merges equal entries, so a caller's rule does not claim to know its function's start.
    let is_body = matches!(pc, Pc::Interrupted(_));
    Some(if is_body { rule.entered_at(pointed(entry(row))? & !1, pc) } else { rule })
}

/// A byte that could not be read is `None`.
fn run(program: &Program, mut bytes: impl Iterator<Item = Option<u8>>) -> Option<Rule> {
    let mut values: [Term; 16] = core::array::from_fn(|number| Term::of(Register(number as u8)));
    let mut sp = Term::of(SP);
    loop {
        let opcode = bytes.next().unwrap_or(Some(FINISH))?;
        let low = |count: u32| i64::from(opcode & ((1 << count) - 1));
        let mut operand = || bytes.next().flatten().map(i64::from);
        let (popped, moved) = match opcode {
            0x00..=0x3f => (0, 4 * low(6) + 4),
            0x40..=0x7f => (0, -4 * low(6) - 4),
            // An empty list refuses to unwind.
            0x80..=0x8f => (Some(low(4) << 12 | operand()? << 4).filter(|&list| list != 0)?, 0),
            0x90..=0x9c | 0x9e => {
                sp = values[low(4) as usize];
                continue;
            }
            0xa0..=0xaf => (((2 << low(3)) - 1) << 4 | (low(4) & 8) << 11, 0),
            FINISH => break,
            0xb1 => (Some(operand()?).filter(|list| (1..16).contains(list))?, 0),
            0xb2 => {
                let mut words = 0;
                for shift in (0..28).step_by(7) {
                    let part = operand()?;
                    words |= (part & 0x7f) << shift;
                    if part < 0x80 {
                        break;
                    }
                }
                (0, 0x204 + 4 * words)
            }
            // Floating-point registers. The older form of their store adds a word.
            0xb3 => (0, 8 * (operand()? % 16 + 1) + 4),
            0xb8..=0xbf => (0, 8 * (low(3) + 1) + 4),
            0xc8 | 0xc9 => (0, 8 * (operand()? % 16 + 1)),
            0xd0..=0xd7 => (0, 8 * (low(3) + 1)),
            _ => return None,
        };
        for (_, value) in (0..).zip(&mut values).filter(|(number, _)| popped >> number & 1 == 1) {
            (*value, sp) = (sp.load(), sp.plus(4));
        }
        sp = if popped >> SP.0 & 1 == 1 { values[usize::from(SP.0)] } else { sp.plus(moved) };
    }
    let saved = |register: Register| values[usize::from(register.0)];
    // An entry that keeps the link register is a leaf's, and was only merged over this function.
    let return_address = [PC, LR].map(saved).into_iter().find(|it| it.slot().is_some())?;
    (sp != Term::UNKNOWN).then(|| Rule::new(program, Method::Table, sp, return_address, saved))
}
