//! Dumps of a kind that no real program here leaves, and ways to edit real ones.

use barewalk_inspect::{Inspection, Inspector};
use barewalk_report::{
    Arch, End, Os, Registers, Report, Thread,
    minidump::{Footprint, Plan},
};
use barewalk_unwind::{Memory, Register};

pub(crate) const THREAD_LIST: usize = 3;
pub(crate) const THREAD_NAMES: usize = 24;
pub(crate) const NT_PRSTATUS: u32 = 1;
pub(crate) const PC: u64 = 0x1234;

struct Unreadable;

impl Memory for Unreadable {
    fn read(&self, _address: u64, _into: &mut [u8]) -> usize {
        0
    }
}

/// A Windows process whose thread 1 has every register.
pub(crate) fn stopped(arch: Arch) -> Report<'static> {
    let mut registers = Registers::new(arch, PC);
    (0..32).for_each(|number| registers.set(Register(number), 0x8000));
    let thread = Thread { registers: Some(registers), ..Thread::new(1, vec![], End::Root) };
    Report { threads: vec![thread].into(), ..Report::new(Os::Windows, arch) }
}

/// By our own writer, and without any memory.
/// As any writer's is, without barewalk's own summary.
pub(crate) fn minidump(report: &Report<'_>) -> Vec<u8> {
    let mut dump = Plan::new(report, &Unreadable, Footprint::new(&mut [])).to_vec();
    let summary = entry(&dump, barewalk_report::minidump::SUMMARY as usize);
    dump[summary..summary + 12].fill(0);
    dump
}

pub(crate) fn read(dump: &[u8]) -> Inspection {
    Inspector::new().dump_bytes(dump).unwrap()
}

pub(crate) fn field(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize
}

/// Where a minidump's directory lists the stream of this kind.
fn entry(minidump: &[u8], kind: usize) -> usize {
    let mut entries = (0..field(minidump, 8)).map(|index| field(minidump, 12) + 12 * index);
    entries.find(|&entry| field(minidump, entry) == kind).unwrap()
}

/// Where a minidump's stream of this kind begins.
pub(crate) fn stream(minidump: &[u8], kind: usize) -> usize {
    field(minidump, entry(minidump, kind) + 8)
}

pub(crate) fn replace_stream(minidump: &mut Vec<u8>, kind: usize, contents: &[u8]) {
    let location = words(&[contents.len() as u32, minidump.len() as u32]);
    let at = entry(minidump, kind) + 4;
    minidump[at..at + 8].copy_from_slice(&location);
    minidump.extend(contents);
}

pub(crate) fn add_stream(minidump: &mut Vec<u8>, kind: u32, contents: &[u8]) {
    let (count, at) = (field(minidump, 8), field(minidump, 12));
    let entry = words(&[kind, contents.len() as u32, minidump.len() as u32]);
    minidump.extend(contents);
    let header = words(&[count as u32 + 1, minidump.len() as u32]);
    minidump[8..16].copy_from_slice(&header);
    minidump.extend_from_within(at..at + 12 * count);
    minidump.extend(entry);
}

pub(crate) fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub(crate) fn note(kind: u32, value: &[u8]) -> Vec<u8> {
    [&words(&[5, value.len() as u32, kind]), &b"CORE\0\0\0\0"[..], value].concat()
}

/// An x86 core with a segment for each list of notes, and no other.
pub(crate) fn core(lists: &[&[u8]]) -> Vec<u8> {
    let count = lists.len() as u32;
    let mut file = b"\x7fELF\x01\x01\x01\0\0\0\0\0\0\0\0\0\x04\0\x03\0".to_vec();
    file.extend(words(&[1, 0, 52, 0, 0, 52 | 32 << 16, count, 0]));
    let mut at = 52 + 32 * count;
    for list in lists {
        file.extend(words(&[4, at, 0, 0, list.len() as u32, 0, 0, 4]));
        at += list.len() as u32;
    }
    [file, lists.concat()].concat()
}
