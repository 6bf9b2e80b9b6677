//! Windows' exception frames. The kernel enters `KiUserExceptionDispatcher` with a `CONTEXT` on
//! the stack, or a pointer to one.

use crate::{WindowsContext, position::Position, program::Program};

/// The dispatcher has called the handlers within so many bytes of its start.
const DISPATCHER_BYTES: u64 = 0x80;
/// How many words the dispatcher may have put below what the kernel left.
const MAX_PUSHED_WORDS: i64 = 8;
/// At most the CPU's extended state lies between an exception's record and its `CONTEXT`.
const MAX_RECORD_DISTANCE: u64 = 16 << 10;

/// The address of the `CONTEXT`, if `position` stands in the dispatcher.
pub(super) fn saved_context(program: &Program, position: &Position) -> Option<u64> {
    let dispatcher = program.module(position.pc.inside())?.exception_dispatcher?;
    if position.pc.inside().wrapping_sub(dispatcher) >= DISPATCHER_BYTES {
        return None;
    }
    let sp = position.sp();
    let slot = |index| program.words_from(sp, index);
    let mut candidates = (0..=MAX_PUSHED_WORDS).filter_map(|index| {
        if !program.cpu.contexts.is_dispatched_by_pointer {
            return Some(slot(index));
        }
        // The pointer to the record comes first, and an exception's code may look like flags.
        let (record, context) = (program.word(slot(index))?, program.word(slot(index + 1))?);
        (record.abs_diff(context) < MAX_RECORD_DISTANCE).then_some(context)
    });
    candidates.find(|&address| address >= sp && is_context(program, address))
}

/// Whether the flags at `address` announce this CPU's control and integer registers.
fn is_context(program: &Program, address: u64) -> bool {
    const CPU_MASK: u32 = 0x00ff_0003;
    let layout = WindowsContext::of(program.arch);
    let flags = program.memory().u32(address.wrapping_add(layout.flags_at as u64));
    flags.is_some_and(|flags| flags & CPU_MASK == layout.flags)
}
