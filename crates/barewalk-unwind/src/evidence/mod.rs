//! The record of one frame: what each finder proposed, what it assumed, and what the checks found.

mod assumptions;
mod choice;
mod explain;
mod facts;
mod set;

pub(crate) use assumptions::Assumptions;
pub(crate) use choice::Choice;
pub(crate) use explain::Explain;
pub(crate) use facts::Facts;

use crate::{Rule, code::Trail};

/// The finders propose no more than this between them.
const MAX_CANDIDATES: usize = 24;

/// Where a candidate comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Finder {
    /// An earlier frame at the same instruction proved the rule.
    Known,
    /// The pc is not executable.
    WildCall,
    Table,
    /// The code is that of a thread's first function.
    Root,
    /// A path from the pc to a return.
    Forward,
    /// The frame pointer.
    Chain,
    /// A path to the pc from the entry that a call on the stack names.
    Entry,
    /// A path to the pc from a likely entry before it.
    Start,
    /// The first word on the stack that could be the return address.
    Scan,
}

/// All that the choice knows of a candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Evidence {
    pub(crate) finder: Finder,
    pub(crate) assumptions: Assumptions,
    pub(crate) facts: Facts,
}

impl Evidence {
    /// Whether the rule is right far more often than not, before the stack is looked at.
    #[inline(never)]
    pub(crate) fn is_credible(self) -> bool {
        let likely = (Assumptions::OF_PATHS - Assumptions::UNLIKELY) | Assumptions::IS_ENTRY;
        let is_shown = self.facts.intersects(Facts::CONVENTIONAL | Facts::ENTRY_RETURNS);
        !self.facts.intersects(Facts::BAD_RULE)
            && (self.assumptions.is_empty() || (likely.contains(self.assumptions) && is_shown))
    }

    /// Estimates, handlers and unbounded tables mislead too often to speak against another rule.
    /// A likely entry was picked for the word that it leads to, and stands or falls with it.
    fn can_dispute(self) -> bool {
        self.is_credible()
            && (self.assumptions - Assumptions::IS_ENTRY).are_safe()
            && (self.finder != Finder::Start || self.facts.is_sound())
    }

    /// Whether the rule is a table's, or that of a path through known code.
    fn is_firm(self) -> bool {
        self.has_sure_rule()
            || self.can_dispute() && Assumptions::RETURNS_HERE.contains(self.assumptions)
    }

    /// Such a path may have run on from a caller into its callee, and then fits the two frames as one.
    fn may_have_strayed(self) -> bool {
        self.finder == Finder::Entry
            && self.assumptions.intersects(Assumptions::UNLIKELY | Assumptions::IN_HANDLER)
    }

    /// Whether the rule comes from the code alone, and was not made to fit a word on the stack.
    fn is_independent(self) -> bool {
        let fitted = Assumptions::FRAME_SIZE | Assumptions::SAME_FRAME | Assumptions::IS_LIVE;
        !self.assumptions.intersects(fitted) && !self.facts.intersects(Facts::BAD_RULE)
    }
}

/// A rule that a finder proposes.
#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub(crate) evidence: Evidence,
    pub(crate) rule: Rule,
    /// Where the path that gave the rule began, and the instructions that shaped its frame.
    pub(crate) path: (u64, Trail),
    /// Where the rule leads. The checks fill it in.
    pub(crate) place: Place,
}

/// A return address, and where it lies.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    /// 0 for a register, or a rule that cannot be evaluated.
    pub(crate) slot: u64,
    pub(crate) return_address: u64,
    /// 0 where it follows from the slot, or is not known.
    pub(crate) caller_sp: u64,
}

impl Place {
    pub(crate) fn agrees_with(self, other: Self) -> bool {
        (self.slot, self.return_address) == (other.slot, other.return_address)
            && (self.caller_sp == other.caller_sp || self.caller_sp.min(other.caller_sp) == 0)
    }
}

impl Candidate {
    // Out of line for size.
    #[inline(never)]
    pub(crate) const fn new(finder: Finder, rule: Rule, assumptions: Assumptions) -> Self {
        Self {
            evidence: Evidence { finder, assumptions, facts: Facts::empty() },
            rule,
            path: (0, Trail::EMPTY),
            place: Place { slot: 0, return_address: 0, caller_sp: 0 },
        }
    }

