//! Reports of a program that has not crashed, and carries on.

use std::fmt::Write;
use std::io;

use barewalk_report::{Cause, CauseKind, Report, Text};
use barewalk_unwind::Registers;

use super::{reporter, with_state};
use crate::snapshot::{self, unguarded};
use crate::sys::{self, Arena, Gate, Held, MAX_WAIT};

const MAX_MESSAGE_BYTES: usize = 4096;

/// The thread that a report is about.
#[derive(Clone, Copy)]
#[expect(clippy::large_enum_variant, reason = "there is only ever one")]
enum Subject {
    /// The calling one, without so many of barewalk's own frames.
    Caller(Registers, usize),
    Other(u64),
}

/// Reports every thread as a crash would, on standard error and in the report folder, and returns.
///
/// The other threads are stopped for a moment, as by [`all_threads`](crate::all_threads). It is not
/// for signal handlers. `message` is cut to 4,096 bytes.
///
/// # Errors
/// If there is no memory for the report, or its file cannot be saved.
#[inline(never)]
pub fn report_now(message: &str) -> io::Result<()> {
    std::hint::black_box(requested(message, Subject::Caller(sys::registers_here(), 1)))
}

/// Likewise for the C library, whose own frame is left out too.
#[inline(never)]
pub fn report_for_caller(message: &str) -> io::Result<()> {
    std::hint::black_box(requested(message, Subject::Caller(sys::registers_here(), 2)))
}

fn requested(message: &str, subject: Subject) -> io::Result<()> {
    let message = Some(&message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)])
        .filter(|it| !it.is_empty());
    in_turn(CauseKind::Requested, message, subject)
}

pub(crate) fn report_hang(thread: u64) {
    _ = in_turn(CauseKind::Hang, None, Subject::Other(thread));
}

pub(super) fn take_turn() -> Option<Held<'static, ()>> {
    // Not the handler's own gate, or a crash in such a report would go unreported.
    static TURN: Gate<()> = Gate::new(());
    TURN.enter(MAX_WAIT, &mut sys::pause)
}

fn in_turn(kind: CauseKind, message: Option<&str>, subject: Subject) -> io::Result<()> {
    let _error = sys::KeptError::new();
    let (_turn, mut outcome) = (take_turn(), Ok(()));
    sys::with_room_for_report(&mut || outcome = write(kind, message, subject))?;
    outcome
}

#[inline(never)]
fn write(kind: CauseKind, message: Option<&str>, subject: Subject) -> io::Result<()> {
    let lacks_stderr = reporter::lacks_stderr(unguarded);
    let settings =
        with_state(|state| Some(state.reporter.get()?.settings_for(lacks_stderr).clone()))
            .flatten();
    let settings = settings.unwrap_or_else(|| reporter::Settings::new(None, false, ""));
    let arena = Arena::reserve(snapshot::ARENA_BYTES)?;
    let process = sys::Process::open(&arena);
    let mut snapshot =
        settings.snapshot(&arena, &process, unguarded).ok_or(io::ErrorKind::OutOfMemory)?;
    snapshot.facts.cause = Some(Cause { message: message.map(Into::into), ..Cause::new(kind) });
    // First, so that no library is unloaded while it is read.
    snapshot.stop_other_threads(sys::thread_id());
    snapshot.list_modules();
    if let Subject::Caller(registers, skipped) = subject {
        snapshot.walk_skipping(sys::thread_id(), Some(registers), skipped);
    }
    snapshot.walk_stopped_threads();
    if let Subject::Other(thread) = subject
        && !snapshot.put_first(thread)
    {
        process.resume_others();
        return Ok(());
    }
    // One of the stopped threads may be the reader of standard error.
    let mut is_printed = false;
    let mut finish = |report: &Report<'_>| {
        if !std::mem::replace(&mut is_printed, true) {
            process.resume_others();
            reporter::print(unguarded, |out| write!(out, "\n{}", Text::new(report)));
        }
    };
    if !settings.wants_minidump() {
        finish(&snapshot.report());
    }
    let saved = settings.save(&mut snapshot, unguarded, &mut finish);
    finish(&snapshot.report());
    saved
}
