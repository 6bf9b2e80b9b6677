//! The writers and the readers, through the crate's public interface.

mod handler_rules;
mod reading;
mod sample;
mod writing;
