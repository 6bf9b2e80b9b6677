//! Adds to a walked report why it crashed or hangs.

use barewalk_examine::{Fault, waits};
use barewalk_report::{Cause, CauseKind, Os, Report, State};
use barewalk_unwind::{
    Register,
    flow::{Code, Node},
};

use crate::{snapshot::Snapshot, spelling, stacks, view::View};

/// A pointer's origin is sought in functions of up to so many instructions, as in the handler.
const MAX_NODES: usize = 8192;

pub(crate) fn explain(report: &mut Report<'static>, snapshot: &Snapshot<'_>, view: &View<'_>) {
    match &snapshot.summary {
        Some(summary) => restore(report, summary),
        None => stacks::with_scratch(|scratch| {
            let mut nodes = vec![Node::EMPTY; if report.crash.is_some() { MAX_NODES } else { 0 }];
            let code =
                &mut Code::new(view, (report.arch, report.arch.decoder()), scratch, &mut nodes);
            describe_waits(report, code);
            explain_crash(report, code, view);
        }),
    }
    spelling::add_instruction(report, view);
}

/// barewalk's own minidump has what was learnt while the process was there.
fn restore(report: &mut Report<'static>, summary: &Report<'static>) {
    (report.id, report.installation) = (summary.id, summary.installation);
    (report.process, report.cause) = (summary.process.clone(), summary.cause.clone());
    report.crash = summary.crash.clone();
    report.warnings.to_mut().splice(..0, summary.warnings.iter().cloned());
    let saved: rustc_hash::FxHashMap<_, _> =
        summary.threads.iter().map(|it| (it.id, (it.state, it.waits_for))).collect();
    for thread in report.threads.to_mut() {
        (thread.state, thread.waits_for) = saved.get(&thread.id).copied().unwrap_or_default();
    }
}

fn describe_waits(report: &mut Report<'static>, code: &Code<'_>) {
    let crashed = report.crash.as_ref().map(|crash| crash.thread);
    for thread in report
        .threads
        .to_mut()
        .iter_mut()
        .filter(|it| Some(it.id) != crashed && report.os == Os::Linux)
    {
        match thread.registers {
            // Only a sleeping thread is read without a stop, and so without its other registers.
            Some(registers) if registers.get(Register(0)).is_none() => {
                thread.state = Some(State::Sleeping)
            }
            _ => waits::describe_wait(code, thread),
        }
    }
    name_deadlock(report);
}

pub(crate) fn name_deadlock(report: &mut Report<'_>) {
    waits::keep_known_holders(report.threads.to_mut());
    if report.crash.is_none() {
        report.cause = report.deadlocked_thread().map(|_| Cause::new(CauseKind::Deadlock));
    }
}

fn explain_crash(report: &mut Report<'static>, code: &mut Code<'_>, view: &View<'_>) -> Option<()> {
    let crash = report.crash.as_mut()?;
    let thread = report.threads.iter().find(|thread| thread.id == crash.thread)?;
    let (registers, frames) = (thread.registers.as_ref()?, &*thread.frames);
    let is_readable = &|address| view.was_readable(address);
    if crash.message.is_none() {
        let mut words = String::new();
        Fault { crash, registers, frames, is_readable }.write_message(
            report.os,
            code,
            &report.modules,
            &mut words,
        );
        words.truncate(words.floor_char_boundary(barewalk_examine::message::MAX_MESSAGE_BYTES));
        crash.message = (!words.is_empty()).then(|| words.into());
    }
    report.cause = Fault { crash, registers, frames, is_readable }.cause(code);
    Some(())
}
