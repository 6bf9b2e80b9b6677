//! What every source boils down to: a process's threads, modules and memory at one moment.

use std::{borrow::Cow, ops::Range, path::PathBuf};

use barewalk_report::{Crash, Process};
use barewalk_unwind::{Arch, CodeId, DebugId, Image, Memory, Os, Registers};

/// A CodeView record's path begins after its signature, GUID and age.
const CODEVIEW_PATH_AT: usize = 24;
const MAX_CODEVIEW_BYTES: u64 = 4096;

/// No list need be sorted.
pub(crate) struct Snapshot<'a> {
    pub(crate) os: Os,
    pub(crate) arch: Arch,
    pub(crate) process: Process<'static>,
    pub(crate) crash: Option<Crash<'static>>,
    pub(crate) threads: Vec<SavedThread>,
    pub(crate) modules: Vec<LoadedModule>,
    /// Bytes that a dump holds, or that were copied while the threads stood still.
    pub(crate) saved: Vec<SavedMemory<'a>>,
    /// The process itself, for what is not saved. It is asked for whole pages, each of them once.
    pub(crate) live: Option<Box<dyn Memory + 'a>>,
    /// What is mapped. If there is any entry, every other address counts as not executable.
    pub(crate) mappings: Vec<Mapping>,
    pub(crate) warnings: Vec<String>,
}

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
    /// Other names by which this machine may open the very file that is mapped.
    pub(crate) local_paths: Vec<PathBuf>,
}

impl Snapshot<'_> {
    pub(crate) fn new(os: Os, arch: Arch) -> Self {
        Self {
            os,
            arch,
            process: Process::default(),
            crash: None,
            threads: Vec::new(),
            modules: Vec::new(),
            saved: Vec::new(),
            live: None,
            mappings: Vec::new(),
            warnings: Vec::new(),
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
            local_paths: Vec::new(),
        })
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
