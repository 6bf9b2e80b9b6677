//! The symbols that a loaded ELF module exports.

use barewalk_unwind::{Image, Memory};

const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
/// Ends a damaged chain.
const MAX_CHAIN: usize = 4096;
const MAX_NAME_BYTES: usize = 64;

/// The address of what `image` defines as `name`, in any version.
pub fn dynamic_symbol(memory: &dyn Memory, image: &Image, name: &str) -> Option<u64> {
    let table = |tag| image.dynamic_address(memory, tag);
    let (symbols, strings, word) =
        (table(DT_SYMTAB)?, table(DT_STRTAB)?, image.arch().word_bytes());
    let at = |table: u64, index: u32| memory.u32(table.wrapping_add(4 * u64::from(index)));
    let definition = |index: u32| {
        let (entry_bytes, value_at, section_at) = if word == 4 { (16, 4, 14) } else { (24, 8, 6) };
        let entry = symbols.wrapping_add(entry_bytes * u64::from(index));
        let mut own = [0xff; MAX_NAME_BYTES];
        let own = own.get_mut(..=name.len())?;
        memory.read(strings.wrapping_add(memory.u32(entry)?.into()), own);
        let is_it = own.split_last() == Some((&0, name.as_bytes()))
            && memory.u16(entry.wrapping_add(section_at))? != 0;
        is_it.then_some(memory.word(word, entry.wrapping_add(value_at))?.wrapping_add(image.bias()))
    };
    let Some(hashes) = table(DT_GNU_HASH) else {
        let hashes = table(DT_HASH)?;
        let count = at(hashes, 0)?;
        let first = at(hashes, system_v_hash(name).checked_rem(count)?.checked_add(2)?);
        let next = |&index: &u32| at(hashes, count.checked_add(2)?.checked_add(index)?);
        return core::iter::successors(first, next)
            .take_while(|&index| index != 0)
            .take(MAX_CHAIN)
            .find_map(definition);
    };
    let (count, skipped, filter_words) = (at(hashes, 0)?, at(hashes, 1)?, at(hashes, 2)?);
    let buckets = hashes.wrapping_add(16 + word * u64::from(filter_words));
    let hash =
        name.bytes().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
    let first = at(buckets, hash.checked_rem(count)?).filter(|&index| index != 0);
    // The lowest bit marks the end of a chain.
    let next = |&index: &u32| {
        let is_last = at(buckets, count.checked_add(index.checked_sub(skipped)?)?)? & 1 == 1;
        index.checked_add(1).filter(|_| !is_last)
    };
    core::iter::successors(first, next).take(MAX_CHAIN).find_map(definition)
}

fn system_v_hash(name: &str) -> u32 {
    name.bytes().fold(0, |hash: u32, byte| {
        let sum = (hash << 4).wrapping_add(byte.into());
        (sum ^ (sum >> 24 & 0xf0)) & 0x0fff_ffff
    })
}
