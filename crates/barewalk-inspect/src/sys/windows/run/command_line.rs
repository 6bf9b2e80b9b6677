//! Starting a program as `cmd.exe` would have.

use std::ffi::{OsStr, OsString};
use std::os::windows::ffi::OsStringExt;
use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::{env, io};

use windows_sys::Win32::System::Environment::GetCommandLineW;
use windows_sys::Win32::System::Threading::DEBUG_PROCESS;

pub(super) fn start(program: &OsStr, arguments: &[OsString]) -> io::Result<Child> {
    let start = |program: &OsStr| {
        let mut command = Command::new(program);
        match as_typed(arguments) {
            Some(line) => command.raw_arg(line),
            None => command.args(arguments),
        };
        // A debugged process would get a heap that is slower, and laid out otherwise.
        command.env("_NO_DEBUG_HEAP", "1").creation_flags(DEBUG_PROCESS).spawn()
    };
    start(program).or_else(|cause| match cause.kind() {
        io::ErrorKind::NotFound => start(search(program).ok_or(cause)?.as_os_str()),
        _ => Err(cause),
    })
}

/// With each ending in `PATHEXT`, and in the current folder too.
fn search(program: &OsStr) -> Option<PathBuf> {
    let here = env::current_dir().ok()?;
    let first = env::var_os("NoDefaultCurrentDirectoryInExePath").is_none().then(|| here.clone());
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::join_paths(first.into_iter().chain(env::split_paths(&path))).ok()?;
    which::which_in(program, Some(folders), here).ok()
}

/// The end of our own command line, if `arguments` are its last words. A program is given one line,
/// and many split it by rules of their own, which new quotes would upset.
fn as_typed(arguments: &[OsString]) -> Option<OsString> {
    let skipped = env::args_os().len().checked_sub(arguments.len())?;
    if arguments.is_empty() || !env::args_os().skip(skipped).eq(arguments.iter().cloned()) {
        return None;
    }
    // SAFETY: the line ends in a zero, and lasts as long as the process.
    let line: Vec<u16> = unsafe {
        let start = GetCommandLineW();
        (0..).map(|index| *start.add(index)).take_while(|&unit| unit != 0).collect()
    };
    let rest = (0..skipped).fold(&line[..], |rest, _| after_word(rest));
    // `Command` puts the first space back.
    Some(OsString::from_wide(rest.get(1..)?))
}

/// By the rules of Microsoft's C runtime.
fn after_word(line: &[u16]) -> &[u16] {
    let (mut has_begun, mut is_quoted, mut is_escaped) = (false, false, false);
    let end = line.iter().position(|&unit| {
        let letter = u8::try_from(unit).unwrap_or(0);
        let is_gap = matches!(letter, b' ' | b'\t') && !is_quoted;
        is_quoted ^= letter == b'"' && !is_escaped;
        is_escaped = letter == b'\\' && !is_escaped;
        has_begun |= !is_gap;
        is_gap && has_begun
    });
    &line[end.unwrap_or(line.len())..]
}
