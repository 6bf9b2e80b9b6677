//! The proof from the entry: follow a function from its first instruction to the pc, which shows
//! how large its frame is there.

use super::{
    Derived, Machine,
    path::{Path, doubt},
    search::{Exit, Flow, Purpose, Search},
    state::State,
    summary::Summary,
    workspace::Lane,
};
use crate::{
    Arch, Method, Register, Rule,
    instruction::Transfer,
    position::{Pc, Position, Step},
    program::Program,
    rule::Ending,
    term::Term,
};

/// The most that wrong estimates of popped arguments are taken to add up to.
pub(super) const MAX_ESTIMATE_ERROR_BYTES: u64 = 128;
const MAX_ARRIVALS: usize = 12;

/// Whether a call could have made the frame, with its return address in a given slot.
pub(super) enum Verdict {
    /// The callee reaches the pc with exactly that frame.
    Fits(Step),
    /// It reaches the pc, and the frame's size rests on estimates that nearly fit.
    NearlyFits(Step),
    /// It was not seen to reach the pc, but makes calls from a frame of that size.
    SameSize(Step),
    /// It reaches the pc with another frame.
    Misfits,
    /// It was not seen to reach the pc, but may do so by a way that could not be followed.
    Open,
    /// It has no way to the pc, unless an exception leads there.
    Closed,
}

pub(super) fn judge(
    machine: &mut Machine,
    outer: Option<Lane>,
    entry: u64,
    slot: u64,
    position: &Position,
) -> Verdict {
    let program = machine.program;
    let mut search = Search::new(machine, outer, Purpose::Reach(position.pc), entry);
    let mut verdict = Verdict::Closed;
    let (mut arrivals, mut same_size) = (0, None);
    let depth = slot.wrapping_sub(position.sp()) as i64;
    search.watched_sp = program.sp().plus(depth.wrapping_neg());
    let fitting = |path: &Path| {
        rules(program, path).find_map(|derived| {
            let step = derived.rule.apply(program, position).ok()?;
            (step.caller.sp() == program.words_from(slot, 1)).then_some((step, derived))
        })
    };
    while arrivals < MAX_ARRIVALS
        && let Some(exit) = search.next_exit(machine)
    {
        match exit {
            Exit::Goal => arrivals += 1,
            Exit::Jump => {
                search.is_complete = false;
                continue;
            }
            Exit::Return { .. } => continue,
            Exit::Watched => {
                same_size = fitting(&search.path).map(|(step, _)| step);
                search.set_running(true);
                continue;
            }
        }
        let Some(mut path) = at_goal(machine, &mut search, position) else { continue };
        if let Some((step, derived)) = fitting(&path) {
            derived.explain(machine, "from the entry", entry);
            verdict = Verdict::Fits(step);
            break;
        }
        let error = path
            .state
            .sp(program)
            .minus(program.sp())
            .map(|offset| offset.abs_diff(depth.wrapping_neg()));
        // On Linux an unknown callee seldom pops anything.
        let tolerance = match (path.is_estimated, program.arch, path.doubt) {
            (true, ..) => MAX_ESTIMATE_ERROR_BYTES,
            (_, Arch::X86, 1..) => MAX_ESTIMATE_ERROR_BYTES / 2,
            _ => 0,
        };
        if error.is_some_and(|bytes| bytes <= tolerance) {
            path.state.set(
                program,
                program.arch.sp(),
                program.sp().plus(depth.wrapping_neg()).into(),
            );
            if let (Some((step, _)), false) =
                (fitting(&path), matches!(verdict, Verdict::NearlyFits(_)))
            {
                verdict = Verdict::NearlyFits(step);
            }
        } else if path.doubt < doubt::UNBOUNDED_CASE && error.is_some() && !path.is_estimated {
            verdict = Verdict::Misfits;
            break;
        } else {
            search.is_complete = false;
        }
    }
    machine.close_lane(search.lane);
    match (verdict, same_size) {
        (Verdict::Closed, Some(step)) => Verdict::SameSize(step),
        (Verdict::Closed, _) if !search.is_complete || arrivals > 0 => Verdict::Open,
        (verdict, _) => verdict,
    }
}

