//! One report from first line to last file. The safest facts go first.

use std::borrow::Cow;
use std::fmt::Write;
use std::io;
use std::mem::ManuallyDrop;

use barewalk_report::folder::{Kind, Stored};
use barewalk_report::{Crash, Harmless, Report, Text, minidump::Plan};

use super::{Buffered, Fault};
use crate::context::attachments::{self, Attachment};
use crate::context::breadcrumbs;
use crate::panics;
use crate::snapshot::{self, Snapshot};
use crate::store::{Files, Store};
use crate::sys::{self, Arena, Fixed};

const MAX_VERSION_BYTES: usize = 256;

/// All that a report needs. None of it is on the heap, which may be what is damaged.
pub(crate) struct Reporter {
    /// For a crash at which no more memory can be mapped.
    reserve: Arena,
    pub(super) settings: Settings,
    /// For a program that has no folder, and loses its standard error after install.
    #[cfg(windows)]
    spare_store: Option<Store>,
}

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) store: Option<Store>,
    minidump: bool,
    version: Fixed<MAX_VERSION_BYTES>,
}

impl Reporter {
    pub(crate) fn new(store: Option<Store>, minidump: bool, version: &str) -> io::Result<Self> {
        let settings = Settings::new(store, minidump, version);
        Ok(Self {
            reserve: Arena::reserve(snapshot::RESERVE_BYTES)?,
            settings,
            #[cfg(windows)]
            spare_store: None,
        })
    }

    #[cfg(windows)]
    pub(crate) fn with_spare_store(self, make: impl FnOnce() -> Option<Store>) -> Self {
        Self { spare_store: self.settings.store.is_none().then(make).flatten(), ..self }
    }

    /// Takes up the spare folder, if standard error has gone.
    #[cfg_attr(windows, inline(never))]
    #[cfg_attr(not(windows), expect(unused_variables))]
    pub(super) fn settings_for(&mut self, lacks_stderr: bool) -> &Settings {
        #[cfg(windows)]
        if let Some(store) = self.spare_store.take_if(|_| lacks_stderr) {
            self.settings.store = Some(store);
        }
        &self.settings
    }

    pub(super) fn report(&mut self, fault: &Fault<'_>) {
        breadcrumbs::freeze(true);
        self.reserve.clear();
        self.settings_for(lacks_stderr(sys::guarded));
        let Self { reserve, settings, .. } = &*self;
        let crashed = fault.crash.thread;
        let given = fault.crash.message.as_deref();
        let message = panics::message(reserve, crashed).or(given).map(Cow::from);
        let crash = || Some(Crash { message: message.as_deref().map(Cow::from), ..fault.crash });
        let heading = Report { crash: crash(), ..Report::new(sys::OS, sys::ARCH) };
        // The program's last line may have had no end.
        print(sys::guarded, |out| writeln!(out).and_then(|()| Text::new(&heading).heading(out)));

        let mapped = Arena::reserve(snapshot::ARENA_BYTES);
        let arena = mapped.as_ref().unwrap_or(reserve);
        let process = ManuallyDrop::new(sys::Process::open(arena));
        // Without us they would be gone by now: they must not exit, exec or do more damage.
        if fault.is_last_act {
            sys::guarded(&mut || process.begin_to_stop_others());
        }
        let snapshot = settings.snapshot(arena, &process, sys::guarded);
        breadcrumbs::freeze(false);
        let Some(mut snapshot) = snapshot else { return };
        snapshot.facts.crash = crash();
        snapshot.list_modules();
        snapshot.walk(crashed, Some(fault.registers));
        snapshot.explain_crash();
        print(sys::guarded, |out| {
            let report = snapshot.report();
            let text = Text::new(&report);
            if message.is_none() {
                text.message(out)?;
            }
            text.cause(out)?;
            report.threads.iter().try_for_each(|thread| text.stack(out, thread))?;
            text.modules(out)
        });

        if settings.store.is_some() {
            snapshot.stop_other_threads(crashed);
            snapshot.walk_stopped_threads();
            _ = settings.save(&mut snapshot, sys::guarded, &mut |_| {});
        }
        if !fault.is_last_act {
            process.resume_others();
        }
    }
}

