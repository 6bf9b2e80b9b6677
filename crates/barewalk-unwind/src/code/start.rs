//! Looks backwards for the function's entry, where no call on the stack names it.

use super::{
    Machine, calls,
    cold::{Jump, jumps_towards},
    entry,
    prologue::{self, Prologue},
    search::{Exit, Purpose, Search},
    value::Value,
};
use crate::{
    cpu::Tail,
    evidence::{Assumptions, Candidate, Facts, Finder},
    instruction::{Effects, Transfer},
    position::{Pc, Position},
    program::Program,
    term::Term,
};

/// How much further to look for an earlier entry, after one that no return bears out.
const MAX_SECOND_LOOK_BYTES: u64 = 16 * 1024;
/// The pc's own function may be among those passed, if its way to the pc could not be followed.
const MAX_OTHER_FUNCTIONS: usize = 3;
const MAX_PADDED_PLACES: usize = 128;
/// After so much work on blocks that were no entries, the function is taken to be a large one.
const MAX_INSTRUCTIONS_ON_ANY_BLOCK: u32 = 40_000;
const MAX_VALIDATION_INSTRUCTIONS: u32 = 1500;
const MAX_DETOUR_INSTRUCTIONS: u32 = 600;
const MAX_ARRIVALS: usize = 3;
const CHUNK_BYTES: usize = 512;

/// A function that does nothing but trap is no longer than this.
const MAX_STUB_BYTES: u64 = 8;

/// A place from which the code reaches the pc, and behaves as a function does.
#[derive(Clone, Copy)]
struct Start {
    candidate: Candidate,
    /// That of the path to the pc.
    weight: u8,
    is_heavy: bool,
    /// Whether some path from there returns with the stack as it found it.
    is_borne_out: bool,
    /// Whether it saves what it changes, and aligns the stack for its calls.
    is_aligned: bool,
}

type Accepts<'a> = &'a dyn Fn(&Candidate) -> bool;

/// The start of the function at `position`, among those whose rule `accepts` takes. `is_alone` says
/// that no other finder but the chain has found a return address.
pub(crate) fn find(
    machine: &mut Machine,
    position: &Position,
    is_alone: bool,
    accepts: Accepts,
) -> Option<Candidate> {
    let program = machine.program;
    let near = before(machine, position.pc.inside(), position, accepts);
    // A start that passes a call whose return is in doubt, or enters a handler, may be the function
    // before a cold half.
    let is_certain =
        |near: Start| near.weight == 0 && (near.is_aligned || !program.convention.must_align_calls);
    let best = match near {
        Some(near) if (near.is_borne_out && !near.is_heavy) || is_certain(near) => near,
        _ => {
            machine.renew_budget();
            let far = find_through_jump(machine, position, accepts);
            far.filter(|far| far.is_borne_out)
                .or(near.filter(|near| near.is_aligned || near.is_borne_out))
                .or(far)
                .or(near)?
        }
    };
    Some(best.with_facts(program, position.pc, is_alone))
}

impl Start {
    /// Any block can pass for a start. It takes a return, an aligned call or a frame record to show one.
    fn with_facts(self, program: &Program, pc: Pc, is_alone: bool) -> Candidate {
        let Candidate { rule, path: (entry, _), .. } = self.candidate;
        let distance = pc.address().wrapping_sub(entry);
        let mut effects = Effects::new();
        let is_landing_pad = program.cpu.link.is_some()
            && program.decode(entry, &mut effects).is_some_and(|it| it.transfer == Transfer::Next)
            && effects.as_slice().is_empty();
        let is_stub = (program.cpu.is_function_aligned(entry) || is_landing_pad)
            && distance < MAX_STUB_BYTES
            && self.candidate.evidence.assumptions.is_empty()
            && rule.return_address == program.first_return_address()
            && matches!(pc, Pc::Interrupted(_));
        let is_conventional = self.is_aligned
            || rule.caller_fp() == Term::of(program.cpu.fp).load()
            || match program.convention.must_align_calls {
                true => (distance == 0 || is_stub) && is_alone,
                // Then it must do that every register is saved.
                false => !rule.loses_registers(program),
            };
        let mut candidate = self.candidate;
        candidate.evidence.assumptions |= Assumptions::IS_ENTRY;
        let fact = |holds: bool, fact| if holds { fact } else { Facts::empty() };
        candidate
            .with(fact(is_conventional && program.may_begin_code(entry), Facts::CONVENTIONAL))
            .with(fact(self.is_borne_out, Facts::ENTRY_RETURNS))
    }
}

