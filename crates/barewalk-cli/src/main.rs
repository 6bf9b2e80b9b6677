//! The `barewalk` command.

mod dump;
mod pid;
mod present;
mod run;

use std::process::ExitCode;

use clap::Parser;

/// Call stacks of crashes, running processes, minidumps and cores, without symbols.
#[derive(Parser)]
#[command(name = "barewalk", version)]
enum Command {
    /// Run a program, and report on stderr if it or a child crashes
    Run(run::Arguments),
    /// Show every thread of a running process, which then carries on
    Pid(pid::Arguments),
    /// Show the stacks in minidumps and ELF cores
    Dump(dump::Arguments),
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Run(arguments) => run::main(arguments),
        Command::Pid(arguments) => pid::main(arguments),
        Command::Dump(arguments) => dump::main(arguments),
    }
}
