use barewalk_examine::modules::MapsEntry;
use barewalk_unwind::Arch;

use super::{Stream, Streams, address, threads};
use crate::{
    bytes::Fields,
    snapshot::{Mapping, SavedMemory},
};

const DESCRIPTOR_BYTES: u64 = 16;
const MEMORY_INFO_BYTES: u64 = 48;
const MEM_COMMIT: u32 = 0x1000;
/// `PAGE_EXECUTE` and its three variants.
const ANY_EXECUTE: u32 = 0xf0;
/// `PAGE_NOACCESS` and `PAGE_GUARD`.
const UNREADABLE: u32 = 0x101;

pub(super) fn saved<'a>(streams: &Streams<'a>, arch: Arch) -> Vec<SavedMemory<'a>> {
    let region = |descriptor: &[u8], bytes: &'a [u8]| {
        Some(SavedMemory { start: address(descriptor, 0, arch)?, bytes: bytes.into() })
    };
    let stacks = threads::records(streams).map(|thread| thread.rest(24));
    let listed = stacks.chain(streams.list(Stream::Memory, DESCRIPTOR_BYTES));
    let listed = listed.filter_map(|descriptor| region(descriptor, streams.located(descriptor, 8)));

    // A full dump's regions follow one another from one offset.
    let full = streams.get(Stream::Memory64);
    let [count, mut at] = [0, 8].map(|at| full.u64_at(at).unwrap_or(0));
    let descriptors = full.up_to(16, count.saturating_mul(DESCRIPTOR_BYTES));
    let full = descriptors.chunks_exact(DESCRIPTOR_BYTES as usize).filter_map(|descriptor| {
        let length = descriptor.u64_at(8)?;
        let bytes = streams.bytes(at, length);
        at = at.saturating_add(length);
        region(descriptor, bytes)
    });
    listed.chain(full).collect()
}

/// Empty unless the whole list is there: what it leaves out counts as not executable.
pub(super) fn mappings(streams: &Streams<'_>, arch: Arch) -> Vec<Mapping> {
    windows_mappings(streams.get(Stream::MemoryInfo), arch).unwrap_or_else(|| {
        let text = if streams.is_truncated.get() { &[] } else { streams.get(Stream::LinuxMaps) };
        MapsEntry::all_in(text).map(|entry| Mapping::from(&entry)).collect()
    })
}

fn windows_mappings(list: &[u8], arch: Arch) -> Option<Vec<Mapping>> {
    let record_bytes = list.size_at(4).filter(|&bytes| bytes >= MEMORY_INFO_BYTES)?;
    let records = list.exactly(list.size_at(0)?, list.u64_at(8)?.checked_mul(record_bytes)?)?;
    let mapping = |record: &[u8]| {
        let start = address(record, 0, arch)?;
        Some(Mapping {
            addresses: start..start.saturating_add(record.u64_at(24)?),
            readable: record.u32_at(32)? == MEM_COMMIT && record.u32_at(36)? & UNREADABLE == 0,
            executable: record.u32_at(32)? == MEM_COMMIT && record.u32_at(36)? & ANY_EXECUTE != 0,
        })
    };
    records.chunks_exact(record_bytes as usize).map(mapping).collect()
}
