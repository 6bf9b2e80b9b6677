//! The memory that an x86 instruction touches, and the ways in which it can fault.

use super::{
    BP, SP,
    maps::{self, Action, Form, Place},
    modrm::{ModRm, Rm},
    opcode::{Map, Opcode, Selector},
    reader::Reader,
};
use crate::{
    Arch, Register,
    flow::{Access, Details},
    instruction::{Address, Operand},
};

const SI: Register = Register(6);
const DI: Register = Register(7);
const EVEX: u8 = 0x62;

pub(crate) fn details(arch: Arch, bytes: &[u8], address: u64) -> Option<Details> {
    let mut reader = Reader::new(bytes);
    let opcode = Opcode::read(arch, &mut reader)?;
    let modrm = ModRm::read(&opcode, &mut reader)?;
    let form = maps::form(&opcode, &modrm)?;
    let immediate = reader.signed(form.immediate_bytes)?;
    let end = address.wrapping_add(reader.taken().into());
    let (map, byte, word) = (opcode.map, opcode.byte, arch.word_bytes() as u8);
    let general_bytes = if form.is_on_bytes { 1 } else { opcode.operand_bytes() };
    let is_flat = !opcode.is_thread_relative && !opcode.overrides_address_size;
    let access =
        |address, is_write, bytes| Some(Access { address, is_exact: is_flat, is_write, bytes });
    let at = |base, offset: i64, is_write| access(Address::at(base, offset), is_write, word);

    let named = match (modrm.rm, map, byte) {
        (_, Map::OneByte, 0xa0..=0xa3) => Some(Address::absolute(arch.wrap(immediate as u64))),
        // Prefetches never fault.
        (_, Map::TwoByte, 0x0d | 0x18..=0x1f) => None,
        _ if form.action == Action::Lea => None,
        (Rm::Memory(address), ..) => Some(address),
        (Rm::Relative(distance), ..) => Some(Address::absolute(end.wrapping_add_signed(distance))),
        _ => None,
    };
    let explicit = named.map(|address| {
        let stored = stored_bytes(&opcode, &modrm, form, general_bytes);
        // EVEX scales a short displacement, and gathers and scatters have a vector for an index.
        let is_scaled = bytes.first() == Some(&EVEX) && map != Map::OneByte && modrm.byte >> 6 == 1;
        let is_gather = map == Map::Vector(2) && matches!(byte, 0x90..=0x93 | 0xa0..=0xa3);
        Access {
            address,
            is_exact: is_flat && !is_scaled && !is_gather,
            is_write: stored.is_some(),
            bytes: stored.unwrap_or(u8::MAX),
        }
    });
    let accesses = match (form.action, map, byte) {
        (Action::Push | Action::Call | Action::PushAll | Action::Enter, ..) => {
            [explicit, at(SP, -i64::from(word), true)]
        }
        (Action::Pop | Action::PopAll | Action::Return, ..) => [at(SP, 0, false), explicit],
        (Action::Leave, ..) => [at(BP, 0, false), None],
        // movs, cmps; stos; lods; scas
        (_, Map::OneByte, 0xa4..=0xa7) => [at(SI, 0, false), at(DI, 0, byte < 0xa6)],
        (_, Map::OneByte, 0xaa | 0xab) => [at(DI, 0, true), None],
        (_, Map::OneByte, 0xac | 0xad) => [at(SI, 0, false), None],
        (_, Map::OneByte, 0xae | 0xaf) => [at(DI, 0, false), None],
        _ => [explicit, None],
    };
    let divides = map == Map::OneByte && matches!(byte, 0xf6 | 0xf7) && modrm.reg() >= 6;
    Some(Details {
        accesses,
        is_vector: map != Map::OneByte,
        divisor: divides.then(|| divisor(&opcode, &modrm, named.filter(|_| is_flat))),
        // int3; ud2, ud1
        is_trap: matches!((map, byte), (Map::OneByte, 0xcc) | (Map::TwoByte, 0x0b | 0xb9)),
        // Port I/O, hlt, cli, sti; system registers
        is_privileged: matches!(
            (map, byte),
            (Map::OneByte, 0x6c..=0x6f | 0xe4..=0xe7 | 0xec..=0xef | 0xf4 | 0xfa | 0xfb) | (Map::TwoByte, 0x06..=0x09 | 0x20..=0x23 | 0x30 | 0x32)
        ),
    })
}

