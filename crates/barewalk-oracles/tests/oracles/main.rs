//! The machine-code method against its oracles. `-- --nocapture` shows the figures.

mod arm_decoding;
mod decoding;
mod endings;
mod judge;
mod origins;
mod stepping;
mod tables;