/// The same for a cold half, which lies apart from its function and is entered by a jump.
fn find_through_jump(
    machine: &mut Machine,
    position: &Position,
    accepts: Accepts,
) -> Option<Start> {
    // Cold halves lie side by side, so the jump that lands closest before the pc is the likeliest.
    let jumps = jumps_towards(machine, position.pc);
    jumps.into_iter().flatten().find_map(|Jump { source, target }| {
        machine.renew_budget();
        reaches(machine, target, position.pc).then(|| before(machine, source, position, accepts))?
    })
}

/// Whether a short run leads from `address` to `goal`.
pub(crate) fn reaches(machine: &mut Machine, address: u64, goal: Pc) -> bool {
    const MAX_INSTRUCTIONS: u32 = 200;
    let mut search = Search::new(machine, None, Purpose::Reach(goal), address);
    search.limit_to(MAX_INSTRUCTIONS);
    // The run may release stack, as a function's start could not.
    search.path.state.set(machine.program, machine.program.arch.sp(), Value::Unknown);
    core::iter::from_fn(|| search.next_exit(machine)).any(|exit| matches!(exit, Exit::Goal))
        && !search.path.is_unlikely()
}

/// Tries each place at or before `last` where a function could start, nearest first.
fn before(
    machine: &mut Machine,
    last: u64,
    position: &Position,
    accepts: Accepts,
) -> Option<Start> {
    let program = machine.program;
    let mut best: Option<Start> = None;
    let mut lowest = last.saturating_sub(entry::MAX_FUNCTION_BYTES);
    let (mut other_functions, mut padded_places) = (0, 0);
    let spent_before = machine.work.followed_instructions();
    for address in boundaries(program, last, program.cpu.mark_of(position.pc.address())) {
        let max_other_functions = if best.is_some() { 1 } else { MAX_OTHER_FUNCTIONS };
        if address < lowest || other_functions >= max_other_functions || !machine.spend(1) {
            break;
        }
        // No function has so much padding within it.
        let is_padding = machine
            .decode(address)
            .is_some_and(|it| matches!(it.transfer, Transfer::Nop | Transfer::Breakpoint));
        padded_places = if is_padding { padded_places + 1 } else { 0 };
        if padded_places > MAX_PADDED_PLACES {
            break;
        }
        let is_large =
            machine.work.followed_instructions() - spent_before > MAX_INSTRUCTIONS_ON_ANY_BLOCK;
        let wanted = if is_large { Prologue::Full } else { Prologue::Possible };
        if prologue::at(machine, address) < wanted || program.is_literal(address) {
            continue;
        }
        match examine(machine, address, last - address, position, accepts) {
            Ok(start)
                if best.is_some_and(|best| {
                    best.is_aligned
                        && start.weight > best.weight.max(1)
                        && (!start.is_borne_out || start.is_heavy)
                }) => {}
            Ok(start) if start.is_borne_out => return Some(start),
            // Bytes of the padding before a function decode to instructions that change nothing.
            Ok(start)
                if !start.is_aligned
                    && best
                        .is_some_and(|best| best.candidate.rule.is_like(&start.candidate.rule)) => {
            }
            Ok(start) => {
                (best, other_functions) = (Some(start), 0);
                lowest = lowest.max(address.saturating_sub(MAX_SECOND_LOOK_BYTES));
            }
            Err(Rejected::OtherFunction) => other_functions += 1,
            Err(Rejected::NoFunction) => {}
        }
    }
    best
}

