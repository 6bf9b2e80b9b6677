//! Lowers A64 to effects, by the encoding groups of Arm's manual. What is not followed is still
//! known by the general registers that it writes.

use super::{LR, SP};
use crate::{
    Register,
    cpu::word::Word,
    instruction::{
        Address, Condition, Effect, Effects, Entries, Expression, Instruction, Operand, Transfer,
    },
    program::Program,
};

const NOP: u32 = 0xd503_201f;
const BR_X17: u32 = 0xd61f_0220;
/// `stp x16, x30, [sp, #-16]!`, four instructions before the jump of a PLT's first entry.
const PLT_HEADER: u32 = 0xa9bf_7bf0;

impl Word {
    /// The register at `low`, where 31 is the stack pointer.
    pub(super) fn register(self, low: u32) -> Register {
        Register(self.bits(low, 5) as u8)
    }

    /// The same, where 31 reads as zero and takes no result.
    fn operand(self, low: u32) -> Operand {
        Some(self.register(low))
            .filter(|&it| it != SP)
            .map_or(Operand::Constant(0), Operand::Register)
    }

    pub(super) fn transfer(self, address: u64) -> (Option<Condition>, Transfer) {
        let target = |low, count| {
            Operand::Constant(address.wrapping_add_signed(4 * self.signed(low, count)) as i64)
        };
        let always = match self.0 {
            _ if self.matches(0xfc00_0000, 0x9400_0000) => Transfer::Call(target(0, 26)),
            _ if self.matches(0xfc00_0000, 0x1400_0000) => Transfer::Jump(target(0, 26)),
            // cbz, cbnz; tbz, tbnz; b.cond
            _ if self.matches(0x7e00_0000, 0x3400_0000) => {
                return (Some(Condition::Other), Transfer::Jump(target(5, 19)));
            }
            _ if self.matches(0x7e00_0000, 0x3600_0000) => {
                return (Some(Condition::Other), Transfer::Jump(target(5, 14)));
            }
            _ if self.matches(0xff00_0000, 0x5400_0000) => {
                return (Condition::coded(self.bits(0, 4) as u8), Transfer::Jump(target(5, 19)));
            }
            // br, blr and ret, each also in the forms that authenticate the target.
            _ if self.matches(0xfeff_f000, 0xd61f_0000) => Transfer::Jump(self.operand(5)),
            _ if self.matches(0xfeff_f000, 0xd63f_0000) => Transfer::Call(self.operand(5)),
            _ if self.matches(0xffff_f000, 0xd65f_0000) => {
                let target = if self.has(11) { Operand::Register(LR) } else { self.operand(5) };
                Transfer::Return { target, pops: 0 }
            }
            _ if self.matches(0xffe0_001f, 0xd400_0001) => Transfer::SystemCall,
            // brk, hlt and other exceptions; eret; udf
            _ if matches!(self.0 >> 24, 0xd4 | 0xd6 | 0xd7) => Transfer::Trap,
            ..=0xffff => Transfer::Trap,
            NOP => Transfer::Nop,
            _ => Transfer::Next,
        };
        (None, always)
    }
}

pub(super) fn lower(
    program: &Program,
    address: u64,
    bytes: &[u8],
    effects: &mut Effects,
) -> Option<Instruction> {
    let word =
        Word(u32::from_le_bytes(*bytes.first_chunk().filter(|_| address.is_multiple_of(4))?));
    let (condition, mut transfer) = word.transfer(address);
    match transfer {
        Transfer::Call(_) => {
            effects.copy(Operand::Register(LR), Operand::Constant(address.wrapping_add(4) as i64))
        }
        Transfer::SystemCall => effects.add(Effect::Forget(1)),
        // The resolver removes what the PLT stored, and jumps to the function.
        _ if word.0 == BR_X17
            && program.memory().u32(address.wrapping_sub(16)) == Some(PLT_HEADER) =>
        {
            effects.offset(SP, SP, 16);
            transfer = Transfer::Bind(word.operand(5));
        }
        Transfer::Next => match word.bits(25, 4) {
            0b1000 | 0b1001 => with_immediate(word, address, effects),
            0b0101 | 0b1101 => with_registers(word, effects),
            0b0100 | 0b0110 | 0b1100 | 0b1110 => load_or_store(program, word, address, effects),
            _ => from_other_units(program, word, effects),
        },
        _ => {}
    }
    Some(Instruction { length: 4, condition, transfer })
}

fn forget(effects: &mut Effects, operand: Operand) {
    effects.copy(operand, Operand::Opaque);
}

