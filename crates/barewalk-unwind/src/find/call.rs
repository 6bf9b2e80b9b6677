//! Whether the call before a return address can lead to the frame's function.

use crate::{
    call_site::Callee,
    code::{
        Forward, Machine,
        entry::{self, Arrival},
    },
    evidence::{Candidate, Facts},
    position::Position,
    rule::Ending,
};

/// The facts, and the rule from the callee's entry if that fits.
pub(super) fn check(
    machine: &mut Machine,
    position: &Position,
    candidate: &Candidate,
    callee: Callee,
) -> (Facts, Option<Candidate>) {
    let (pc, is_sure) = (position.pc.address(), candidate.evidence.assumptions.is_empty());
    if is_sure
        && let Some(entry) = candidate.rule.entry(pc)
        && entry == callee.entry
    {
        return (Facts::CALL_LEADS_HERE, None);
    }
    if is_sure && let Some(facts) = machine.passed_calls().get(callee.entry, pc) {
        return (facts, None);
    }
    let (facts, from_entry) = follow(machine, position, candidate, callee);
    if is_sure && facts != Facts::LEADS_ELSEWHERE {
        machine.passed_calls().keep(callee.entry, pc, facts);
    }
    (facts, from_entry)
}

fn follow(
    machine: &mut Machine,
    position: &Position,
    candidate: &Candidate,
    callee: Callee,
) -> (Facts, Option<Candidate>) {
    let Candidate { evidence, rule, place, .. } = candidate;
    let is_sure = evidence.assumptions.is_empty();
    let own_entry = rule.entry(position.pc.address()).filter(|_| is_sure);
    if own_entry.is_some_and(|entry| entry::jumps_to(machine, callee.entry, entry)) {
        return (Facts::CALL_LEADS_HERE, None);
    }
    let facts = match entry::follow(machine, callee, place.slot, position) {
        // Where the return address is says nothing of a frame's size, if calls do not push it.
        Arrival::Fits(from_entry)
            if from_entry
                .rule
                .apply(machine.program, position)
                .is_ok_and(|it| !it.place().agrees_with(*place)) =>
        {
            return match evidence.assumptions.are_safe() {
                true => (Facts::CALL_LEADS_HERE, None),
                false => (Facts::OTHER_FRAME, Some(from_entry)),
            };
        }
        Arrival::Fits(from_entry) => return (Facts::FRAME_FITS, Some(from_entry)),
        // The path from the entry can be the wrong one, and does not expect a helper to move its
        // return address.
        Arrival::Misfits
            if !evidence.is_credible()
                && !matches!(rule.ending, Ending::Rebuilt | Ending::Lost) =>
        {
            Facts::OTHER_FRAME
        }
        Arrival::Misfits | Arrival::InDoubt(_) => Facts::CALL_LEADS_HERE,
        Arrival::Missed { is_certain: false, .. } => Facts::empty(),
        // The slot may have been bound only since the call, by the resolver that is still running.
        Arrival::Missed { is_imported: true, .. } if Forward::leaves_by_jump(machine, position) => {
            Facts::empty()
        }
        Arrival::Missed { .. } => Facts::LEADS_ELSEWHERE,
    };
    (facts, None)
}
