//! The modules that a process has unloaded. By then nothing tells their names, so each is noted at its load.

use std::collections::{HashMap, VecDeque};

use super::super::super::paths::Drives;
use super::Process;
use crate::snapshot::LoadedModule;

/// As many as Windows itself remembers.
const MAX_UNLOADED: usize = 64;

pub(super) struct History {
    drives: Drives,
    loaded: HashMap<u64, LoadedModule>,
    unloaded: VecDeque<LoadedModule>,
}

impl History {
    pub(super) fn new() -> Self {
        Self { drives: Drives::now(), loaded: HashMap::new(), unloaded: VecDeque::new() }
    }

    pub(super) fn loaded(&mut self, process: &Process, base: u64, size: u64) {
        let path = self.drives.module_path(process, base);
        self.loaded.insert(base, LoadedModule { path, base, size, ..LoadedModule::default() });
    }

    pub(super) fn unloaded(&mut self, base: u64) {
        if let Some(module) = self.loaded.remove(&base) {
            self.unloaded.truncate(MAX_UNLOADED - 1);
            self.unloaded.push_front(module);
        }
    }

    pub(super) fn gone(&self) -> Vec<LoadedModule> {
        self.unloaded.iter().cloned().collect()
    }
}