    pub(crate) fn with(mut self, facts: Facts) -> Self {
        self.evidence.facts |= facts;
        self
    }

    /// A chain and another rule that starts from the frame pointer say the same thing twice.
    /// And of the many amounts that callees might pop, one is bound to lead to a stale frame record.
    fn meets(&self, other: &Self) -> bool {
        let (own, others) = (self.evidence, other.evidence);
        let is_chain = own.finder == Finder::Chain || others.finder == Finder::Chain;
        let is_one_of_many =
            (own.assumptions | others.assumptions).contains(Assumptions::OTHER_POPS);
        own.finder != others.finder
            && own.is_independent()
            && others.is_independent()
            && (own.is_credible() || others.is_credible())
            && !(is_chain
                && (is_one_of_many || self.rule.cfa.register() == other.rule.cfa.register()))
    }
}

pub(crate) struct Record {
    candidates: [Candidate; MAX_CANDIDATES],
    count: usize,
    /// Bit `n` is set if the finder with that number has run.
    asked: u16,
}

impl Record {
    pub(crate) const fn new() -> Self {
        let none = Candidate::new(Finder::Known, Rule::EMPTY, Assumptions::empty());
        Self { candidates: [none; _], count: 0, asked: 0 }
    }

    pub(crate) fn clear(&mut self) {
        (self.count, self.asked) = (0, 0);
    }

    pub(crate) fn note_asked(&mut self, finder: Finder) {
        self.asked |= 1 << finder as u8;
    }

    pub(crate) fn candidates(&self) -> &[Candidate] {
        &self.candidates[..self.count.min(MAX_CANDIDATES)]
    }

    pub(crate) fn candidates_mut(&mut self) -> &mut [Candidate] {
        &mut self.candidates[..self.count.min(MAX_CANDIDATES)]
    }

    #[inline(never)]
    pub(crate) fn any(&self, holds: fn(Evidence) -> bool) -> bool {
        self.candidates().iter().any(|candidate| holds(candidate.evidence))
    }

    /// What the rules so far say against a path from an entry that leads to `place`.
    #[inline(never)]
    pub(crate) fn doubt_of(&self, path: Evidence, place: Place) -> Facts {
        let disagrees = |it: &Candidate| it.evidence.is_firm() && !it.place.agrees_with(place);
        let has_doubt = path.may_have_strayed() && self.candidates().iter().any(disagrees);
        if has_doubt { Facts::MAY_HAVE_STRAYED } else { Facts::empty() }
    }

    /// Adds a checked candidate, and sets it against the others.
    #[inline(never)]
    pub(crate) fn add(&mut self, mut new: Candidate) {
        new.evidence.facts |= self.doubt_of(new.evidence, new.place);
        for old in self.candidates_mut() {
            if !old.place.agrees_with(new.place) {
                // Where the frame is found by an unknown register, a guessed entry has missed the prologue,
                // unless it has seen the frame pointer saved in the same place.
                let saved_fp = |it: &Candidate| it.rule.fp_from_return_address();
                let is_missed = new.evidence.finder == Finder::Start
                    && old.evidence.facts.contains(Facts::LACKS_REGISTER)
                    && saved_fp(old).is_none_or(|bytes| saved_fp(&new) != Some(bytes));
                if old.evidence.can_dispute() || is_missed {
                    new.evidence.facts |= Facts::DISPUTED;
                }
                if new.evidence.can_dispute() {
                    old.evidence.facts |= Facts::DISPUTED;
                }
            } else if old.meets(&new) {
                old.evidence.facts |= Facts::PROOFS_MEET;
                new.evidence.facts |= Facts::PROOFS_MEET;
            }
        }
        self.count = (self.count + 1).min(MAX_CANDIDATES);
        self.candidates[self.count - 1] = new;
    }

    #[inline(never)]
    pub(crate) fn choose(&self) -> Choice {
        choice::choose(self.candidates().iter().map(|candidate| candidate.evidence))
    }
}
