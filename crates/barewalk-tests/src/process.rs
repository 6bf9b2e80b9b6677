//! Child processes that cannot hang a test or outlive it.

use std::{
    fmt, fs,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use crate::{Report, TempDir, TextReport, scratch, windows};

/// Generous, because the machine may be busy.
const TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(5);

/// Polls until `ready` gives a value, and panics with `what` after two minutes.
#[track_caller]
pub fn wait_until<T>(what: &str, ready: impl FnMut() -> Option<T>) -> T {
    poll(ready).unwrap_or_else(|| panic!("timed out waiting for {what}"))
}

fn poll<T>(mut ready: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let value = ready();
        if value.is_some() || start.elapsed() > TIMEOUT {
            return value;
        }
        thread::sleep(POLL);
    }
}

/// Starts a [`Command`] in a process group of its own, with its output captured.
pub trait Launch {
    /// Starts it after `adjust`, which may replace its standard streams.
    fn start_with(&mut self, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Running;

    /// Starts it with a pipe as standard input.
    fn start(&mut self) -> Running {
        self.start_with(|command| command)
    }

    /// Runs it to its end.
    #[track_caller]
    fn finish(&mut self) -> Outcome {
        self.start().finish()
    }
}

impl Launch for Command {
    fn start_with(&mut self, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Running {
        heed_terminal_signals();
        // Files, not pipes: a wineserver that the child starts would hold a pipe open.
        let output = scratch();
        let file = |name| fs::File::create(output.path().join(name)).unwrap();
        self.stdin(Stdio::piped()).stdout(file("stdout")).stderr(file("stderr")).process_group(0);
        windows::pass_environment(self);
        let description = format!("{self:?}");
        let child = adjust(self).spawn().unwrap_or_else(|error| {
            panic!("cannot start {description}: {error}; scripts/setup installs every tool")
        });
        Running { child, description, output }
    }
}

/// Under `nohup`, or in a script's background, children would inherit these as ignored.
fn heed_terminal_signals() {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: the default action has no handler, and the tests set none for these.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// A started process. Dropping it kills its process group, unless it has ended.
pub struct Running {
    /// The process, for its id and its standard input.
    pub child: Child,
    description: String,
    output: TempDir,
}

impl Running {
    /// What it has written to standard output so far.
    pub fn stdout(&self) -> String {
        self.written("stdout")
    }

    /// What it has written to standard error so far.
    pub fn stderr(&self) -> String {
        self.written("stderr")
    }

    fn written(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(stream)).unwrap()).into_owned()
    }

    /// Waits for a whole line of standard output that starts with `prefix`, and returns its rest.
    #[track_caller]
    pub fn wait_for_line(&self, prefix: &str) -> String {
        let rest = poll(|| {
            let text = self.stdout();
            let mut lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            lines.find_map(|line| Some(line.strip_prefix(prefix)?.trim().to_owned()))
        });
        rest.unwrap_or_else(|| panic!("no line starts with {prefix:?}: {self:?}"))
    }

    /// Closes its standard input and waits for its end. A hang fails the test.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        let Some(status) = poll(|| self.child.try_wait().unwrap()) else {
            panic!("hangs: {self:?}")
        };
        let command = self.description.clone();
        Outcome { status, stdout: self.stdout(), stderr: self.stderr(), command }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            // SAFETY: the child has not been waited for, so this id is still that of its group.
            unsafe { libc::killpg(self.child.id() as i32, libc::SIGKILL) };
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{}\n-- stdout\n{}-- stderr\n{}",
            self.description,
            self.stdout(),
            self.stderr()
        )
    }
}

/// How a process ended and what it wrote. Its `Debug` form suits an assertion's message.
pub struct Outcome {
    /// Wine keeps only the low byte of a Windows exit code.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    command: String,
}

impl Outcome {
    /// Asserts that the process succeeded.
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{self:?}");
        self
    }

    /// The only text report on standard error.
    #[track_caller]
    pub fn text_report(&self) -> TextReport {
        let mut reports = TextReport::all_in(&self.stderr);
        assert_eq!(reports.len(), 1, "wanted exactly one report: {self:?}");
        reports.remove(0)
    }

    /// The only JSON report on standard output or standard error.
    #[track_caller]
    pub fn json_report(&self) -> Report {
        let mut reports = Report::all_in(&self.stdout);
        reports.extend(Report::all_in(&self.stderr));
        assert_eq!(reports.len(), 1, "wanted exactly one report: {self:?}");
        reports.remove(0)
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { status, stdout, stderr, command } = self;
        write!(out, "{command}\n{status}\n-- stdout\n{stdout}-- stderr\n{stderr}")
    }
}
