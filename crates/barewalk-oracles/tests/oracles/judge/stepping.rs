//! Single-steps a program, and at each new instruction compares a walk that sees no tables with a
//! shadow stack of the calls that were really made.
//!
//! The shadow stack begins at the program's first mark, so the frames from `main` down are not
//! judged.

use std::{collections::HashSet, fmt, ops::AddAssign};

use barewalk_tests::{Program, Target};
use barewalk_unwind::{End, Frame, Method, Registers, Scratch, Walk};
use iced_x86::{FlowControl, Instruction, Mnemonic};
use nix::sys::signal::Signal;

use super::{process::Process, tracee::Tracee};

const MAX_STEPS: usize = 20_000_000;

/// How the walks fared.
#[derive(Default)]
pub(crate) struct Score {
    /// Walks made, one at each instruction.
    pub(crate) stacks: usize,
    /// Instructions that ran only while a return address was out of its slot, as in a `longjmp`.
    pub(crate) without_truth: usize,
    /// True caller frames in the walks.
    pub(crate) frames: usize,
    /// Frames that were right, and marked as guesses.
    pub(crate) right_guesses: usize,
    /// Each walk with a false frame, a skipped frame or a false root that nothing marks.
    pub(crate) unmarked: Vec<String>,
    /// Each other walk that was not exact.
    pub(crate) marked: Vec<String>,
    /// For each walk with a guess, the last proved frame.
    pub(crate) guessed: Vec<String>,
    /// The signal that the program died of.
    pub(crate) fatal_signal: Option<i32>,
    /// Why the walk at the fatal signal guessed or stopped short of the root, if it did.
    pub(crate) last_doubt: Option<String>,
}

impl fmt::Display for Score {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stacks, without_truth, frames, right_guesses, .. } = self;
        write!(
            out,
            "{stacks} stacks, {} not exact, {} unmarked, {} with a guess; \
             {frames} frames, {right_guesses} right but guessed; {without_truth} without a truth",
            self.misses(),
            self.unmarked.len(),
            self.guessed.len(),
        )?;
        let mut places = self.guessed.clone();
        places.dedup();
        let kinds =
            [("unmarked", &self.unmarked), ("marked", &self.marked), ("guess beyond", &places)];
        for (kind, faults) in kinds {
            for fault in super::spread(faults) {
                write!(out, "\n  {kind}: {fault}")?;
            }
        }
        Ok(())
    }
}

impl AddAssign for Score {
    fn add_assign(&mut self, other: Self) {
        self.stacks += other.stacks;
        self.without_truth += other.without_truth;
        self.frames += other.frames;
        self.right_guesses += other.right_guesses;
        self.unmarked.extend(other.unmarked);
        self.marked.extend(other.marked);
        self.guessed.extend(other.guessed);
    }
}

/// A call that has not returned.
struct Call {
    slot: u64,
    return_address: u64,
}

/// Which stacks are judged.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stacks {
    All,
    /// The one at the fatal signal.
    Last,
}

/// Steps from the program's first `int3` to its second, or to its death.
pub(crate) fn judge(
    target: Target,
    program: &Program,
    arguments: &[&str],
    stacks: Stacks,
) -> Score {
    let tracee = Tracee::at_mark(target, program, arguments);
    let mut process = Process::of(&tracee);
    let mut scratch = Box::new(Scratch::new());
    let (mut score, mut seen, mut calls) = (Score::default(), HashSet::new(), Vec::new());
    let (mut previous, mut signal, mut are_maps_stale) = (None, None, false);
    let (mut is_landing, mut without_truth) = (false, HashSet::new());
    for _ in 0..MAX_STEPS {
        let registers = tracee.registers();
        let pc = registers.pc();
        if process.module_at(pc).is_some_and(|module| module.is_foreign) {
            (previous, are_maps_stale) = (None, true);
        } else {
            if std::mem::take(&mut are_maps_stale) {
                process.read_maps();
            }
            let depth = calls.len();
            track(&mut calls, &process, previous, &registers);
            // A longjmp lands below setjmp's arguments, and so below the slot of a later call. That
            // call shows as dead only once the arguments are gone.
            is_landing = match previous.map(|one| one.flow_control()) {
                Some(FlowControl::IndirectBranch) => calls.len() + 1 < depth,
                Some(FlowControl::Next) => is_landing,
                _ => false,
            };
            if is_landing {
                calls.retain(|call| Some(call.slot) >= registers.sp());
            }
            let instruction = process.decode(pc);
            if instruction.mnemonic() == Mnemonic::Int3 {
                return Score { without_truth: without_truth.difference(&seen).count(), ..score };
            }
            if stacks == Stacks::All && !calls.is_empty() && !seen.contains(&pc) {
                if !is_landing && is_plain(&calls, &process, &registers) {
                    seen.insert(pc);
                    score.add(&mut process, &mut scratch, registers, &calls);
                } else {
                    without_truth.insert(pc);
                }
            }
            are_maps_stale = matches!(
                instruction.mnemonic(),
                Mnemonic::Syscall | Mnemonic::Sysenter | Mnemonic::Int
            );
            previous = Some(instruction);
        }
        signal = match tracee.step(signal).expect("the program ended before its second mark") {
            Signal::SIGTRAP => None,
            // Wine uses signals for its own ends.
            other if tracee.is_windows => Some(other),
            fatal => {
                score.add(&mut process, &mut scratch, tracee.registers(), &calls);
                let last_doubt = doubt(&process, &mut scratch, tracee.registers());
                return Score { fatal_signal: Some(fatal as i32), last_doubt, ..score };
            }
        };
    }
    panic!("{} {arguments:?} took over {MAX_STEPS} steps", program.twin.display());
}

