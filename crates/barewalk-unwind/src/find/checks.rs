//! The checks, which turn a proposed rule into facts.

use super::{
    Inquiry, call, fiber, root,
    switch::{self, Switch},
};
use crate::{
    Method, Rule,
    call_site::Site,
    code::{Forward, start},
    evidence::{Candidate, Facts, Finder},
    position::{Position, Step},
    program::Program,
    rule::Ending,
    table::{self, Answer},
    term::{Lack, Term},
};

/// Of the paths from a caller's pc, so many are tried for a return address.
const MAX_CALLER_RULES: usize = 4;

impl Inquiry<'_> {
    /// Checks a candidate and records it.
    pub(super) fn propose(&mut self, candidate: Candidate) {
        let program = self.machine.program;
        let is_repeat = |old: &Candidate| {
            old.rule == candidate.rule && old.evidence.finder == candidate.evidence.finder
        };
        if self.record.candidates().iter().any(is_repeat) {
            return;
        }
        if candidate.rule.is_outermost() {
            self.record.add(candidate.with(Facts::FIRST_FRAME));
        } else if candidate.evidence.finder != Finder::Known
            && !is_well_formed(program, &candidate.rule)
        {
            self.record.add(candidate.with(Facts::ILL_FORMED));
        } else {
            self.propose_step(candidate, candidate.rule.apply(program, self.position));
        }
    }

    pub(super) fn propose_step(&mut self, mut candidate: Candidate, step: Result<Step, Lack>) {
        let (program, position) = (self.machine.program, self.position);
        let step = match &step {
            Ok(step) => step,
            Err(Lack::Register) => return self.record.add(candidate.with(Facts::LACKS_REGISTER)),
            Err(Lack::Memory) => return self.record.add(candidate.with(Facts::LACKS_MEMORY)),
        };
        candidate.place = step.place();
        let (mut facts, site) = of_word(program, position, step);
        let mut from_entry = None;
        match site {
            _ if candidate.evidence.facts.contains(Facts::FIRST_FRAME) => facts = Facts::empty(),
            // These were found by their call.
            _ if matches!(candidate.evidence.finder, Finder::Entry | Finder::Scan) => {}
            // A capture has no time to doubt a rule that is proved without its call.
            Site::Call(_) if program.is_running && candidate.evidence.is_proved() => {}
            Site::Call(callee) if facts.is_empty() => {
                (facts, from_entry) = call::check(&mut self.machine, position, &candidate, callee);
            }
            Site::IndirectCall
                if facts.is_empty()
                    && !candidate.evidence.assumptions.is_empty()
                    && let Some(Switch::Final(_)) =
                        switch::find(&mut self.machine, &step.caller) =>
            {
                facts = Facts::CALLER_IS_FIRST;
            }
            Site::NoCall
                if facts == Facts::FOLLOWS_NO_CALL
                    && fiber::is_made_by_hand(program, self.entries, &step.caller) =>
            {
                facts = Facts::CALLER_IS_FIRST;
            }
            _ => {}
        }
        if let Some(path) = &from_entry {
            facts |= self.record.doubt_of(path.evidence, candidate.place);
        }
        candidate.evidence.facts |= facts;
        self.record.add(candidate.with(self.rivals.facts(&candidate)));
        if let Some(from_entry) = from_entry {
            self.propose(from_entry);
        }
    }

    /// Looks one frame further, for each candidate that is still in the running.
    pub(super) fn check_callers(&mut self) {
        for index in 0..self.record.candidates().len() {
            let candidate = &self.record.candidates()[index];
            let step = self.step_of(candidate).filter(|_| !candidate.evidence.is_contradicted());
            if step.is_some_and(|step| self.resolves(&step.caller)) {
                self.record.candidates_mut()[index].evidence.facts |= Facts::CALLER_RESOLVES;
            }
        }
    }

    /// Whether the frame's table, or else a path from or to its pc, leads to a return address.
    fn resolves(&mut self, frame: &Position) -> bool {
        let program = self.machine.program;
        let passes = |step: Result<Step, Lack>| {
            step.is_ok_and(|step| of_word(program, frame, &step).0.is_sound())
        };
        match table::look_up(program, self.entries, frame)
            .or_else(|| table::look_up_in_file(program, frame))
        {
            Some(Answer::Rule(rule)) => rule.is_outermost() || passes(rule.apply(program, frame)),
            Some(Answer::Direct(step)) => passes(step),
            None => {
                self.machine.economize();
                let mut forward = Forward::at(&mut self.machine, frame);
                let paths = core::iter::from_fn(|| forward.next(&mut self.machine, frame));
                let accepts = |it: &Candidate| passes(it.rule.apply(program, frame));
                paths.take(MAX_CALLER_RULES).any(|it| accepts(&it))
                    || start::find(&mut self.machine, frame, false, &accepts)
                        .is_some_and(|it| it.evidence.is_credible())
            }
        }
    }
}

