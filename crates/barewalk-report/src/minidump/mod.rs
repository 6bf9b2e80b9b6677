//! Writes a standard minidump, in one pass and without a heap.
//!
//! Besides the threads' stacks it holds the code, headers and tables that the walk read, so the
//! same frames can be found again with no binary at hand.

mod footprint;
mod out;
mod streams;

use alloc::vec::Vec;
use core::ops::{Range, RangeInclusive};

use barewalk_unwind::Memory;
pub use footprint::Footprint;
use out::Out;
pub use streams::SUMMARY;

use crate::{Report, Thread};

const SIGNATURE: u32 = u32::from_le_bytes(*b"MDMP");
const VERSION: u32 = 0xa793;
const HEADER_BYTES: u32 = 32;
const DIRECTORY_ENTRY_BYTES: u32 = 12;
const PAGE_BYTES: u64 = 4096;
/// A leaf function may keep its locals this far below the stack pointer.
const RED_ZONE_BYTES: u64 = 128;
/// Kept beyond the outermost frame, for its locals and arguments.
const STACK_MARGIN_BYTES: u64 = 1024;
/// Frames further than this from the stack pointer are on another stack.
const MAX_STACK_BYTES: u64 = 64 << 20;
/// Memory beyond this is left out, since positions in the file have 32 bits.
const MAX_MEMORY_BYTES: u64 = 1 << 30;

/// The parts of the file, in order. Those that others point to come before the streams.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Contexts,
    Names,
    ModuleRecords,
    Memory,
    Stream(u32),
}

/// A minidump whose contents are chosen, ready to be written.
pub struct Plan<'a, 'r> {
    report: &'a Report<'r>,
    memory: &'a dyn Memory,
    footprint: Footprint<'a>,
    /// Spans the frames outside every module, which saves comparing each stack with each frame.
    generated_code: RangeInclusive<u64>,
}

impl<'a, 'r> Plan<'a, 'r> {
    /// Adds each thread's stack to what the walks read. The threads must stay stopped until the
    /// dump is written.
    pub fn new(
        report: &'a Report<'r>,
        memory: &'a dyn Memory,
        mut footprint: Footprint<'a>,
    ) -> Self {
        for thread in report.threads.iter() {
            let Some(registers) = thread.registers else { continue };
            let code = registers.pc().saturating_sub(128)..registers.pc().saturating_add(128);
            for range in [Some(code), stack(thread)].into_iter().flatten() {
                readable_parts(memory, range).for_each(|part| footprint.add(part));
            }
        }
        let frames = report.threads.iter().flat_map(|thread| thread.frames.iter());
        let outside = frames.map(|frame| frame.pc).filter(|&pc| report.module_at(pc).is_none());
        let (low, high) =
            outside.fold((u64::MAX, 0), |(low, high), pc| (low.min(pc), high.max(pc)));
        Self { report, memory, footprint, generated_code: low..=high }
    }

    /// Gives `sink` the file's bytes, in order.
    pub fn write(&self, sink: &mut dyn FnMut(&[u8])) {
        let out = &mut Out::new(Some(sink));
        let time = self.report.process.unix_seconds.unwrap_or(0) as u32;
        out.u32s(&[SIGNATURE, VERSION, self.streams().count() as u32, HEADER_BYTES, 0, time, 0, 0]);
        let mut places = streams::Places::default();
        let mut position = HEADER_BYTES + self.streams().count() as u32 * DIRECTORY_ENTRY_BYTES;
        for part in self.parts() {
            let bytes = Out::measure(|out| self.part(part, &places, out));
            match part {
                Part::Contexts => places.contexts = position,
                Part::Names => places.names = position,
                Part::ModuleRecords => places.module_records = position,
                Part::Memory => places.memory = position,
                Part::Stream(kind) => out.u32s(&[kind, bytes, position]),
            }
            position = (position + bytes).next_multiple_of(4);
        }
        for part in self.parts() {
            self.part(part, &places, out);
            out.align();
        }
    }

    /// The file's bytes.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut file = Vec::new();
        self.write(&mut |bytes| file.extend_from_slice(bytes));
        file
    }

    fn parts(&self) -> impl Iterator<Item = Part> {
        let pointed_to = [Part::Contexts, Part::Names, Part::ModuleRecords, Part::Memory];
        pointed_to.into_iter().chain(self.streams().map(Part::Stream))
    }

    /// Each range of memory, and its position among the others.
    fn ranges(&self) -> impl Iterator<Item = (&Range<u64>, u32)> {
        self.footprint.ranges().iter().scan(0, |total, range| {
            let position = *total as u32;
            *total += range.end - range.start;
            (*total <= MAX_MEMORY_BYTES).then_some((range, position))
        })
    }
}

fn stack(thread: &Thread<'_>) -> Option<Range<u64>> {
    let sp = thread.registers?.sp()?;
    let frames = thread.frames.iter().filter_map(|frame| frame.frame);
    let outermost = frames.filter(|frame| frame.wrapping_sub(sp) < MAX_STACK_BYTES).max();
    Some(
        sp.saturating_sub(RED_ZONE_BYTES)
            ..outermost.unwrap_or(sp).saturating_add(STACK_MARGIN_BYTES),
    )
}

/// Page by page, since after an overflow the stack pointer is in a guard page.
fn readable_parts(memory: &dyn Memory, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let pages = (range.start - range.start % PAGE_BYTES..range.end).step_by(PAGE_BYTES as usize);
    let parts = pages
        .map(move |page| page.max(range.start)..page.saturating_add(PAGE_BYTES).min(range.end));
    parts.filter(|part| memory.read(part.start, &mut [0]) == 1)
}
