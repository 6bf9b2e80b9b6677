//! Finds a frame's caller. The finders propose in turn and each candidate is checked, until one is
//! proved. Then the record's evidence alone decides.

mod call;
mod chain;
mod checks;
mod fiber;
mod root;
mod stack;
mod switch;

pub(crate) use fiber::is_made_by_hand;
use switch::Switch;

use crate::{
    End, Method, Rule,
    call_site::Site,
    code::{Forward, Machine, start},
    evidence::{Assumptions, Candidate, Choice, Evidence, Facts, Finder, Record},
    position::{Pc, Position, Step},
    signal::windows,
    table::{self, Answer, EntryBuffer},
};

/// So many of the finders need no search of the stack.
const DIRECT_TURNS: usize = 5;
const MAX_FORWARD_RULES: usize = 12;

/// Why a frame has no caller.
pub(crate) struct NoCaller {
    pub(crate) end: End,
    /// The frame's own address, if it is known.
    pub(crate) frame: Option<u64>,
    /// The proved rule that led to no caller.
    pub(crate) rule: Option<Rule>,
}

impl From<End> for NoCaller {
    fn from(end: End) -> Self {
        Self { end, frame: None, rule: None }
    }
}

/// The search for one frame's caller.
pub(crate) struct Inquiry<'a> {
    machine: Machine<'a>,
    entries: &'a mut EntryBuffer,
    record: &'a mut Record,
    position: &'a Position,
    /// The step of a table entry that fits no rule.
    evaluated: Option<Step>,
    rivals: stack::Rivals,
    switch: Option<Switch>,
}

impl<'a> Inquiry<'a> {
    pub(crate) fn new(
        machine: Machine<'a>,
        entries: &'a mut EntryBuffer,
        record: &'a mut Record,
        position: &'a Position,
    ) -> Self {
        record.clear();
        Self {
            machine,
            entries,
            record,
            position,
            evaluated: None,
            rivals: stack::Rivals::default(),
            switch: None,
        }
    }

    /// `known` is the rule that an earlier frame at this instruction proved.
    pub(crate) fn find_caller(&mut self, known: Option<&Rule>) -> Result<Step, NoCaller> {
        let program = self.machine.program;
        if let Some(&rule) = known {
            self.propose(Candidate::new(Finder::Known, rule, Assumptions::empty()));
        }
        let turns = [
            Self::by_wild_call,
            Self::by_exact_table,
            Self::by_forward_path,
            Self::by_switch,
            Self::by_chain,
            Self::by_calls_on_stack,
            Self::by_start,
            Self::by_inexact_table,
            Self::by_scan,
            Self::check_callers,
            Self::by_entry_point,
        ];
        for (index, turn) in turns.into_iter().enumerate() {
            // Beyond a damaged frame, a capture has no time for a search of the stack.
            let is_damaged = program.is_running
                && index >= DIRECT_TURNS
                && self.record.any(Evidence::has_sure_rule);
            if is_damaged || self.is_settled() {
                break;
            }
            self.machine.renew_budget();
            turn(self);
        }
        let choice = self.record.choose();
        if let Some((_, explain)) = program.witness {
            explain(self.record, program, self.machine.trails(), self.position.pc, choice);
        }
        // Some kernels push the pc of the system call, though not just below that call's frame.
        let mut near = [self.position.pc].into_iter().chain(self.position.callee.map(|it| it.0));
        if matches!(choice, Choice::Damaged(_))
            && near
                .any(|pc| windows::dispatcher(program, pc) == Some(windows::Dispatcher::Callback))
        {
            return self.guess_beyond_callback();
        }
        self.carry_out(choice)
    }

    /// The kernel has kept the caller's registers to itself.
    fn guess_beyond_callback(&mut self) -> Result<Step, NoCaller> {
        const MAX_FRAME_BYTES: u64 = 64 << 10;
        self.record.clear();
        self.by_calls_on_stack();
        self.by_scan();
        let (Choice::Proved(index) | Choice::Guess(index)) = self.record.choose() else {
            return Err(End::NoCaller.into());
        };
        let mut step = self.carry_out(Choice::Guess(index))?;
        // Wine enters the dispatcher with a frame pointer of its own.
        if step.caller.fp().is_some_and(|fp| fp.wrapping_sub(step.caller.sp()) > MAX_FRAME_BYTES) {
            step.caller.registers.forget(self.machine.program.cpu.fp);
        }
        Ok(step)
    }

    fn is_settled(&self) -> bool {
        let program = self.machine.program;
        // Such a frame record does not show where its frame ends, which the caller may need.
        if program.cpu.link.is_some() && !program.is_running {
            return self.record.any(|it| it.is_proved() && it.finder != Finder::Chain);
        }
        self.record.any(Evidence::is_proved)
    }

