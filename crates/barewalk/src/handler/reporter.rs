//! One report from first line to last file. The safest facts go first.

use std::borrow::Cow;
use std::fmt::Write;
use std::io;
use std::mem::ManuallyDrop;

use barewalk_report::{Crash, Harmless, Report, Text, folder::Stored, minidump};

use super::{Buffered, Fault};
use crate::panics;
use crate::snapshot::{self, Snapshot};
use crate::store::{Content, Store};
use crate::sys::{self, Arena, Fixed};

const MAX_VERSION_BYTES: usize = 256;

/// All that a report needs. None of it is on the heap, which may be what is damaged.
pub(crate) struct Reporter {
    /// For a crash at which no more memory can be mapped.
    reserve: Arena,
    pub(super) settings: Settings,
}

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) store: Option<Store>,
    minidump: bool,
    version: Fixed<MAX_VERSION_BYTES>,
}

impl Reporter {
    pub(crate) fn new(store: Option<Store>, minidump: bool, version: &str) -> io::Result<Self> {
        let settings = Settings { store, minidump, version: Fixed::of(&version) };
        Ok(Self { reserve: Arena::reserve(snapshot::RESERVE_BYTES)?, settings })
    }

    pub(super) fn report(&mut self, fault: &Fault<'_>) {
        self.reserve.clear();
        let Self { reserve, settings } = &*self;
        let crashed = fault.crash.thread;
        let given = fault.crash.message.as_deref();
        let message = panics::message(reserve, crashed).or(given).map(Cow::from);
        let crash = || Some(Crash { message: message.as_deref().map(Cow::from), ..fault.crash });
        let heading = Report { crash: crash(), ..Report::new(sys::OS, sys::ARCH) };
        // The program's last line may have had no end.
        print(|out| writeln!(out).and_then(|()| Text::new(&heading).heading(out)));

        let mapped = Arena::reserve(snapshot::ARENA_BYTES);
        let arena = mapped.as_ref().unwrap_or(reserve);
        let process = ManuallyDrop::new(sys::Process::open(arena));
        // Without us they would be gone by now: they must not exit, exec or do more damage.
        if fault.is_last_act {
            sys::guarded(&mut || process.begin_to_stop_others());
        }
        let Some(mut snapshot) = settings.snapshot(arena, &process, sys::guarded) else { return };
        snapshot.crash = crash();
        snapshot.list_modules();
        snapshot.walk(crashed, Some(fault.registers));
        print(|out| {
            let report = snapshot.report();
            let text = Text::new(&report);
            report.threads.iter().try_for_each(|thread| text.stack(out, thread))?;
            text.modules(out)
        });

        if let Some(store) = &settings.store {
            snapshot.stop_other_threads(crashed);
            snapshot.walk_stopped_threads();
            let footprint = snapshot.view.take_footprint();
            let report = snapshot.report();
            let mut dump =
                footprint.map(|footprint| minidump::Plan::new(&report, &*process, footprint));
            let mut dump = dump
                .as_mut()
                .map(|plan| |out: &mut Buffered<'_>| plan.write(&mut |bytes| out.put(bytes)));
            let dump = dump.as_mut().map(|write| write as Content<'_>);
            save(store, &mut |out| _ = writeln!(out, "{}", Stored(&report)), dump, sys::guarded);
        }
        if !fault.is_last_act {
            process.resume_others();
        }
    }
}

impl Settings {
    pub(super) fn snapshot<'a>(
        &'a self,
        arena: &'a Arena,
        process: &'a sys::Process<'a>,
        guard: snapshot::Guard,
    ) -> Option<Snapshot<'a>> {
        let mut snapshot =
            Snapshot::new(arena, process, guard, self.minidump && self.store.is_some())?;
        snapshot.facts.version =
            Some(&*self.version).filter(|text| !text.is_empty()).map(Cow::from);
        Some(snapshot)
    }
}

fn print(write: impl Fn(&mut Buffered<'_>) -> std::fmt::Result) {
    let mut stderr = sys::write_stderr;
    let mut out = Buffered::new(&mut stderr);
    sys::guarded(&mut || _ = write(&mut out));
    sys::guarded(&mut || _ = out.flush());
}

/// Saves the files, and says on standard error what became of them.
pub(super) fn save(
    store: &Store,
    json: Content<'_>,
    mut minidump: Option<Content<'_>>,
    guard: snapshot::Guard,
) {
    let mut save_in = |store: &Store| {
        let mut outcome = Err(io::ErrorKind::TimedOut.into());
        guard(&mut || outcome = store.save(json, minidump.as_mut().map(|write| &mut **write as _)));
        outcome
    };
    let mut outcome = save_in(store);
    let unprivileged = outcome.is_err().then(|| store.unprivileged()).flatten();
    if let Some(store) = &unprivileged {
        outcome = save_in(store);
    }
    let store = unprivileged.as_ref().unwrap_or(store);
    let mut stderr = sys::write_stderr;
    let mut out = Buffered::new(&mut stderr);
    let folder = Harmless(store.folder());
    guard(&mut || {
        _ = match &outcome {
            Ok(name) => writeln!(out, "barewalk: saved {} in {folder}", &**name),
            // An error's own text comes from the C library, which may allocate for it.
            Err(error) => {
                writeln!(out, "barewalk: cannot save the report in {folder}: {}", error.kind())
            }
        };
        _ = out.flush();
    });
    if outcome.is_ok() {
        guard(&mut || store.enforce_cap());
    }
}
