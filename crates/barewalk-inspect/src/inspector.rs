use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use barewalk_report::{Module, Report};

use crate::{
    Error,
    dump::{self, DumpFile},
    search::Binaries,
    snapshot::{LoadedModule, Snapshot},
    spelling, sys,
    view::{Storage, View},
    walks::{Options, Stamp, Walks},
};

/// Turns processes and dumps into reports.
///
/// Any number of threads may use one at once, and they share what is learnt of each module.
///
/// ```no_run
/// let inspector = barewalk_inspect::Inspector::new().binaries("build/bin");
/// let report = inspector.dump("crash.dmp".as_ref())?.report;
/// println!("{}", barewalk_report::Text::new(&report));
/// # Ok::<(), barewalk_inspect::Error>(())
/// ```
#[derive(Default)]
pub struct Inspector {
    binaries: Binaries,
    options: Options,
    stamp: Option<Box<Stamp>>,
}

/// A report, and what else was learnt in making it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// Every thread.
    pub report: Report<'static>,
    /// The base of each module on a stack whose file is at hand, and a path that opens that file.
    pub files: Vec<(u64, PathBuf)>,
    /// The file in which a live Linux process names its generated code for profilers, if it has one.
    pub perf_map: Option<PathBuf>,
    /// A minidump's bytes, where [`Inspector::minidump`] asked for them.
    pub minidump: Option<Vec<u8>>,
    /// Whether the dump is truncated or damaged. The report's warnings say how.
    pub is_salvaged: bool,
    /// The longest time for which [`Inspector::process`] kept any one thread from running.
    pub longest_pause: Duration,
}

impl Inspector {
    /// An inspector that takes code from the target itself and from the paths that it records.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also looks for modules' files in a folder: a plain one, a symbol store or a `.build-id` tree.
    /// Where a module's file is missing, its Breakpad `.sym` file gives the unwind rules.
    pub fn binaries(mut self, folder: impl Into<PathBuf>) -> Self {
        self.binaries.finder.sources.add_folder(&folder.into());
        self
    }