    /// After a call through a bad pointer nothing has run yet, so the return address is at hand.
    fn by_wild_call(&mut self) {
        /// No system maps code this low.
        const NULL_PAGES_END: u64 = 0x1000;
        let program = self.machine.program;
        let Pc::Interrupted(pc) = self.position.pc else { return };
        if !program.is_executable(pc).unwrap_or(pc >= NULL_PAGES_END) {
            let mut call =
                Candidate::new(Finder::WildCall, Rule::at_entry(program), Assumptions::WAS_CALLED);
            call.path.0 = pc;
            self.propose(call.with(checks::of_wild_pc(program, self.position)));
        }
    }

    fn by_exact_table(&mut self) {
        if self.machine.program.convention.has_exact_tables && !self.table_lags() {
            self.by_table();
        }
    }

    /// A table need only hold at calls, and clang's for `-Oz` passes over prologues and epilogues.
    /// With the return address in a register, nothing on the stack would show that up.
    fn table_lags(&mut self) -> bool {
        let (program, position) = (self.machine.program, self.position);
        let frame_bytes = |rule: &Rule| rule.cfa.minus(program.sp());
        if program.cpu.link.is_some()
            && matches!(position.pc, Pc::Interrupted(_))
            && let Some(Answer::Rule(rule)) = table::look_up(program, self.entries, position)
            && let Some(stated) = frame_bytes(&rule)
            && let Some(path) = Forward::first(&mut self.machine, position)
        {
            return path.evidence.assumptions.are_safe()
                && frame_bytes(&path.rule).is_some_and(|bytes| bytes != stated);
        }
        false
    }

    fn by_inexact_table(&mut self) {
        if !self.machine.program.convention.has_exact_tables {
            self.by_table();
        }
        if let Some(rule) = table::rule_of_body(self.machine.program, self.position.pc) {
            self.propose(Candidate::new(Finder::Table, rule, Assumptions::SAME_FRAME));
        }
    }

    fn by_table(&mut self) {
        let program = self.machine.program;
        self.record.note_asked(Finder::Table);
        let candidate = |rule| Candidate::new(Finder::Table, rule, Assumptions::empty());
        let answer = table::look_up(program, self.entries, self.position).or_else(|| {
            // Only here, since the search is slow and Go has no table that is loaded.
            self.switch = switch::find(&mut self.machine, self.position);
            table::look_up_in_file(program, self.position)
        });
        match answer {
            Some(Answer::Rule(rule))
                if self.switch.is_some() && rule.cfa.minus(program.sp()).is_some() => {}
            Some(Answer::Rule(rule)) => self.propose(candidate(rule)),
            Some(Answer::Direct(step)) => {
                self.evaluated = step.ok();
                self.propose_step(candidate(Rule::EVALUATED), step);
            }
            None => self.by_symbol_file(),
        }
    }

    #[inline(never)]
    fn by_symbol_file(&mut self) {
        let cpu = self.machine.program.cpu;
        let (pc, callee) =
            (self.position.pc.in_tables(cpu), self.position.callee.map(|it| it.0.in_tables(cpu)));
        if let Some(stated) = self.machine.program.target.stated_rule(pc, callee) {
            let assumptions =
                if stated.is_estimate { Assumptions::FRAME_SIZE } else { Assumptions::empty() };
            self.propose(Candidate::new(Finder::Table, stated.rule, assumptions));
        }
    }

    fn by_forward_path(&mut self) {
        let position = self.position;
        self.record.note_asked(Finder::Forward);
        if !self.has_code() {
            return;
        }
        if let (Some(Switch::Final(start)), []) = (self.switch, self.record.candidates()) {
            return self.propose(root::root(start));
        }
        if let Some(root) = root::at_entry_point(&mut self.machine, position) {
            return self.propose(root);
        }
        let mut forward = Forward::at(&mut self.machine, position);
        let mut has_returned = false;
        for _ in 0..MAX_FORWARD_RULES {
            let Some(candidate) = forward.next(&mut self.machine, position) else { break };
            has_returned = true;
            self.machine.hold(Some(&forward));
            self.propose(candidate);
            self.machine.hold(None);
            // Later paths assume more, and so could settle nothing that this one does not.
            let stands =
                |it: Evidence| it.is_proved() || (it.is_credible() && !it.is_contradicted());
            if self.record.any(stands) {
                break;
            }
        }
        // A table that lacks a register knows of a caller, and the code would take that for zero.
        if !has_returned
            && forward.has_met_system_call()
            && !self.record.any(|it| it.facts.contains(Facts::LACKS_REGISTER))
            && let Some(root) = root::after_clone(&mut self.machine, position)
        {
            self.propose(root);
        }
    }

    fn by_switch(&mut self) {
        if self.switch == Some(Switch::Temporary)
            && self.evaluated.is_none()
            && let Some((step, assumptions)) = switch::step_back(&mut self.machine, self.position)
        {
            // The distance to the record depends on the caller, so this is no rule for other frames.
            self.evaluated = Some(step);
            let candidate = Candidate::new(Finder::Entry, Rule::EVALUATED, assumptions);
            self.propose_step(candidate, Ok(step));
        }
    }

