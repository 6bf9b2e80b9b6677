//! Runs a program in each way, and compares.

use std::{
    env,
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use barewalk_tests::{
    Build, Launch, Link, Outcome, Report, Running, Target, product, scratch, wait_until,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Alone,
    Preloaded,
    Linked(Link),
    Run,
    /// Under a loop of `pid`, as text and as JSON in turn.
    Sampled,
}

pub(crate) const EACH_WAY: [Way; 5] =
    [Way::Preloaded, Way::Linked(Link::Shared), Way::Linked(Link::Static), Way::Run, Way::Sampled];

pub(crate) fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("programs/transparency").join(name)
}

/// A program that cannot be linked anew gets a library that is linked with barewalk.
pub(crate) fn prebuilt(program: impl AsRef<Path>, way: Way) -> Command {
    let mut command = Command::new(program.as_ref());
    if let Way::Linked(link) = way {
        let installer = Build::new(source("installer.c")).target(Target::HOST).link(link).library();
        command.env("LD_PRELOAD", installer.build().path);
    }
    command
}

pub(crate) struct Case<'a> {
    /// The command, with barewalk linked in if the way asks for that.
    pub(crate) command: &'a dyn Fn(Way) -> Command,
    pub(crate) target: Target,
    /// Waits for the program's work or gives it some, in its working folder. Returns its answers.
    pub(crate) converse: &'a dyn Fn(&Running, &Path) -> String,
    /// What ends the program, if the end of its input does not.
    pub(crate) last_signal: Option<i32>,
}

pub(crate) struct Seen {
    pub(crate) way: Way,
    pub(crate) outcome: Outcome,
    pub(crate) answers: String,
    pub(crate) reports: Vec<Report>,
    pub(crate) files: Vec<OsString>,
}

impl<'a> Case<'a> {
    /// For a program that says "done", and then waits for the end of its input.
    pub(crate) fn new(command: &'a dyn Fn(Way) -> Command) -> Self {
        let converse = &|running: &Running, _: &Path| running.wait_for_line("done");
        Self { command, target: Target::HOST, converse, last_signal: None }
    }

    /// Returns what the program does alone, which must be to succeed.
    pub(crate) fn is_unchanged(&self, ways: &[Way]) -> Seen {
        let alone = self.compare(ways, |alone, seen| {
            assert_eq!(seen.outcome.stderr, alone.outcome.stderr, "{:?}", seen.way);
            assert!(seen.reports.is_empty(), "{:?}", seen.outcome);
        });
        assert!(alone.outcome.status.success(), "{:?}", alone.outcome);
        alone
    }

    /// A crash's own account has addresses and ids, so only `account` is sought in it.
    pub(crate) fn crashes_alike(&self, ways: &[Way], account: &str, check: impl Fn(&Seen)) {
        self.compare(ways, |alone, seen| {
            for outcome in [&alone.outcome, &seen.outcome] {
                assert!(
                    !outcome.status.success()
                        && [&outcome.stdout, &outcome.stderr]
                            .iter()
                            .any(|text| text.contains(account)),
                    "{outcome:?}"
                );
            }
            check(seen);
        });
    }

    fn compare(&self, ways: &[Way], check: impl Fn(&Seen, &Seen)) -> Seen {
        let rounds = env::var("BAREWALK_TRANSPARENCY").map_or(1, |count| count.parse().unwrap());
        let alone = self.run(Way::Alone);
        let behaviour = |Seen { outcome, answers, files, .. }: &Seen| {
            let Outcome { status, stdout, .. } = outcome;
            // What follows the work is a crash's account.
            let work = stdout.split_inclusive("done\n").next().filter(|_| !status.success());
            (
                status.code(),
                status.signal(),
                work.unwrap_or(stdout).to_owned(),
                answers.clone(),
                files.clone(),
            )
        };
        for way in ways.repeat(rounds) {
            let seen = self.run(way);
            assert_eq!(behaviour(&seen), behaviour(&alone), "{way:?}: {:?}", seen.outcome);
            check(&alone, &seen);
        }
        alone
    }

    fn run(&self, way: Way) -> Seen {
        let (folder, reports) = (scratch(), scratch());
        let inner = (self.command)(way);
        let mut command = Command::new("sh");
        // Some sanitizers cannot start where a kernel spreads addresses widely.
        command.args(["-c", "ulimit -c 0; exec setarch -R \"$@\"", "sh"]);
        if way == Way::Run {
            command.arg(product::cli_path(Target::HOST)).args(["run", "--raw", "--"]);
        }
        let mut variables = Vec::from_iter(inner.get_envs().map(|(name, value)| {
            format!("{}={}", name.display(), value.unwrap_or_default().display())
        }));
        if way == Way::Preloaded {
            let first =
                variables.iter().find_map(|it| it.strip_prefix("LD_PRELOAD=")).unwrap_or("");
            variables.push(format!(
                "LD_PRELOAD={first} {}",
                product::preload_library(self.target).display()
            ));
        }
        command.arg("env").args(variables).arg(inner.get_program()).args(inner.get_args());
        command.env("BAREWALK_REPORT_DIR", reports.path()).env_remove("LD_LIBRARY_PATH");
        let running = command.current_dir(&folder).start();

        let is_over = AtomicBool::new(false);
        let answers = thread::scope(|scope| {
            let (pid, is_over) = (running.child.id(), &is_over);
            if way == Way::Sampled {
                scope.spawn(move || sample_until(is_over, pid));
            }
            let answers = (self.converse)(&running, folder.path());
            is_over.store(true, Relaxed);
            answers
        });
        if let Some(signal) = self.last_signal {
            // SAFETY: the child has not been waited for, so the id is still its own.
            assert_eq!(unsafe { libc::kill(running.child.id() as i32, signal) }, 0);
        }
        let outcome = running.finish();
        let mut files =
            Vec::from_iter(folder.path().read_dir().unwrap().map(|it| it.unwrap().file_name()));
        files.sort();
        Seen { way, outcome, answers, reports: Report::all_in_folder(reports.path()), files }
    }
}

/// A sample may fail while the process is still becoming the program.
fn sample_until(is_over: &AtomicBool, pid: u32) {
    let mut samples = 0;
    wait_until("the program's work to end under pid", || {
        let mut command = product::cli(Target::HOST);
        command.args(["pid", ["--raw", "--json"][samples % 2], &pid.to_string()]);
        samples += usize::from(command.finish().status.success());
        (samples >= 2 && is_over.load(Relaxed)).then_some(())
    });
}

impl Seen {
    /// Asserts that there is one report, and that it is of a fault at `address`.
    #[track_caller]
    pub(crate) fn assert_fault_at(&self, address: &str) {
        let [report] = &self.reports[..] else { panic!("{:?}: {:?}", self.way, self.outcome) };
        let crash = &report.json["crash"];
        let found = [&crash["name"], &crash["fault_address"]];
        assert_eq!(found, ["SIGSEGV", address], "{:?}: {:?}", self.way, self.outcome);
    }
}
