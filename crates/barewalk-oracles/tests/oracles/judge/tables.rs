//! At each instruction of a library, compares the slot that machine code gives for the return
//! address with the one that the compiler's table gives.
//!
//! Every word of the stack follows an indirect call, so every check of the stack passes, for a wrong
//! rule as for a right one, and no call names the function's entry. This measures the paths through
//! the code alone: how often they give the slot, and whether a wrong one would be called proved if
//! a stale return address lay where it points. It is the worst case, not the rate on real stacks.

use std::{fmt, ops::Range};

use barewalk_unwind::{Frame, Method, Scratch};
use iced_x86::{FlowControl, Mnemonic, OpKind};

use super::{
    paths,
    process::{Module, Process},
    rigged::{Rigged, Slot},
    tracee::Tracee,
    unsound_entries,
};

/// The instructions of one library at which its table gives a slot, by outcome.
#[derive(Default)]
pub(crate) struct Tally {
    /// The code proves the table's slot.
    pub(crate) proved: usize,
    /// The code gives the table's slot, as a guess.
    pub(crate) guessed: usize,
    /// The code gives no slot, or another one as a guess.
    pub(crate) missed: Vec<String>,
    /// The code proves another slot.
    pub(crate) unmarked: Vec<String>,
    /// The code proves another slot, and [`paths::refute_table`] bears it out.
    pub(crate) wrong_table: usize,
    /// The table's entry is one of the [`unsound_entries`], and so no judge.
    pub(crate) unsound_entry: usize,
    /// One counts from the stack pointer and the other from the frame pointer, whose true distance
    /// is unknown.
    pub(crate) incomparable: usize,
}

impl Tally {
    /// The instructions at which the table can judge the code.
    pub(crate) fn judged(&self) -> usize {
        self.proved + self.guessed + self.missed.len() + self.unmarked.len()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { proved, guessed, wrong_table, unsound_entry, incomparable, .. } = self;
        write!(
            out,
            "{} judged: {proved} proved, {guessed} right as a guess, {} missed, {} unmarked; \
             {wrong_table} with a wrong table, {unsound_entry} with an unsound entry, \
             {incomparable} by another register",
            self.judged(),
            self.missed.len(),
            self.unmarked.len(),
        )?;
        for (kind, faults) in [("unmarked", &self.unmarked), ("missed", &self.missed)] {
            for fault in super::spread(faults) {
                write!(out, "\n  {kind}: {fault}")?;
            }
        }
        Ok(())
    }
}

/// Loads the system's `library`, and judges a sample of so many of its instructions.
pub(crate) fn judge(target: barewalk_tests::Target, library: &str, sample: usize) -> Tally {
    let loader = super::program("load.c").target(target).build();
    let tracee = Tracee::at_mark(target, &loader, &[library]);
    let rigged = Rigged::new(Process::of(&tracee), tracee.registers().arch());
    let is_wanted = |module: &&Module| module.path.contains(&format!("/{library}"));
    let module = rigged.process.modules.iter().find(is_wanted);
    let module = module.unwrap_or_else(|| panic!("{library} is not loaded"));
    let unsound = if target.is_windows() { Vec::new() } else { unsound_entries::of(&module.path) };
    let mut pcs = instructions(&rigged.process, &module.addresses);
    super::random().shuffle(&mut pcs);
    pcs.truncate(sample);
    pcs.sort_unstable();
    let (mut scratch, mut tally) = (Box::new(Scratch::new()), Tally::default());
    for pc in pcs {
        match unsound.iter().any(|entry| entry.contains(&(pc - module.addresses.start))) {
            true => tally.unsound_entry += 1,
            false => compare(&rigged, &mut scratch, pc, &mut tally),
        }
    }
    tally
}

fn compare(rigged: &Rigged, scratch: &mut Scratch, pc: u64, tally: &mut Tally) {
    let Some(expected) = by_table(rigged, scratch, pc) else { return };
    let place = rigged.process.describe(pc);
    // A scan takes the first word, which is right only by chance.
    let found = rigged.step(scratch, pc).filter(|(_, caller)| caller.method != Method::Scan);
    let Some((by_code, Frame { guess, .. })) = found else {
        return tally.missed.push(format!("{place}: {expected:?} by table, none by code"));
    };
    let difference = format!("{place}: {expected:?} by table, {by_code:?} by code");
    let mut table = |pc| by_table(rigged, scratch, pc);
    match (expected, by_code) {
        _ if by_code == expected && guess => tally.guessed += 1,
        _ if by_code == expected => tally.proved += 1,
        (Slot::Sp(_), Slot::Fp(_)) | (Slot::Fp(_), Slot::Sp(_)) => tally.incomparable += 1,
        _ if guess => tally.missed.push(difference),
        (_, Slot::Sp(bytes)) if paths::refute_table(&rigged.process, pc, bytes, &mut table) => {
            tally.wrong_table += 1
        }
        _ => {
            let reasons = super::explanation(rigged, scratch, rigged.registers(pc), 1);
            tally.unmarked.push(difference + &reasons);
        }
    }
}

fn by_table(rigged: &Rigged, scratch: &mut Scratch, pc: u64) -> Option<Slot> {
    rigged.process.hides_tables.set(false);
    let step = rigged.step(scratch, pc);
    rigged.process.hides_tables.set(true);
    step.filter(|(_, caller)| caller.method == Method::Table).map(|(slot, _)| slot)
}

/// The library's instructions, but for padding, which never runs.
fn instructions(process: &Process, module: &Range<u64>) -> Vec<u64> {
    let mut found = Vec::new();
    for region in process
        .regions
        .iter()
        .filter(|region| region.is_executable && module.contains(&region.addresses.start))
    {
        let (mut address, mut may_be_padding) = (region.addresses.start, true);
        while address < region.addresses.end {
            let instruction = process.decode(address);
            let is_filler = match instruction.mnemonic() {
                Mnemonic::Nop | Mnemonic::Int3 | Mnemonic::INVALID => true,
                Mnemonic::Lea => {
                    instruction.memory_base() == instruction.op0_register()
                        && instruction.memory_displacement64() == 0
                }
                Mnemonic::Xchg => {
                    instruction.op1_kind() == OpKind::Register
                        && instruction.op0_register() == instruction.op1_register()
                }
                _ => false,
            };
            if !(is_filler && may_be_padding) {
                found.push(address);
                may_be_padding = !matches!(
                    instruction.flow_control(),
                    FlowControl::Next | FlowControl::ConditionalBranch
                );
            }
            address += instruction.len().max(1) as u64;
        }
    }
    found
}