    fn by_entry_point(&mut self) {
        if let Some(root) = root::beyond_entry_point(&mut self.machine, self.position) {
            self.propose(root);
        }
    }

    fn by_chain(&mut self) {
        self.record.note_asked(Finder::Chain);
        if let Some(candidate) = chain::find(self.machine.program, self.position) {
            self.propose(candidate);
        }
    }

    fn by_start(&mut self) {
        if !self.has_code() || self.record.any(Evidence::has_sure_rule) {
            return;
        }
        self.record.note_asked(Finder::Start);
        if self.record.any(|it| it.is_credible() && !it.is_contradicted()) {
            self.machine.economize_on_start();
        }
        let is_alone = !self.record.any(|it| it.finder != Finder::Chain && !it.is_contradicted());
        // No direct call on the stack has fitted. If the first start relies on one, try without.
        for takes_direct_calls in [true, false] {
            let (program, position, record) = (self.machine.program, self.position, &*self.record);
            // Any block can pass for a start, so it must lead to a return address or bear another rule out.
            let accepts = |start: &Candidate| {
                start.rule.apply(program, position).is_ok_and(|step| {
                    let is_borne_out = |it: &Candidate| {
                        it.evidence.finder != Finder::Start
                            && it.evidence.is_credible()
                            && it.place.agrees_with(step.place())
                    };
                    let (facts, site) = checks::of_word(program, position, &step);
                    (facts.is_sound() && (takes_direct_calls || !matches!(site, Site::Call(_))))
                        || record.candidates().iter().any(is_borne_out)
                })
            };
            let Some(start) = start::find(&mut self.machine, position, is_alone, &accepts) else {
                return;
            };
            self.machine.renew_budget();
            self.propose(start);
            if !self.record.any(|it| {
                it.finder == Finder::Start
                    && it.facts.intersects(Facts::LEADS_ELSEWHERE | Facts::OTHER_FRAME)
            }) {
                return;
            }
        }
    }

    #[inline(never)]
    fn has_code(&self) -> bool {
        self.machine.program.is_readable(self.position.pc.inside())
    }

    #[inline(never)]
    fn step_of(&self, candidate: &Candidate) -> Option<Step> {
        match candidate.rule {
            Rule::EVALUATED => self.evaluated,
            rule => rule.apply(self.machine.program, self.position).ok(),
        }
    }

    fn carry_out(&self, choice: Choice) -> Result<Step, NoCaller> {
        let (Choice::Proved(index) | Choice::Guess(index) | Choice::Damaged(index)) = choice else {
            return Err(self.why_none().into());
        };
        let chosen = &self.record.candidates()[index];
        let Evidence { finder, facts, .. } = chosen.evidence;
        let is_of_code = self.has_code()
            && chosen.rule != Rule::EVALUATED
            && finder != Finder::WildCall
            && self.position.settled_condition(self.machine.program).is_none();
        let rule = Some(chosen.rule).filter(|_| is_of_code && choice != Choice::Guess(index));
        let step = self.step_of(chosen);
        let frame = step.as_ref().and_then(|step| step.frame);
        let end = match (choice, step) {
            _ if facts.contains(Facts::FIRST_FRAME) => End::Root,
            (_, None) => End::UnreadableStack,
            (Choice::Damaged(_), _) => End::BadReturnAddress,
            (Choice::Guess(_), _) if !self.is_near_a_stack() => End::UnreadableStack,
            (_, Some(mut step)) => {
                step.caller.is_first = facts.contains(Facts::CALLER_IS_FIRST);
                // A chain that leaves the stack pointer in doubt is no rule for other frames.
                let rule = rule.filter(|rule| {
                    rule.method != Method::FramePointer || self.machine.program.cpu.link.is_none()
                });
                return Ok(Step { is_proved: choice == Choice::Proved(index), rule, ..step });
            }
        };
        Err(NoCaller { end, frame, rule: rule.filter(|_| finder != Finder::Chain) })
    }

    /// An overflow leaves the stack pointer below the stack, but not far. With any other unreadable
    /// one, no guess could be checked.
    fn is_near_a_stack(&self) -> bool {
        const MAX_OVERFLOW_BYTES: u64 = 256 * 1024;
        let sp = self.position.sp();
        self.position.fp().is_some_and(|fp| fp.wrapping_sub(sp) < MAX_OVERFLOW_BYTES)
            || self.machine.program.is_readable(sp)
    }

    fn why_none(&self) -> End {
        let program = self.machine.program;
        if !program.is_readable(self.position.sp()) {
            End::UnreadableStack
        } else if program.may_be_code(self.position.pc.inside()) && !self.has_code() {
            End::MissingCode
        } else {
            End::NoCaller
        }
    }
}
