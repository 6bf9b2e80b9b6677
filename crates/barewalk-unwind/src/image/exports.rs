//! A PE module's export table.

use core::{cmp::Ordering, ops::Range};

use super::field;
use crate::Memory;

/// Longer names are compared piece by piece.
const PIECE_BYTES: usize = 48;

/// What a PE module exports.
pub struct Exports<'a> {
    memory: &'a dyn Memory,
    base: u64,
    addresses: Range<u64>,
    directory: [u8; 40],
}

/// One entry of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Export {
    /// The function or variable at this address.
    Own(u64),
    /// Another module has it. At this address stands `LIBRARY.name` or `LIBRARY.#ordinal`.
    Forwarded(u64),
}

impl<'a> Exports<'a> {
    pub(super) fn read(memory: &'a dyn Memory, base: u64, addresses: Range<u64>) -> Option<Self> {
        Some(Self { memory, base, directory: memory.array(addresses.start)?, addresses })
    }

    /// The name that the module was linked with.
    pub fn module_name<'b>(&self, buffer: &'b mut [u8]) -> &'b [u8] {
        let length = self.memory.read(self.pointer(12), buffer).min(buffer.len());
        buffer[..length].split(|&byte| byte == 0).next().unwrap_or_default()
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        self.module_name(&mut [0; PIECE_BYTES]).eq_ignore_ascii_case(name.as_bytes())
    }

    /// The export with this name.
    pub fn by_name(&self, name: &[u8]) -> Option<Export> {
        let (mut low, mut high) = (0, field::<4>(&self.directory, 24));
        while low < high {
            let middle = low.midpoint(high);
            match self.compare(self.address_in(32, middle)?, name) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => {
                    return self.at(self.memory.u16(self.pointer(36) + 2 * middle)?.into());
                }
            }
        }
        None
    }

    /// The export with this number.
    pub fn by_ordinal(&self, ordinal: u16) -> Option<Export> {
        self.at(u64::from(ordinal).checked_sub(field::<4>(&self.directory, 16))?)
    }

    fn at(&self, index: u64) -> Option<Export> {
        let is_listed = index < field::<4>(&self.directory, 20);
        let address = self.address_in(28, index).filter(|&at| is_listed && at != self.base)?;
        Some(if self.addresses.contains(&address) {
            Export::Forwarded(address)
        } else {
            Export::Own(address)
        })
    }

    fn pointer(&self, offset: usize) -> u64 {
        self.base + field::<4>(&self.directory, offset)
    }

    fn address_in(&self, table: usize, index: u64) -> Option<u64> {
        Some(self.base + u64::from(self.memory.u32(self.pointer(table) + 4 * index)?))
    }

    /// Orders the C string at `address` against `name`.
    fn compare(&self, address: u64, name: &[u8]) -> Ordering {
        let mut piece = [0; PIECE_BYTES];
        for (index, wanted) in name.iter().chain([&0]).enumerate() {
            if index % PIECE_BYTES == 0 {
                piece.fill(0);
                self.memory.read(address + index as u64, &mut piece);
            }
            if piece[index % PIECE_BYTES] != *wanted {
                return piece[index % PIECE_BYTES].cmp(wanted);
            }
        }
        Ordering::Equal
    }
}