fn with_immediate(word: Word, address: u64, effects: &mut Effects) {
    let (is_wide, to, sets_flags) = (word.has(31), word.operand(0), word.has(29));
    match word.bits(23, 3) {
        // adr, adrp
        0 | 1 => {
            let distance = word.signed(5, 19) << 2 | i64::from(word.bits(29, 2));
            let (base, scale) = if is_wide { (address & !0xfff, 12) } else { (address, 0) };
            effects.copy(to, Operand::Constant(base.wrapping_add_signed(distance << scale) as i64));
        }
        // add, sub, cmp
        2 => {
            let amount = i64::from(word.bits(10, 12)) << (12 * word.bits(22, 1));
            let (from, is_subtraction) = (word.register(5), word.has(30));
            match to {
                Operand::Constant(_) if sets_flags => {
                    let bound =
                        if is_subtraction { Operand::Constant(amount) } else { Operand::Opaque };
                    effects.add(Effect::Compare(Operand::Register(from), bound));
                }
                _ if is_wide => effects.offset(
                    word.register(0),
                    from,
                    if is_subtraction { -amount } else { amount },
                ),
                _ => forget(effects, Operand::Register(word.register(0))),
            }
        }
        // Tagged additions, and logic that sets no flags, can write the stack pointer.
        3 | 4 if word.bits(29, 2) != 3 => forget(effects, Operand::Register(word.register(0))),
        // movz
        5 if word.bits(29, 2) == 2 => {
            effects.copy(
                to,
                Operand::Constant(i64::from(word.bits(5, 16)) << (16 * word.bits(21, 2))),
            );
        }
        // movn, movk
        5 if word.bits(29, 2) == 0 => {
            let value = !(i64::from(word.bits(5, 16)) << (16 * word.bits(21, 2)));
            effects.copy(to, Operand::Constant(if is_wide { value } else { value & 0xffff_ffff }));
        }
        5 if is_wide && to != Operand::Constant(0) => {
            let (low, field) = (16 * word.bits(21, 2) as u8, word.bits(5, 16) as u16);
            effects.add(Effect::Set(to, Expression::WithField(word.register(0), low, field)));
        }
        // lsl by 2 or 3; sbfiz and ubfiz, which do so to a half
        6 if is_wide
            && matches!(word.bits(16, 6), 61 | 62)
            && word.bits(10, 6) < word.bits(16, 6) =>
        {
            effects.add(Effect::Set(to, Expression::Shifted(64 - word.bits(16, 6) as u8)));
        }
        // sxtw
        6 if word.matches(0xffff_fc00, 0x9340_7c00) => {
            effects.add(Effect::Set(to, Expression::Half(word.operand(5))));
        }
        _ => forget(effects, to),
    }
}

fn with_registers(word: Word, effects: &mut Effects) {
    let (is_wide, right) = (word.has(31), word.operand(16));
    if word.matches(0xffe0_ffe0, 0xaa00_03e0) {
        // mov
        effects.copy(word.operand(0), right);
    } else if word.matches(0x1f00_0000, 0x0b00_0000) {
        // add, sub and cmp. Only the form with an extended register can name the stack pointer.
        let (is_extended, sets_flags) = (word.has(21), word.has(29));
        let named = |low, may_be_sp| {
            if may_be_sp { Operand::Register(word.register(low)) } else { word.operand(low) }
        };
        let (to, left) = (named(0, is_extended && !sets_flags), named(5, is_extended));
        let is_whole =
            if is_extended { word.bits(10, 5) == 0b11000 } else { word.bits(10, 6) == 0 };
        let shift =
            if is_extended { word.bits(10, 3) } else { word.bits(22, 2) << 6 | word.bits(10, 6) };
        let indexed = match (left, right) {
            (Operand::Register(base), Operand::Register(index)) if is_wide && shift < 8 => {
                Some(Address { index: Some((index, 1 << shift)), ..Address::at(base, 0) })
            }
            _ => None,
        };
        let right = if is_wide && is_whole { right } else { Operand::Opaque };
        effects.add(match to {
            Operand::Constant(_) => {
                Effect::Compare(left, if word.has(30) { right } else { Operand::Opaque })
            }
            _ if word.has(30) => Effect::Set(to, Expression::Subtract(left, right)),
            _ => Effect::Set(
                to,
                match indexed.filter(|_| !is_whole) {
                    Some(address) if is_extended => Expression::Extended(address, word.has(15)),
                    Some(address) => Expression::AddressOf(address),
                    None => Expression::Add(left, right),
                },
            ),
        });
    } else if word.matches(0x1fe0_0000, 0x1a40_0000) {
        // ccmp, ccmn
        effects.add(Effect::Compare(Operand::Opaque, Operand::Opaque));
    } else if !word.matches(0xffff_8000, 0xdac1_0000) {
        // All but those that sign or authenticate a pointer, which keep its address.
        forget(effects, word.operand(0));
    }
}

