//! Asks for the origin of pointers that a program is about to use, and compares it with the truth.

use std::{collections::HashSet, fmt, ops::AddAssign};

use barewalk_unwind::{
    Register, Scratch,
    flow::{Caller, Code, Node, Source},
};
use iced_x86::{Mnemonic, OpKind};
use nix::sys::signal::Signal;

use super::{
    process::Process,
    provenance::{Provenance, Tracker, number_of},
    tracee::Tracee,
};

/// As many as the handler has.
const NODES: usize = 8192;

#[derive(Default)]
pub(crate) struct Score {
    pub(crate) right: usize,
    pub(crate) wrong: Vec<String>,
    pub(crate) unstated: Vec<String>,
}

/// Each dereferencing instruction counts once, at a random one of its first runs, so that no loop
/// outweighs the rest. Addresses in the function's frame or of statics cannot be bad, and are left out.
pub(crate) fn judge(tracee: &Tracee, steps: usize, has_tables: bool) -> Score {
    let mut process = Process::of(tracee);
    process.hides_tables.set(!has_tables);
    let mut tracker = Tracker::new(process.function_starts());
    let (mut scratch, mut nodes) = (Box::new(Scratch::new()), vec![Node::EMPTY; NODES]);
    let (mut score, mut seen, mut random) = (Score::default(), HashSet::new(), super::random());
    let mut registers = tracee.registers();
    for _ in 0..steps {
        let (pc, next) = (registers.pc(), process.decode(registers.pc()));
        let dereferences = next.op_kinds().any(|kind| kind == OpKind::Memory)
            && !matches!(next.mnemonic(), Mnemonic::Lea | Mnemonic::Nop)
            && !next.has_segment_prefix();
        if let Some(base) = number_of(next.memory_base()).filter(|_| dereferences)
            && let Some(own) = tracker.activations.last()
            && let truth = own.tags[base]
            && !matches!(truth.provenance, Provenance::Frame | Provenance::Fixed)
            && random.bool()
            && seen.insert(pc)
        {
            process.forget_writable_pages();
            let caller =
                Caller { return_address: own.call.next_ip(), entry_sp: Some(own.entry_sp) };
            let mut code = Code::new(
                &process,
                (registers.arch(), registers.arch().decoder()),
                &mut scratch,
                &mut nodes,
            );
            let stated = code.origin(&registers, Register(base as u8), Some(caller));
            let is_right = stated.map(|stated| match stated {
                Source::Returned { pc, .. } => truth.provenance == Provenance::Returned(pc),
                Source::Loaded(pc) => truth.provenance == Provenance::Loaded(pc),
                Source::Argument(Some(pc)) => truth.provenance == Provenance::Argument(pc),
                Source::Argument(None) => truth.step <= own.entered,
            });
            let case = format!("{} at {pc:x}: {stated:x?}, but {truth:x?}", process.describe(pc));
            match is_right {
                Some(true) => score.right += 1,
                Some(false) => score.wrong.push(case),
                None => score.unstated.push(case),
            }
        }
        if next.mnemonic() == Mnemonic::Int3 || tracee.step(None) != Some(Signal::SIGTRAP) {
            break;
        }
        let after = tracee.registers();
        // The first step only ends the system call in which the program was stopped.
        if after.pc() != pc {
            tracker.follow(&next, &registers, &after);
        }
        registers = after;
    }
    score
}

impl Score {
    pub(crate) fn count(&self) -> usize {
        self.right + self.wrong.len() + self.unstated.len()
    }
}

impl AddAssign for Score {
    fn add_assign(&mut self, other: Self) {
        self.right += other.right;
        self.wrong.extend(other.wrong);
        self.unstated.extend(other.unstated);
    }
}

impl fmt::Display for Score {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let share = 100.0 * self.right as f64 / self.count() as f64;
        write!(
            out,
            "{} dereferences, {share:.1}% right, {} wrong",
            self.count(),
            self.wrong.len()
        )?;
        super::spread(&self.wrong).try_for_each(|case| write!(out, "\n  wrong: {case}"))?;
        super::spread(&self.unstated).try_for_each(|case| write!(out, "\n  unstated: {case}"))
    }
}
