//! What every source learns from a target besides its stacks. It needs no heap and no system call,
//! so the handler and the command share it. It may change in any release.
#![no_std]
#![forbid(unsafe_code)]

mod cause;
pub mod message;
pub mod modules;
mod stat;
mod symbols;
pub mod waits;

pub use cause::Fault;
pub use stat::uptime_seconds;
pub use symbols::dynamic_symbol;

/// Displays bytes with U+FFFD for what is not UTF-8.
pub fn lossy(bytes: &[u8]) -> impl core::fmt::Display {
    core::fmt::from_fn(move |out| {
        bytes.utf8_chunks().try_for_each(|chunk| {
            out.write_str(chunk.valid())?;
            out.write_str(if chunk.invalid().is_empty() { "" } else { "\u{fffd}" })
        })
    })
}

/// Displays UTF-16 with U+FFFD for a lone surrogate.
pub fn lossy_wide(units: impl Iterator<Item = u16> + Clone) -> impl core::fmt::Display {
    core::fmt::from_fn(move |out| {
        char::decode_utf16(units.clone()).try_for_each(|letter| {
            core::fmt::Write::write_char(out, letter.unwrap_or(char::REPLACEMENT_CHARACTER))
        })
    })
}
