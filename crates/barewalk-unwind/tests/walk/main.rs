//! The walker on made-up programs, whose every byte the tests choose.

mod arbitrary;
mod code;
mod frame_pointers;
mod made_up;
mod signals;
mod tables;
