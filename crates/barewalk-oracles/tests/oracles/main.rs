//! The machine-code method against its oracles. `-- --nocapture` shows the figures.

mod endings;
mod stepping;
mod tables;
