//! Whether a word is a return address, judged by the code before it.

use crate::{
    instruction::{Effect, Effects, Expression, Operand},
    program::Program,
    signal,
};

/// What stands before a return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Site {
    /// A call whose target is fixed, or is read from a fixed slot.
    Call(Callee),
    /// A call whose target is unknown.
    IndirectCall,
    /// The kernel's way back from a signal handler.
    SignalReturn,
    /// Generated code that expects a return, though no call precedes it.
    Resumption,
    /// Code that is not at hand.
    Unreadable,
    /// Code that no call precedes.
    NoCall,
    /// No code at all.
    Data,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Callee {
    pub(crate) entry: u64,
    /// Where that address was read, if it is not part of the call.
    pub(crate) pointer: Option<u64>,
}

impl Site {
    pub(crate) fn before(program: &Program, return_address: u64) -> Self {
        let is_code = program.may_be_code(return_address.wrapping_sub(1));
        let site = if is_code {
            (program.decoder.call_before)(program, return_address)
        } else {
            Self::Data
        };
        let is_uncalled = matches!(site, Self::NoCall | Self::Data);
        if is_uncalled && signal::is_return_trampoline(program, return_address) {
            return Self::SignalReturn;
        }
        if site == Self::NoCall && resumes_frame(program, return_address) {
            return Self::Resumption;
        }
        site
    }

    /// Whether the code shows that a function may return here.
    pub(crate) fn is_checked(self) -> bool {
        matches!(self, Self::Call(_) | Self::IndirectCall | Self::SignalReturn | Self::Resumption)
    }

    /// Whether nothing speaks against it.
    pub(crate) fn is_possible(self) -> bool {
        self.is_checked() || self == Self::Unreadable
    }

    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Call(_) => "follows a call",
            Self::IndirectCall => "follows an indirect call",
            Self::SignalReturn => "returns from a signal",
            Self::Resumption => "takes up an interpreter's frame",
            Self::Unreadable => "lies in code that is not at hand",
            Self::NoCall => "follows no call",
            Self::Data => "is not in executable memory",
        }
    }
}

/// HotSpot's interpreter calls by a push and a jump. The code that it has a callee return to begins
/// by reading the stack pointer back from the frame.
fn resumes_frame(program: &Program, address: u64) -> bool {
    let mut effects = Effects::new();
    program.is_generated(address)
        && program.decode(address, &mut effects).is_some()
        && matches!(
            *effects.as_slice(),
            [Effect::Set(Operand::Register(to), Expression::Word(Operand::Memory(from)))]
                if to == program.cpu.sp && from.base == Some(program.cpu.fp)
        )
}
