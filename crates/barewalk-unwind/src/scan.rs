//! The last resort: search the stack for a word that follows a call. Its frames are guesses.

use crate::{
    Arch, Method,
    call_site::Site,
    position::{Position, Step, Trust},
    program::{Program, note},
};

const MAX_SCANNED_WORDS: usize = 2048;
/// Words that cannot be checked are taken from close by only.
const MAX_UNCHECKED_WORDS: usize = 64;

/// A stack word that may be a return address.
#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub(crate) slot: u64,
    pub(crate) return_address: u64,
    pub(crate) site: Site,
}

/// The candidates among so many `words` from `sp` upwards.
pub(crate) fn candidates<'a>(
    program: &'a Program,
    sp: u64,
    words: usize,
) -> impl Iterator<Item = Candidate> + 'a {
    let slots = (0..words as i64).map(move |index| program.words_from(sp, index));
    slots.map_while(|slot| Some((slot, program.word(slot)?))).filter_map(|(slot, word)| {
        let return_address = program.strip_signature(word);
        if program.is_running {
            program.target.module(return_address)?;
        }
        let site = Site::before(program, return_address);
        site.is_possible().then_some(Candidate { slot, return_address, site })
    })
}

/// Takes the first candidate for which `could_lead_here` holds.
pub(crate) fn step(
    program: &Program,
    position: &Position,
    mut could_lead_here: impl FnMut(Candidate) -> bool,
) -> Option<Step> {
    let sp = position.sp();
    let near = program.words_from(sp, MAX_UNCHECKED_WORDS as i64);
    let found =
        candidates(program, sp, MAX_SCANNED_WORDS).find(|&candidate| match candidate.site {
            // A module's first page holds headers, and pointers to it abound.
            Site::Unreadable => {
                let module = program.target.module(candidate.return_address);
                candidate.slot < near
                    && module
                        .is_some_and(|module| candidate.return_address - module.start >= 0x1000)
            }
            _ => could_lead_here(candidate),
        });
    let Some(candidate) = found else {
        note!(program, "scan: no word above {sp:#x} follows a call that could have led here");
        return None;
    };
    let Candidate { slot, return_address, site } = candidate;
    note!(program, "scan: {slot:#x} holds {return_address:#x}, which {}", site.description());
    let below = program.words_from(slot, -1);
    let caller_sp = program.words_from(slot, 1);
    // The frame pointer was either left alone, or saved just below the return address.
    let saved_fp = program.word(below).filter(|_| below >= sp);
    let fp = position.fp().filter(|&fp| fp >= caller_sp).or(saved_fp);
    let mut caller = position.caller(return_address, caller_sp, fp);
    caller.sp_is_exact = program.arch != Arch::Aarch64;
    Some(Step { caller, frame: Some(below), method: Method::Scan, trust: Trust::Guess, rule: None })
}
