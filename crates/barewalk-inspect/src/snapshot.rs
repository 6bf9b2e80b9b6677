//! What every source boils down to: a process's threads, modules and memory at one moment.

use std::{borrow::Cow, cell::RefCell, ops::Range, path::PathBuf};

use barewalk_examine::modules::{MapsEntry, VDSO};
use barewalk_report::{Crash, Module, Process, Report, Thread};
use barewalk_unwind::{Arch, CodeId, DebugId, Image, Memory, Os, Registers};
use rustc_hash::FxHashMap;

pub(crate) const MAX_THREADS: usize = 65_536;
pub(crate) const MAX_MODULES: usize = 16_384;
/// The most that Windows allows.
const MAX_PATH_LETTERS: usize = 32_767;
/// A CodeView record's path begins after its signature, GUID and age.
const CODEVIEW_PATH_AT: usize = 24;
const MAX_CODEVIEW_BYTES: u64 = 4096;

/// No list need be sorted, but the program comes first among the modules.
pub(crate) struct Snapshot<'a> {
    pub(crate) os: Os,
    pub(crate) arch: Arch,
    pub(crate) process: Process<'static>,
    pub(crate) crash: Option<Crash<'static>>,
    /// What barewalk's own minidump says besides its stacks.
    pub(crate) summary: Option<Report<'static>>,
    pub(crate) threads: Vec<SavedThread>,
    pub(crate) modules: Vec<LoadedModule>,
    /// Those that the process had unloaded. Only their paths and places are known.
    pub(crate) unloaded: Vec<LoadedModule>,
    /// The names that a live process gives its generated code.
    pub(crate) perf_map: Option<PathBuf>,
    /// Bytes that a dump holds, or that were copied while the threads stood still.
    pub(crate) saved: Vec<SavedMemory<'a>>,
    /// Where each thread was copied at a moment of its own: which of `saved` are its, by its id.
    pub(crate) copies: FxHashMap<u64, Range<usize>>,
    /// The threads whose stacks went on beyond their copies.
    pub(crate) outgrown: Option<&'a RefCell<Vec<u64>>>,
    /// The process itself, for what is not saved. It is asked for whole pages, each of them once.
    pub(crate) live: Option<Box<dyn Memory + 'a>>,
    /// What is mapped. If there is any entry, every other address outside the modules counts
    /// as not executable.
    pub(crate) mappings: Vec<Mapping>,
    pub(crate) warnings: Vec<String>,
    /// Whether the dump is truncated or damaged.
    pub(crate) is_salvaged: bool,
}

/// More threads of a running process, which take the place of a snapshot's own once those are walked.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) threads: Vec<(SavedThread, Vec<SavedMemory<'static>>)>,
    pub(crate) warnings: Vec<String>,
}

/// `None` where no thread is still being stopped.
pub(crate) type Batches<'a> = Option<&'a mut dyn Iterator<Item = Batch>>;

pub(crate) struct SavedThread {
    pub(crate) id: u64,
    pub(crate) name: Option<String>,
    /// `None` for a thread that could not be stopped.
    pub(crate) registers: Option<Registers>,
}

pub(crate) struct SavedMemory<'a> {
    pub(crate) start: u64,
    pub(crate) bytes: Cow<'a, [u8]>,
}

#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    pub(crate) addresses: Range<u64>,
    pub(crate) executable: bool,
    pub(crate) readable: bool,
}

