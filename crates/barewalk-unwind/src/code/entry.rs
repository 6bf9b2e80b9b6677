//! The path from the entry: follow a function from its first instruction to the pc, which shows
//! how large its frame is there.

use super::{
    Machine,
    path::Path,
    search::{Exit, Flow, Purpose, Search},
    state::State,
    summary::{Sight, Summary},
};
use crate::{
    Method, Register, Rule,
    call_site::Callee,
    evidence::{Assumptions, Candidate, Facts, Finder},
    instruction::{Effect, Operand, Transfer},
    position::{Pc, Position},
    program::Program,
    rule::Ending,
    term::Term,
};

/// The most that wrong estimates of popped arguments are taken to add up to.
pub(crate) const MAX_ESTIMATE_ERROR_BYTES: u64 = 128;
pub(crate) const MAX_FUNCTION_BYTES: u64 = 256 * 1024;
/// A function that begins just before the pc is likely the right one, and so worth more.
const MAX_INSTRUCTIONS_IF_NEAR: u32 = 20_000;
const MAX_ARRIVALS: usize = 12;
const MAX_INSTRUCTIONS_TO_TAIL_CALL: u32 = 300;

/// What a callee has to do with a frame whose return address lies in a given slot.
pub(crate) enum Arrival {
    /// It reaches the pc with exactly that frame.
    Fits(Candidate),
    /// It reaches the pc, with a frame whose size is in doubt. The candidate takes it to be that
    /// frame, if estimates could be off by so much.
    InDoubt(Option<Candidate>),
    /// It reaches the pc with another frame.
    Misfits,
    /// It was not seen to reach the pc.
    Missed {
        /// Whether all its paths were followed.
        is_certain: bool,
        /// Whether an import's slot was read on the way.
        is_imported: bool,
        /// It begins not far before the pc, and has such a frame at its first call.
        same_frame: Option<Candidate>,
    },
}

/// `slot` is 0 for a return address in the link register.
pub(crate) fn follow(
    machine: &mut Machine,
    callee: Callee,
    slot: u64,
    position: &Position,
) -> Arrival {
    let program = machine.program;
    let mut search = Search::new(machine, None, Purpose::Reach(position.pc), callee.entry);
    (search.enters_handlers, machine.work.first_frame.pc) = (true, 0);
    if position.pc.inside().wrapping_sub(callee.entry) < MAX_FUNCTION_BYTES {
        search.limit_to(MAX_INSTRUCTIONS_IF_NEAR);
    }
    if let Some(pointer) = callee.pointer {
        search.note_pointer(program, pointer);
    }
    let fitting = |path: &Path| {
        let fits = |it: &Candidate| {
            it.rule.apply(program, position).is_ok_and(|step| step.place().slot == slot)
        };
        rules(program, Finder::Entry, callee.entry, position.pc, path).find(fits)
    };
    // How far the path's stack pointer is from the frame's, if the rule is right.
    let error = |path: &Path, candidate: &Candidate| {
        let caller_sp = candidate.rule.apply(program, position).ok()?.caller.sp();
        let depth = program.sp().plus(program.call_bytes()).minus(path.state.sp(program))?;
        Some((caller_sp.wrapping_sub(position.sp()) as i64).abs_diff(depth))
    };
    let made_to_fit = |path: &Path| {
        let mut forced = *path;
        let sp = program.sp().plus(position.sp().wrapping_sub(slot) as i64);
        forced.state.set(program, program.cpu.sp, sp.into());
        forced.assume(Assumptions::FRAME_SIZE);
        let candidate = fitting(&forced).filter(|_| program.cpu.link.is_none())?;
        may_be_off_by(program, path, error(path, &candidate)?).then_some(candidate)
    };
    let (mut found, mut arrivals) = (None, 0);
    while arrivals < MAX_ARRIVALS
        && let Some(exit) = search.next_exit(machine)
    {
        match exit {
            Exit::Goal => arrivals += 1,
            Exit::Jump => search.is_complete = false,
            Exit::Return { .. } => {}
        }
        let Exit::Goal = exit else { continue };
        let Some(path) = at_goal(machine, &mut search, position) else { continue };
        // The path may have run on into the pc's function from the one before, or taken it for a
        // handler. A frame pointer would fit all the same, so the stack pointer must bear it out.
        let may_have_strayed =
            path.assumptions.intersects(Assumptions::UNLIKELY | Assumptions::IN_HANDLER);
        let is_borne_out = |it: &Candidate| {
            error(&path, it).is_some_and(|bytes| may_be_off_by(program, &path, bytes))
        };
        if let Some(candidate) = fitting(&path).filter(|it| !may_have_strayed || is_borne_out(it)) {
            found = Some(Arrival::Fits(candidate.with(Facts::FRAME_FITS)));
            break;
        }
        let is_sized = path.state.sp(program).minus(program.sp()).is_some();
        found = match (found, made_to_fit(&path)) {
            (found @ Some(Arrival::InDoubt(Some(_))), _) => found,
            (_, Some(near)) => Some(Arrival::InDoubt(Some(near.with(Facts::CALL_LEADS_HERE)))),
            (found, None) if may_have_strayed => found,
            _ if is_sized && path.assumptions.are_safe() => Some(Arrival::Misfits),
            _ => Some(Arrival::InDoubt(None)),
        };
        if is_sized && path.assumptions.are_safe() {
            break;
        }
    }
    machine.close_lane(search.lane);
    found.unwrap_or_else(|| {
        let is_certain = search.is_complete && arrivals == 0;
        let path = &mut machine.work.first_frame;
        path.assumptions = Assumptions::SAME_FRAME;
        let is_near =
            path.pc != 0 && position.pc.inside().wrapping_sub(path.pc) < MAX_FUNCTION_BYTES;
        let is_exact = |it: &Candidate| error(path, it) == Some(0);
        let with_arguments = || made_to_fit(path).filter(|_| program.convention.popping.is_some());
        let same_frame = (is_near && !is_certain)
            .then(|| fitting(path).filter(is_exact).or_else(with_arguments))
            .flatten();
        Arrival::Missed { is_certain, is_imported: search.has_read_import, same_frame }
    })
}