    /// Asks `source`, once for each module, for a file that is needed and found nowhere else. What
    /// it returns is used only if the identity matches.
    pub fn binary_source(
        mut self,
        source: impl Fn(&Module<'_>) -> Option<PathBuf> + Send + Sync + 'static,
    ) -> Self {
        self.binaries.sources.push(Box::new(source));
        self
    }

    /// Looks for modules' files with `finder`, in place of any folder given before.
    #[doc(hidden)]
    pub fn finder(mut self, finder: barewalk_files::Finder) -> Self {
        self.binaries.finder = finder;
        self
    }

    /// Has `stamp` complete each report before its minidump is made.
    #[doc(hidden)]
    pub fn stamp(self, stamp: impl Fn(&mut Report<'_>) + Send + Sync + 'static) -> Self {
        Self { stamp: Some(Box::new(stamp)), ..self }
    }

    /// Whether reports say, step by step, how each frame was found.
    pub fn explain(self, explain: bool) -> Self {
        Self { options: Options { explain, ..self.options }, ..self }
    }

    /// Whether each report comes with a minidump, which holds the stacks and the code that was read.
    ///
    /// On Linux, a running process's threads are copied in turn. A minidump has room for only one copy
    /// of a stack that passed between two of them meanwhile, as a coroutine's may; the report uses both.
    pub fn minidump(self, minidump: bool) -> Self {
        Self { options: Options { minidump, ..self.options }, ..self }
    }

    /// Whether [`process`](Self::process) may read a sleeping thread without stopping it. That is
    /// quicker and gives the same stack, but no register besides the program counter and stack pointer.
    pub fn let_sleep(self, lets_sleep: bool) -> Self {
        Self { options: Options { lets_sleep, ..self.options }, ..self }
    }

    /// Whether [`process`](Self::process) stops every thread, and so has all its registers.
    ///
    /// Otherwise, on x86 and x86-64 Linux, it leaves a thread asleep in a blocking write, which a stop
    /// would cut short. It does the same in a wait whose timeout would begin again, if the walk can do
    /// with the program counter and stack pointer. A minidump needs every thread stopped.
    pub fn stop_all(self, stops_all: bool) -> Self {
        Self { options: Options { stops_all, ..self.options }, ..self }
    }

    /// Walks every thread of a minidump or an ELF core, which may be compressed with zstd, xz, lz4 or gzip.
    pub fn dump(&self, path: &Path) -> Result<Inspection, Error> {
        let file = DumpFile::open(path)?;
        Ok(self.inspect(file.snapshot(&self.binaries)?))
    }

    /// Likewise for a minidump or an uncompressed core in memory.
    pub fn dump_bytes(&self, bytes: &[u8]) -> Result<Inspection, Error> {
        Ok(self.inspect(dump::parse(bytes, &self.binaries)?))
    }

    /// Walks every thread of a running process, which carries on.
    pub fn process(&self, pid: u32) -> Result<Inspection, Error> {
        let has_second_cpu = thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1);
        // A minidump needs all the stacks at once.
        self.sample(pid, has_second_cpu && !self.options.minidump)
    }

    /// Samples the running threads of a Linux process 100 times a second, for this `length` of time or
    /// until it ends. About once a second `deliver` gets a report whose threads are the samples.
    pub fn profile(
        &self,
        pid: u32,
        length: Duration,
        deliver: &mut dyn FnMut(Inspection),
    ) -> Result<(), Error> {
        sys::profile(pid, length, &|| self.walks(), deliver)
    }

    /// Spells the faulting instruction of a saved report's cause, if the module's file is at hand.
    pub fn spell_instruction(&self, report: &mut Report<'_>) {
        let Some(module) = spelling::unspelled(report).and_then(|pc| report.module_at(pc)) else {
            return;
        };
        let sought = barewalk_files::Wanted::of(module, report.os);
        let file = self.binaries.proved_file(&sought, &module.path);
        let Some(binary) = file.filter(|binary| binary.layout.arch == report.arch) else { return };
        let mut snapshot = Snapshot::new(report.os, report.arch);
        let (code_id, debug_id, local_paths) =
            (binary.code_id, binary.debug_id, vec![binary.path.clone()]);
        let (path, base, size) = (module.path.to_string(), module.base, module.size);
        snapshot.modules.push(LoadedModule {
            path,
            base,
            size,
            code_id,
            debug_id,
            local_paths,
            ..LoadedModule::default()
        });
        spelling::add_instruction(
            report,
            &View::new(&snapshot, &self.binaries, &Storage::new(&snapshot)),
        );
    }

    /// Runs a program, and calls `on_crash` while it or a child that crashed is held. Returns the
    /// status to exit with.
    ///
    /// On Linux this process becomes the program, as by `exec`, and `on_crash` runs in a forked
    /// copy that keeps no open file but stderr. Call it before any other thread is started.
    pub fn run(
        &self,
        program: &OsStr,
        arguments: &[OsString],
        on_crash: &mut dyn FnMut(Inspection),
    ) -> Result<i32, Error> {
        self.run_and_then(program, arguments, on_crash, &|| {})
    }

    /// Likewise, and calls `on_end` where `on_crash` runs once the program has ended.
    #[doc(hidden)]
    pub fn run_and_then(
        &self,
        program: &OsStr,
        arguments: &[OsString],
        on_crash: &mut dyn FnMut(Inspection),
        on_end: &dyn Fn(),
    ) -> Result<i32, Error> {
        let on_crash = &mut |snapshot: Snapshot<'_>| on_crash(self.inspect(snapshot));
        cfg_select! {
            windows => { sys::run(program, arguments, on_crash).inspect(|_| on_end()) }
            _ => { sys::run(program, arguments, on_crash, on_end) }
        }
    }

    fn sample(&self, pid: u32, overlaps: bool) -> Result<Inspection, Error> {
        sys::sample(pid, overlaps, &|| self.walks())
    }

    fn inspect(&self, snapshot: Snapshot<'_>) -> Inspection {
        self.walks().finish(snapshot, None)
    }

    fn walks(&self) -> Walks<'_> {
        let mut walks = Walks::new(&self.binaries, self.options);
        walks.stamp = self.stamp.as_deref();
        walks
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;

    use barewalk_tests::{Build, Launch, Target, wait_until};
    use barewalk_unwind::End;

    use super::*;

    /// Which way `process` takes depends on the machine, so here each is forced.
    #[test]
    fn a_second_cpu_changes_no_stack() {
        let program = Build::new("inspect/crowd.c").target(Target::HOST).build();
        let running = program.command().start();
        running.wait_for_line("ready");
        let pid = running.child.id();
        let ways = [(false, false), (false, true), (true, false), (true, true)];
        let [plain, overlapped, asleep, shared] = ways.map(|(lets_sleep, overlaps)| {
            wait_until("every thread to sleep", || {
                let mut tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
                let state = |task: fs::DirEntry| fs::read_to_string(task.path().join("stat"));
                tasks.all(|task| state(task).unwrap().contains(") S ")).then_some(())
            });
            Inspector::new().let_sleep(lets_sleep).sample(pid, overlaps).unwrap()
        });
        assert_eq!(plain.report.threads, overlapped.report.threads);
        assert_eq!(plain.files, overlapped.files);
        assert_eq!(asleep.report.threads, shared.report.threads);
        assert_eq!(shared.report.threads.len(), plain.report.threads.len());
        for (shared, plain) in shared.report.threads.iter().zip(plain.report.threads.iter()) {
            assert_eq!((shared.id, &shared.frames), (plain.id, &plain.frames));
        }
        assert_ne!(shared.report.threads[1].registers, plain.report.threads[1].registers);

        let workers = &overlapped.report.threads[1..];
        assert_eq!(workers.len(), 100);
        for (depth, worker) in workers.iter().enumerate() {
            assert_eq!(worker.name.as_deref(), Some(&*format!("depth {depth}")));
            assert_eq!(
                (worker.frames.len() - depth, worker.end),
                (workers[0].frames.len(), End::Root)
            );
        }
    }
}