fn load_or_store(program: &Program, word: Word, address: u64, effects: &mut Effects) {
    // ldr of a constant among the code, as in a linker's veneer.
    if word.matches(0xff00_0000, 0x5800_0000) {
        let literal = program.word(address.wrapping_add_signed(4 * word.signed(5, 19)));
        let value = literal.map_or(Operand::Opaque, |value| Operand::Constant(value as i64));
        return effects.copy(word.operand(0), value);
    }
    // A load with an index register, as from a table.
    let (size, kind) = (word.bits(30, 2), word.bits(22, 2));
    if word.matches(0x3f20_0c00, 0x3820_0800) && kind != 0 && (size, kind) != (3, 2) {
        let index = (word.operand(16) != Operand::Constant(0))
            .then(|| (word.register(16), 1 << (size * word.bits(12, 1))));
        let element = Address { index, ..Address::at(word.register(5), 0) };
        // The other forms extend a 32-bit index.
        let value = match size == 3 && word.has(13) {
            true => Expression::Word(Operand::Memory(element)),
            false => Expression::Entry(element, Entries::new(1 << size, kind >= 2)),
        };
        return effects.add(Effect::Set(word.operand(0), value));
    }
    let (base, is_vector) = (word.register(5), word.has(26));
    let mut transfer = |low: u32, is_load: bool, is_word: bool, offset: Option<i64>| {
        let place =
            offset.map_or(Operand::Opaque, |offset| Operand::Memory(Address::at(base, offset)));
        match (is_vector, is_load) {
            (false, true) => {
                effects.copy(word.operand(low), if is_word { place } else { Operand::Opaque })
            }
            (false, false) if is_word => effects.copy(place, word.operand(low)),
            _ => {}
        }
    };
    let mut written_back = None;
    match word.bits(27, 3) {
        // Pairs: without an index, indexed after, with an offset, or indexed before.
        0b101 => {
            let is_tagged = !is_vector && size == 1 && !word.has(22);
            let scale = if is_vector {
                2 + size
            } else if is_tagged {
                4
            } else {
                2 + size / 2
            };
            let offset = word.signed(15, 7) << scale;
            let first = if word.bits(23, 2) == 1 { 0 } else { offset };
            transfer(0, word.has(22), size == 2, Some(first));
            transfer(10, word.has(22), size == 2, Some(first + 8));
            written_back = word.has(23).then_some(offset);
        }
        // prfm
        0b111
            if size == 3
                && word.bits(22, 2) == 2
                && (word.has(24) || word.bits(10, 2) == 2 || !word.has(21)) => {}
        0b111 if word.has(24) => {
            transfer(
                0,
                word.bits(22, 2) != 0,
                size == 3,
                Some(i64::from(word.bits(10, 12)) << size),
            );
        }
        0b111 if !word.has(21) => {
            let offset = word.signed(12, 9);
            let first = if word.bits(10, 2) == 1 { 0 } else { offset };
            transfer(0, word.bits(22, 2) != 0, size == 3, Some(first));
            written_back = word.has(10).then_some(offset);
        }
        // With an index register; atomic operations, which all load.
        0b111 => transfer(0, word.bits(22, 2) != 0 || word.bits(10, 2) != 2, false, None),
        // The tags of memory, which a prologue may set as it moves the stack pointer.
        0b011 if word.matches(0xff20_0000, 0xd920_0000) => {
            transfer(0, word.has(22) && word.bits(10, 2) == 0, false, None);
            written_back = word.has(10).then_some(16 * word.signed(12, 9));
        }
        // Literals; stores that release, and loads that acquire, with an offset.
        0b011 if !word.has(24) => transfer(0, size != 3, false, None),
        0b011 => transfer(0, word.bits(22, 2) != 0 && !word.has(21), false, None),
        // Vector structures.
        _ if is_vector && word.has(23) => forget(effects, Operand::Register(base)),
        // Exclusive and ordered access, and compare-and-swap.
        _ => {
            let (is_load, is_ordered, is_pair) = (word.has(22), word.has(23), word.has(21));
            let swaps = is_pair && (is_ordered || size < 2);
            if is_load && !swaps {
                transfer(0, true, false, None);
                transfer(10, is_pair, false, None);
            }
            transfer(16, swaps || !(is_load || is_ordered), false, None);
            if swaps && !is_ordered {
                effects.add(Effect::Forget(2 << word.bits(16, 5) & !(1 << SP.0)));
            }
        }
    }
    if let Some(offset) = written_back {
        effects.offset(base, base, offset);
    }
}

/// System, floating-point and vector instructions, of which few write a general register.
fn from_other_units(program: &Program, word: Word, effects: &mut Effects) {
    let is_from_float =
        word.matches(0x5f20_fc00, 0x1e20_0000) || word.matches(0x5f20_0000, 0x1e00_0000);
    if word.matches(0xffa0_f800, 0x0420_5000) {
        // addvl, addpl
        let unit = program.vector_bytes() / if word.has(22) { 8 } else { 1 };
        effects.offset(word.register(0), word.register(16), word.signed(5, 6) * unit);
    } else if word.matches(0xffe0_0000, 0xd520_0000) // mrs
        || (is_from_float && !matches!(word.bits(16, 3), 2 | 3 | 7))
        || word.matches(0xbfe0_ec00, 0x0e00_2c00) // smov, umov
        || word.matches(0xff20_e000, 0x0420_e000) // cnt, inc and dec, by vector length
        || word.matches(0xffa0_f800, 0x04a0_5000) // rdvl
        || word.matches(0xff38_c000, 0x2520_8000)
    // cntp
    {
        forget(effects, word.operand(0));
    }
}
