//! Weighs a function start that was found by looking backwards from the pc.

use super::{Lead, Scales, Strength, checked, note_check};
use crate::{
    Arch, Os,
    call_site::Site,
    code::{
        Derived, Machine,
        entry::MAX_ESTIMATE_ERROR_BYTES,
        path::doubt,
        start::{self, Start},
    },
    first_frame,
    position::{Pc, Step},
    program::{Program, note},
    term::Term,
};

const MAX_STUB_BYTES: u64 = 8;

impl Scales<'_> {
    /// Returns a step if the start settles the matter.
    pub(super) fn by_function_start(&mut self, machine: &mut Machine) -> Option<Step> {
        let (program, position) = (machine.program, self.position);
        let good = self.best.filter(|best| best.strength == Strength::Good);
        match good {
            Some(_) if !self.has_rival => return None,
            Some(_) => machine.economize(),
            None => {}
        }
        let Some(start) = self.find_start(machine) else {
            note!(
                program,
                "code: no function start before the pc leads to it and to a return address"
            );
            return None;
        };
        start.derived.explain(machine, "from a likely entry", start.entry);
        let Some((step, site)) = checked(program, position, &start.derived.rule) else {
            let agreed = self.nearly_agreeing(program, &start);
            if agreed.is_none() {
                self.unchecked = Some(start.derived.rule.apply(program, position));
            }
            return agreed;
        };
        note_check(program, &step, site);
        let is_shown = self.is_shown(program, &start, site);
        if let Some(best) = self.best.filter(|best| best.step.frame == step.frame) {
            return (is_shown || best.strength >= Strength::Estimated).then_some(best.step);
        }
        if let Some(good) = good {
            // The forward path may have run off the end of a cold half, into another function's.
            let Derived { doubt, is_estimated, .. } = start.derived;
            if start.is_borne_out && doubt <= doubt::UNKNOWN_CALLEE && !is_estimated {
                self.best = Some(Lead { step, strength: Strength::Good });
            } else if start.is_aligned && step.caller.sp() < good.step.caller.sp() {
                self.best = Some(Lead { step, strength: Strength::Weak });
            }
            return None;
        }
        machine.renew_budget();
        let doubt = start.derived.doubt.max(if is_shown { 0 } else { doubt::PADDING });
        self.cross_check(machine, None, &Derived { doubt, ..start.derived }, step, site)
    }

    fn find_start(&self, machine: &mut Machine) -> Option<Start> {
        let (program, position) = (machine.program, self.position);
        let site_of =
            |start: &Start| checked(program, position, &start.derived.rule).map(|(_, site)| site);
        let starts_thread = |start: &Start| {
            let step = start.derived.rule.apply(program, position);
            step.is_ok_and(|step| first_frame::is_thread_start(program, position, &step))
        };
        machine.renew_budget();
        let first = start::find(machine, position, &|start| {
            site_of(start).is_some()
                || starts_thread(start)
                || self.nearly_agreeing(program, start).is_some()
        })?;
        // No direct call on the stack fitted, so a start that relies on one is second choice.
        if first.is_borne_out || !matches!(site_of(&first), Some(Site::Call { .. })) {
            return Some(first);
        }
        machine.renew_budget();
        start::find(machine, position, &|start| site_of(start) == Some(Site::IndirectCall))
            .or(Some(first))
    }

    /// The forward proof's step, if it and `start` are close estimates from the function's two ends.
    fn nearly_agreeing(&self, program: &Program, start: &Start) -> Option<Step> {
        let forward = self.best.filter(|best| best.strength == Strength::Estimated)?.step;
        let own = start.derived.rule.apply(program, self.position).ok()?;
        let is_close = own.caller.sp().abs_diff(forward.caller.sp()) <= MAX_ESTIMATE_ERROR_BYTES;
        (start.derived.is_estimated && is_close).then_some(forward)
    }

    /// Any block can pass for a start. It takes a return, an aligned call or a frame record to show one.
    fn is_shown(&self, program: &Program, start: &Start, site: Site) -> bool {
        let is_plausible = match (program.os, program.arch) {
            // This ABI aligns nothing, so it must do that every register is saved.
            (Os::Windows, Arch::X86) => !start.derived.rule.loses_registers(program),
            // A function that does nothing but trap.
            _ => {
                let distance = self.position.pc.address().wrapping_sub(start.entry);
                let is_stub = start.entry.is_multiple_of(16)
                    && distance < MAX_STUB_BYTES
                    && start.derived.rule.return_address == program.sp().load()
                    && matches!(self.position.pc, Pc::Interrupted(_));
                (distance == 0 || is_stub) && self.best.is_none()
            }
        };
        let makes_record = start.derived.rule.caller_fp() == Term::of(program.arch.fp()).load();
        start.is_borne_out
            || start.is_aligned
            || makes_record
            || (is_plausible && !matches!(site, Site::Call { .. }))
    }
}