impl From<&MapsEntry<'_>> for Mapping {
    fn from(entry: &MapsEntry<'_>) -> Self {
        Self {
            addresses: entry.addresses.clone(),
            executable: entry.is_code(),
            readable: entry.permissions.starts_with(b"r"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct LoadedModule {
    /// As the program's own system spells it.
    pub(crate) path: String,
    pub(crate) base: u64,
    pub(crate) size: u64,
    pub(crate) code_id: Option<CodeId>,
    pub(crate) debug_id: Option<DebugId>,
    pub(crate) debug_file: Option<String>,
    pub(crate) version: Option<barewalk_unwind::FileVersion>,
    /// The dump has no identity, and the one given here is that of a file that fits.
    pub(crate) identity_is_assumed: bool,
    /// Other names by which this machine may open the very file that is mapped.
    pub(crate) local_paths: Vec<PathBuf>,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn new(os: Os, arch: Arch) -> Self {
        Self {
            os,
            arch,
            process: Process::default(),
            crash: None,
            summary: None,
            threads: Vec::new(),
            modules: Vec::new(),
            unloaded: Vec::new(),
            perf_map: None,
            saved: Vec::new(),
            copies: FxHashMap::default(),
            outgrown: None,
            live: None,
            mappings: Vec::new(),
            warnings: Vec::new(),
            is_salvaged: false,
        }
    }

    pub(crate) fn turn_to(&mut self, batch: Batch) {
        self.threads.clear();
        self.saved.clear();
        self.copies.clear();
        for (thread, saved) in batch.threads {
            self.copies.insert(thread.id, self.saved.len()..self.saved.len() + saved.len());
            self.threads.push(thread);
            self.saved.extend(saved);
        }
        self.warnings.extend(batch.warnings);
    }

    /// `None` if all that is saved is of one moment.
    pub(crate) fn saved_with(&self, thread: &SavedThread) -> Option<&[SavedMemory<'a>]> {
        self.saved.get(self.copies.get(&thread.id)?.clone())
    }

    /// Marks the frames that were found beyond the copy of the thread's stack, in the same mapping.
    /// They were read after the thread ran again, and may be of another moment.
    pub(crate) fn within_copy(&self, mut thread: Thread<'static>) -> Thread<'static> {
        let Some(outgrown) = self.outgrown else { return thread };
        let copies = self.copies.get(&thread.id).and_then(|own| self.saved.get(own.clone()));
        let beyond = |copy: &SavedMemory<'_>| {
            let end = copy.start + copy.bytes.len() as u64;
            let next = self.mappings.partition_point(|mapping| mapping.addresses.end < end);
            // A frame's address lies a word below its return address.
            let cut = self.mappings.get(next).filter(|mapping| mapping.addresses.contains(&end))?;
            Some(end - self.arch.word_bytes()..cut.addresses.end)
        };
        let copies = copies.unwrap_or_default();
        let is_copied = |at: u64| {
            let slot = at.wrapping_add(self.arch.word_bytes());
            copies.iter().any(|copy| slot.wrapping_sub(copy.start) < copy.bytes.len() as u64)
        };
        let uncopied = Vec::from_iter(copies.iter().filter_map(beyond));
        let is_beyond =
            |at: u64| uncopied.iter().any(|range| range.contains(&at)) && !is_copied(at);
        if let Some(last) =
            thread.frames.iter().position(|frame| frame.frame.is_some_and(is_beyond))
        {
            // The frames that were left out before it may be the first beyond.
            let first = last + usize::from(thread.frames[last].omitted == 0);
            thread.frames.to_mut()[first..].iter_mut().for_each(|frame| frame.guess = true);
            outgrown.borrow_mut().push(thread.id);
        }
        thread
    }

    /// Names the program, puts the crashed thread first, and keeps the lists within their limits.
    pub(crate) fn tidy(&mut self) {
        for LoadedModule { path, .. } in &mut self.modules {
            if let Some((end, _)) = path.char_indices().nth(MAX_PATH_LETTERS) {
                path.replace_range(end.., "…");
            }
        }
        if self.process.program.is_none() {
            self.process.program = self.modules.first().map(|module| module.path.clone().into());
        }
        if let Some(crash) = &self.crash {
            self.threads.sort_by_key(|thread| thread.id != crash.thread);
        }
        if self.threads.len() > MAX_THREADS {
            self.threads.truncate(MAX_THREADS);
            self.warnings.push(format!("only the first {MAX_THREADS} threads are shown"));
        }
        if self.modules.len() > MAX_MODULES {
            self.modules.truncate(MAX_MODULES);
            self.warnings.push(format!("only the first {MAX_MODULES} modules are used"));
        }
    }
}

impl LoadedModule {
    /// Takes the size and the identity from the headers at `base`; `None` if there are none.
    pub(crate) fn read(memory: &dyn Memory, base: u64, path: String) -> Option<Self> {
        let image = Image::at(memory, base)?;
        let debug_file = image.codeview(memory).and_then(|at| {
            let mut record = vec![0; (at.end - at.start).min(MAX_CODEVIEW_BYTES) as usize];
            let length = memory.read(at.start, &mut record);
            pdb_path(&record[..length])
        });
        Some(Self {
            path,
            base,
            size: image.size(),
            code_id: image.code_id(memory),
            debug_id: image.debug_id(memory),
            debug_file,
            version: image.file_version(memory),
            ..Self::default()
        })
    }

    pub(crate) fn describe(&self) -> Module<'static> {
        Module {
            path: self.path.clone().into(),
            base: self.base,
            size: self.size,
            code_id: self.code_id.map(|id| id.to_string().into()),
            debug_id: self.debug_id.map(|id| id.to_string().into()),
            debug_file: self.debug_file.clone().map(Into::into),
            version: self.version,
            _later_fields: (),
        }
    }

    /// The last part of the path.
    pub(crate) fn name(&self, os: Os) -> &str {
        let is_separator = |letter| letter == '/' || letter == '\\' && os == Os::Windows;
        self.path.rsplit(is_separator).next().unwrap_or_default()
    }

    /// The kernel's own module has no file.
    pub(crate) fn is_vdso(&self) -> bool {
        self.path == VDSO
            || ["linux-gate.so", "linux-vdso.so"].iter().any(|n| self.path.starts_with(n))
    }

    pub(crate) fn addresses(&self) -> Range<u64> {
        self.base..self.base.saturating_add(self.size)
    }
}

/// The path in an `RSDS` CodeView record.
pub(crate) fn pdb_path(record: &[u8]) -> Option<String> {
    let path = record.get(CODEVIEW_PATH_AT..).filter(|_| record.starts_with(b"RSDS"))?;
    let path = path.split(|&byte| byte == 0).next().filter(|path| !path.is_empty())?;
    Some(String::from_utf8_lossy(path).into_owned())
}