/// The path as the frame's registers stand. For a frame that called a helper, those are the
/// registers as the helper leaves them.
pub(super) fn at_goal(
    machine: &mut Machine,
    search: &mut Search,
    position: &Position,
) -> Option<Path> {
    let program = machine.program;
    let (Pc::Return(end), Ending::Lost | Ending::Pops(_)) = (position.pc, position.callee_ending())
    else {
        return Some(search.path);
    };
    let call = machine.decode(search.path.pc)?;
    let Transfer::Call(operand) = call.transfer else { return None };
    let callee = search.resolve(machine, operand);
    if search.summary_of(machine, callee) != Summary::Helper {
        return Some(search.path);
    }
    let goal = Purpose::Reach(Pc::Interrupted(end));
    let mut inner = Search::new(machine, Some(search.lane), goal, end);
    inner.path = search.path;
    let is_through = matches!(inner.call(machine, operand, call.length), Flow::Continue)
        && matches!(inner.next_exit(machine), Some(Exit::Goal));
    machine.close_lane(inner.lane);
    if position.callee_ending() == Ending::Lost {
        inner.path.state.set(program, program.arch.sp(), search.path.state.sp(program).into());
    }
    is_through.then_some(inner.path)
}

/// The rules that a path from the entry gives: one for each way of finding the entry's stack
/// pointer again, the most dependable first.
pub(super) fn rules<'a>(
    program: &'a Program,
    path: &'a Path,
) -> impl Iterator<Item = Derived> + 'a {
    let (sp, fp, state) = (program.arch.sp(), program.arch.fp(), &path.state);
    let is_record = state.stores().contains(&(state.get(fp).term(), Term::of(fp).into()));
    let leading = if is_record { [fp, sp] } else { [sp, fp] };
    let others = (0..program.arch.register_names().len() as u8)
        .map(Register)
        .filter(move |other| !leading.contains(other));
    let bases = move || leading.into_iter().chain(others.clone());
    let in_register = bases().filter_map(move |base| relative_to(state, base, program.sp()));
    // A realigned frame keeps the entry's stack pointer in a slot.
    let in_slot = state.stores().iter().rev().filter_map(move |&(slot, value)| {
        let above = program.sp().minus(value.term())?;
        Some(bases().find_map(|base| relative_to(state, base, slot))?.load().plus(above))
    });
    let has_static_sp = relative_to(state, sp, program.sp()).is_some();
    let ways = if has_static_sp && !path.is_estimated { 2 } else { 4 };
    in_register.chain(in_slot).take(ways).map(move |entry_sp| {
        let locate = |slot: Term| match slot.minus(program.sp()) {
            Some(bytes) => Some(entry_sp.plus(bytes)),
            None => leading.into_iter().find_map(|base| relative_to(state, base, slot)),
        };
        let rule = Rule::through(program, Method::Code, entry_sp, |register| {
            let first_value = Term::of(register).into();
            let saved = state.stores().iter().find(|&&(_, value)| value == first_value);
            match saved {
                _ if state.is_untouched(register) => Term::of(register),
                Some(&(slot, _)) => locate(slot).map_or(Term::UNKNOWN, Term::load),
                None => Term::UNKNOWN,
            }
        });
        let is_estimated = path.is_estimated && entry_sp.register() == Some(sp);
        Derived {
            rule,
            doubt: path.doubt,
            is_estimated,
            passes_calls: path.calls > 0,
            trail: path.trail,
        }
    })
}

/// `wanted`, in terms of the value that `base` now has.
fn relative_to(state: &State, base: Register, wanted: Term) -> Option<Term> {
    wanted.minus(state.get(base).term()).map(|bytes| Term::of(base).plus(bytes))
}
