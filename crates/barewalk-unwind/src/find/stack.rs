//! Goes through the words on the stack that follow a call. Each may name the frame's function, be a
//! rival of the candidates so far, or be the last resort.

use super::Inquiry;
use crate::{
    Method, Rule,
    call_site::Site,
    code::{
        Machine, discards_link,
        entry::{self, Arrival, MAX_ESTIMATE_ERROR_BYTES, MAX_FUNCTION_BYTES},
        start,
    },
    evidence::{Assumptions, Candidate, Evidence, Facts, Finder},
    position::{Pc, Position},
    program::Program,
    term::Term,
};

/// How much of the stack is searched for a call whose callee's frame fits.
const MAX_FRAME_BYTES: u64 = 256 * 1024;
const MAX_JUDGED_CALLS: usize = 64;
const MAX_SEEN_CALLS: usize = 1024;
const MAX_NEAR_CALLS: usize = 8;
/// Candidates that were made to fit a word seldom win, and must leave room for the rest.
const MAX_FITTED_CANDIDATES: usize = 4;
const MAX_SCANNED_WORDS: u64 = 2048;
/// Words that cannot be checked are taken from close by only.
const MAX_UNCHECKED_WORDS: u64 = 64;
/// A module's first page holds headers, and pointers to it abound.
const HEADER_BYTES: u64 = 0x1000;

/// A word that may be a return address.
#[derive(Clone, Copy)]
pub(super) struct Word {
    /// 0 for the link register.
    slot: u64,
    pub(super) site: Site,
}

impl Word {
    fn new(program: &Program, slot: u64, value: u64) -> Option<Self> {
        let address = program.strip_signature(value);
        let module = || program.target.module(address);
        if program.is_running {
            module()?;
        }
        let site = Site::before(program, address);
        let is_in_code = || module().is_some_and(|module| address - module.start >= HEADER_BYTES);
        (site.is_checked() || (site.is_possible() && is_in_code())).then_some(Self { slot, site })
    }
}

/// The possible return addresses from `start` up to `end`, or to the end of what can be read.
pub(super) fn words<'a>(
    program: &'a Program,
    start: u64,
    end: u64,
) -> impl Iterator<Item = Word> + 'a {
    let slots = (start.saturating_add(start.wrapping_neg() % program.cpu.word_bytes)..end)
        .step_by(program.cpu.word_bytes as usize);
    // QEMU puts a library right above the stack.
    let slots = slots.take_while(|&slot| {
        !slot.is_multiple_of(HEADER_BYTES)
            || program.is_running
            || program.target.module(slot).is_none_or(|module| module.start != slot)
    });
    let values = slots.map_while(|slot| Some((slot, program.word(slot)?)));
    values.filter_map(|(slot, value)| Word::new(program, slot, value))
}

fn link_register(machine: &mut Machine, position: &Position) -> Option<Word> {
    let program = machine.program;
    let link = program.cpu.link.filter(|_| matches!(position.pc, Pc::Interrupted(_)))?;
    let address = program.strip_signature(position.registers.get(link)?);
    let word = Word::new(program, 0, address)?;
    // If the code there leads to the pc, the frame's own call has left it. That of a direct call is checked anyway.
    (word.site != Site::IndirectCall || !start::reaches(machine, address, position.pc))
        .then_some(word)
}

/// The words that could be the return address, as far as the stack was searched.
#[derive(Default)]
pub(super) struct Rivals {
    /// Two are enough, since one of them is a rival of any candidate further up.
    lowest: [Option<Word>; 2],
    end: u64,
    /// The first whose call is known to lead to the pc, though not with what frame.
    leading: Option<Word>,
    /// The slot of the return address that the frame pointer leads to, and what it holds.
    in_record: Option<(u64, u64)>,
    /// Whether the next call is about to overwrite the link register.
    is_link_discarded: bool,
}

impl Rivals {
    pub(super) fn facts(&self, candidate: &Candidate) -> Facts {
        let (own, reach) = (candidate.place.slot, reach(candidate));
        // A frame that GCC has realigned holds a copy of its return address.
        let is_copy = |slot| {
            candidate.rule.cfa.is_loaded()
                && self.in_record == Some((slot, candidate.place.return_address))
        };
        // A function that never returns may discard its return address. A frame record, or a block
        // that was taken for a handler, would then pass over its caller.
        let is_plain_path =
            (Assumptions::LIKELY | Assumptions::IS_ENTRY).contains(candidate.evidence.assumptions);
        let is_stale = |slot| slot == 0 && self.is_link_discarded && is_plain_path;
        let is_rival = |word: &Word| {
            word.slot != own && word.slot < reach && !is_copy(word.slot) && !is_stale(word.slot)
        };
        let is_alone =
            self.end != 0 && reach <= self.end && !self.lowest.iter().flatten().any(is_rival);
        if is_alone && candidate.evidence.facts.is_sound() {
            Facts::NO_RIVAL
        } else {
            Facts::empty()
        }
    }
}

/// No rival may lie below this. With estimates, the true slot may be a little higher.
fn reach(candidate: &Candidate) -> u64 {
    let is_estimated =
        candidate.evidence.assumptions.intersects(Assumptions::POPS | Assumptions::FRAME_SIZE);
    candidate.place.slot.saturating_add(if is_estimated { MAX_ESTIMATE_ERROR_BYTES } else { 0 })
}

