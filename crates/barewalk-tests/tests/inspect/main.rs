//! `barewalk dump`, and Linux's `pid` and `run`, with the host's command on targets of every kind.

mod bad_input;
mod binaries;
mod calls;
mod causes;
mod cores;
mod damaged;
mod hangs;
mod layouts;
mod limits;
mod made_up;
mod minidumps;
mod mutations;
mod other_writers;
mod pid;
mod run;
mod runtimes;
mod stack_records;
mod support;
mod terminal;
