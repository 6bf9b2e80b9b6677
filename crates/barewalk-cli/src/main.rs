//! The `barewalk` command.

mod binaries;
mod collect;
mod completions;
mod dump;
mod excerpt;
mod inputs;
mod layout;
mod man_pages;
mod names;
mod parallel;
mod pid;
mod present;
mod profile;
mod run;
mod send;
mod short_names;
mod symbolize;
mod triage;

use std::{fmt, io, process::ExitCode};

use clap::{CommandFactory, Parser};

const EXAMPLES: &str = "\
Examples:
  barewalk run -- ./app input.txt            Say why and where ./app crashes
  barewalk pid 4711                          Show where a process hangs
  barewalk symbolize --symbols build crash.json
  barewalk triage --symbols build reports    Say what to fix first";

/// Call stacks of crashes, running processes, minidumps and cores, without symbols.
#[derive(Parser)]
#[command(name = "barewalk", version, after_help = EXAMPLES)]
enum Command {
    /// Run a program, and report on stderr if it or a child crashes
    #[command(
        after_help = "Examples:\n  barewalk run -- ./app input.txt\n  barewalk run --report-dir crashes --minidump -- ./server"
    )]
    Run(run::Arguments),
    /// Show every thread of a running process, which then carries on
    #[command(
        after_help = "Examples:\n  barewalk pid 4711\n  barewalk pid --sample 10 --folded 4711 > app.folded"
    )]
    Pid(pid::Arguments),
    /// Show the stacks in minidumps and ELF cores
    #[command(
        after_help = "Examples:\n  barewalk dump core.4711\n  barewalk dump --binaries build --symbols build crashes/"
    )]
    Dump(dump::Arguments),
    /// Add functions, files and lines to saved reports
    #[command(
        after_help = "Examples:\n  barewalk symbolize --symbols build crash.json\n  journalctl -u app | barewalk symbolize --symbols build --readable"
    )]
    Symbolize(symbolize::Arguments),
    /// Group many reports and dumps by cause
    #[command(
        after_help = "Examples:\n  barewalk triage --symbols build reports\n  barewalk triage --symbols build --html crashes.html reports"
    )]
    Triage(triage::Arguments),
    /// Send saved reports to `barewalk collect`, Sentry or Bugsink
    #[command(
        after_help = "Examples:\n  barewalk send --dsn https://KEY@crashes.example.org/1 --print crashes\n  barewalk send --dsn https://KEY@crashes.example.org/1 crashes"
    )]
    Send(send::Arguments),
    /// Receive reports, and keep them in a folder
    #[command(
        after_help = "Examples:\n  barewalk collect --listen 127.0.0.1:8700 --key KEY reports\n  barewalk collect --listen 127.0.0.1:8700 --key KEY --symbols build --forward DSN reports"
    )]
    Collect(collect::Arguments),
    /// Print a shell's completion script for this command
    Completions(completions::Arguments),
    /// Write this command's man pages into a folder
    ManPages(man_pages::Arguments),
}

fn main() -> ExitCode {
    // `cmd.exe` leaves wildcards to each program. Those after `run` are the other program's.
    let command = match std::env::args_os().nth(1) {
        Some(word) if word == "run" => Command::parse(),
        _ => Command::parse_from(wild::args_os()),
    };
    match command {
        Command::Run(arguments) => run::main(arguments),
        Command::Pid(arguments) => pid::main(arguments),
        Command::Dump(arguments) => dump::main(arguments),
        Command::Symbolize(arguments) => symbolize::main(arguments),
        Command::Triage(arguments) => triage::main(arguments),
        Command::Send(arguments) => send::main(arguments),
        Command::Collect(arguments) => collect::main(arguments),
        Command::Completions(arguments) => completions::main(arguments, Command::command()),
        Command::ManPages(arguments) => man_pages::main(arguments, Command::command()),
    }
}

fn fail(message: impl fmt::Display) -> ExitCode {
    present::complain(message);
    ExitCode::FAILURE
}

/// A reader that has seen enough, as `head` does, is no failure.
fn after_printing(printed: io::Result<()>, status: ExitCode) -> ExitCode {
    match printed {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            fail(format_args!("cannot write the report: {cause}"))
        }
        _ => status,
    }
}
