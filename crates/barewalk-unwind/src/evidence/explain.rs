//! Prints a frame's record, for `--explain`.

use super::{Candidate, Choice, Finder, Place, Record};
use crate::{call_site::Site, code::Trails, position::Pc, program::Program};

pub(crate) type Explain = fn(&Record, &Program, &Trails, Pc, Choice);

const FINDERS: [(Finder, &str); 9] = [
    (Finder::Known, ""),
    (Finder::WildCall, ""),
    (Finder::Table, "table: no entry covers"),
    (Finder::Root, ""),
    (Finder::Forward, "code: no path returns from"),
    (Finder::Chain, "frame pointer: it leads to no record for"),
    (Finder::Entry, "code: no call on the stack enters a function that fits"),
    (Finder::Start, "code: no likely entry leads to a return address through"),
    (Finder::Scan, "scan: no word follows a call that could have led to"),
];

impl Record {
    pub(crate) fn explain(&self, program: &Program, trails: &Trails, pc: Pc, choice: Choice) {
        for (finder, nothing) in FINDERS {
            let mut own =
                (1..).zip(self.candidates()).filter(|(_, it)| it.evidence.finder == finder);
            if own.clone().next().is_none() && self.asked >> finder as u8 & 1 == 1 {
                program.note(format_args!("{nothing} {:#x}", pc.inside()));
            }
            own.by_ref().for_each(|(number, candidate)| candidate.explain(program, trails, number));
        }
        let (verdict, index) = match choice {
            Choice::Proved(index) => ("is proved", index),
            Choice::Guess(index) => ("is only a guess", index),
            Choice::Damaged(index) => ("holds, so the stack is damaged", index),
            Choice::Nothing => return,
        };
        program.note(format_args!("choice: rule {} {verdict}", index + 1));
    }
}

impl Candidate {
    fn explain(&self, program: &Program, trails: &Trails, number: usize) {
        let (evidence, (from, trail)) = (self.evidence, self.path);
        let (method, way) = match evidence.finder {
            Finder::Known => ("cache", ""),
            Finder::Table => ("table", ""),
            Finder::Chain => ("frame pointer", ""),
            Finder::Scan => ("scan", ""),
            Finder::WildCall => ("code", "nothing can run"),
            Finder::Root => ("code", "a thread begins"),
            Finder::Forward => ("code", "forward from the pc"),
            Finder::Entry => ("code", "from the entry"),
            Finder::Start => ("code", "from a likely entry"),
        };
        if !way.is_empty() {
            program.note(format_args!("code: {way} at {from:#x}:"));
            trails.explain(program, trail);
        }
        program.note(format_args!("{method}: rule {number}: {}", self.rule.display(program)));
        let open = evidence.open_assumptions();
        for (assumption, words) in evidence.assumptions.members() {
            let backing = if open.contains(assumption) { "" } else { ", and borne out" };
            program.note(format_args!("assumed{backing}: {words}"));
        }
        if (self.place.slot, self.place.return_address) != (0, 0) {
            let Place { slot, return_address, .. } = self.place;
            let site = Site::before(program, return_address).description();
            match slot {
                0 => program.note(format_args!("check: {return_address:#x} {site}")),
                _ => program
                    .note(format_args!("check: {slot:#x} holds {return_address:#x}, which {site}")),
            }
        }
        for (_, words) in evidence.facts.members() {
            program.note(format_args!("check: {words}"));
        }
    }
}
