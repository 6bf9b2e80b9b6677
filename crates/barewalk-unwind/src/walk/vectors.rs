//! Frames whose size depends on the length of a scalable vector.

use crate::{
    End,
    find::NoCaller,
    position::{Position, Step},
    program::{Program, VECTOR_LENGTHS},
};

/// Tries each length if `inquire` asks for one. A wrong length may well find the return address, but
/// misplaces the caller's frame. So the result is proved only if no other length proves two frames.
pub(super) fn at_any_length(
    program: &Program,
    position: &Position,
    inquire: &mut dyn FnMut(&Position) -> Result<Step, NoCaller>,
) -> Result<Step, NoCaller> {
    program.vector.set((VECTOR_LENGTHS[0], false));
    let mut best = inquire(position);
    if !program.vector.get().1 {
        return best;
    }
    let rule = |result: &Result<Step, NoCaller>| result.as_ref().ok().and_then(|it| it.rule);
    let (mut proved, mut is_ambiguous, mut is_same_rule) = (None, false, true);
    let mut is_same_place = true;
    for bytes in VECTOR_LENGTHS {
        program.vector.set((bytes, true));
        program.note(format_args!("vectors: with {bytes} bytes in each"));
        let other = inquire(position);
        is_same_rule &= rule(&best) == rule(&other);
        is_same_place &= matches!((&best, &other), (Ok(one), Ok(other)) if one.place().agrees_with(other.place()));
        let Ok(step) = other else { continue };
        let leads_on = |next: Result<Step, NoCaller>| {
            next.map_or_else(|it| it.end == End::Root, |it| it.is_proved)
        };
        if step.is_proved && leads_on(inquire(&step.caller)) {
            is_ambiguous |= !proved.get_or_insert(step).place().agrees_with(step.place());
        }
        best = best.or(Ok(step));
    }
    // Another thread may have another length.
    proved.map_or(best, Ok).map(|step| Step {
        is_proved: step.is_proved && (is_same_place || proved.is_some() && !is_ambiguous),
        rule: step.rule.filter(|_| is_same_rule),
        ..step
    })
}
