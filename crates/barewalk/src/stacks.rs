//! The stacks of all threads, for watchdogs.

use std::{borrow::Cow, fmt, io};

use barewalk_report::{Breadcrumb, Cause, CauseKind, Crash, Json, Module, Report, Text};
use barewalk_unwind::{End, Method};

use crate::snapshot::{self, Snapshot};
use crate::sys::{self, Arena};

/// Stops the other threads, walks every stack, and lets the threads carry on.
///
/// While they are stopped it takes no lock and does not allocate, so it does not matter what they
/// hold. The calling thread comes first. On Linux a signal stops each thread, so a call that the
/// system never restarts, such as `poll`, may return `EINTR` there.
///
/// ```
/// let stacks = barewalk::all_threads()?;
/// assert!(stacks.threads().next().is_some());
/// eprintln!("{stacks}");
/// # Ok::<(), std::io::Error>(())
/// ```
#[inline(never)]
pub fn all_threads() -> io::Result<Stacks> {
    let arena = Arena::reserve(snapshot::ARENA_BYTES)?;
    let registers = sys::registers_here();
    let process = sys::Process::open(&arena);
    let mut snapshot = Snapshot::new(&arena, &process, snapshot::unguarded, false)
        .ok_or(io::ErrorKind::OutOfMemory)?;
    // First, so that no library is unloaded while it is read.
    snapshot.stop_other_threads(sys::thread_id());
    snapshot.list_modules();
    snapshot.walk_callers(registers);
    snapshot.walk_stopped_threads();
    process.resume_others();
    let mut report = owned(&snapshot.report());
    report.cause = report.deadlocked_thread().map(|_| Cause::new(CauseKind::Deadlock));
    Ok(Stacks(report))
}

/// Every thread's stack at one moment. It displays as a text report.
#[derive(Clone, Debug)]
pub struct Stacks(Report<'static>);

/// One thread of [`Stacks`].
#[derive(Clone, Copy, Debug)]
pub struct Thread<'a> {
    report: &'a Report<'static>,
    thread: &'a barewalk_report::Thread<'static>,
}

/// One frame of a [`Thread`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// The interrupted instruction where [`Method::is_interrupted`], else a return address.
    pub pc: usize,
    /// The path of the module that holds `pc`, and the offset from its base.
    pub module: Option<(&'a str, usize)>,
    /// How the frame was found.
    pub method: Method,
    /// Whether the frame is only likely, not proved.
    pub guess: bool,
    /// How many frames of a very deep stack were left out just before this one.
    pub omitted: u64,
}

impl Stacks {
    /// The threads, starting with the one that asked.
    pub fn threads(&self) -> impl ExactSizeIterator<Item = Thread<'_>> {
        self.0.threads.iter().map(|thread| Thread { report: &self.0, thread })
    }

    /// The JSON report, on one line.
    pub fn to_json(&self) -> String {
        Json(&self.0).to_string()
    }
}

impl fmt::Display for Stacks {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Text::new(&self.0).fmt(out)
    }
}

impl<'a> Thread<'a> {
    /// The system's id for the thread.
    pub fn id(&self) -> u64 {
        self.thread.id
    }

    /// The name that the program gave it, as the system keeps it.
    pub fn name(&self) -> Option<&'a str> {
        self.thread.name.as_deref()
    }

    /// The id of the thread that holds the mutex on which this one is blocked. Only Linux tells it.
    pub fn waits_for(&self) -> Option<u64> {
        self.thread.waits_for
    }

    /// The frames, innermost first.
    pub fn frames(&self) -> impl ExactSizeIterator<Item = Frame<'a>> + use<'a> {
        let report = self.report;
        self.thread.frames.iter().map(move |frame| Frame {
            pc: frame.pc as usize,
            module: report
                .module_at(frame.pc)
                .map(|module| (&*module.path, (frame.pc - module.base) as usize)),
            method: frame.method,
            guess: frame.guess,
            omitted: frame.omitted,
        })
    }

    /// Why the stack ends: [`End::Root`] if it is whole.
    pub fn end(&self) -> End {
        self.thread.end
    }
}

/// For a report of this process's own, which has no names.
pub(crate) fn owned(report: &Report<'_>) -> Report<'static> {
    let text = |text: &str| Cow::Owned(text.to_owned());
    let optional = |value: &Option<Cow<'_, str>>| value.as_deref().map(text);
    let threads = report.threads.iter().map(|thread| barewalk_report::Thread {
        name: optional(&thread.name),
        state: thread.state,
        waits_for: thread.waits_for,
        registers: thread.registers,
        ..barewalk_report::Thread::new(thread.id, thread.frames.to_vec(), thread.end)
    });
    let modules = report.modules.iter().map(|module| Module {
        path: text(&module.path),
        base: module.base,
        size: module.size,
        code_id: optional(&module.code_id),
        debug_id: optional(&module.debug_id),
        debug_file: optional(&module.debug_file),
        version: module.version,
        _later_fields: (),
    });
    let mut owned = Report::new(report.os, report.arch);
    owned.threads = threads.collect();
    owned.modules = modules.collect();
    owned.warnings = report.warnings.iter().map(|warning| text(warning)).collect();
    owned.id = report.id;
    owned.crash =
        report.crash.as_ref().map(|crash| Crash { message: optional(&crash.message), ..*crash });
    owned.process.version = optional(&report.process.version);
    owned.process.system = optional(&report.process.system);
    owned.process.uptime_seconds = report.process.uptime_seconds;
    let crumb = |it: &Breadcrumb<'_>| Breadcrumb {
        category: text(&it.category),
        message: text(&it.message),
        ..*it
    };
    owned.process.breadcrumbs = report.process.breadcrumbs.iter().map(crumb).collect();
    owned.process.pid = report.process.pid;
    owned.process.program = optional(&report.process.program);
    owned.process.unix_seconds = report.process.unix_seconds;
    let notes = report.process.notes.iter();
    owned.process.notes = notes.map(|(key, value)| (text(key), text(value))).collect();
    owned
}
