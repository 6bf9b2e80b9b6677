//! Walks a snapshot's threads, which may come in turns, and makes the report.

use std::{cell::OnceCell, time::Duration};

use barewalk_report::{Report, Thread};
use rustc_hash::FxHashSet;

use crate::{
    Inspection, advice,
    give_way::GiveWay,
    recording,
    search::Binaries,
    snapshot::{Batches, LoadedModule, Snapshot},
    stacks::Stacks,
    view::{Storage, View},
    why,
};

#[derive(Clone, Copy, Default)]
pub(crate) struct Options {
    pub(crate) explain: bool,
    pub(crate) minidump: bool,
    #[cfg_attr(windows, expect(dead_code, reason = "only Linux tells of a sleeper's registers"))]
    pub(crate) lets_sleep: bool,
    #[cfg_attr(windows, expect(dead_code, reason = "there every thread is stopped"))]
    pub(crate) stops_all: bool,
}

/// Adds to a live process's report what only its caller knows.
pub(crate) type Stamp = dyn Fn(&mut Report<'_>) + Send + Sync;

/// Every snapshot that it is given must have the same modules.
pub(crate) struct Walks<'a> {
    binaries: &'a Binaries,
    options: Options,
    pub(crate) stamp: Option<&'a Stamp>,
    storage: OnceCell<Storage>,
    stacks: Stacks,
    threads: Vec<Thread<'static>>,
    #[cfg(target_os = "linux")]
    failed_sleepers: usize,
}

impl<'a> Walks<'a> {
    pub(crate) fn new(binaries: &'a Binaries, options: Options) -> Self {
        let stacks = Stacks::new(options.explain);
        Self {
            binaries,
            options,
            stamp: None,
            storage: OnceCell::new(),
            stacks,
            threads: Vec::new(),
            #[cfg(target_os = "linux")]
            failed_sleepers: 0,
        }
    }

    pub(crate) fn finish(
        mut self,
        mut snapshot: Snapshot<'_>,
        mut batches: Batches<'_>,
    ) -> Inspection {
        snapshot.tidy();
        let storage = self.storage.take().unwrap_or_else(|| Storage::new(&snapshot));
        let mut give_way = GiveWay::new(batches.is_some());
        loop {
            let mut view = View::new(&snapshot, self.binaries, &storage);
            for saved in &snapshot.threads {
                give_way.offer();
                // A coroutine's stack may have passed to another thread, and be in its copy too.
                if let Some(own) = snapshot.saved_with(saved) {
                    view.turn_to(own);
                }
                self.threads.push(snapshot.within_copy(self.stacks.thread(&view, saved)));
            }
            let Some(batch) = batches.as_mut().and_then(Iterator::next) else {
                if !snapshot.copies.is_empty() {
                    view.turn_to(&snapshot.saved);
                }
                return self.describe(&snapshot, &view);
            };
            snapshot.turn_to(batch);
        }
    }

    fn describe(self, snapshot: &Snapshot<'_>, view: &View<'_>) -> Inspection {
        let threads = self.threads;
        let mut warnings = snapshot.warnings.clone();
        if snapshot.live.is_none() {
            warnings.extend(advice::about_files(view, &threads, snapshot.os));
        }
        warnings.extend(advice::about_unloaded(snapshot, view, &threads));
        let mut seen = FxHashSet::default();
        let files = threads
            .iter()
            .flat_map(|thread| thread.frames.iter())
            .filter_map(|frame| view.module_at(frame.instruction()))
            .filter(|module| seen.insert(module.loaded.base))
            .filter_map(|module| Some((module.loaded.base, view.binary(module)?.path.clone())))
            .collect();
        let mut report = Report {
            process: snapshot.process.clone(),
            crash: snapshot.crash.clone(),
            threads: threads.into(),
            modules: snapshot.modules.iter().map(LoadedModule::describe).collect(),
            warnings: warnings.into_iter().map(Into::into).collect(),
            ..Report::new(snapshot.os, snapshot.arch)
        };
        why::explain(&mut report, snapshot, view);
        self.stamp.inspect(|stamp| stamp(&mut report));
        let minidump = self.options.minidump.then(|| recording::minidump(view, &report));
        Inspection {
            minidump,
            report,
            files,
            perf_map: snapshot.perf_map.clone(),
            is_salvaged: snapshot.is_salvaged,
            longest_pause: Duration::ZERO,
        }
    }
}

