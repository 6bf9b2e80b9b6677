//! Checks the proofs against the stack and against each other, and picks the caller.

mod by_start;

use super::{
    Derived, Machine,
    entry::{self, Verdict},
    forward::Forward,
    path::doubt,
    root,
    workspace::Lane,
};
use crate::{
    Arch, Rule,
    call_site::Site,
    position::{Position, Step},
    program::{Program, note},
    rule::Ending,
    scan::{self, Candidate},
    term::Lack,
};

const MAX_FORWARD_RULES: usize = 12;
/// How much of the stack is searched for a call whose callee's frame fits.
const MAX_FRAME_WORDS: usize = 32 * 1024;
const MAX_JUDGED_CALLS: usize = 64;
const MAX_HANDLER_DISTANCE: u64 = 64 * 1024;

pub(crate) enum Finding {
    Caller(Step),
    Root,
    /// The code shows where the return address is, but the stack holds none there.
    Unchecked(Result<Step, Lack>),
    Nothing,
}

/// A step that passed its check, with what speaks for it.
#[derive(Clone, Copy)]
struct Lead {
    step: Step,
    strength: Strength,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Strength {
    /// The call before the return address leads elsewhere.
    Contradicted,
    /// One proof, with unlikely assumptions.
    Weak,
    /// No proof, but the callee of that call has a frame of this size. So it is in exception
    /// handlers, which no path from the entry reaches.
    SameSize,
    /// One proof, which estimated what callees pop.
    Estimated,
    /// One proof, with assumptions that nearly always hold.
    Good,
}

/// What the proofs have found so far, short of certainty.
struct Scales<'a> {
    position: &'a Position,
    best: Option<Lead>,
    unchecked: Option<Result<Step, Lack>>,
    /// Whether a word below the best lead's slot may be the return address too.
    has_rival: bool,
}

pub(crate) fn find_caller(machine: &mut Machine, position: &Position) -> Finding {
    let program = machine.program;
    if program.arch == Arch::Aarch64 || !program.is_readable(position.pc.inside()) {
        note!(
            program,
            "code: {}",
            if program.arch == Arch::Aarch64 { "not followed on this CPU" } else { "not at hand" }
        );
        return Finding::Nothing;
    }
    if root::is_at_entry_point(machine, position) {
        return Finding::Root;
    }
    let mut scales = Scales { position, best: None, unchecked: None, has_rival: false };
    if let Some(finding) = scales.by_forward_proof(machine) {
        return finding;
    }
    let proved = scales.by_calls_on_stack(machine).or_else(|| scales.by_function_start(machine));
    match (proved, scales.best, scales.unchecked) {
        (Some(step), ..) | (_, Some(Lead { step, strength: Strength::Good }), _) => {
            Finding::Caller(step)
        }
        (_, _, Some(result)) => Finding::Unchecked(result),
        (_, Some(lead), _) => Finding::Caller(lead.step.guessed()),
        _ => Finding::Nothing,
    }
}

fn slot_of(program: &Program, step: &Step) -> u64 {
    step.frame.map_or(0, |frame| program.words_from(frame, 1))
}

fn note_check(program: &Program, step: &Step, site: Site) {
    let (slot, return_address) = (slot_of(program, step), step.return_address());
    note!(program, "check: {slot:#x} holds {return_address:#x}, which {}", site.description());
}

/// The step that `rule` gives and the call before its return address, if there is such a call.
fn checked(program: &Program, position: &Position, rule: &Rule) -> Option<(Step, Site)> {
    let step = rule.apply(program, position).ok().filter(|step| step.climbs_from(position))?;
    let site = Site::before(program, step.return_address());
    // Where the heap is executable, any pointer into it would pass for code that is not at hand.
    let is_in_module = || program.target.module(step.return_address()).is_some();
    (site.is_checked() || (site.is_possible() && is_in_module())).then_some((step, site))
}

