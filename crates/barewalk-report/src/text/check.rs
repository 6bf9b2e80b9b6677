//! The number by which a reader tells that a text report has come through whole.
//!
//! It covers what the text says, and not how: spaces, prefixes, paths and names may change. Saved
//! reports hold it, so what goes into it can never change.

use crate::{Module, Report, Thread, signature::mix};

impl Report<'_> {
    /// Threads and modules are summed, since text has them in an order of its own.
    pub(crate) fn text_check(&self) -> u32 {
        let fault = self
            .crash
            .as_ref()
            .map(|crash| mix(crash.code.into(), crash.fault_address.unwrap_or(1)));
        let named = self.modules.iter().filter(|module| self.names(module));
        let parts = self.threads.iter().map(of_stack).chain(named.map(of_module));
        (parts.fold(fault.unwrap_or(0), u64::wrapping_add) >> 32) as u32
    }

    /// A number of its own, so that a damaged sentence casts no doubt on the frames.
    pub(crate) fn cause_check(&self) -> Option<u16> {
        let cause = self.cause.as_ref()?;
        let addresses = cause.address.into_iter().chain(cause.code_addresses());
        Some((addresses.fold(of_text(3, cause.kind.name()), mix) >> 48) as u16)
    }

    /// Whether a row of the text names the module.
    #[inline(never)]
    pub(super) fn names(&self, module: &Module<'_>) -> bool {
        self.threads
            .iter()
            .any(|thread| thread.frames.iter().any(|frame| module.contains(frame.pc)))
    }
}

fn of_stack(thread: &Thread<'_>) -> u64 {
    thread.frames.iter().fold(of_text(1, thread.end.name()), |hash, frame| {
        mix(mix(hash, frame.pc), frame.omitted << 1 | u64::from(frame.guess))
    })
}

fn of_module(module: &Module<'_>) -> u64 {
    let hash = of_text(mix(2, module.base), module.code_id.as_deref().unwrap_or("none"));
    of_text(hash, module.debug_id.as_deref().unwrap_or_default())
}

#[inline(never)]
fn of_text(hash: u64, text: &str) -> u64 {
    text.bytes().filter(u8::is_ascii_alphanumeric).fold(hash, |hash, byte| mix(hash, byte.into()))
}
