//! How Windows programs run: under Wine, or on Windows itself when the tests run in WSL.

use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    sync::Once,
};

use crate::{Target, product::output_of};

/// `scripts/test --wsl` sets it.
fn is_native() -> bool {
    env::var_os("BAREWALK_TEST_WSL").is_some()
}

/// Whether Windows programs run under Debian 12's Wine, as they do unless `scripts/test` has an option.
pub fn is_wine_8() -> bool {
    !is_native() && env::var_os("WINELOADER").is_none()
}

pub(crate) fn command(target: Target, executable: &OsStr) -> Command {
    if is_native() {
        return Command::new(executable);
    }
    keep_wine_running();
    // Debian's `wine` is 32-bit, and needs a second process to start a 64-bit program.
    let direct = Path::new("/usr/lib/wine/wine64");
    let usual = if target.arch == "x86_64" && direct.exists() { direct } else { Path::new("wine") };
    let mut command = Command::new(env::var_os("WINELOADER").unwrap_or(usual.into()));
    keep_heap_in_place(&mut command);
    // Wine's own crash dialog would start for every crash, and print a second backtrace.
    command.env("WINEDLLOVERRIDES", "winedbg.exe=d").env("WINEDEBUG", "-all");
    // Wine decodes file names by the locale.
    command.env("LC_ALL", "C.UTF-8").arg(executable);
    command
}

/// WSL gives a Windows program only the variables that `WSLENV` lists.
pub(crate) fn pass_environment(command: &mut Command) {
    if is_native() {
        let names =
            Vec::from_iter(command.get_envs().filter_map(|(name, value)| value.and(Some(name))));
        let list: OsString = names.join(OsStr::new(":"));
        command.env("WSLENV", list);
    }
}

pub(crate) fn path(path: &Path) -> String {
    if !is_native() {
        return format!("Z:{}", path.to_str().unwrap().replace('/', "\\"));
    }
    // Some versions of `wslpath` refuse a file that is yet to be made.
    let existing = path.ancestors().find(|it| it.exists()).unwrap();
    let start = output_of(Command::new("wslpath").arg("-w").arg(existing));
    let rest = path.strip_prefix(existing).unwrap().iter().map(|it| it.to_str().unwrap());
    Vec::from_iter([start.trim_end_matches('\n')].into_iter().chain(rest)).join("\\")
}

/// Debian's Wine has no preloader. Now and then Linux puts its heap at random on `0x7ffe0000`, where
/// Windows' shared data belongs, and it exits with 1 before the program starts.
fn keep_heap_in_place(command: &mut Command) {
    let stop_randomising = || {
        // SAFETY: it takes no pointer. A container may refuse it, which leaves the small risk.
        unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as _) };
        Ok(())
    };
    // SAFETY: one system call is safe between `fork` and `exec`.
    unsafe { command.pre_exec(stop_randomising) };
}

/// Debian's Wine shuts down after each program, and takes seconds to start again.
fn keep_wine_running() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // It fails, harmlessly, where a server is running already.
        let mut server = Command::new(env::var_os("WINESERVER").unwrap_or("wineserver".into()));
        _ = server
            .arg("--persistent=30")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
    });
}
