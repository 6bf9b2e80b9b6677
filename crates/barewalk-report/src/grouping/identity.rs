//! What makes two files the same report.

use crate::{Id, Report, signature::mix};

/// The report's own id, or else one that is the same for each of its forms. A report that lacks its
/// process id or its time cannot be told from a repeat of its crash, and has none.
pub fn id_of(report: &Report<'_>) -> Option<Id> {
    let is_dated = report.process.pid.is_some() && report.process.unix_seconds.is_some();
    report.id.or_else(|| is_dated.then(|| derived_id(report)))
}

/// Servers hold its results, so it can never change.
pub fn derived_id(report: &Report<'_>) -> Id {
    let process = &report.process;
    // In containers, many processes have one id. The address tells most of them apart.
    let top = super::subject(report).and_then(|thread| Some(thread.frames.first()?.pc));
    let numbers = [process.pid.map(u64::from), process.unix_seconds, top].map(|it| it.unwrap_or(0));
    // Not the folder, which changes when the home folder is hidden.
    let name = super::program_name(report).unwrap_or_default().bytes().map(u64::from);
    Id([1, 2].map(|seed| numbers.into_iter().chain(name.clone()).chain([0; 2]).fold(seed, mix)))
}
