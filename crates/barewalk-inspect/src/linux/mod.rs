//! What Linux's processes, cores and minidumps have in common, on any host.

pub(crate) mod elf;
pub(crate) mod maps;
pub(crate) mod signal;
