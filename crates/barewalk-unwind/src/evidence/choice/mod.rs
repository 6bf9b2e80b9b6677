//! Chooses among a frame's candidates. It sees their evidence and nothing else.

use super::{Assumptions as A, Evidence, Facts as F, Finder};

/// What discharges an assumption: each row's facts, all together, discharge each of its assumptions.
const DISCHARGES: &[(A, F)] = &[
    (A::all(), F::FRAME_FITS),
    (A::OF_PATHS.union(A::IS_ENTRY).union(A::KEEPS_RECORD), F::PROOFS_MEET),
    (A::OF_PATHS, F::CALL_LEADS_HERE),
    (A::FRAME_SIZE, F::CALL_LEADS_HERE.union(F::NO_RIVAL)),
    (A::RETURNS_HERE.union(A::IS_ENTRY), F::CONVENTIONAL),
    (A::RETURNS_HERE, F::NO_RIVAL),
    (A::RETURNS.union(A::IS_ENTRY), F::ENTRY_RETURNS),
    (A::LIKELY.union(A::USUAL_POPS).union(A::IN_HANDLER), F::CONVENTIONAL.union(F::NO_RIVAL)),
    (A::LIKELY, F::CONVENTIONAL.union(F::CALLER_RESOLVES)),
    (A::LIKELY, F::NO_RIVAL.union(F::CALLER_RESOLVES)),
    (A::RUNS_ON, F::CONVENTIONAL.union(F::NO_RIVAL).union(F::CALLER_RESOLVES)),
    (A::KEEPS_RECORD, F::LINKED.union(F::NO_RIVAL)),
    (A::OF_PATHS.union(A::KEEPS_RECORD), F::CALLER_IS_FIRST.union(F::NO_RIVAL)),
    (A::LIKELY, F::CALLER_IS_FIRST),
    (A::WAS_CALLED, F::NOT_RETURNED_TO),
];

/// Each but the last holds the index of a candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Choice {
    Proved(usize),
    Guess(usize),
    /// The candidate's rule is proved, and the stack holds no return address there.
    Damaged(usize),
    Nothing,
}

pub(super) fn choose(candidates: impl Iterator<Item = Evidence>) -> Choice {
    let ranked = candidates.enumerate().filter_map(|(at, it)| Some((it.standing()?, at, it.facts)));
    let Some((standing, index, facts)) = ranked.min_by_key(|it| it.0) else {
        return Choice::Nothing;
    };
    match standing {
        Standing::Proved { .. } => Choice::Proved(index),
        _ if facts.intersects(F::NO_CALLER) => Choice::Damaged(index),
        _ => Choice::Guess(index),
    }
}

/// From the best down. Among equals, the candidate that was found first wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// Of two rules for one slot, the one that assumed less knows the saved registers better.
    Proved {
        assumes_much: bool,
        is_chain: bool,
    },
    /// It would be proved if it were not disputed.
    Disputed,
    /// The rule is beyond doubt, so the word that it points at is damaged.
    SureRuleBadWord,
    /// As `Disputed`, but from a guessed entry or a chain, which never overrule a sure rule.
    DisputedStart,
    ProvedRuleBadWord,
    Unproved {
        /// A frame pointer that nothing bears out may hold anything.
        is_chance: bool,
        is_scanned: bool,
        is_unsupported: bool,
        has_rival: bool,
        is_dead_end: bool,
    },
    /// The word follows a call, but a check speaks against it.
    Contradicted,
}

impl Evidence {
    /// The assumptions that no fact discharges. Only an exact fit can outweigh a dispute.
    pub(crate) fn open_assumptions(self) -> A {
        self.left_open_by(match self.facts {
            facts if facts.contains(F::MAY_HAVE_STRAYED) => F::empty(),
            facts if facts.contains(F::DISPUTED) => F::FRAME_FITS,
            _ => F::all(),
        })
    }

    #[inline(never)]
    fn left_open_by(self, counted: F) -> A {
        if self.assumptions.is_empty() {
            return self.assumptions;
        }
        let held = DISCHARGES.iter().filter(|(_, facts)| (self.facts & counted).contains(*facts));
        held.fold(self.assumptions, |open, &(discharged, _)| open - discharged)
    }

    pub(crate) fn is_contradicted(self) -> bool {
        !self.facts.is_sound()
    }

    pub(crate) fn is_proved(self) -> bool {
        !self.is_contradicted() && self.open_assumptions().is_empty()
    }

    /// Whether the rule is beyond doubt, whatever the stack holds.
    pub(crate) fn has_sure_rule(self) -> bool {
        !self.facts.intersects(F::BAD_RULE) && self.left_open_by(F::PROOFS_MEET).is_empty()
    }

    fn standing(self) -> Option<Standing> {
        let is_discharged = self.left_open_by(F::all()).is_empty();
        let has_bad_word = self.facts.intersects(F::BAD_WORD);
        Some(match self.finder {
            _ if self.is_proved() => Standing::Proved {
                assumes_much: !self.assumptions.are_safe(),
                is_chain: self.finder == Finder::Chain,
            },
            _ if self.facts.intersects(F::ILL_FORMED | F::LACKS_REGISTER) => return None,
            _ if has_bad_word && self.has_sure_rule() => Standing::SureRuleBadWord,
            finder if has_bad_word && is_discharged && finder != Finder::Start => {
                Standing::ProvedRuleBadWord
            }
            _ if self.facts.intersects(F::NO_CALLER | F::FOLLOWS_NO_CALL) => return None,
            _ if self.is_contradicted() => Standing::Contradicted,
            Finder::Start | Finder::Chain if is_discharged => Standing::DisputedStart,
            _ if is_discharged => Standing::Disputed,
            finder => Standing::Unproved {
                is_chance: finder == Finder::Chain
                    && !self.facts.intersects(
                        F::LINKED | F::NO_RIVAL | F::CALL_LEADS_HERE | F::CALLER_RESOLVES,
                    ),
                is_scanned: finder == Finder::Scan,
                is_unsupported: !self.is_credible() && !self.facts.contains(F::CALL_LEADS_HERE),
                has_rival: !self.facts.contains(F::NO_RIVAL),
                is_dead_end: !self.facts.intersects(F::CALLER_RESOLVES | F::LINKED),
            },
        })
    }
}

#[cfg(test)]
mod tests;
