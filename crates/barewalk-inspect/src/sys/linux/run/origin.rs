//! A program's own handler may recover from a fault, or end the process by another signal. In the
//! second case the fault is the crash, and that signal only its echo.

use std::collections::HashMap;

use barewalk_unwind::{Method, Registers, Walk};

use crate::{
    linux::signal::Signal,
    search::Binaries,
    snapshot::Snapshot,
    stacks,
    sys::linux::{Tid, ptrace::Tracee},
    view::{Storage, View},
};

/// Handlers may nest, as when one aborts and SIGABRT has a handler too.
const MAX_FAULTS_OF_THREAD: usize = 8;
const MAX_HANDLER_FRAMES: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Fault {
    pub(super) signal: Signal,
    pub(super) registers: Registers,
}

impl Fault {
    fn is_at(&self, registers: &Registers) -> bool {
        (self.registers.pc(), self.registers.sp()) == (registers.pc(), registers.sp())
    }
}

/// Each thread's last faults that went to a handler, oldest first. Nothing tells when a handler
/// has recovered, so they count only while the stack still shows them.
#[derive(Default)]
pub(super) struct History(HashMap<Tid, Vec<Fault>>);

impl History {
    pub(super) fn note(&mut self, tid: Tid, fault: Fault) {
        let faults = self.0.entry(tid).or_default();
        if faults.len() == MAX_FAULTS_OF_THREAD {
            // A handler may probe memory, and so fault many times at one place, as the JVM's does.
            let is_repeated = |old: &Fault| old.registers.pc() == fault.registers.pc();
            faults.remove(faults.iter().rposition(is_repeated).unwrap_or(0));
        }
        faults.push(fault);
    }

    /// All raised signals arrive at one pc, so this one's frame could be taken for a fault's.
    pub(super) fn note_other_signal(&mut self, tracee: Tracee) {
        if let Some(faults) = self.0.get_mut(&tracee.0)
            && let Some(registers) = tracee.registers()
        {
            faults
                .retain(|fault| fault.signal.is_fault() || fault.registers.pc() != registers.pc());
        }
    }

    /// The signal that a thread is dying of, if it has not moved since that arrived.
    pub(super) fn take_last(&mut self, tid: Tid, number: u32, now: &Registers) -> Option<Fault> {
        self.0.get_mut(&tid)?.pop_if(|fault| fault.signal.number == number && fault.is_at(now))
    }

    pub(super) fn forget(&mut self, tid: Tid) {
        self.0.remove(&tid);
    }

    /// The thread and the fault whose handler caused `fatal` in thread `tid`, if any did.
    pub(super) fn origin(
        &self,
        snapshot: &Snapshot<'_>,
        tid: Tid,
        fatal: &Fault,
    ) -> Option<(Tid, Fault)> {
        if fatal.signal.is_fault() {
            return None;
        }
        let (binaries, storage) = (Binaries::default(), Storage::new(snapshot));
        let view = View::new(snapshot, &binaries, &storage);
        let in_thread = |tid: Tid, registers: Registers| {
            let faults = self.0.get(&tid)?;
            let inside = fatal.signal.is_sent().then(|| being_handled(&view, registers, faults));
            // The handler has returned, or the kernel found no room for its frame.
            let is_echoed = |fault: &&Fault| {
                let is_same = fault.signal.number == fatal.signal.number;
                fault.is_at(&registers)
                    && (is_same || fault.signal.is_fault() || !fatal.signal.is_sent())
            };
            Some((tid, *inside.flatten().or_else(|| faults.iter().rfind(is_echoed))?))
        };
        // `kill` picks any thread, and rather one that is not in the handler.
        let is_for_any = fatal.signal.code == Some(libc::SI_USER);
        let mut others = snapshot.threads.iter().filter(|_| is_for_any);
        in_thread(tid, fatal.registers)
            .or_else(|| others.find_map(|thread| in_thread(thread.id as Tid, thread.registers?)))
    }
}

/// The outermost of `faults` whose signal frame is on the stack.
fn being_handled<'f>(
    view: &View<'_>,
    registers: Registers,
    faults: &'f [Fault],
) -> Option<&'f Fault> {
    let mut scratch = stacks::scratch();
    let frames = Walk::new(view, &mut scratch, registers).take(MAX_HANDLER_FRAMES);
    let (mut earlier, mut outermost) = (faults, None);
    for frame in frames.filter(|frame| frame.method == Method::Signal) {
        if let Some(index) = earlier.iter().rposition(|fault| fault.registers.pc() == frame.pc) {
            (earlier, outermost) = (&faults[..index], Some(&faults[index]));
        }
    }
    outermost
}
