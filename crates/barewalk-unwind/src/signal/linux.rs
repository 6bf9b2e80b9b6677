//! Linux's signal frames. A handler returns to a `sigreturn` call, whose instructions the kernel's
//! ABI fixes. They are matched here because glibc does not always have a table for them.

use crate::{
    Context,
    position::{Pc, Position},
    program::Program,
};

/// How far above `sp` the context lies, for a frame that stands at `pc` in a trampoline.
fn context_offset(program: &Program, pc: Pc) -> Option<i16> {
    const LONGEST: usize = 9;
    let lead = if matches!(pc, Pc::Interrupted(_)) { LONGEST } else { 0 };
    let mut window = [0; 2 * LONGEST];
    let (before, after) = window.split_at_mut(LONGEST);
    let address = program.cpu.unmarked(pc.address());
    program.memory().read(address, after);
    if lead != 0 {
        program.memory().read(address.wrapping_sub(lead as u64), before);
    }
    program.cpu.signal_returns.iter().find_map(|trampoline| {
        let stands_at = |start: usize| window[LONGEST - start..].starts_with(trampoline.code);
        let found = trampoline.contexts.iter().find(|&&(start, _)| stands_at(start.into()));
        found.map(|&(_, offset)| offset)
    })
}

pub(super) fn is_trampoline(program: &Program, address: u64) -> bool {
    context_offset(program, Pc::Return(address)).is_some()
}

/// The address of the `ucontext_t`, if `position` stands in a trampoline.
pub(crate) fn saved_context(program: &Program, position: &Position) -> Option<u64> {
    let offset = context_offset(program, position.pc)?;
    if position.sp_is_exact {
        return Some(position.sp().wrapping_add_signed(offset.into()));
    }
    // The handler's frame size is unknown, but the kernel's frame record repeats the interrupted
    // frame pointer and link register, which identifies the context below it.
    let fp_in_context = Context::LinuxSignal.offset_of(program.arch, program.cpu.fp)?;
    const MAX_HANDLER_FRAME_BYTES: usize = 1 << 16;
    let fp = position.fp()?;
    let record = program.memory().array::<16>(fp)?;
    let lowest = position.sp().checked_next_multiple_of(16)?;
    let sps = (lowest..fp).step_by(16).take(MAX_HANDLER_FRAME_BYTES / 16);
    let contexts = sps.map(|sp| sp.wrapping_add_signed(offset.into()));
    // The context's fixed part alone is longer than this.
    const CONTEXT_BYTES: u64 = 4096;
    contexts
        .filter(|context| context.saturating_add(CONTEXT_BYTES) <= fp)
        .filter(|context| program.memory().array(context + fp_in_context) == Some(record))
        .last()
}
