//! An instruction up to its opcode: legacy prefixes, REX, VEX, EVEX, XOP and escapes.

use super::reader::Reader;
use crate::Arch;

pub(super) const REX_B: u8 = 1;
pub(super) const REX_X: u8 = 2;
pub(super) const REX_R: u8 = 4;
const REX_W: u8 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Map {
    OneByte,
    /// After `0f`.
    TwoByte,
    /// After `0f 38`.
    ThreeByte38,
    /// After `0f 3a`.
    ThreeByte3a,
    /// The map of this number, which a VEX, EVEX or XOP prefix names.
    Vector(u8),
}

/// The "mandatory prefix", which chooses among instructions with one opcode. In VEX's order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Selector {
    Plain,
    P66,
    Pf3,
    Pf2,
}

pub(super) struct Opcode {
    pub(super) arch: Arch,
    pub(super) map: Map,
    pub(super) byte: u8,
    pub(super) selector: Selector,
    /// The REX prefix, or those of its bits that a vector prefix holds.
    pub(super) rex: u8,
    /// The register that a vector prefix names.
    pub(super) vvvv: u8,
    pub(super) overrides_operand_size: bool,
    pub(super) overrides_address_size: bool,
    /// Whether addresses are relative to fs or gs.
    pub(super) is_thread_relative: bool,
    pub(super) is_locked: bool,
}

impl Opcode {
    pub(super) fn read(arch: Arch, reader: &mut Reader) -> Option<Self> {
        let mut opcode = Self {
            arch,
            map: Map::OneByte,
            byte: 0,
            selector: Selector::Plain,
            rex: 0,
            vvvv: 0,
            overrides_operand_size: false,
            overrides_address_size: false,
            is_thread_relative: false,
            is_locked: false,
        };
        let first = opcode.read_prefixes(reader)?;
        // Vector prefixes reuse the opcodes of pop, bound, les and lds, with operands that those
        // cannot have.
        let is_vector = match first {
            0x8f => reader.peek()? & 0x1f >= 8,
            0x62 | 0xc4 | 0xc5 => opcode.is_64_bit() || reader.peek()? >= 0xc0,
            _ => false,
        };
        (opcode.map, opcode.byte) = match first {
            _ if is_vector => (opcode.read_vector_prefix(first, reader)?, reader.byte()?),
            0x0f => match reader.byte()? {
                0x38 => (Map::ThreeByte38, reader.byte()?),
                0x3a => (Map::ThreeByte3a, reader.byte()?),
                second => (Map::TwoByte, second),
            },
            _ => (Map::OneByte, first),
        };
        Some(opcode)
    }

    /// Returns the byte after them.
    fn read_prefixes(&mut self, reader: &mut Reader) -> Option<u8> {
        loop {
            let byte = reader.byte()?;
            match byte {
                0x40..=0x4f if self.is_64_bit() => {
                    self.rex = byte;
                    continue;
                }
                // 64-bit mode ignores es, cs, ss and ds.
                0x26 | 0x2e | 0x36 | 0x3e => self.is_thread_relative &= self.is_64_bit(),
                0x64 | 0x65 => self.is_thread_relative = true,
                0x66 => {
                    self.overrides_operand_size = true;
                    if self.selector == Selector::Plain {
                        self.selector = Selector::P66;
                    }
                }
                0x67 => self.overrides_address_size = true,
                0xf0 => self.is_locked = true,
                0xf2 => self.selector = Selector::Pf2,
                0xf3 => self.selector = Selector::Pf3,
                _ => return Some(byte),
            }
            // REX counts only as the last prefix.
            self.rex = 0;
        }
    }

    fn read_vector_prefix(&mut self, first: u8, reader: &mut Reader) -> Option<Map> {
        if self.rex != 0 || self.selector != Selector::Plain {
            return None;
        }
        // The long forms go on with `RXBmmmmm Wvvvv.pp`, where R, X, B and vvvv are inverted.
        let (second, third) = match (first, reader.byte()?) {
            (0xc5, both) => (both & 0x80 | 0x61, both & 0x7f),
            (_, second) => (second, reader.byte()?),
        };
        let map = match (first, second & 0x1f, second & 0xf) {
            (0xc4 | 0xc5, map @ 1..=3, _) | (0x8f, map @ 8..=10, _) => map,
            (0x62, _, map @ (1..=3 | 5 | 6)) if third & 4 != 0 => reader.byte().and(Some(map))?,
            _ => return None,
        };
        self.selector =
            [Selector::Plain, Selector::P66, Selector::Pf3, Selector::Pf2][usize::from(third & 3)];
        self.vvvv = !third >> 3 & if self.is_64_bit() { 15 } else { 7 };
        self.rex = if self.is_64_bit() { !second >> 5 } else { 0 };
        Some(Map::Vector(map))
    }

    pub(super) fn is_64_bit(&self) -> bool {
        self.arch != Arch::X86
    }

    pub(super) fn is_wide(&self) -> bool {
        self.rex & REX_W != 0
    }

    /// The register that the low three bits of `field` name, together with one of REX's bits.
    pub(super) fn extended(&self, field: u8, rex_bit: u8) -> u8 {
        field & 7 | u8::from(self.rex & rex_bit != 0) << 3
    }

    /// The size of operands that are not bytes.
    pub(super) fn operand_bytes(&self) -> u8 {
        match (self.is_wide(), self.overrides_operand_size) {
            (true, _) => 8,
            (false, false) => 4,
            (false, true) => 2,
        }
    }

    pub(super) fn address_bytes(&self) -> u8 {
        self.arch.word_bytes() as u8 >> u8::from(self.overrides_address_size)
    }

    /// The size of a near branch's distance. Intel's CPUs ignore `66` there in 64-bit mode.
    pub(super) fn distance_bytes(&self) -> u8 {
        if self.is_64_bit() { 4 } else { self.operand_bytes() }
    }
}
