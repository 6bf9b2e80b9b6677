use std::{
    collections::HashSet,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    time::Duration,
};

use barewalk_report::{Module, Report};

use crate::{
    Error, advice,
    dump::{self, DumpFile},
    recording,
    search::Binaries,
    snapshot::{LoadedModule, Snapshot},
    stacks::Stacks,
    sys,
    view::{Storage, View},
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
    explain: bool,
    minidump: bool,
}

/// A report, and what else was learnt in making it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// Every thread.
    pub report: Report<'static>,
    /// The base of each module on a stack whose file is at hand, and a path that opens that file.
    pub files: Vec<(u64, PathBuf)>,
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
    pub fn binaries(mut self, folder: impl Into<PathBuf>) -> Self {
        self.binaries.add_folder(folder.into());
        self
    }

    /// Asks `source`, once for each module, for a file that is needed and found nowhere else. What
    /// it returns is used only if the identity matches.
    pub fn binary_source(
        mut self,
        source: impl Fn(&Module<'_>) -> Option<PathBuf> + Send + Sync + 'static,
    ) -> Self {
        self.binaries.add_source(Box::new(source));
        self
    }

    /// Whether reports say, step by step, how each frame was found.
    pub fn explain(self, explain: bool) -> Self {
        Self { explain, ..self }
    }

    /// Whether each report comes with a minidump, which holds the stacks and the code that was read.
    pub fn minidump(self, minidump: bool) -> Self {
        Self { minidump, ..self }
    }

    /// Walks every thread of a minidump or an ELF core, which may be compressed with zstd.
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
        let (snapshot, longest_pause) = sys::snapshot(pid)?;
        Ok(Inspection { longest_pause, ..self.inspect(snapshot) })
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
        sys::run(program, arguments, &mut |snapshot| on_crash(self.inspect(snapshot)))
    }

    fn inspect(&self, mut snapshot: Snapshot<'_>) -> Inspection {
        snapshot.tidy();
        let storage = Storage::new(&snapshot);
        let view = View::new(&snapshot, &self.binaries, &storage);
        let mut stacks = Stacks::new(&view, self.explain);
        let threads: Vec<_> = snapshot.threads.iter().map(|saved| stacks.thread(saved)).collect();

        let mut warnings = snapshot.warnings.clone();
        if snapshot.live.is_none() {
            warnings.extend(advice::about_files(&view, &threads, snapshot.os));
        }
        let mut seen = HashSet::new();
        let files = threads
            .iter()
            .flat_map(|thread| thread.frames.iter())
            .filter_map(|frame| view.module_at(frame.instruction()))
            .filter(|module| seen.insert(module.loaded.base))
            .filter_map(|module| Some((module.loaded.base, view.binary(module)?.path.clone())))
            .collect();
        let report = Report {
            process: snapshot.process.clone(),
            crash: snapshot.crash.clone(),
            threads: threads.into(),
            modules: snapshot.modules.iter().map(LoadedModule::describe).collect(),
            warnings: warnings.into_iter().map(Into::into).collect(),
            ..Report::new(snapshot.os, snapshot.arch)
        };
        let minidump = self.minidump.then(|| recording::minidump(&view, &report));
        Inspection {
            minidump,
            report,
            files,
            is_salvaged: snapshot.is_salvaged,
            longest_pause: Duration::ZERO,
        }
    }
}