/// The addresses from `last` downwards that are aligned, or follow the end of other code.
fn boundaries<'a>(program: &'a Program, last: u64, mark: u64) -> impl Iterator<Item = u64> + 'a {
    const LEAD: usize = size_of::<Tail>();
    let chunk_bytes = CHUNK_BYTES as u64;
    let starts = (0..=last / chunk_bytes).rev().map(move |index| index * chunk_bytes);
    let chunks = starts.map_while(move |start| {
        let mut bytes = [0; LEAD + CHUNK_BYTES];
        let (lead, own) = bytes.split_at_mut(LEAD);
        program.memory().read(start.wrapping_sub(LEAD as u64), lead);
        (program.memory().read(start, own) > 0).then_some((start, bytes))
    });
    chunks.flat_map(move |(start, bytes)| {
        let follows_end = move |&offset: &usize| {
            offset.is_multiple_of(program.cpu.alignment.function_bytes as usize)
                || bytes[offset..].first_chunk().is_some_and(|tail| {
                    (program.decoder.may_end_code)(tail, (start + offset as u64) | mark)
                })
        };
        (0..CHUNK_BYTES)
            .step_by(program.cpu.alignment.instruction_bytes as usize)
            .rev()
            .filter(follows_end)
            .map(move |offset| (start + offset as u64) | mark)
            .filter(move |&address| address <= last)
    })
}

enum Rejected {
    /// A whole function with a frame starts there, and has no way to the pc.
    OtherFunction,
    NoFunction,
}

/// `distance` is how many bytes lie between `entry` and the place that it should lead to.
fn examine(
    machine: &mut Machine,
    entry: u64,
    distance: u64,
    position: &Position,
    accepts: Accepts,
) -> Result<Start, Rejected> {
    let program = machine.program;
    let mut search = Search::new(machine, None, Purpose::Reach(position.pc), entry);
    search.enters_handlers = true;
    // The way may lead past the place and back, but a far detour means another function.
    search.limit_to(MAX_DETOUR_INSTRUCTIONS + 2 * distance as u32);
    let mut found: Option<Start> = None;
    let (mut is_borne_out, mut has_frame, mut arrivals) = (false, false, 0);
    while let Some(exit) = search.next_exit(machine) {
        let path = &search.path;
        let is_certain = path.assumptions.are_safe();
        match exit {
            Exit::Return { cfa, target, .. }
                if cfa == program.sp().plus(program.call_bytes())
                    || target == program.first_return_address().into() =>
            {
                let has_called = path.highest_call_sp != Term::UNKNOWN;
                let is_sound = !path.is_unlikely()
                    && (calls::fit_below(program, path, cfa)
                        || program.convention.popping.is_some());
                is_borne_out |= is_sound;
                has_frame |= is_sound && has_called && path.highest_call_sp != program.sp();
            }
            Exit::Return { .. } if is_certain && path.highest_call_sp == Term::UNKNOWN => {
                return Err(Rejected::NoFunction);
            }
            Exit::Goal => {
                arrivals += 1;
                found = entry::at_goal(machine, &mut search, position).and_then(|path| {
                    let is_aligned = calls::is_aligned(program, path.highest_call_sp);
                    let candidate = entry::rules(program, Finder::Start, entry, position.pc, &path)
                        .find(accepts)?;
                    Some(Start {
                        candidate,
                        weight: path.weight,
                        is_heavy: path.is_heavy(),
                        is_borne_out: false,
                        is_aligned,
                    })
                });
                if found.is_some() {
                    // Go on past the goal, to see whether the function returns as it should.
                    (search.purpose, search.enters_handlers) = (Purpose::Validate, false);
                    search.limit_to(MAX_VALIDATION_INSTRUCTIONS);
                    search.set_running(true);
                } else if is_certain || arrivals == MAX_ARRIVALS {
                    return Err(Rejected::NoFunction);
                }
            }
            _ => {}
        }
        if search.has_overpopped || (is_borne_out && found.is_some()) {
            break;
        }
    }
    match found {
        _ if search.has_overpopped => Err(Rejected::NoFunction),
        Some(start) => {
            // A frame that was realigned is aligned too.
            let aligns =
                |sp: Term| calls::is_aligned(program, sp) || sp.minus(program.sp()).is_none();
            // GCC saves nothing else in a function that never returns.
            let saves_link =
                program.cpu.link.is_some() && start.candidate.rule.return_address.is_loaded();
            let is_aligned = search.validated_call_sp.map_or(start.is_aligned, aligns)
                && (saves_link || !start.candidate.rule.loses_registers(program))
                // An aligned address may lie within an instruction, whose end then reads as a push.
                && program.may_begin_code(entry);
            Ok(Start { is_borne_out, is_aligned, ..start })
        }
        None if has_frame && arrivals == 0 => Err(Rejected::OtherFunction),
        None => Err(Rejected::NoFunction),
    }
}