impl Scales<'_> {
    fn by_forward_proof(&mut self, machine: &mut Machine) -> Option<Finding> {
        let (program, position) = (machine.program, self.position);
        let mut forward = Forward::at(machine, position);
        let mut last_rule = None;
        for _ in 0..MAX_FORWARD_RULES {
            let Some(derived) = forward.next(machine) else { break };
            if last_rule.replace(derived.rule) == Some(derived.rule) {
                continue;
            }
            derived.explain(machine, "forward from the pc", position.pc.address());
            let Some((step, site)) = checked(program, position, &derived.rule) else {
                if let Some(step) = after_jump_by_return(program, position, &derived) {
                    return Some(Finding::Caller(step));
                }
                note!(program, "check: no return address lies there");
                if derived.is_sure() && self.unchecked.is_none() {
                    self.unchecked = Some(derived.rule.apply(program, position));
                }
                if derived.is_sure() && !derived.passes_calls && !forward.search.has_switched {
                    // Nothing short of a frame that fits exactly outweighs such a path.
                    let fitting = self.by_calls_on_stack(machine).map(Finding::Caller);
                    return fitting.or(self.unchecked.map(Finding::Unchecked));
                }
                continue;
            };
            note_check(program, &step, site);
            if derived.is_sure() {
                return Some(Finding::Caller(step));
            }
            if let Some(step) =
                self.cross_check(machine, Some(forward.search.lane), &derived, step, site)
            {
                return Some(Finding::Caller(step));
            }
            if self.best.is_some_and(|best| best.strength >= Strength::Estimated) {
                break;
            }
        }
        if last_rule.is_none() {
            note!(program, "code: no path from the pc returns");
        }
        let is_root = last_rule.is_none()
            && root::is_after_clone(machine, position, forward.search.has_met_system_call);
        is_root.then_some(Finding::Root)
    }

    /// Asks the call before the return address. Returns the step if that settles it.
    fn cross_check(
        &mut self,
        machine: &mut Machine,
        outer: Option<Lane>,
        derived: &Derived,
        step: Step,
        site: Site,
    ) -> Option<Step> {
        let program = machine.program;
        let slot = slot_of(program, &step);
        if self.best.is_some_and(|best| slot_of(program, &best.step) == slot) {
            return None;
        }
        let mut strength = match derived.doubt {
            _ if derived.is_estimated && derived.doubt < doubt::UNLIKELY => Strength::Estimated,
            ..doubt::PADDING => Strength::Good,
            _ => Strength::Weak,
        };
        if let Site::Call { target } = site {
            match entry::judge(machine, outer, target, slot, self.position) {
                Verdict::Fits(from_entry) | Verdict::NearlyFits(from_entry) => {
                    return Some(combined(step, from_entry, derived));
                }
                Verdict::Misfits => {
                    note!(program, "code: but its callee {target:#x} has another frame at the pc");
                    return None;
                }
                Verdict::Closed if derived.doubt > doubt::UNKNOWN_CALLEE => {
                    strength = Strength::Contradicted
                }
                // An unknown callee may have popped arguments, and this call does not bear the slot out.
                _ if strength == Strength::Good
                    && program.arch == Arch::X86
                    && derived.passes_calls
                    && derived.rule.cfa.register() == Some(program.arch.sp()) =>
                {
                    strength = Strength::Estimated
                }
                Verdict::SameSize(_) if strength == Strength::Weak => strength = Strength::SameSize,
                Verdict::SameSize(_) | Verdict::Closed | Verdict::Open => {}
            }
        }
        self.offer(step, strength);
        None
    }

    fn offer(&mut self, step: Step, strength: Strength) {
        if self.best.is_none_or(|best| strength > best.strength) {
            self.best = Some(Lead { step, strength });
        }
    }

    /// Looks for a call on the stack whose callee reaches the pc with a frame that fits.
    fn by_calls_on_stack(&mut self, machine: &mut Machine) -> Option<Step> {
        let (program, position) = (machine.program, self.position);
        machine.renew_budget();
        let end = match self.best {
            Some(Lead { step, strength: Strength::Good }) => slot_of(program, &step),
            Some(Lead { step, strength: Strength::Estimated }) => {
                slot_of(program, &step).saturating_add(entry::MAX_ESTIMATE_ERROR_BYTES)
            }
            _ => u64::MAX,
        };
        let words = (end.saturating_sub(position.sp()) / program.arch.word_bytes())
            .min(MAX_FRAME_WORDS as u64);
        let mut nearest_entry = u64::MAX;
        let candidates = scan::candidates(program, position.sp(), words as usize);
        for Candidate { slot, return_address, site } in
            candidates.filter(|candidate| candidate.site.is_checked()).take(MAX_JUDGED_CALLS)
        {
            let Site::Call { target } = site else {
                self.has_rival = true;
                continue;
            };
            match entry::judge(machine, None, target, slot, position) {
                Verdict::Fits(step) => {
                    note!(
                        program,
                        "check: {slot:#x} holds {return_address:#x}, which follows a call to that entry"
                    );
                    return Some(step);
                }
                Verdict::NearlyFits(step) => {
                    note!(
                        program,
                        "code: {slot:#x} holds {return_address:#x}, whose callee {target:#x} reaches the pc with about that frame"
                    );
                    self.offer(step, Strength::Good);
                }
                Verdict::SameSize(step) => {
                    note!(
                        program,
                        "code: {slot:#x} holds {return_address:#x}, whose callee {target:#x} has a frame of that size"
                    );
                    // A handler mostly lies in its own function, behind the entry.
                    let distance = position.pc.inside().wrapping_sub(target);
                    if distance < nearest_entry
                        && self.best.is_none_or(|best| best.strength <= Strength::SameSize)
                    {
                        (self.best, nearest_entry) = (
                            Some(Lead { step, strength: Strength::SameSize }),
                            distance.min(MAX_HANDLER_DISTANCE),
                        );
                    }
                }
                _ if machine.is_spent() => break,
                _ => {}
            }
        }
        note!(program, "code: no call on the stack enters a function whose frame fits exactly");
        None
    }
}