/// Whether what the path assumed can put its stack pointer off by so much.
fn may_be_off_by(program: &Program, path: &Path, bytes: u64) -> bool {
    let convention = program.convention;
    let limit = match path.assumptions {
        assumed if assumed.intersects(Assumptions::POPS) => MAX_ESTIMATE_ERROR_BYTES,
        // The arguments of one call may be on the stack, and those of another not.
        assumed if assumed.intersects(Assumptions::IN_HANDLER | Assumptions::SAME_FRAME) => {
            let is_padded = bytes.is_multiple_of(convention.call_alignment_bytes as u64);
            MAX_ESTIMATE_ERROR_BYTES * u64::from(is_padded)
        }
        // Where callees seldom pop, an unknown one still may.
        assumed
            if assumed.contains(Assumptions::CALLEE_RETURNS) && convention.popping.is_some() =>
        {
            MAX_ESTIMATE_ERROR_BYTES / 2
        }
        _ => 0,
    };
    bytes <= limit
}

/// Whether `callee` soon jumps to the function at `entry`, with the stack as it found it.
pub(crate) fn jumps_to(machine: &mut Machine, callee: u64, entry: u64) -> bool {
    let program = machine.program;
    let mut search = Search::new(machine, None, Purpose::Reach(Pc::Interrupted(entry)), callee);
    search.sight = Sight::NONE;
    search.limit_to(MAX_INSTRUCTIONS_TO_TAIL_CALL);
    let arrives =
        core::iter::from_fn(|| search.next_exit(machine)).any(|exit| matches!(exit, Exit::Goal));
    machine.close_lane(search.lane);
    arrives && search.path.state.sp(program) == program.sp()
}

/// The path as the frame's registers stand. For a frame that called a helper, those are the
/// registers as the helper leaves them.
pub(super) fn at_goal(
    machine: &mut Machine,
    search: &mut Search,
    position: &Position,
) -> Option<Path> {
    let program = machine.program;
    if let (Pc::Interrupted(pc), Some(_)) = (position.pc, program.cpu.link)
        && is_probing_stack(machine, pc)
    {
        // The path has made one round, and no return address on the stack would show that up.
        search.path.state.set(program, program.cpu.sp, Term::UNKNOWN.into());
    }
    let (Pc::Return(end), Ending::Lost | Ending::Pops(_)) = (position.pc, position.callee_ending())
    else {
        return Some(search.path);
    };
    let call = machine.decode(search.path.pc)?;
    let Transfer::Call(operand) = call.transfer else { return Some(search.path) };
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
        inner.path.state.set(program, program.cpu.sp, search.path.state.sp(program).into());
    }
    is_through.then_some(inner.path)
}

