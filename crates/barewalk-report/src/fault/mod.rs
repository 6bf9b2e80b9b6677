//! What signals and exceptions are called, and what they mean.

mod exception;
mod linux;
mod windows;

pub use exception::Parameters;

use crate::{Crash, Os};

/// A code's name, and its meaning in plain words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Meaning {
    /// The system's name for it, such as `SIGSEGV`.
    pub name: &'static str,
    /// What it means, such as "segmentation fault".
    pub description: &'static str,
}

/// Codes, and for each a line with its name and one with its description. A pointer to each text
/// would take more room in a program than the text does.
#[derive(Clone, Copy)]
struct Table<Code: 'static> {
    codes: &'static [Code],
    lines: &'static str,
}

macro_rules! table {
    ($(($code:expr, $name:literal, $description:literal)),* $(,)?) => {
        Table { codes: &[$($code),*], lines: concat!($($name, "\n", $description, "\n"),*) }
    };
}
use table;

/// A panic that unwinds out of `main` ends a program with no signal or exception.
const PANIC: Table<u32> = table![(0, "PANIC", "Rust panic")];

impl<Code: Copy + PartialEq> Table<Code> {
    fn entries(self) -> impl Iterator<Item = (Code, Meaning)> {
        let mut lines = self.lines.split('\n');
        self.codes.iter().map_while(move |&code| {
            Some((code, Meaning { name: lines.next()?, description: lines.next()? }))
        })
    }

    #[inline(never)]
    fn meaning(self, code: Code) -> Option<Meaning> {
        Some(self.entries().find(|entry| entry.0 == code)?.1)
    }
}

/// The subcodes of this code, and those that any can come with.
fn cause_tables(os: Os, code: u32) -> [Table<i32>; 2] {
    match os {
        Os::Windows => [windows::causes(code), table![]],
        _ => [linux::causes(code), linux::SENDERS],
    }
}

/// The subcodes that a code can come with.
pub(crate) fn causes(os: Os, code: u32) -> impl Iterator<Item = (i32, Meaning)> {
    cause_tables(os, code).into_iter().flat_map(Table::entries)
}

impl Crash<'_> {
    /// What the signal or exception is, if it is a known one.
    pub fn meaning(&self, os: Os) -> Option<Meaning> {
        let own = if os == Os::Windows { windows::EXCEPTIONS } else { linux::SIGNALS };
        own.meaning(self.code).or_else(|| PANIC.meaning(self.code))
    }

    /// What the subcode adds, if it is a known one.
    pub fn cause(&self, os: Os) -> Option<Meaning> {
        let ([own, common], subcode) = (cause_tables(os, self.code), self.subcode?);
        own.meaning(subcode).or_else(|| common.meaning(subcode))
    }
}
