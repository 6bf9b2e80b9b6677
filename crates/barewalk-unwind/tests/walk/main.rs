//! The walker on made-up programs, whose every byte the tests choose.

mod aarch64;
mod arbitrary;
mod arm;
mod cleanups;
mod code;
mod cpu_names;
mod dynamic_frames;
mod frame_pointers;
mod headers;
mod judgement;
mod jump_tables;
mod large_functions;
mod lazy_binding;
mod listing;
mod made_up;
mod never_returning;
mod outside_modules;
mod popping;
mod roots;
mod signals;
mod tables;
mod verdict;
