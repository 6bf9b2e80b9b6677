//! Frames that moved to another stack before their call, as Go's runtime does for the scheduler and
//! for C. Its tables do not say so, and count from a stack pointer that is gone.

use super::stack;
use crate::{
    Method, Register, Rule,
    call_site::Site,
    code::{Forward, Machine, start},
    evidence::Assumptions,
    instruction::{Effect, Expression, Operand, Transfer},
    position::{Pc, Position, Step},
    program::Program,
    term::Term,
};

/// The code that switches lies so close before the call.
const MAX_SWITCH_BYTES: u64 = 64;
/// Go's `time.now` makes another call, and some sums, before it switches back.
const MAX_SEQUEL_INSTRUCTIONS: usize = 32;
const MAX_CALLER_FRAME_WORDS: i64 = 512;
const MAX_INNER_BYTES: u64 = 256 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Switch {
    /// The function goes back to its first stack after the call.
    Temporary,
    /// It left that stack at this instruction, and nothing lies beyond it on the new one.
    Final(u64),
}

/// Where an instruction gets a stack pointer that has nothing to do with its frame.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Memory,
    Register,
    Alignment,
}

pub(super) fn find(machine: &mut Machine, position: &Position) -> Option<Switch> {
    // In 32-bit code, two bytes of some other instruction too often read as a switch.
    let (Pc::Return(pc), 8) = (position.pc, machine.program.cpu.word_bytes) else { return None };
    // Nothing is kept of generated code, so every capture would search it again.
    if machine.program.is_running && machine.program.is_generated(position.pc.inside()) {
        return None;
    }
    let (switch, source) = (pc.saturating_sub(MAX_SWITCH_BYTES)..pc).find_map(|address| {
        let source = machine.decode(address).and_then(|_| source_of_sp(machine))?;
        start::reaches(machine, address, position.pc).then_some((address, source))
    })?;
    // Compilers too set the stack pointer from a register, to free an array of variable length.
    let (mut is_abandoned, mut has_called) = (source == Source::Memory, false);
    let mut address = pc;
    for _ in 0..MAX_SEQUEL_INSTRUCTIONS {
        let instruction = machine.decode(address)?;
        match instruction.transfer {
            Transfer::Next if source_of_sp(machine).is_some() => return Some(Switch::Temporary),
            Transfer::Next | Transfer::Nop => {}
            _ if instruction.condition.is_some() => {}
            Transfer::Call(_) => has_called = true,
            // The child's side of `clone` ends its thread so.
            Transfer::SystemCall => is_abandoned |= source == Source::Register && !has_called,
            // The code has taken up a frame that was on the new stack already.
            Transfer::Return { .. } if !has_called => break,
            _ => return is_abandoned.then_some(Switch::Final(switch)),
        }
        address = address.wrapping_add(instruction.length.into());
    }
    None
}

/// For the instruction that was decoded last.
// Out of line for size.
#[inline(never)]
fn source_of_sp(machine: &Machine) -> Option<Source> {
    let cpu = machine.program.cpu;
    let is_foreign = |register: Register| register != cpu.sp && register != cpu.fp;
    match *machine.effects() {
        [Effect::Set(Operand::Register(to), value)] if to == cpu.sp => match value {
            Expression::Word(Operand::Memory(from)) if from.base.is_some_and(is_foreign) => {
                Some(Source::Memory)
            }
            Expression::Word(Operand::Register(from)) if is_foreign(from) => Some(Source::Register),
            Expression::And(..) => Some(Source::Alignment),
            _ => None,
        },
        _ => None,
    }
}

/// The step back to the stack that the frame left, where its frame pointer still points. Go 1.19
/// makes no frame record before it switches, so the record may be the caller's.
pub(super) fn step_back(machine: &mut Machine, position: &Position) -> Option<(Step, Assumptions)> {
    let program = machine.program;
    let fp = own_fp(program, position)?;
    let mut position = *position;
    position.registers.set(program.cpu.fp, fp);
    let own = Term::of(program.cpu.fp);
    (-MAX_CALLER_FRAME_WORDS..=1).rev().find_map(|words| {
        let (slot, is_own_record) = (program.words_from(fp, words), words == 1);
        let Site::Call(callee) = stack::words(program, slot, slot.wrapping_add(1)).next()?.site
        else {
            return None;
        };
        machine.renew_budget();
        start::reaches(machine, callee.entry, position.pc).then_some(())?;
        let saved = |register| match register == program.cpu.fp {
            true if is_own_record => own.load(),
            true => own,
            false => Term::UNKNOWN,
        };
        let slot = own.plus(words * program.word_bytes());
        let rule = Rule::through(program, Method::FramePointer, slot, saved);
        let step = rule.apply(program, &position).ok()?;
        if is_own_record {
            return Some((step, Assumptions::empty()));
        }
        // A stale word would not be just one frame below the record.
        let Some(onward) = Forward::at(machine, &step.caller).next(machine, &step.caller) else {
            return Some((step, Assumptions::IS_LIVE));
        };
        let ends_at_record = onward.rule.cfa.register() == Some(program.cpu.sp)
            && onward.rule.apply(program, &step.caller).ok()?.slot
                == Some(program.words_from(fp, 1));
        ends_at_record.then_some((step, Assumptions::empty()))
    })
}

/// Go's tables do not restore the frame pointer, so it may still be that of an inner frame. Then its
/// chain climbs towards this frame, and the link that leaves those frames is the one sought.
fn own_fp(program: &Program, position: &Position) -> Option<u64> {
    let (first, sp) = (position.fp()?, position.sp());
    let mut fp = first;
    while sp.wrapping_sub(fp) < MAX_INNER_BYTES
        && let Some(next) = program.word(fp).filter(|&next| next != 0)
    {
        if !(fp.saturating_add(1)..sp).contains(&next) {
            return Some(next);
        }
        fp = next;
    }
    Some(first)
}
