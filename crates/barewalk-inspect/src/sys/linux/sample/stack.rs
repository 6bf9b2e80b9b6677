//! Copies a stopped thread's stack, which changes as soon as the thread runs again.

use barewalk_examine::modules::MapsEntry;
use barewalk_unwind::{Context, Memory, Registers};

use crate::{bytes::Fields, snapshot::SavedMemory, sys::linux::Tid};

const MAIN_STACK: &[u8] = b"[stack]";
/// A leaf function may keep its data below the stack pointer.
const RED_ZONE_BYTES: u64 = 128;
/// Of a mapping that is one stack, or of one that is known to be deep. What lies beyond these limits
/// is read later, from the process.
const MAX_STACK_BYTES: u64 = 64 << 20;
/// Of a stack within other memory, such as a coroutine's, whose end is unknown.
const MAX_EMBEDDED_STACK_BYTES: u64 = 256 << 10;
/// After so much in all, every stack counts as embedded.
const GENEROUS_TOTAL_BYTES: u64 = 512 << 20;
/// How far a signal's frame lies from the end of the alternate stack, with every register saved.
const MAX_SIGNAL_FRAME_BYTES: u64 = 32 << 10;
/// The most that a handler is thought to have put on its stack.
const MAX_HANDLER_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub(super) struct StackCopier<'a> {
    entries: &'a [MapsEntry<'a>],
    memory: &'a (dyn Memory + Sync),
    /// Threads whose stacks are known to be deep.
    deep: &'a [u64],
    total_bytes: u64,
}

impl<'a> StackCopier<'a> {
    pub(super) fn new(
        entries: &'a [MapsEntry<'a>],
        memory: &'a (dyn Memory + Sync),
        deep: &'a [u64],
    ) -> Self {
        Self { entries, memory, deep, total_bytes: 0 }
    }

    pub(super) fn memory(&self) -> &'a dyn Memory {
        self.memory
    }

    pub(super) fn copy(&mut self, tid: Tid, registers: &Registers) -> Vec<SavedMemory<'static>> {
        let is_deep = self.deep.contains(&(tid as u64));
        let own = registers.sp().and_then(|sp| self.copy_from(sp, is_deep));
        let outer =
            own.as_ref().and_then(|own| self.copy_from(interrupted_sp(own, registers)?, is_deep));
        own.into_iter().chain(outer).collect()
    }

    fn copy_from(&mut self, sp: u64, is_deep: bool) -> Option<SavedMemory<'static>> {
        // The main stack may have grown since the mappings were read, so `sp` may lie below it.
        let index = self.entries.partition_point(|entry| entry.addresses.end <= sp);
        let entry = self.entries.get(index)?;
        if sp < entry.addresses.start && entry.path != MAIN_STACK {
            return None;
        }
        let has_guard = self.entries[..index].last().is_some_and(MapsEntry::is_guard);
        let length = entry.addresses.end - sp;
        let is_whole_stack = (has_guard || entry.path == MAIN_STACK) && length <= MAX_STACK_BYTES;
        let length = match (is_whole_stack || is_deep) && self.total_bytes < GENEROUS_TOTAL_BYTES {
            true => length.min(MAX_STACK_BYTES),
            false => length.min(MAX_EMBEDDED_STACK_BYTES),
        };
        let start = sp.saturating_sub(RED_ZONE_BYTES).max(entry.addresses.start.min(sp));
        let mut bytes = vec![0; (sp - start + length) as usize];
        let copied = self.memory.read(start, &mut bytes);
        bytes.truncate(copied);
        self.total_bytes += length;
        Some(SavedMemory { start, bytes: bytes.into() })
    }
}

/// A thread on its alternate signal stack has most of its frames elsewhere. The kernel left a
/// `ucontext_t` there that describes the very stack it lies on. A false find costs only a copy.
fn interrupted_sp(stack: &SavedMemory<'_>, registers: &Registers) -> Option<u64> {
    let (arch, sp) = (registers.arch(), registers.sp()?);
    let word = arch.word_bytes();
    let searched = stack.bytes.up_to(0, MAX_HANDLER_BYTES);
    // `uc_stack.ss_sp` is the third word, and the only one that need be looked at, as a rule.
    let starts = searched.rest(2 * word);
    let context_at = |index: usize, start: u64| {
        let at = index as u64 * word;
        let context = stack.bytes.rest(at);
        let alternate = start..start.checked_add(context.word_at(4 * word, word)?)?;
        if alternate.end.wrapping_sub(stack.start + at) >= MAX_SIGNAL_FRAME_BYTES {
            return None;
        }
        let outer = Context::LinuxSignal.read(arch, context)?.sp()?;
        (outer != 0 && !alternate.contains(&outer)).then_some(outer)
    };
    let check = |(index, start): (usize, u64)| {
        if sp.wrapping_sub(start) < MAX_STACK_BYTES { context_at(index, start) } else { None }
    };
    match word {
        4 => starts
            .as_chunks()
            .0
            .iter()
            .map(|&at| u32::from_le_bytes(at).into())
            .enumerate()
            .find_map(check),
        _ => starts
            .as_chunks()
            .0
            .iter()
            .map(|&at| u64::from_le_bytes(at))
            .enumerate()
            .find_map(check),
    }
}
