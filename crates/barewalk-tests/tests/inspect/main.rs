//! `barewalk dump`, and Linux's `pid` and `run`, with the host's command on targets of every kind.

mod bad_input;
mod binaries;
mod calls;
mod cores;
mod damaged;
mod limits;
mod made_up;
mod minidumps;
mod mutations;
mod pid;
mod run;
mod runtimes;
mod support;
mod terminal;
