//! Stops threads from a tracer of their own, and has them walked meanwhile.

use std::{mem, sync::mpsc, thread, time::Duration};

use barewalk_unwind::Arch;

use super::{
    batch_threads, denied, idle_cpu,
    stack::StackCopier,
    stop::{self, Outcome},
};
use crate::{
    Error, Inspection,
    give_way::GiveWay,
    snapshot::{Batch, SavedThread, Snapshot},
    sys::linux::{Tid, proc::Tasks, refusal, signals::DeferredEnd},
    walks::Walks,
};

pub(super) struct Tracer<'a> {
    pub(super) pid: u32,
    pub(super) tasks: Tasks,
    pub(super) tids: &'a [Tid],
    pub(super) overlaps: bool,
    pub(super) may_split: bool,
    pub(super) program_arch: Option<Arch>,
}

impl Tracer<'_> {
    pub(super) fn walk(
        &self,
        stacks: StackCopier<'_>,
        mut snapshot: Snapshot<'_>,
        walks: Walks<'_>,
    ) -> Result<Inspection, Error> {
        let Self { tids, overlaps, .. } = *self;
        let read_names = || {
            let mut give_way = GiveWay::new(overlaps);
            let name = |&tid| {
                give_way.offer();
                self.tasks.name(tid)
            };
            Vec::from_iter(tids.iter().map(name))
        };
        // On the tracer's own CPU, this work would lengthen the pauses.
        let names = (!overlaps).then(read_names);
        let batch_threads =
            if overlaps && self.may_split { batch_threads(tids.len()) } else { tids.len() };
        let _end = DeferredEnd::new();
        let (sender, receiver) = mpsc::channel();
        let work = || trace(tids, stacks, GiveWay::new(overlaps), batch_threads, sender);
        thread::scope(|scope| {
            // The end of the tracing thread lets go of any thread that never stopped.
            let tracer = match overlaps {
                true => idle_cpu::spawn(scope, work),
                false => thread::Builder::new().spawn_scoped(scope, work),
            };
            let tracer =
                tracer.map_err(|cause| Error::io("start a thread to trace with", &cause))?;
            let mut threads = tids.iter().copied().zip(names.unwrap_or_else(read_names));

            let mut receiver = receiver.into_iter();
            let mut first = receiver.next().unwrap_or_default();
            if walks.thread_ids().next().is_none() {
                snapshot.arch = self.arch(&mut first, &mut receiver)?;
            }
            let arch = snapshot.arch;
            snapshot.turn_to(batch(first, &mut threads, arch));
            let mut later = receiver.map(|outcomes| batch(outcomes, &mut threads, arch));
            let found = walks.finish(snapshot, overlaps.then_some(&mut later));
            let longest_pause =
                tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok(Inspection { longest_pause, ..found })
        })
    }

    /// That of the first thread with registers, for which it adds to `seen`. A process whose threads
    /// all sleep in the kernel still gets a report that says so.
    fn arch(
        &self,
        seen: &mut Vec<Outcome>,
        later: &mut impl Iterator<Item = Vec<Outcome>>,
    ) -> Result<Arch, Error> {
        let pid = self.pid;
        loop {
            if let Some(registers) = seen.iter().find_map(Outcome::registers) {
                return Ok(registers.arch());
            }
            let Some(outcomes) = later.next() else { break };
            seen.extend(outcomes);
        }
        match seen.iter().find(|outcome| !matches!(outcome, Outcome::Gone)) {
            None => Err(Error::NotFound(format!("process {pid} has ended"))),
            Some(Outcome::Refused(cause)) => Err(denied(pid, cause)),
            Some(_) => self.program_arch.ok_or_else(|| {
                Error::Unsupported(format!("process {pid} is for an unsupported CPU"))
            }),
        }
    }
}

fn trace(
    tids: &[Tid],
    mut stacks: StackCopier<'_>,
    give_way: GiveWay,
    batch_threads: usize,
    sender: mpsc::Sender<Vec<Outcome>>,
) -> Duration {
    let (mut outcomes, mut left) = (Vec::with_capacity(batch_threads), tids.len());
    stop::each(tids, &mut stacks, give_way, |outcome| {
        outcomes.push(outcome);
        left -= 1;
        if outcomes.len() == batch_threads || left == 0 {
            // Even if nobody listens, the threads that were asked to stop must be let go.
            let _ = sender.send(mem::replace(&mut outcomes, Vec::with_capacity(batch_threads)));
        }
    })
}

fn batch(
    outcomes: Vec<Outcome>,
    threads: &mut impl Iterator<Item = (Tid, Option<String>)>,
    arch: Arch,
) -> Batch {
    let mut batch = Batch::default();
    for (outcome, (tid, name)) in outcomes.into_iter().zip(threads) {
        let registers = outcome.registers().filter(|registers| registers.arch() == arch);
        let (saved, reason) = match outcome {
            Outcome::Gone => continue,
            Outcome::Stopped(_, saved) => (saved, None),
            Outcome::Refused(cause) => (Vec::new(), Some(refusal::explain(tid, &cause))),
            Outcome::Unstoppable(state) => (Vec::new(), Some(format!("its state stayed {state}"))),
        };
        let warning = reason.map(|reason| format!("thread {tid} could not be stopped: {reason}"));
        batch.warnings.extend(warning);
        batch.threads.push((SavedThread { id: tid as u64, name, registers }, saved));
    }
    batch
}
