//! Single-steps a program, and at each new instruction compares a walk that sees no tables with a
//! shadow stack of the calls that were really made.

use std::{collections::HashSet, fmt};

use barewalk_tests::{Program, Target};
use barewalk_unwind::{End, Frame, Method, Registers, Scratch, Walk};
use iced_x86::{FlowControl, Instruction, Mnemonic};
use nix::sys::signal::Signal;

use super::{process::Process, tracee::Tracee};

/// A quick run stops judging after so many stacks with a guess.
const MAX_QUICK_GUESSES: usize = 60;
const MAX_STEPS: usize = 2_000_000;

/// How the walks fared.
#[derive(Default)]
pub(crate) struct Score {
    /// Walks made, one at each instruction.
    pub(crate) stacks: usize,
    /// True caller frames in them.
    pub(crate) frames: usize,
    /// Each walk that was not exact, with the reason for its first false step.
    pub(crate) misses: Vec<String>,
    /// False frames that were not marked as guesses.
    pub(crate) unflagged: usize,
    /// Walks that needed a guess, which is never cached and so costs a long search each time.
    guessed: usize,
    first_guess: Option<String>,
    /// The signal that the program died of.
    pub(crate) fatal_signal: Option<i32>,
    /// Whether the last walk was exact.
    pub(crate) is_last_exact: bool,
    /// Why the walk at the fatal signal guessed or stopped short of the root, if it did.
    pub(crate) last_doubt: Option<String>,
}

impl fmt::Display for Score {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stacks, frames, unflagged, .. } = self;
        write!(
            out,
            "{stacks} stacks, {} not exact; {frames} frames, {unflagged} unflagged wrong",
            self.misses.len()
        )?;
        if let Some(place) = &self.first_guess {
            write!(out, "; {} with a guess, first beyond {place}", self.guessed)?;
        }
        let ends = [self.misses.first(), self.misses.last().filter(|_| self.misses.len() > 1)];
        ends.iter().flatten().try_for_each(|miss| write!(out, "\n  {miss}"))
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
    let mut is_landing = false;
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
                return score;
            }
            if stacks == Stacks::All
                && !is_landing
                && (score.guessed < MAX_QUICK_GUESSES || super::is_full())
                && seen.insert(pc)
                && is_plain(&calls, &process, &registers)
            {
                score.add(&mut process, &mut scratch, registers, &calls);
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
    score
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
    !calls.is_empty() && calls.iter().all(is_in_slot)
}

impl Score {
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
        let frames: Vec<Frame> = Walk::new(process, scratch, registers).take(truth.len()).collect();

        assert!(frames.iter().all(|frame| frame.method != Method::Table), "a table was not hidden");

        let walked = |depth: usize| frames.get(depth).map(|frame| frame.pc);
        let first_false = (0..truth.len()).find(|&depth| walked(depth) != Some(truth[depth]));
        if let Some(depth) = frames.iter().position(|frame| frame.guess) {
            self.guessed += 1;
            self.first_guess.get_or_insert_with(|| process.describe(frames[depth - 1].pc));
        }
        self.stacks += 1;
        self.frames += calls.len();
        self.is_last_exact = first_false.is_none() && !calls.is_empty();
        let Some(depth) = first_false else { return };
        let judged =
            frames.iter().take_while(|frame| Some(&frame.pc) != truth.last()).take(truth.len());
        self.unflagged += judged.filter(|frame| !frame.guess && !truth.contains(&frame.pc)).count();
        self.misses.push(format!(
            "frame {} at {} was called from {}, not {}{}",
            depth - 1,
            process.describe(truth[depth - 1]),
            process.describe(truth[depth]),
            walked(depth).map_or("nowhere".into(), |pc| process.describe(pc)),
            super::explanation(process, scratch, registers, depth),
        ));
    }
}
