//! From a crash to its report, unless the program makes its own.

use barewalk_report::Crash;
use barewalk_unwind::Registers;
use windows_sys::Win32::Foundation::{STATUS_FATAL_APP_EXIT, STATUS_STACK_BUFFER_OVERRUN};

use super::super::verdict::Stage;
use super::{Debuggee, OnCrash, Thread};
use crate::snapshot::{SavedThread, Snapshot};

/// A crash that the program's own handler may yet report.
pub(super) struct Postponed {
    snapshot: Snapshot<'static>,
    /// How many reports the program had made before it.
    own_reports: u64,
}

impl Debuggee {
    pub(super) fn report(
        &mut self,
        crash: Crash<'static>,
        registers: Registers,
        stage: Stage,
        on_crash: OnCrash<'_>,
    ) {
        let crashed = crash.thread as u32;
        let is_abort =
            matches!(crash.code as i32, STATUS_FATAL_APP_EXIT | STATUS_STACK_BUFFER_OVERRUN);
        // The system faults again each time that it calls a handler which is not there.
        let is_sequel = is_abort || self.handler_chain_is_overrun(crashed) == Some(true);
        let is_new = self.verdict.is_new(crashed, &registers, stage, is_sequel);
        if is_new || stage == Stage::Fatal {
            self.settle_postponed(on_crash);
        }
        if !is_new {
            return;
        }
        let snapshot = self.snapshot(crash, registers);
        match self.verdict.notice().filter(|_| stage == Stage::BeforeHandlers) {
            Some(notice) => {
                self.postponed = Some(Postponed { snapshot, own_reports: notice.reports });
            }
            None => on_crash(snapshot),
        }
        self.verdict.reported(crashed, &registers);
        self.breakpoints.watch_exits();
    }

    /// The program's handlers have had their chance.
    pub(in super::super) fn settle_postponed(&mut self, on_crash: OnCrash<'_>) {
        if let Some(Postponed { snapshot, own_reports }) = self.postponed.take()
            && self.verdict.notice().is_some_and(|notice| notice.reports == own_reports)
        {
            on_crash(snapshot);
        }
    }

    fn snapshot(&self, crash: Crash<'static>, registers: Registers) -> Snapshot<'static> {
        let save = |thread: &Thread| SavedThread {
            id: thread.id.into(),
            name: thread.name(),
            registers: if u64::from(thread.id) == crash.thread {
                Some(registers)
            } else {
                self.own_registers(thread)
            },
        };
        let mut snapshot = self.process.snapshot();
        snapshot.threads = self.threads.values().map(save).collect();
        let stacks = snapshot.threads.iter().filter_map(|thread| thread.registers?.sp());
        snapshot.saved = stacks.filter_map(|sp| self.process.copy_stack(sp)).collect();
        snapshot.crash = Some(crash);
        snapshot.unloaded = self.history.gone();
        snapshot.live = Some(Box::new(self.breakpoints.clone()));
        snapshot
    }

    /// As they would be without a breakpoint whose event is still waiting.
    fn own_registers(&self, thread: &Thread) -> Option<Registers> {
        let mut registers = thread.registers()?;
        let before = registers.pc().wrapping_sub(1);
        // A step over a one-byte instruction ends at the same pc.
        let has_stepped =
            self.stepped_to.get(&thread.id) == Some(&(registers.pc(), registers.sp()));
        if self.breakpoints.function_at(before).is_some() && !has_stepped {
            registers.set_pc(before);
        }
        Some(registers)
    }
}
