//! What Linux's processes, cores and minidumps have in common, on any host.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "live processes use the rest"))]

pub(crate) mod elf;
pub(crate) mod modules;
pub(crate) mod signal;
