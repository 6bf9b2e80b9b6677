use std::{ffi::OsString, time::Duration};

use barewalk_report::{Module, Report, Thread};
use barewalk_unwind::{End, Scratch, Walk};

use crate::{Error, snapshot::Snapshot, sys, view::View};

/// Turns processes and dumps into reports.
#[derive(Default)]
pub struct Inspector {}

/// The stacks of a running process.
#[derive(Debug)]
#[non_exhaustive]
pub struct Sample {
    /// Every thread.
    pub report: Report<'static>,
    /// The longest time for which any one thread stood still.
    pub longest_pause: Duration,
}

impl Inspector {
    /// Walks every thread of a running process, which carries on.
    pub fn process(&self, pid: u32) -> Result<Sample, Error> {
        let (snapshot, longest_pause) = sys::snapshot(pid)?;
        Ok(Sample { report: self.report(&snapshot), longest_pause })
    }

    /// Runs a program, reports each crash of it or its children, and returns the status to exit with.
    pub fn run(
        &self,
        program: &OsString,
        arguments: &[OsString],
        on_crash: &mut dyn FnMut(Report<'static>),
    ) -> Result<i32, Error> {
        sys::run(program, arguments, &mut |snapshot| on_crash(self.report(&snapshot)))
    }

    fn report(&self, snapshot: &Snapshot<'_>) -> Report<'static> {
        let view = View(snapshot);
        let mut scratch = Box::new(Scratch::new());
        let threads = snapshot.threads.iter().map(|saved| {
            let (mut frames, mut end) = (Vec::new(), End::NoRegisters);
            if let Some(registers) = saved.registers {
                let mut walk = Walk::new(&view, &mut scratch, registers);
                frames.extend(walk.by_ref().map(Into::into));
                end = walk.end();
            }
            Thread {
                id: saved.id,
                name: saved.name.clone().map(Into::into),
                registers: saved.registers,
                frames: frames.into(),
                end,
                end_explanation: Vec::new(),
            }
        });
        let modules = snapshot.modules.iter().map(|module| Module {
            path: module.path.clone().into(),
            base: module.base,
            size: module.size,
            code_id: module.code_id.map(|id| id.to_string().into()),
            debug_id: module.debug_id.map(|id| id.to_string().into()),
            debug_file: module.debug_file.clone().map(Into::into),
        });
        Report {
            os: snapshot.os,
            arch: snapshot.arch,
            process: snapshot.process.clone(),
            crash: snapshot.crash.clone(),
            threads: threads.collect(),
            modules: modules.collect(),
            warnings: snapshot.warnings.iter().cloned().map(Into::into).collect(),
        }
    }
}
