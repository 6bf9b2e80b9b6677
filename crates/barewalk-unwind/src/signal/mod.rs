//! Frames in which the system saved the registers of the code that it interrupted.

pub(crate) mod linux;
pub(crate) mod windows;

use crate::{
    Context, Method, Os, Registers,
    position::{Position, Step},
    program::Program,
};

/// The interrupted frame, if `position` is the system's frame for a signal or an exception.
pub(crate) fn resume(program: &Program, position: &Position) -> Option<Step> {
    let (context, address) = match program.os {
        Os::Linux => (Context::LinuxSignal, linux::saved_context(program, position)?),
        Os::Windows => (Context::Windows, windows::saved_context(program, position)?),
    };
    let caller = Position::interrupted(read_context(program, context, address)?);
    program
        .note(format_args!("signal: the system saved the interrupted registers at {address:#x}"));
    Some(Step {
        caller,
        frame: None,
        slot: None,
        method: Method::Signal,
        is_proved: true,
        rule: None,
    })
}

/// The method that a report names for `step`. Windows also saves registers around callbacks, APCs
/// and `catch` blocks. There the caller has made a call, and nothing has interrupted it.
pub(crate) fn reported_method(program: &Program, position: &Position, step: &Step) -> Method {
    if (program.os, step.method) != (Os::Windows, Method::Signal) {
        return step.method;
    }
    match windows::dispatcher(program, position.pc) {
        Some(windows::Dispatcher::Exception) => Method::Signal,
        _ if step.rule.is_none() => Method::Code,
        _ => Method::Table,
    }
}

/// Whether a signal handler returns to `address`.
pub(crate) fn is_return_trampoline(program: &Program, address: u64) -> bool {
    program.os == Os::Linux && linux::is_trampoline(program, address)
}

fn read_context(program: &Program, context: Context, address: u64) -> Option<Registers> {
    let mut bytes = [0; Context::MAX_BYTES];
    let length = program.memory().read(address, &mut bytes);
    context.read(program.arch, bytes.get(..length)?)
}
