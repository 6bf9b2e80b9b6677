//! What makes two crashes the same bug: the kind of fault, and the top proved frames.

use std::borrow::Cow;

use barewalk_report::signature::{
    TOP_FRAMES, UNNAMED_PLUMBING_FRAMES, is_deliberate, is_system_module,
};
use barewalk_report::{Crash, Frame, Method, Module, Os, Report, Thread};

use super::plumbing::{bare_name, is_library_code};

const MAX_CYCLE_FRAMES: usize = 64;
/// A fault this close to the stack pointer, under recursion, is a stack overflow.
const NEAR_STACK_BYTES: u64 = 1 << 20;
/// A cycle that overflows a stack comes round at least this often.
const OVERFLOW_TURNS: usize = 4;

const SIGBUS: u32 = 7;
const SIGSEGV: u32 = 11;
const STACK_OVERFLOW: u32 = 0xc000_00fd;

pub(crate) struct Signature {
    /// Equal for the same bug. Modules appear in it by identity, not by name.
    pub(crate) key: String,
    pub(crate) fault: String,
    /// Innermost first.
    pub(crate) frames: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step<'a> {
    Named(&'a str),
    Unnamed { identity: &'a str, offset: u64, module: &'a str },
    Nowhere,
}

/// The thread that a report is about.
pub(crate) fn subject<'r, 'a>(report: &'r Report<'a>) -> Option<&'r Thread<'a>> {
    if report.crash.is_some() { report.crashed_thread() } else { report.threads.first() }
}

impl Signature {
    pub(crate) fn of(report: &Report<'_>) -> Self {
        let crash = report.crash.as_ref();
        let is_deliberate = crash.is_some_and(|crash| is_deliberate(crash, report.os));
        let mut frames = subject(report).map_or(&[][..], |thread| &thread.frames);
        if is_deliberate {
            // A handler that aborts has the real fault beneath it.
            let interrupted = frames.iter().rposition(|frame| frame.method == Method::Signal);
            frames = &frames[interrupted.unwrap_or(0)..];
        }
        let mut steps = steps(report, frames, false);
        if steps.is_empty() {
            steps = self::steps(report, frames, true);
        }
        let mut fault = fault(report);
        let is_near_stack = || crash.is_some_and(|crash| is_at_end_of_stack(crash, report));
        // A runtime's handler may turn an overflow into an abort, and the fault's address is lost.
        let is_handled =
            is_deliberate && frames.first().is_some_and(|top| top.method == Method::Signal);
        let is_deep = frames.iter().any(|frame| frame.omitted > 0);
        if (is_near_stack() || (is_handled && is_deep))
            && let Some(cycle) = endless_cycle(&steps)
        {
            (fault, steps) = ("stack overflow".into(), cycle);
        } else {
            let is_blind = is_deliberate && !matches!(steps.first(), Some(Step::Named(_)));
            steps = folded(&steps, TOP_FRAMES + if is_blind { UNNAMED_PLUMBING_FRAMES } else { 0 });
        }
        let spell = |step: &Step<'_>, by_identity| match *step {
            Step::Named(function) => function.into(),
            Step::Unnamed { identity, offset, .. } if by_identity => {
                format!("{identity}+{offset:#x}")
            }
            Step::Unnamed { module, offset, .. } => format!("{module}+{offset:#x}"),
            Step::Nowhere => "(no module)".into(),
        };
        let key = steps.iter().fold(fault.to_string(), |key, step| key + "\n" + &spell(step, true));
        Self {
            key,
            fault: fault.into(),
            frames: steps.iter().map(|step| spell(step, false)).collect(),
        }
    }
}

fn fault(report: &Report<'_>) -> Cow<'static, str> {
    let Some(crash) = &report.crash else { return "no crash".into() };
    crash
        .meaning(report.os)
        .map_or_else(|| format!("code {:#x}", crash.code).into(), |known| known.name.into())
}

fn is_at_end_of_stack(crash: &Crash<'_>, report: &Report<'_>) -> bool {
    let sp = report.crashed_thread().and_then(|thread| {
        let frame = || thread.frames.iter().find_map(|frame| frame.frame);
        thread.registers.and_then(|registers| registers.sp()).or_else(frame)
    });
    match (report.os, crash.code) {
        (Os::Windows, code) => code == STACK_OVERFLOW,
        (_, SIGSEGV | SIGBUS) => sp.is_some_and(|sp| sp.abs_diff(crash.address) < NEAR_STACK_BYTES),
        _ => false,
    }
}

/// Inlined functions count as frames, so that a change in inlining changes nothing.
fn steps<'a>(report: &'a Report<'_>, frames: &'a [Frame], with_plumbing: bool) -> Vec<Step<'a>> {
    let mut steps = Vec::new();
    let mut last: Option<(&Module<'_>, &str, bool)> = None;
    for frame in frames.iter().filter(|frame| !frame.guess) {
        last = last.filter(|(module, ..)| module.contains(frame.pc)).or_else(|| {
            let module = report.module_at(frame.pc)?;
            let name = module.name(report.os);
            Some((module, name, is_system_module(name)))
        });
        let Some((module, name, is_system)) = last else {
            steps.push(Step::Nowhere);
            continue;
        };
        match frame.symbol.as_ref().filter(|symbol| symbol.place.function.is_some()) {
            _ if is_system && !with_plumbing => {}
            Some(symbol) => {
                let places =
                    symbol.places().filter(|place| with_plumbing || !is_library_code(place));
                steps
                    .extend(places.filter_map(|place| {
                        Some(Step::Named(bare_name(place.function.as_ref()?)))
                    }));
            }
            None => {
                let identity =
                    module.code_id.as_deref().or(module.debug_id.as_deref()).unwrap_or(name);
                steps.push(Step::Unnamed {
                    identity,
                    offset: frame.pc - module.base,
                    module: name,
                });
            }
        }
    }
    steps
}

/// The first `count` steps, once the stack is rid of every detour that leads back to a step that is
/// already on it. What is left is the same for any depth and any path of recursion.
fn folded<'a>(steps: &[Step<'a>], count: usize) -> Vec<Step<'a>> {
    let mut kept = Vec::new();
    let mut rest = steps;
    while let Some(step) = rest.first().filter(|_| kept.len() < count) {
        kept.push(*step);
        rest = &rest[rest.iter().rposition(|other| other == step).unwrap_or(0) + 1..];
    }
    kept
}

/// The members of the recursion that filled the stack, in a fixed order. Which of them, or which
/// leaf, met the end of the stack is chance.
fn endless_cycle<'a>(steps: &[Step<'a>]) -> Option<Vec<Step<'a>>> {
    let top = &steps[..steps.len().min(MAX_CYCLE_FRAMES * OVERFLOW_TURNS)];
    let mut sorted = top.to_vec();
    sorted.sort_unstable();
    let recurring =
        sorted.chunk_by(|one, other| one == other).filter(|same| same.len() >= OVERFLOW_TURNS);
    let cycle: Vec<_> = recurring.map(|same| same[0]).collect();
    (!cycle.is_empty()).then_some(cycle)
}
