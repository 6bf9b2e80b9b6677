//! Finds the modules that the loader does not know of among the mapped files.
//!
//! A file may also be mapped as data, and a module may lie inside a larger file. So a mapping is a
//! module's start only if its headers put code just where that code is mapped.

use barewalk_unwind::{Image, Memory};

use super::MapsEntry;

/// More than lie between a module's header and its first code.
const MAX_STARTS: usize = 8;

/// The latest mappings of one file.
#[derive(Default)]
pub(super) struct Starts {
    path_hash: u64,
    /// Each one's address and file offset, the latest first.
    starts: [Option<(u64, u64)>; MAX_STARTS],
}

impl Starts {
    /// Takes the next mapping of a file, and gives the base of the module whose code that is.
    pub(super) fn base_for(&mut self, memory: &dyn Memory, entry: &MapsEntry<'_>) -> Option<u64> {
        let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let path_hash = entry.path.iter().fold(0, mix);
        if path_hash != self.path_hash {
            *self = Self { path_hash, ..Self::default() };
        }
        self.starts.copy_within(..MAX_STARTS - 1, 1);
        self.starts[0] = Some((entry.addresses.start, entry.file_offset));
        // A file without code is never read, since that could mean waiting for a disk or a network.
        if !entry.is_code() && !entry.permissions.is_empty() {
            return None;
        }
        let mut base = None;
        for &(start, offset) in self.starts.iter().flatten() {
            let within = entry.file_offset.wrapping_sub(offset);
            match Image::at(memory, start) {
                Some(image) if image.has_code_at(memory, &entry.addresses, within) => {
                    base = Some(start);
                    break;
                }
                // A core may lack the headers.
                None if offset == 0 && super::may_be_header(memory, start) => base = Some(start),
                _ => {}
            }
        }
        base.inspect(|_| self.starts = Default::default())
    }
}