fn divisor(opcode: &Opcode, modrm: &ModRm, memory: Option<Address>) -> (Operand, u64) {
    let bytes = if opcode.byte == 0xf6 { 1 } else { opcode.operand_bytes() };
    match modrm.rm {
        // ah, ch, dh and bh
        Rm::Register(number @ 4..8) if bytes == 1 && opcode.rex == 0 => {
            (Operand::Register(Register(number - 4)), 0xff00)
        }
        Rm::Register(number) => (Operand::Register(Register(number)), u64::MAX >> (64 - 8 * bytes)),
        _ => (memory.map_or(Operand::Opaque, Operand::Memory), u64::MAX >> (64 - 8 * bytes)),
    }
}

/// The most that the instruction writes to its memory operand, if it writes at all.
fn stored_bytes(opcode: &Opcode, modrm: &ModRm, form: Form, general_bytes: u8) -> Option<u8> {
    use Map::{OneByte, ThreeByte3a, ThreeByte38, TwoByte, Vector};
    let (reg, selector) = (modrm.reg(), opcode.selector);
    let widest = if opcode.map == TwoByte { 16 } else { 64 };
    Some(match (opcode.map, opcode.byte) {
        (OneByte, 0xa2 | 0xa3) => general_bytes,
        // x87's environment, and its numbers
        (OneByte, 0xd9 | 0xdd) if reg == 6 => u8::MAX,
        (OneByte, 0xd9) if matches!(reg, 2 | 3 | 7) => 4,
        (OneByte, 0xdb | 0xdd | 0xdf) if matches!(reg, 1..=3 | 6 | 7) => 10,
        (TwoByte | Vector(1 | 5), 0x11) if matches!(selector, Selector::Pf2 | Selector::Pf3) => 8,
        (TwoByte | Vector(1 | 5), 0x7e) if selector != Selector::Pf3 => 8,
        (TwoByte | Vector(1), 0x13 | 0x17 | 0xd6) | (TwoByte, 0xc3) | (Vector(1), 0x91) => 8,
        (TwoByte | Vector(1), 0x11 | 0x29 | 0x2b | 0x7f | 0xe7) => widest,
        // Saves of state, and cmpxchg16b
        (TwoByte | Vector(1), 0xae)
            if matches!(reg, 0 | 3 | 4) || reg == 6 && selector == Selector::Plain =>
        {
            u8::MAX
        }
        (TwoByte, 0xc7) if matches!(reg, 1 | 4 | 5) => u8::MAX,
        (TwoByte, 0xc7) => return None,
        (ThreeByte38, 0xf1) if selector != Selector::Pf2 => 8,
        (ThreeByte3a | Vector(3), 0x14..=0x17) => 8,
        (Vector(3), 0x19 | 0x1b | 0x1d | 0x39 | 0x3b)
        | (Vector(2), 0x2e | 0x2f | 0x63 | 0x8a | 0x8b | 0x8e | 0xa0..=0xa3) => widest,
        (Vector(2), 0x10..=0x15 | 0x20..=0x25 | 0x30..=0x35) if selector == Selector::Pf3 => widest,
        _ if form.action == Action::Pop => opcode.arch.word_bytes() as u8,
        _ if matches!(
            form.action,
            Action::Compare | Action::Push | Action::Call | Action::Jump
        ) =>
        {
            return None;
        }
        _ if form.first == Place::Rm => general_bytes,
        _ => return None,
    })
}