/// Whether the return address and each saved register lie where the calling convention allows: in
/// the frame, and each in a slot of its own.
fn is_well_formed(program: &Program, rule: &Rule) -> bool {
    let Some(return_slot) = rule.return_address.slot() else {
        return !program.is_below_sp(rule.cfa);
    };
    // A machine frame, or a helper that builds its caller's frame, keeps registers anywhere.
    let is_free =
        matches!(rule.ending, Ending::Rebuilt | Ending::Lost) || rule.method == Method::Signal;
    let is_allowed = |slot: Term| {
        slot != return_slot
            && slot.minus(rule.cfa).is_none_or(|above| above < program.convention.home_bytes)
    };
    let is_in_frame = return_slot.minus(rule.cfa).is_none_or(|above| above < 0);
    let has_allowed_saves = rule.saved.iter().filter_map(|saved| saved.slot()).all(is_allowed);
    !program.is_below_sp(return_slot) && (is_free || (is_in_frame && has_allowed_saves))
}

/// Whether the step climbs the stack to an address that a call could have left, and that call.
pub(super) fn of_word(program: &Program, position: &Position, step: &Step) -> (Facts, Site) {
    if step.method == Method::Signal {
        return (Facts::empty(), Site::SignalReturn);
    }
    let address = step.return_address();
    let site = Site::before(program, address);
    let facts = match site {
        _ if root::starts_thread(program, position, step) => Facts::FIRST_FRAME,
        _ if !step.climbs_from(position) => Facts::NO_RETURN_ADDRESS,
        Site::Data => Facts::NO_RETURN_ADDRESS,
        Site::NoCall if fiber::is_exit_stub(program, address) => Facts::CALLER_IS_FIRST,
        Site::NoCall => Facts::FOLLOWS_NO_CALL,
        // Where the heap is executable, any pointer into it would pass for code that is not at hand.
        Site::Unreadable
            if step.method == Method::Code && program.target.module(address).is_none() =>
        {
            Facts::FOLLOWS_NO_CALL
        }
        _ => Facts::empty(),
    };
    (facts, site)
}

/// A return through a smashed slot, or into a library that is gone, leaves the pc just below the
/// stack pointer, behind any arguments that it popped.
pub(super) fn of_wild_pc(program: &Program, position: &Position) -> Facts {
    const MAX_POPPED_WORDS: i64 = 16;
    let (pc, sp) = (position.pc.address(), position.sp());
    let popped = if program.convention.popping.is_some() { MAX_POPPED_WORDS } else { 0 };
    let lies_below =
        (1..=1 + popped).any(|words| program.word(program.words_from(sp, -words)) == Some(pc));
    // A call through a pointer may have had it there too.
    let is_called =
        program.word(sp).is_some_and(|top| Site::before(program, top) == Site::IndirectCall);
    let may_have_returned = program.cpu.link.is_none() && pc != 0 && lies_below && !is_called;
    if may_have_returned { Facts::empty() } else { Facts::NOT_RETURNED_TO }
}