/// With strict handle checks, asking about a closed handle raises an exception.
#[cfg(windows)]
pub(super) fn lacks_stderr(guard: snapshot::Guard) -> bool {
    let mut is_gone = true;
    guard(&mut || is_gone = sys::platform::lacks_stderr());
    is_gone
}

/// Only Windows has a spare folder.
#[cfg(not(windows))]
pub(super) fn lacks_stderr(_: snapshot::Guard) -> bool {
    false
}

impl Settings {
    pub(super) fn new(store: Option<Store>, minidump: bool, version: &str) -> Self {
        Self { store, minidump, version: Fixed::of(&version) }
    }

    pub(super) fn wants_minidump(&self) -> bool {
        // A postponed report may yet go to the spare folder.
        self.minidump && (cfg!(windows) || self.store.is_some())
    }

    /// Does nothing without a folder. A minidump reads the stacks again; `after_minidump` runs then.
    pub(super) fn save(
        &self,
        snapshot: &mut Snapshot<'_>,
        guard: snapshot::Guard,
        after_minidump: &mut dyn FnMut(&Report<'_>),
    ) -> io::Result<()> {
        let Some(store) = &self.store else { return Ok(()) };
        let (mut footprint, mut attached) = (snapshot.view.take_footprint(), &[][..]);
        guard(&mut || {
            snapshot.facts.installation =
                store.installation().or_else(|| store.unprivileged()?.installation());
            attached = attachments::present(snapshot.arena);
        });
        let has_minidump = footprint.is_some();
        let write = &mut |kind, stem: &str, out: &mut Buffered<'_>| {
            let mut report = snapshot.report();
            report.process.attachments = names_of(attached, stem, snapshot.arena).into();
            match footprint.take_if(|_| kind == Kind::Minidump) {
                Some(read) => {
                    Plan::new(&report, snapshot.process, read).write(&mut |bytes| out.put(bytes));
                    after_minidump(&report);
                }
                None => _ = writeln!(out, "{}", Stored(&report)),
            }
        };
        save(store, &mut Files { write, has_minidump, attachments: attached }, guard)
    }

    pub(super) fn snapshot<'a>(
        &'a self,
        arena: &'a Arena,
        process: &'a sys::Process<'a>,
        guard: snapshot::Guard,
    ) -> Option<Snapshot<'a>> {
        let mut snapshot = Snapshot::new(arena, process, guard, self.wants_minidump())?;
        snapshot.facts.process.version =
            Some(&*self.version).filter(|text| !text.is_empty()).map(Cow::from);
        Some(snapshot)
    }
}

pub(super) fn names_of<'a>(
    attached: &[&Attachment],
    stem: &str,
    arena: &'a Arena,
) -> &'a [Cow<'a, str>] {
    let mut names = arena.list(attached.len());
    attached.iter().for_each(|file| _ = names.push(arena.text(&&*file.name(stem)).into()));
    names.into_slice()
}

pub(super) fn print(guard: snapshot::Guard, write: impl Fn(&mut Buffered<'_>) -> std::fmt::Result) {
    let mut stderr = sys::write_stderr;
    let mut out = Buffered::new(&mut stderr);
    guard(&mut || _ = write(&mut out));
    guard(&mut || _ = out.flush());
}

/// Saves the files, and says on standard error what became of them.
pub(super) fn save(store: &Store, files: &mut Files<'_>, guard: snapshot::Guard) -> io::Result<()> {
    let mut save_in = |store: &Store| {
        let mut outcome = Err(io::ErrorKind::TimedOut.into());
        guard(&mut || outcome = store.save(files));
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
    outcome.map(drop)
}
