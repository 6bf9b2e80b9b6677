//! Counts reports by signature, and keeps one example of each.

use std::collections::{BTreeMap, HashMap, hash_map::Entry};

use barewalk_report::{Report, Utc};

use super::signature::{Signature, subject};

/// The number of an input, and of a report within it.
pub(super) type Origin = (usize, usize);

pub(super) struct Group {
    /// The same in every run that finds this signature.
    pub(super) id: String,
    pub(super) fault: String,
    pub(super) frames: Vec<String>,
    pub(super) count: usize,
    /// How many reports gave each version.
    pub(super) versions: BTreeMap<String, usize>,
    pub(super) first: Option<Utc>,
    pub(super) last: Option<Utc>,
    /// The numbers of the inputs that hold its reports.
    pub(super) inputs: Vec<usize>,
    /// The first report in the order of input, cut down to its one thread.
    pub(super) example: Report<'static>,
    pub(super) example_origin: Origin,
}

#[derive(Default)]
pub(super) struct Groups(HashMap<String, Group>);

impl Groups {
    pub(super) fn add(&mut self, signature: Signature, report: &Report<'static>, origin: Origin) {
        let Signature { key, fault, frames } = signature;
        let group = match self.0.entry(key) {
            Entry::Occupied(entry) => {
                let group = entry.into_mut();
                // Threads finish in any order, and the result must not depend on it.
                if origin < group.example_origin {
                    (group.example, group.example_origin, group.frames) =
                        (example(report), origin, frames);
                }
                group
            }
            Entry::Vacant(entry) => {
                let id = format!("{:016x}", fnv1a(entry.key()));
                entry.insert(Group {
                    id,
                    fault,
                    frames,
                    count: 0,
                    versions: BTreeMap::new(),
                    first: None,
                    last: None,
                    inputs: Vec::new(),
                    example: example(report),
                    example_origin: origin,
                })
            }
        };
        group.count += 1;
        if group.inputs.last() != Some(&origin.0) {
            group.inputs.push(origin.0);
        }
        if let Some(version) = &report.process.version {
            *group.versions.entry(version.to_string()).or_default() += 1;
        }
        let time = report.process.unix_seconds.map(Utc);
        group.first = group.first.into_iter().chain(time).min();
        group.last = group.last.max(time);
    }

    /// The commonest first.
    pub(super) fn ranked(self) -> Vec<Group> {
        let mut groups: Vec<_> = self.0.into_values().collect();
        groups.sort_unstable_by_key(|group| (std::cmp::Reverse(group.count), group.example_origin));
        for group in &mut groups {
            group.inputs.sort_unstable();
            group.inputs.dedup();
        }
        groups
    }
}

fn example(report: &Report<'static>) -> Report<'static> {
    let thread = subject(report);
    let frames = thread.map_or(&[][..], |thread| &thread.frames);
    let modules =
        report.modules.iter().filter(|module| frames.iter().any(|frame| module.contains(frame.pc)));
    Report {
        process: report.process.clone(),
        crash: report.crash.clone(),
        threads: thread.into_iter().cloned().collect(),
        modules: modules.cloned().collect(),
        warnings: report.warnings.clone(),
        ..Report::new(report.os, report.arch)
    }
}

/// The standard library's hashers may change from one release to the next.
fn fnv1a(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}
