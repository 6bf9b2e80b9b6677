//! What the analysis knows of a word.

use crate::{instruction::Entries, term::Term};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Value {
    Unknown,
    Constant(u64),
    /// In terms of the registers where the search began.
    Term(Term),
    /// The word at a fixed address, such as an import slot.
    Slot(u64),
    /// The address of some element of an array.
    Element {
        stride: u8,
        array: u64,
    },
    /// What a call has left in the link register.
    Stale,
    /// Some entry of a jump table.
    Case {
        entries: Entries,
        origin: Origin,
        table: u64,
    },
    /// An unknown sum: as a jump's target, a case of a table that was not found.
    Sum,
}

/// What a jump table's entries count from, as a distance from the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Origin(i32);

impl Origin {
    /// The entries are addresses.
    pub(super) const NONE: Self = Self(i32::MIN);

    pub(super) const TABLE: Self = Self(0);

    pub(super) fn address(self, table: u64) -> u64 {
        if self == Self::NONE { 0 } else { table.wrapping_add_signed(self.0.into()) }
    }
}

impl From<Term> for Value {
    fn from(term: Term) -> Self {
        if term == Term::UNKNOWN { Self::Unknown } else { Self::Term(term) }
    }
}

impl Value {
    pub(super) fn term(self) -> Term {
        if let Self::Term(term) = self { term } else { Term::UNKNOWN }
    }

    /// A constant as a signed amount, on a CPU with words of `word_bytes`.
    pub(super) fn amount(self, word_bytes: i64) -> Option<i64> {
        let Self::Constant(value) = self else { return None };
        Some(if word_bytes == 4 { (value as i32).into() } else { value as i64 })
    }

    pub(super) fn plus(self, amount: i64) -> Self {
        match self {
            _ if amount == 0 => self,
            Self::Constant(value) => Self::Constant(value.wrapping_add_signed(amount)),
            Self::Element { stride, array } => {
                Self::Element { stride, array: array.wrapping_add_signed(amount) }
            }
            Self::Term(term) => term.plus(amount).into(),
            Self::Case { entries, origin: Origin::NONE, table } => Self::Case {
                entries,
                origin: Origin(amount.wrapping_sub(table as i64) as i32),
                table,
            },
            _ => Self::Unknown,
        }
    }

    pub(super) fn sum(self, other: Self, word_bytes: i64) -> Self {
        match (self.amount(word_bytes), other.amount(word_bytes)) {
            (_, Some(amount)) => self.plus(amount),
            (Some(amount), _) => other.plus(amount),
            _ => Self::Sum,
        }
    }

    pub(super) fn difference(self, other: Self, word_bytes: i64) -> Self {
        match (other.amount(word_bytes), self.term().minus(other.term())) {
            (Some(amount), _) => self.plus(amount.wrapping_neg()),
            (_, Some(bytes)) => Self::Constant(bytes as u64),
            _ => Self::Sum,
        }
    }
}
