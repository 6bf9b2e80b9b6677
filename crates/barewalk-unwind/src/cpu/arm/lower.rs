//! Lowers what either decoder gives to effects.

use super::{
    LR, PC, SP, a32, backwards, is_thumb,
    it_block::{self, LEAD_BYTES},
    op::{ALWAYS, Decoded, Op, Traffic, bit},
    thumb,
};
use crate::{
    Arch, Register,
    flow::{Access, Details},
    instruction::{
        Address, Condition, Effect, Effects, Expression, Instruction, Operand, Transfer,
    },
    program::Program,
};

pub(super) fn decode(bytes: &[u8], address: u64) -> Option<Decoded> {
    if is_thumb(address) {
        return thumb::decode(bytes, address);
    }
    let word = bytes.first_chunk().filter(|_| address.is_multiple_of(4))?;
    Some(a32::decode(u32::from_le_bytes(*word), address))
}

pub(super) fn details(_: Arch, bytes: &[u8], address: u64) -> Option<Details> {
    let op = decode(bytes, address)?.op;
    let access = match op {
        Op::Memory(Traffic { address, is_exact, is_load, bytes, .. }) => {
            Some(Access { address, is_exact, is_write: !is_load, bytes })
        }
        _ => None,
    };
    // What GCC and LLVM emit. Other undefined instructions are no deliberate traps.
    let is_trap = matches!(
        (is_thumb(address), bytes),
        (true, [0xfe | 0xff, 0xde, ..])
            | (false, [0xf0, 0, 0xf0, 0xe7, ..] | [0xfe, 0xde, 0xff, 0xe7, ..])
    );
    Some(Details { accesses: [access, None], is_trap, ..Details::default() })
}

pub(super) fn lower(
    program: &Program,
    address: u64,
    bytes: &[u8],
    effects: &mut Effects,
) -> Option<Instruction> {
    let (lead, own) = bytes.split_at_checked(LEAD_BYTES)?;
    let Decoded { length, condition, sets_flags, op } = decode(own, address)?;
    let mut transfer = lower_op(program, op, address, length, effects);
    if let Transfer::Jump(target) | Transfer::Return { target, .. } = transfer
        && !is_thumb(address)
        && lead.last_chunk().is_some_and(|&last| backwards::sets_link(last))
    {
        transfer = Transfer::Call(target);
    }
    if let Transfer::Call(_) = transfer {
        effects.copy(Operand::Register(LR), Operand::Constant(address as i64 + i64::from(length)));
    }
    let shapes_frame = transfer != Transfer::Next
        || effects.writes(SP)
        || matches!(op, Op::Memory(it) if it.is_load && it.address.base == Some(SP));
    let in_block = (is_thumb(address) && condition == ALWAYS)
        .then(|| it_block::condition_after(lead))
        .flatten()
        // A constant that lies just before a function can read as an `it`.
        .filter(|&(_, back)| {
            !(shapes_frame && backwards::is_literal(program, address.wrapping_sub(back)))
        });
    let condition = match op {
        Op::JumpOnZero(_) => Some(Condition::Other),
        _ => Condition::coded(in_block.map_or(condition, |(condition, _)| condition)),
    };
    // Most conditional instructions are not worth two paths.
    if condition.is_some() && !shapes_frame && !matches!(op, Op::Compare(..)) {
        let written = effects.written();
        effects.clear();
        effects.add(Effect::Forget(written));
    }
    if sets_flags && condition.is_some() && !matches!(op, Op::Compare(..)) {
        effects.add(Effect::Compare(Operand::Opaque, Operand::Opaque));
    }
    Some(Instruction { length, condition, transfer })
}

fn lower_op(
    program: &Program,
    op: Op,
    address: u64,
    length: u8,
    effects: &mut Effects,
) -> Transfer {
    let effect = match op {
        Op::Jump(target @ Operand::Register(LR))
        | Op::Set(PC, Expression::Word(target @ Operand::Register(LR))) => {
            return Transfer::Return { target, pops: 0 };
        }
        Op::Jump(target) | Op::Set(PC, Expression::Word(target)) => return Transfer::Jump(target),
        Op::Set(PC, Expression::AddressOf(target)) => {
            return Transfer::Jump(Operand::Address(target));
        }
        Op::Set(PC, _) => return Transfer::Jump(Operand::Opaque),
        Op::JumpOnZero(target) => return Transfer::Jump(Operand::Constant(target as i64)),
        Op::Call(target) => return Transfer::Call(target),
        Op::Switch { entry_bytes } => {
            return Transfer::Switch { table: (address & !1) + u64::from(length), entry_bytes };
        }
        Op::Memory(traffic) => return lower_traffic(program, traffic, effects),
        Op::SystemCall => {
            effects.add(Effect::Forget(1));
            return Transfer::SystemCall;
        }
        Op::Trap => return Transfer::Trap,
        Op::Nop => return Transfer::Nop,
        Op::Writes(0) => return Transfer::Next,
        Op::Writes(registers) => Effect::Forget(registers),
        Op::Set(to, value) => Effect::Set(Operand::Register(to), value),
        Op::Compare(left, right) => Effect::Compare(left, right),
    };
    effects.add(effect);
    Transfer::Next
}

fn lower_traffic(program: &Program, traffic: Traffic, effects: &mut Effects) -> Transfer {
    let Traffic { is_load, mut address, write_back, mut words, .. } = traffic;
    let listed = core::iter::from_fn(|| {
        let lowest = (words != 0).then(|| Register(words.trailing_zeros() as u8))?;
        words &= words - 1;
        Some(lowest)
    });
    // Only a PLT's first entry jumps through the link register. It has pushed that register, which
    // the resolver pops again.
    if is_load && traffic.words == bit(PC) && matches!(write_back, Some((LR, _))) {
        effects.copy(Operand::Register(LR), Operand::Memory(Address::at(SP, 0)));
        effects.offset(SP, SP, 4);
        return Transfer::Bind(Operand::Memory(address));
    }
    let mut transfer = Transfer::Next;
    for register in listed.chain(traffic.second) {
        let place = match address.fixed() {
            _ if !traffic.is_exact => Operand::Opaque,
            // A constant among the code.
            Some(literal) if is_load => {
                program.word(literal).map_or(Operand::Opaque, |it| Operand::Constant(it as i64))
            }
            _ => Operand::Memory(address),
        };
        match (is_load, register) {
            (true, PC) if address.base == Some(SP) || traffic.words & bit(SP) != 0 => {
                transfer = Transfer::Return { target: place, pops: 0 };
            }
            (true, PC) => transfer = Transfer::Jump(place),
            (true, _) => effects.copy(Operand::Register(register), place),
            (false, PC) => effects.copy(place, Operand::Opaque),
            (false, _) => effects.copy(place, Operand::Register(register)),
        }
        address.displacement += 4;
    }
    if let Some((base, value)) = write_back {
        effects.add(Effect::Set(Operand::Register(base), value));
    }
    if traffic.written != 0 {
        effects.add(Effect::Forget(traffic.written));
    }
    transfer
}