fn doubt(process: &Process, scratch: &mut Scratch, registers: Registers) -> Option<String> {
    let mut walk = Walk::new(process, scratch, registers);
    let proved: Vec<Frame> = walk.by_ref().take_while(|frame| !frame.guess).collect();
    let is_whole =
        walk.end() == End::Root && Walk::new(process, scratch, registers).count() == proved.len();
    let last = process.describe(proved.last()?.pc);
    (!is_whole).then(|| last + &super::explanation(process, scratch, registers, proved.len()))
}

/// Brings the shadow stack up to date after `executed`, or after code that was not followed.
fn track(
    calls: &mut Vec<Call>,
    process: &Process,
    executed: Option<Instruction>,
    registers: &Registers,
) {
    let (pc, sp) = (registers.pc(), registers.sp().unwrap());
    let is_system_call =
        |one: &Instruction| matches!(one.mnemonic(), Mnemonic::Syscall | Mnemonic::Sysenter);
    match executed.filter(|one| !is_system_call(one)).map(|one| (one.flow_control(), one.next_ip()))
    {
        // A call of the next instruction only reads the pc, unless a function begins there.
        Some((FlowControl::Call, next))
            if next == pc && process.decode(pc).mnemonic() == Mnemonic::Pop => {}
        Some((FlowControl::Call | FlowControl::IndirectCall, next))
            if process.word(sp) == Some(next) =>
        {
            calls.retain(|call| call.slot > sp);
            calls.push(Call { slot: sp, return_address: next });
        }
        // Helpers that build their caller's frame return from below their slot.
        Some((FlowControl::Return | FlowControl::IndirectBranch, _))
            if calls.last().is_some_and(|call| call.return_address == pc) =>
        {
            calls.pop();
        }
        Some((FlowControl::Return | FlowControl::IndirectBranch, _)) => {
            calls.retain(|call| call.slot >= sp)
        }
        None if executed.is_none() => calls.retain(|call| call.slot >= sp),
        _ => {}
    }
}

/// Whether every return address lies in its slot. Otherwise the truth is a matter of taste.
fn is_plain(calls: &[Call], process: &Process, registers: &Registers) -> bool {
    let is_in_slot = |call: &Call| {
        Some(call.slot) >= registers.sp() && process.word(call.slot) == Some(call.return_address)
    };
    calls.iter().all(is_in_slot)
}

impl Score {
    /// The walks that were not exact.
    pub(crate) fn misses(&self) -> usize {
        self.unmarked.len() + self.marked.len()
    }

    fn add(
        &mut self,
        process: &mut Process,
        scratch: &mut Scratch,
        registers: Registers,
        calls: &[Call],
    ) {
        process.forget_writable_pages();
        let returns = calls.iter().rev().map(|call| call.return_address);
        let truth: Vec<u64> = [registers.pc()].into_iter().chain(returns).collect();
        let mut walk = Walk::new(process, scratch, registers);
        let frames: Vec<Frame> = walk.by_ref().take(truth.len()).collect();
        let end = walk.end();
        assert!(frames.iter().all(|frame| frame.method != Method::Table), "a table was not hidden");

        let depth = frames.iter().zip(&truth).take_while(|(frame, pc)| frame.pc == **pc).count();
        self.stacks += 1;
        self.frames += calls.len();
        self.right_guesses += frames[..depth].iter().filter(|frame| frame.guess).count();
        if let Some(first_guess) = frames.iter().position(|frame| frame.guess) {
            self.guessed.push(process.describe(frames[first_guess - 1].pc));
        }
        if depth == truth.len() {
            return;
        }
        // A mark spreads to all that lies beyond, so the first false step decides.
        let (is_unmarked, found) = match frames.get(depth) {
            Some(frame) => (!frame.guess, process.describe(frame.pc)),
            None => (end == End::Root && !frames[depth - 1].guess, end.name().into()),
        };
        let faults = if is_unmarked { &mut self.unmarked } else { &mut self.marked };
        faults.push(format!(
            "frame {} at {} was called from {}, not {found}{}",
            depth - 1,
            process.describe(truth[depth - 1]),
            process.describe(truth[depth]),
            super::explanation(process, scratch, registers, depth),
        ));
    }
}