/// Whether `pc` is in a short loop that moves the stack pointer.
fn is_probing_stack(machine: &mut Machine, pc: u64) -> bool {
    const MAX_LOOP_BYTES: u64 = 24;
    let sp = Operand::Register(machine.program.cpu.sp);
    let (mut address, mut is_in_loop) = (pc, false);
    for _ in 0..MAX_LOOP_BYTES / 2 {
        let Some(instruction) = machine.decode(address) else { break };
        let moves_sp =
            machine.effects().iter().any(|it| matches!(*it, Effect::Set(to, _) if to == sp));
        address = match instruction.transfer {
            Transfer::Jump(Operand::Constant(to))
                if pc.wrapping_sub(to as u64) < MAX_LOOP_BYTES =>
            {
                if core::mem::replace(&mut is_in_loop, true) {
                    break;
                }
                to as u64
            }
            Transfer::Next if is_in_loop && moves_sp => return true,
            Transfer::Call(_) => break,
            _ if instruction.runs_on() => address.wrapping_add(instruction.length.into()),
            _ => break,
        };
    }
    false
}

/// The rules that a path from `entry` to `pc` gives: one for each way of finding the entry's stack
/// pointer again, the most dependable first.
pub(super) fn rules<'a>(
    program: &'a Program,
    finder: Finder,
    entry: u64,
    pc: Pc,
    path: &'a Path,
) -> impl Iterator<Item = Candidate> + 'a {
    let (sp, fp, state) = (program.cpu.sp, program.cpu.fp, &path.state);
    let is_record = state.stores().contains(&(state.get(fp).term(), Term::of(fp).into()));
    let leading = if is_record { [fp, sp] } else { [sp, fp] };
    let lost = if matches!(pc, Pc::Return(_)) { program.volatile_registers() } else { 0 };
    let others = (0..program.cpu.register_names.len() as u8)
        .map(Register)
        .filter(move |other| !leading.contains(other) && lost >> other.0 & 1 == 0);
    let bases = move || leading.into_iter().chain(others.clone());
    let in_register = bases().filter_map(move |base| relative_to(state, base, program.sp()));
    // A realigned frame keeps the entry's stack pointer in a slot.
    let in_slot = state.stores().iter().rev().filter_map(move |&(slot, value)| {
        let above = program.sp().minus(value.term())?;
        Some(bases().find_map(|base| relative_to(state, base, slot))?.load().plus(above))
    });
    let has_static_sp = relative_to(state, sp, program.sp()).is_some();
    // Thumb's frame pointer is another register, and this path may have passed an `alloca` by.
    let is_sure = has_static_sp && !path.is_estimated() && program.cpu.mode.is_none();
    let ways = if is_sure { 2 } else { 4 };
    in_register.chain(in_slot).take(ways).filter_map(move |entry_sp| {
        let locate = |slot: Term| match slot.minus(program.sp()) {
            Some(bytes) => Some(entry_sp.plus(bytes)),
            None => leading.into_iter().find_map(|base| relative_to(state, base, slot)),
        };
        let first_value = |register: Register| {
            let saved = state.stores().iter().find(|(_, value)| value.term() == Term::of(register));
            // The call that the frame stands at has overwritten the link register.
            let is_overwritten = Some(register) == program.cpu.link && matches!(pc, Pc::Return(_));
            match saved {
                // Other paths to the pc may have changed a register that this one has only saved.
                Some(&(slot, _)) => locate(slot).map_or(Term::UNKNOWN, Term::load),
                None if state.is_untouched(register) && !is_overwritten => Term::of(register),
                None if Some(register) == program.cpu.link => state
                    .holder_of(register)
                    .filter(|&it| it != register)
                    .map_or(Term::UNKNOWN, Term::of),
                None => Term::UNKNOWN,
            }
        };
        let return_address = program.cpu.link.map_or(entry_sp.load(), first_value);
        let cfa = entry_sp.plus(program.call_bytes());
        let rule = Rule::new(program, Method::Code, cfa, return_address, first_value);
        (!rule.is_outermost())
            .then(|| path.candidate(program, finder, entry, rule.entered_at(entry, pc)))
    })
}

/// `wanted`, in terms of the value that `base` now has.
fn relative_to(state: &State, base: Register, wanted: Term) -> Option<Term> {
    wanted.minus(state.get(base).term()).map(|bytes| Term::of(base).plus(bytes))
}
