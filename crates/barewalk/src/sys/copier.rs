//! Reads of this process's own memory that fail instead of faulting, even while it is being unmapped.
//!
//! The system makes each copy. The walker's reads are many and small, so whole blocks are kept.

use std::cell::{Cell, RefCell};

use barewalk_unwind::Memory;

use super::platform::CopyChannel;

pub(super) const BLOCK_BYTES: usize = 256;
const BLOCKS: usize = 8;

pub(crate) struct Copier {
    channel: CopyChannel,
    /// Each block's address. Block 0, which fills it at first, is never asked for.
    addresses: [Cell<usize>; BLOCKS],
    blocks: RefCell<[[u8; BLOCK_BYTES]; BLOCKS]>,
    next: Cell<usize>,
}

impl Copier {
    pub(crate) fn new() -> Self {
        let (channel, addresses, next) = Default::default();
        Self { channel, addresses, blocks: RefCell::new([[0; _]; _]), next }
    }

    /// Whether a copy has failed for another reason than its address.
    pub(crate) fn was_refused(&self) -> bool {
        self.channel.was_refused()
    }

    fn read_within_block(&self, address: usize, into: &mut [u8]) -> Option<()> {
        let start = Some(address - address % BLOCK_BYTES).filter(|&start| start != 0)?;
        let mut blocks = self.blocks.try_borrow_mut().ok()?;
        let index = self.addresses.iter().position(|own| own.get() == start).or_else(|| {
            let index = self.next.replace(self.next.get() + 1) % BLOCKS;
            let is_copied = self.channel.copy(start, &mut blocks[index]);
            self.addresses[index].set(if is_copied { start } else { 0 });
            is_copied.then_some(index)
        })?;
        into.copy_from_slice(blocks.get(index)?.get(address - start..)?.get(..into.len())?);
        Some(())
    }
}

impl Memory for Copier {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        read_in_blocks(address, into, BLOCK_BYTES, |at, part| {
            self.read_within_block(at, part).is_some()
        })
    }
}

/// Cuts a read at each multiple of `block_bytes`, and returns how many leading bytes were read.
pub(crate) fn read_in_blocks(
    address: u64,
    into: &mut [u8],
    block_bytes: usize,
    read: impl Fn(usize, &mut [u8]) -> bool,
) -> usize {
    let Ok(start) = usize::try_from(address) else { return 0 };
    let mut count = 0;
    while let Some(rest @ [_, ..]) = into.get_mut(count..) {
        let address = start.wrapping_add(count);
        let length = rest.len().min(block_bytes - address % block_bytes);
        if !read(address, &mut rest[..length]) {
            break;
        }
        count += length;
    }
    count
}
