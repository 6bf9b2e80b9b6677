//! What makes two crashes the same bug: the kind of fault, and the top proved frames.

mod identity;
mod plumbing;

use alloc::{
    borrow::Cow,
    format,
    string::{String, ToString},
    vec::Vec,
};

pub use identity::{derived_id, id_of};
use plumbing::{bare_name, enclosing_function};
pub use plumbing::{is_library_code, is_of_system};

use crate::signature::{TOP_FRAMES, UNNAMED_PLUMBING_FRAMES, is_deliberate};
use crate::{Crash, Frame, Method, Module, Os, Place, Report, Thread};

const MAX_CYCLE_FRAMES: usize = 64;
/// A fault this close to the stack pointer, under recursion, is a stack overflow.
const NEAR_STACK_BYTES: u64 = 1 << 20;
/// A cycle that overflows a stack comes round at least this often.
const OVERFLOW_TURNS: usize = 4;

const OVERFLOW: &str = "stack overflow";

const SIGBUS: u32 = 7;
const SIGSEGV: u32 = 11;
const STACK_OVERFLOW: u32 = 0xc000_00fd;

/// What a report has in common with the others of its group.
pub struct Signature {
    /// Equal for the same bug, in every release. Modules enter it by identity, not by name.
    pub id: u64,
    /// Such as `SIGSEGV`.
    pub fault: String,
    /// The type of an uncaught exception.
    pub exception: Option<String>,
    /// Innermost first.
    pub frames: Vec<String>,
    /// Whether the first of them is a function, and so holds from build to build.
    pub is_named: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step<'a> {
    Named(&'a str),
    Unnamed { identity: &'a str, offset: u64, module: &'a str },
    Nowhere,
}

/// The thread that a report is about.
pub fn subject<'r, 'a>(report: &'r Report<'a>) -> Option<&'r Thread<'a>> {
    let is_deadlock = report.cause.as_ref().is_some_and(|it| it.kind == crate::CauseKind::Deadlock);
    match report.crash {
        Some(_) => report.crashed_thread(),
        None => report.deadlocked_thread().filter(|_| is_deadlock).or(report.threads.first()),
    }
}

/// The executable's name, without its folder.
pub fn program_name<'r>(report: &'r Report<'_>) -> Option<&'r str> {
    report.process.program.as_deref()?.rsplit(['/', '\\']).next()
}

/// The innermost line of the program's own in the thread that the report is about.
pub fn blamed<'r>(report: &'r Report<'_>) -> Option<(&'r Frame, &'r Place)> {
    let thread = subject(report).filter(|_| report.crash.is_some() || report.cause.is_some())?;
    let is_system = |it: &Frame| report.module_at(it.pc).is_some_and(|it| is_of_system(report, it));
    thread.frames.iter().filter(|frame| !frame.guess && !is_system(frame)).find_map(|frame| {
        let is_own = |place: &&Place| place.line.is_some() && !is_library_code(place);
        Some((frame, frame.symbol.as_ref()?.places().find(is_own)?))
    })
}

impl Signature {
    /// Whether its frames are the members of a recursion that filled the stack.
    pub fn is_overflow(&self) -> bool {
        self.fault == OVERFLOW
    }

    /// It goes by the names that the frames have, if any.
    pub fn of(report: &Report<'_>) -> Self {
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
            (fault, steps) = (OVERFLOW.into(), cycle);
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
        let exception = crash.and_then(|it| it.message.as_deref()?.strip_prefix("uncaught "));
        let exception = exception.and_then(|rest| rest.split(": ").next()).map(String::from);
        let title = exception.as_ref().map_or(fault.to_string(), |it| format!("{fault} {it}"));
        Self {
            id: fnv1a(&steps.iter().fold(title, |key, step| key + "\n" + &spell(step, true))),
            fault: fault.into(),
            exception,
            frames: steps.iter().map(|step| spell(step, false)).collect(),
            is_named: matches!(steps.first(), Some(Step::Named(_))),
        }
    }
}

/// The standard library's hashers may change from one release to the next.
fn fnv1a(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

fn fault(report: &Report<'_>) -> Cow<'static, str> {
    let Some(crash) = &report.crash else {
        return report.cause.as_ref().map_or("no crash", |cause| cause.kind.name()).into();
    };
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
    for (depth, frame) in frames.iter().enumerate().filter(|(_, frame)| !frame.guess) {
        last = last.filter(|(module, ..)| module.contains(frame.pc)).or_else(|| {
            let module = report.module_at(frame.pc)?;
            let name = module.name(report.os);
            Some((module, name, is_of_system(report, module)))
        });
        let Some((module, name, is_system)) = last else {
            steps.push(Step::Nowhere);
            continue;
        };
        match frame.symbol.as_ref().filter(|symbol| symbol.place.function.is_some()) {
            _ if is_system && !with_plumbing => {}
            Some(symbol) => {
                for (index, place) in symbol.places().enumerate() {
                    let is_kept = with_plumbing || !is_library_code(place);
                    let Some(function) = place.function.as_ref().filter(|_| is_kept) else {
                        continue;
                    };
                    let symbols = frames[depth..].iter().filter_map(|it| it.symbol.as_ref());
                    let callers = symbols.flat_map(|symbol| symbol.places()).skip(index + 1);
                    let name = enclosing_function(function, callers).unwrap_or(function);
                    steps.push(Step::Named(bare_name(name)));
                }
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