/// Two proofs agree on the slot. The one that estimated nothing knows the saved registers, and
/// the forward one knows how the function returns.
fn combined(step: Step, from_entry: Step, derived: &Derived) -> Step {
    if derived.doubt <= doubt::UNKNOWN_CALLEE || derived.rule.ending == Ending::Rebuilt {
        return step;
    }
    from_entry
}

/// A `ret n` whose slot holds a function, as in i386's lazy binding, is a tail call.
fn after_jump_by_return(program: &Program, position: &Position, derived: &Derived) -> Option<Step> {
    let Rule { cfa, ending, .. } = derived.rule;
    let slot = match ending {
        Ending::Pops(pops @ 1..) => cfa.plus(pops.into()),
        Ending::Rebuilt => cfa,
        _ => return None,
    };
    let target = derived.rule.apply(program, position).ok()?.return_address();
    let cfa = slot.plus(program.word_bytes());
    let rule = Rule { cfa, return_address: slot.load(), ending: Ending::Unknown, ..derived.rule };
    let (step, _) = checked(program, position, &rule)
        .filter(|_| derived.is_sure() && !derived.passes_calls && program.may_be_code(target))?;
    note!(program, "code: that return is a jump to {target:#x}, so {}", rule.display(program));
    Some(step)
}

/// Whether the scan may take `candidate`: nothing shows that its call leads elsewhere.
pub(crate) fn could_lead_to(
    machine: &mut Machine,
    candidate: Candidate,
    position: &Position,
) -> bool {
    let program = machine.program;
    let Site::Call { target } = candidate.site else { return true };
    if program.arch == Arch::Aarch64 || !program.is_readable(position.pc.inside()) {
        return true;
    }
    machine.renew_budget();
    !matches!(
        entry::judge(machine, None, target, candidate.slot, position),
        Verdict::Misfits | Verdict::Closed
    )
}
