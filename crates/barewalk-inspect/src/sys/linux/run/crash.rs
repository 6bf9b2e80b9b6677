//! Takes the snapshot of a process that is about to die.

use std::{
    io, thread,
    time::{Duration, Instant},
};

use barewalk_examine::modules::MapsEntry;
use barewalk_report::notice::MARK;
use barewalk_unwind::{Memory, Os};

use super::origin::{Fault, History};
use crate::{
    bytes::Fields,
    linux::modules,
    search::Binaries,
    snapshot::{SavedThread, Snapshot},
    sys::linux::{
        Tid,
        memory::{MemoryCall, MemoryFile},
        proc,
        ptrace::{Event, Tracee},
    },
};

const STOP_DEADLINE: Duration = Duration::from_secs(2);
const DEATH_DEADLINE: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_micros(50);
/// Holds the pointers to 100,000 arguments and variables.
const START_OF_STACK_BYTES: usize = 1 << 20;
const MAX_AUXILIARY_BYTES: u64 = 1024;

pub(super) struct Victim<'a> {
    pub(super) pid: Tid,
    pub(super) tracee: Tracee,
    pub(super) fault: Fault,
    /// If so, its other threads are dead already.
    pub(super) is_exiting: bool,
    /// Given where there is no `/proc`.
    pub(super) auxiliary_vector: Option<&'a [u8]>,
}

impl Victim<'_> {
    /// `None` if the program has reported the crash itself. All threads stay stopped, so no memory
    /// need be copied.
    pub(super) fn snapshot(&self, history: &History) -> Option<Snapshot<'static>> {
        let mut snapshot = Snapshot::new(Os::Linux, self.fault.registers.arch());
        snapshot.process = proc::process_now(self.pid);
        snapshot.threads = self.stop_threads();
        if let Some(vector) = self.auxiliary_vector {
            snapshot.live = Some(Box::new(MemoryCall(self.tracee.0)));
            let hints = modules::Hints {
                entries: &[],
                auxiliary_vector: vector,
                add_local_paths: &|_, _| {},
            };
            modules::add(&mut snapshot, &hints, &Binaries::default());
            snapshot.warnings.push("without /proc, only the crashed thread is shown".into());
        } else {
            match self.add_memory(&mut snapshot) {
                Ok(true) => return None,
                Ok(false) => {}
                Err(cause) => snapshot.warnings.push(format!("cannot read the process: {cause}")),
            }
        }
        let origin = history.origin(&snapshot, self.tracee.0, &self.fault);
        let (tid, fault) = origin.unwrap_or((self.tracee.0, self.fault));
        if fault.signal.number != self.fault.signal.number {
            let last = self.fault.signal.number;
            snapshot.warnings.push(format!("the process then ended by signal {last}"));
        }
        for thread in snapshot.threads.iter_mut().filter(|thread| thread.id == tid as u64) {
            thread.registers = Some(fault.registers);
        }
        let status = self.auxiliary_vector.is_none().then(|| proc::Status::of(self.pid)).flatten();
        let own = status.and_then(|status| status.own_id()).unwrap_or(self.pid as u32);
        snapshot.crash = Some(fault.signal.crash(tid as u64, fault.registers.pc(), Some(own)));
        Some(snapshot)
    }

    fn stop_threads(&self) -> Vec<SavedThread> {
        let has_proc = self.auxiliary_vector.is_none();
        let listed = (has_proc && !self.is_exiting).then(|| proc::threads(self.tracee.0).ok());
        let listed = listed.flatten().unwrap_or_default().into_iter().map(Tracee);
        let others: Vec<_> =
            listed.filter(|&other| other != self.tracee && other.interrupt().is_ok()).collect();
        let saved = |tracee: Tracee, registers| SavedThread {
            id: tracee.0 as u64,
            name: has_proc.then(|| proc::thread_name(self.pid, tracee.0)).flatten(),
            registers,
        };
        let deadline = Instant::now() + STOP_DEADLINE;
        let others = others.into_iter().filter_map(|other| match await_event(other, deadline) {
            Some(Event::Ended) => None,
            _ => Some(saved(other, other.registers())),
        });
        [saved(self.tracee, Some(self.fault.registers))].into_iter().chain(others).collect()
    }

    /// Returns whether barewalk's handler within the process has written a report.
    fn add_memory(&self, snapshot: &mut Snapshot<'_>) -> io::Result<bool> {
        let maps = proc::read(self.tracee.0, "maps")?;
        let entries: Vec<_> = MapsEntry::all_in(&maps).collect();
        let memory = MemoryFile::open(self.tracee.0, &entries)?;
        let is_marked = |entry: &MapsEntry<'_>| {
            let mut mark = [0; MARK.len()];
            memory.read(entry.addresses.start, &mut mark);
            &mark == MARK
        };
        let write_only = |entry: &&MapsEntry<'_>| entry.permissions.starts_with(b"-w");
        let has_reported = entries.iter().filter(write_only).any(is_marked);
        snapshot.live = Some(Box::new(memory));
        proc::add_modules(snapshot, self.tracee.0, &entries);
        Ok(has_reported)
    }
}

/// Keeps the other threads stopped until the signal has done its work. One of them might
/// otherwise end the process first, and in another way.
pub(super) fn await_death(tracee: Tracee) {
    await_event(tracee, Instant::now() + DEATH_DEADLINE);
}

pub(super) fn await_event(tracee: Tracee, deadline: Instant) -> Option<Event> {
    // A main thread that has ended before the others has no event until they end too.
    let has_ended = || proc::Status::of(tracee.0).is_some_and(|status| status.has_ended());
    loop {
        let event = tracee.peek().or_else(|| has_ended().then_some(Event::Ended));
        if event.is_some() || Instant::now() > deadline {
            return event;
        }
        thread::sleep(POLL);
    }
}

/// A new program's stack holds `argc`, then `argv` and `envp` with a null each, and then this.
pub(super) fn auxiliary_vector_at_start(tracee: Tracee) -> Option<Vec<u8>> {
    let registers = tracee.registers()?;
    let word = registers.arch().word_bytes();
    let mut stack = vec![0; START_OF_STACK_BYTES];
    MemoryCall(tracee.0).read(registers.sp()?, &mut stack);
    let offsets = (word..stack.len() as u64).step_by(word as usize);
    let end_of_environment = offsets.filter(|&at| stack.word_at(at, word) == Some(0)).nth(1)?;
    Some(stack.up_to(end_of_environment + word, MAX_AUXILIARY_BYTES).to_vec())
}
