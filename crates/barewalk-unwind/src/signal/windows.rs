//! Windows' exception frames. The kernel enters `KiUserExceptionDispatcher` with a `CONTEXT` on
//! the stack: on x86 behind a pointer, on x64 at the stack pointer itself.

use crate::{Arch, position::Position, program::Program};

/// The dispatcher has called the handlers within so many bytes of its start.
const DISPATCHER_BYTES: u64 = 0x80;
/// How many words the dispatcher may have put below what the kernel left.
const MAX_PUSHED_WORDS: i64 = 8;

/// The address of the `CONTEXT`, if `position` stands in the dispatcher.
pub(super) fn saved_context(program: &Program, position: &Position) -> Option<u64> {
    let dispatcher = program.module(position.pc.inside())?.exception_dispatcher?;
    if position.pc.inside().wrapping_sub(dispatcher) >= DISPATCHER_BYTES {
        return None;
    }
    let sp = position.sp();
    let slots = (0..=MAX_PUSHED_WORDS).map(|index| program.words_from(sp, index));
    let mut candidates = slots.filter_map(|slot| match program.arch {
        Arch::X86 => program.word(slot),
        _ => Some(slot),
    });
    candidates.find(|&address| address >= sp && is_context(program, address))
}

/// Whether the flags at `address` announce this CPU's control and integer registers.
fn is_context(program: &Program, address: u64) -> bool {
    const CPU_MASK: u32 = 0x00ff_0003;
    let (flags_offset, wanted) = match program.arch {
        Arch::X86 => (0, 0x0001_0003),
        Arch::X86_64 => (0x30, 0x0010_0003),
        Arch::Aarch64 => (0, 0x0040_0003),
    };
    let flags = program.memory().u32(address.wrapping_add(flags_offset));
    flags.is_some_and(|flags| flags & CPU_MASK == wanted)
}
