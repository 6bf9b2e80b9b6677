//! The report of a panic, made while its stack exists and written only if it ends the process.

use std::fmt::Write;

use barewalk_report::folder::{Kind, Stored};
use barewalk_report::{Cause, CauseKind, Crash, Report, Text, minidump};

use super::{Buffered, reporter, with_state};
use crate::context::attachments;
use crate::snapshot::{self, unguarded};
use crate::store::{Files, Store};
use crate::sys::{self, Arena};

pub(crate) struct Postponed {
    report: Report<'static>,
    minidump: Option<Vec<u8>>,
    store: Option<Store>,
}

/// Other threads are left alone, since the panic may yet be caught.
#[inline(never)]
pub(crate) fn postpone(message: &str) -> Option<Postponed> {
    let settings = with_state(|state| Some(state.reporter.get()?.settings.clone()))??;
    let arena = Arena::reserve(snapshot::ARENA_BYTES).ok()?;
    let process = sys::Process::open(&arena);
    let mut snapshot = settings.snapshot(&arena, &process, unguarded)?;
    let registers = sys::registers_here();
    let (address, thread) = (registers.pc(), sys::thread_id());
    // Code 0 stands for a panic: no signal or exception has it.
    snapshot.facts.crash =
        Some(Crash { address, thread, message: Some(message.into()), ..Crash::default() });
    snapshot.list_modules();
    snapshot.walk(thread, Some(registers));
    let footprint = snapshot.view.take_footprint();
    let mut report = crate::stacks::owned(&snapshot.report());
    report.cause = Some(Cause::new(CauseKind::Panic));
    let store = settings.store.clone();
    let minidump = footprint.map(|read| {
        report.installation = store.as_ref().and_then(Store::stored_installation);
        minidump::Plan::new(&report, &process, read).to_vec()
    });
    Some(Postponed { report, minidump, store })
}

impl Postponed {
    pub(crate) fn deliver(mut self) {
        // Unwinding may have closed it.
        let lacks_stderr = reporter::lacks_stderr(unguarded);
        with_state(|state| {
            reporter::print(unguarded, |out| write!(out, "\n{}", Text::new(&self.report)));
            let store = match &self.store {
                None => state.reporter.get()?.settings_for(lacks_stderr).store.as_ref(),
                own => own.as_ref(),
            };
            let (store, arena) = (store?, Arena::reserve(sys::PAGE_BYTES).ok()?);
            self.report.installation = store.installation();
            let attached = attachments::present(&arena);
            let write = &mut |kind, stem: &str, out: &mut Buffered<'_>| {
                let mut report = self.report.borrowed();
                report.process.attachments = reporter::names_of(attached, stem, &arena).into();
                match kind {
                    Kind::Json => _ = writeln!(out, "{}", Stored(&report)),
                    _ => out.put(self.minidump.as_deref().unwrap_or_default()),
                }
            };
            let files =
                &mut Files { write, has_minidump: self.minidump.is_some(), attachments: attached };
            reporter::save(store, files, unguarded).ok()
        });
    }
}
