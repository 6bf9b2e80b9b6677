//! Rules from the compiler's unwind tables.

mod cfi;
mod eh_frame;

pub(crate) use eh_frame::EntryBuffer;

use crate::{
    Rule,
    image::Table,
    position::{Pc, Position, Step},
    program::Program,
    term::Lack,
};

/// What a table says of one instruction.
#[expect(clippy::large_enum_variant, reason = "there is no heap to box a step in")]
pub(crate) enum Answer {
    Rule(Rule),
    /// The entry fits no rule, and was evaluated for this frame alone.
    Direct(Result<Step, Lack>),
}

/// Looks in the tables that are loaded with the module.
pub(crate) fn look_up(
    program: &Program,
    buffer: &mut EntryBuffer,
    position: &Position,
) -> Option<Answer> {
    let module = program.module(position.pc.inside())?;
    let unindexed = || program.target.unindexed_eh_frame(module.base).map(Table::EhFrame);
    match module.table.clone().or_else(unindexed) {
        Some(Table::Pdata(entries)) => {
            program.decoder.look_up?(program, module.base, &entries, position.pc).map(Answer::Rule)
        }
        Some(Table::Index(entries)) => {
            let Pc::Return(_) = position.pc else { return None };
            program.decoder.look_up?(program, module.base, &entries, position.pc).map(Answer::Rule)
        }
        Some(Table::EhFrameHdr(header)) => eh_frame::look_up(program, buffer, header, position),
        Some(Table::EhFrame(section)) => eh_frame::search(program, buffer, &section, position),
        None => None,
    }
}

/// For an interrupted function whose table holds only between its prologue and its epilogue.
pub(crate) fn rule_of_body(program: &Program, pc: Pc) -> Option<Rule> {
    let module = program.module(pc.inside())?;
    let (Some(Table::Index(entries)), Pc::Interrupted(_)) = (&module.table, pc) else {
        return None;
    };
    program.decoder.look_up?(program, module.base, entries, pc)
}

/// Looks in the `.debug_frame` of the module's file.
#[inline(never)]
pub(crate) fn look_up_in_file(program: &Program, position: &Position) -> Option<Answer> {
    let module = program.module(position.pc.inside())?;
    let section = program.target.debug_frame(module.base)?;
    cfi::search_debug_frame(program, section, module.image.bias(), position)
}

/// The last of `count` sorted rows for which `holds` is true.
pub(crate) fn last_where(count: u64, holds: impl Fn(u64) -> Option<bool>) -> Option<u64> {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle)? {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    low.checked_sub(1)
}