impl Inquiry<'_> {
    pub(super) fn by_calls_on_stack(&mut self) {
        let (program, position) = (self.machine.program, self.position);
        self.record.note_asked(Finder::Entry);
        // Beyond a candidate that assumes little, nothing better will be found.
        let is_favourite = |it: &&Candidate| {
            let Evidence { assumptions, facts, .. } = it.evidence;
            let is_safe = it.evidence.is_credible() && (assumptions - Assumptions::POPS).are_safe();
            facts.is_sound() && (is_safe || facts.contains(Facts::LINKED))
        };
        let favourite = self.record.candidates().iter().find(is_favourite).map(reach);
        let mut end =
            position.sp().saturating_add(MAX_FRAME_BYTES).min(favourite.unwrap_or(u64::MAX));
        let (mut rivals, mut leading) = ([None; 2], None);
        let (mut fitted, mut near_calls) = (0, 0);
        // Without a favourite, most of the words are other frames'. A capture has no time for those.
        let max_judged = if program.is_running && favourite.is_none() {
            MAX_NEAR_CALLS
        } else {
            MAX_JUDGED_CALLS
        };
        let all = link_register(&mut self.machine, position).into_iter().chain(words(
            program,
            position.sp(),
            end,
        ));
        for (count, word) in all.enumerate() {
            self.machine.spend(1);
            // A large frame is full of stale words. Its own function mostly begins just before the pc.
            let is_near = matches!(word.site, Site::Call(it) if position.pc.inside().wrapping_sub(it.entry) < MAX_FUNCTION_BYTES);
            if count >= max_judged {
                end = end.min(word.slot);
                if count == MAX_SEEN_CALLS || self.machine.is_walk_spent() {
                    break;
                }
            }
            if is_near && near_calls < MAX_NEAR_CALLS {
                near_calls += 1;
                self.machine.renew_budget();
            } else if count >= max_judged {
                continue;
            }
            let judged = self
                .record
                .candidates()
                .iter()
                .find(|it| it.place.slot == word.slot && it.place.return_address != 0);
            let (is_possible, candidate) = match (judged, word.site) {
                (Some(judged), _) => (
                    !judged.evidence.facts.intersects(Facts::LEADS_ELSEWHERE | Facts::OTHER_FRAME),
                    None,
                ),
                (None, Site::Call(callee)) => {
                    match entry::follow(&mut self.machine, callee, word.slot, position) {
                        // What was taken for a handler may be the next function, called by that rival.
                        Arrival::Fits(mut candidate)
                            if rivals[0].is_some()
                                && candidate
                                    .evidence
                                    .assumptions
                                    .contains(Assumptions::IN_HANDLER) =>
                        {
                            candidate.evidence.facts = candidate.evidence.facts - Facts::FRAME_FITS;
                            leading = leading.or(Some(word));
                            (true, Some(candidate))
                        }
                        Arrival::Fits(candidate) => return self.propose(candidate),
                        Arrival::InDoubt(candidate) => {
                            leading = leading.or(Some(word));
                            (true, candidate)
                        }
                        Arrival::Missed { is_certain, same_frame, .. } => (!is_certain, same_frame),
                        Arrival::Misfits => (false, None),
                    }
                }
                _ => (true, None),
            };
            if let Some(candidate) = candidate.filter(|_| fitted < MAX_FITTED_CANDIDATES) {
                fitted += 1;
                self.propose(candidate);
            }
            if let Some(free) = rivals.iter_mut().find(|rival| is_possible && rival.is_none()) {
                *free = Some(word);
            }
        }
        // A stack that cannot be read from its pointer on may hide any rival.
        if program.is_readable(position.sp()) {
            let slot = position.fp().map(|fp| program.words_from(fp, 1));
            let in_record = slot.and_then(|slot| Some((slot, program.word(slot)?)));
            let is_link_discarded = program.cpu.link.is_some_and(|link| {
                matches!(rivals[0], Some(Word { slot: 0, .. }))
                    && discards_link(&mut self.machine, position.pc.address(), link)
            });
            self.rivals = Rivals { lowest: rivals, end, leading, in_record, is_link_discarded };
            for candidate in self.record.candidates_mut() {
                candidate.evidence.facts |= self.rivals.facts(candidate);
            }
        }
    }

    /// The last resort, which no fact can prove.
    pub(super) fn by_scan(&mut self) {
        let (program, position) = (self.machine.program, self.position);
        if program.is_running || self.record.any(Evidence::has_sure_rule) {
            return;
        }
        self.record.note_asked(Finder::Scan);
        let Some(Word { slot, site }) = self.rivals.leading.or(self.rivals.lowest[0]) else {
            return;
        };
        let above_sp = slot.saturating_sub(position.sp());
        let limit = if site.is_checked() { MAX_SCANNED_WORDS } else { MAX_UNCHECKED_WORDS };
        if above_sp >= limit * program.cpu.word_bytes {
            return;
        }
        let mut rule = Rule { method: Method::Scan, ..Rule::at_entry(program) };
        if slot != 0 {
            let place = program.sp().plus(above_sp as i64);
            // The frame pointer was either left alone, or saved just below the return address.
            let fp = match position.fp() {
                Some(fp) if fp > slot => Term::of(program.cpu.fp),
                // Or its record was passed over, as when Go's signal handler has faked the call.
                Some(fp) if fp >= position.sp() && program.cpu.link.is_none() => {
                    Term::of(program.cpu.fp).load()
                }
                _ if above_sp == 0 => Term::UNKNOWN,
                _ => place.plus(-program.word_bytes()).load(),
            };
            let saved = |register| if register == program.cpu.fp { fp } else { Term::UNKNOWN };
            rule = Rule::through(program, Method::Scan, place, saved);
        }
        self.propose(Candidate::new(Finder::Scan, rule, Assumptions::IS_LIVE));
    }
}