/// The ids of sleeping threads that a stop may disturb.
#[cfg(target_os = "linux")]
#[derive(Default)]
pub(crate) struct Fragile {
    pub(crate) in_transfers: Vec<u64>,
    pub(crate) in_waits: Vec<u64>,
    /// These are not disturbed, but are worth a second look.
    pub(crate) on_mutexes: Vec<u64>,
}

#[cfg(target_os = "linux")]
impl Walks<'_> {
    /// Whether a thread that a stop would disturb may come with its program counter and stack pointer alone.
    pub(crate) fn spares_sleepers(&self) -> bool {
        !self.options.stops_all && !self.options.minidump
    }

    /// Whether any sleeping thread may, unless that has failed so often that going on is a waste.
    pub(crate) fn wants_all_sleepers(&self) -> bool {
        const SPARE_FAILURES: usize = 4;
        self.options.lets_sleep && self.failed_sleepers <= self.threads.len() + SPARE_FAILURES
    }

    /// Walks such threads, and keeps each stack that more registers could not have changed. That of
    /// a timed wait is also kept if it is proved by other means, and that of a transfer in any case.
    pub(crate) fn add_sleepers(&mut self, snapshot: &mut Snapshot<'_>, fragile: &Fragile) {
        snapshot.tidy();
        let storage = self.storage.get_or_init(|| Storage::new(snapshot));
        let mut view = View::new(snapshot, self.binaries, storage);
        let mut warnings = Vec::new();
        for saved in &snapshot.threads {
            view.turn_to(snapshot.saved_with(saved).unwrap_or_default());
            let is_in_transfer = fragile.in_transfers.contains(&saved.id);
            let takes_code = is_in_transfer || fragile.in_waits.contains(&saved.id);
            let mut thread = self.stacks.whole_thread(&view, saved, takes_code);
            if thread.is_none() && is_in_transfer {
                thread = Some(self.stacks.thread(&view, saved));
                warnings.push(format!(
                    "thread {} was walked with few registers, since a stop would cut its transfer \
                     short; --stop gives all",
                    saved.id
                ));
            }
            match thread {
                Some(thread) => self.threads.push(snapshot.within_copy(thread)),
                None => self.failed_sleepers += 1,
            }
        }
        drop(view);
        snapshot.warnings.extend(warnings);
    }

    /// Walks the snapshot's threads now. More may follow.
    pub(crate) fn add(&mut self, snapshot: &mut Snapshot<'_>) {
        snapshot.tidy();
        let storage = self.storage.get_or_init(|| Storage::new(snapshot));
        let mut view = View::new(snapshot, self.binaries, storage);
        for saved in &snapshot.threads {
            view.turn_to(snapshot.saved_with(saved).unwrap_or_default());
            self.threads.push(self.stacks.thread(&view, saved));
        }
    }

    pub(crate) fn thread_ids(&self) -> impl Iterator<Item = u64> {
        self.threads.iter().map(|thread| thread.id)
    }
}

#[cfg(test)]
mod tests {
    use barewalk_unwind::{Arch, Os, Registers};

    use super::*;
    use crate::snapshot::{Batch, Mapping, SavedMemory, SavedThread};

    #[test]
    fn threads_that_had_one_stack_in_turn_each_get_their_own_callers() {
        // Twice: call eax; ret.
        let code = SavedMemory { start: 0x1_0000, bytes: b"\xff\xd0\xc3".repeat(2).into() };
        let thread = |id, caller: u32| {
            let mut registers = Registers::new(Arch::X86, 0x1_0002);
            registers.set(Arch::X86.sp(), 0x8_0000);
            let stack =
                SavedMemory { start: 0x8_0000, bytes: caller.to_le_bytes().to_vec().into() };
            let code = SavedMemory { bytes: code.bytes.clone(), ..code };
            (SavedThread { id, name: None, registers: Some(registers) }, vec![code, stack])
        };
        let mut snapshot = Snapshot::new(Os::Linux, Arch::X86);
        snapshot.mappings.push(Mapping {
            addresses: 0x1_0000..0x1_1000,
            executable: true,
            readable: true,
        });
        snapshot.modules.push(LoadedModule { base: 0x1_0000, size: 6, ..LoadedModule::default() });
        let threads = vec![thread(1, 0x1_0002), thread(2, 0x1_0005)];
        snapshot.turn_to(Batch { threads, warnings: Vec::new() });

        let found = Walks::new(&Binaries::default(), Options::default()).finish(snapshot, None);
        let callers = found.report.threads.iter().map(|thread| thread.frames[1].pc);
        assert_eq!(Vec::from_iter(callers), [0x1_0002, 0x1_0005]);
    }
}
