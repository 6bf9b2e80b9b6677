//! A PE module's export table, which tells where the system enters user code.

use core::cmp::Ordering;

use super::field;
use crate::Memory;

const MAX_NAME_BYTES: usize = 48;

pub(super) struct Exports<'a> {
    memory: &'a dyn Memory,
    base: u64,
    directory: [u8; 40],
}

impl<'a> Exports<'a> {
    pub(super) fn read(memory: &'a dyn Memory, base: u64, address: u64) -> Option<Self> {
        Some(Self { memory, base, directory: memory.array(address)? })
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        self.text(self.pointer(12), &mut [0; MAX_NAME_BYTES]).eq_ignore_ascii_case(name.as_bytes())
    }

    pub(super) fn find(&self, name: &str) -> Option<u64> {
        let [functions, names, ordinals] = [28, 32, 36].map(|offset| self.pointer(offset));
        let address_in = |table: u64, index: u64| -> Option<u64> {
            Some(self.base + u64::from(self.memory.u32(table + 4 * index)?))
        };
        let (mut low, mut high) = (0, field::<4>(&self.directory, 24));
        while low < high {
            let middle = low.midpoint(high);
            let mut buffer = [0; MAX_NAME_BYTES];
            match self.text(address_in(names, middle)?, &mut buffer).cmp(name.as_bytes()) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => {
                    return address_in(functions, self.memory.u16(ordinals + 2 * middle)?.into());
                }
            }
        }
        None
    }

    fn pointer(&self, offset: usize) -> u64 {
        self.base + field::<4>(&self.directory, offset)
    }

    fn text<'b>(&self, address: u64, buffer: &'b mut [u8]) -> &'b [u8] {
        let length = self.memory.read(address, buffer).min(buffer.len());
        buffer[..length].split(|&byte| byte == 0).next().unwrap_or_default()
    }
}
