//! Names for whole reports. What is learned of a module serves every later report.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use barewalk_files::{Event, Finder, Sources, Wanted, file::local_module_paths};
use barewalk_report::{Module, Os, Report, Symbol};

use crate::{formats::Address, search::Search};

/// Bounds the memory of a long run.
const MAX_REMEMBERED_ADDRESSES: usize = 1 << 16;

/// Finds and reads symbol files. Any number of threads may share one.
pub struct Symbolizer {
    finder: Arc<Finder>,
    modules: Mutex<HashMap<Wanted, Arc<Mutex<Known>>>>,
}

struct Known {
    search: Search,
    symbols: HashMap<Address, Option<Symbol>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Symbolizer {
    /// No file is touched until a module is asked for.
    pub fn new(sources: Sources, listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self { finder: Finder::new(sources, listener).into(), modules: Mutex::default() }
    }

    /// Gives each frame its [`Symbol`], which is empty where no name is known. A caller's line is
    /// that of its call. Names that a frame has are kept unless better ones are found.
    ///
    /// `binaries` are local files to try first, each with the base of its module.
    pub fn name_frames(&self, report: &mut Report<'_>, binaries: &[(u64, PathBuf)]) {
        let mut known = vec![None; report.modules.len()];
        for frame in report.threads.to_mut().iter_mut().flat_map(|thread| thread.frames.to_mut()) {
            let index = report.modules.iter().position(|module| module.contains(frame.pc));
            let found = index.and_then(|index| {
                let module = &report.modules[index];
                let known =
                    known[index].get_or_insert_with(|| self.search(module, report.os, binaries));
                lock(known).symbol(module.base, frame.instruction().checked_sub(module.base)?)
            });
            let own = frame.symbol.get_or_insert_default();
            if let Some(found) =
                found.filter(|found| found.place.file.is_some() || own.place.file.is_none())
            {
                **own = found;
            }
        }
        let Some(origin) = report.cause.as_mut().and_then(|cause| cause.origin.as_mut()) else {
            return;
        };
        let symbol = |address: Option<u64>| {
            let module = report
                .modules
                .iter()
                .find(|module| address.is_some_and(|at| module.contains(at)))?;
            lock(&self.search(module, report.os, binaries))
                .symbol(module.base, address? - module.base)
        };
        let innermost = symbol(origin.pc).and_then(|symbol| symbol.places().next().cloned());
        origin.callee_name =
            symbol(origin.callee).and_then(|it| it.place.function).or(origin.callee_name.take());
        origin.place = innermost
            .map(Box::new)
            .or(origin.place.take())
            .or_else(|| origin.callee_name.as_ref().map(|_| Box::default()));
    }

    /// A local file with the module's code and identity, downloaded if need be.
    pub fn binary(&self, module: &Module<'_>, os: Os) -> Option<PathBuf> {
        self.finder.binary(&Wanted::of(module, os)).file
    }

    fn search(
        &self,
        module: &Module<'_>,
        os: Os,
        binaries: &[(u64, PathBuf)],
    ) -> Arc<Mutex<Known>> {
        let wanted = Wanted::of(module, os);
        let new = |wanted: &Wanted| {
            Arc::new(Mutex::new(Known {
                search: Search::new(Arc::clone(&self.finder), wanted.clone()),
                symbols: HashMap::new(),
            }))
        };
        let shared = lock(&self.modules).entry(wanted).or_insert_with_key(new).clone();
        let given =
            binaries.iter().filter(|(base, _)| *base == module.base).map(|(_, path)| path.clone());
        let recorded = [Some(&module.path), module.debug_file.as_ref()].into_iter().flatten();
        let recorded = recorded.filter(|_| self.finder.takes_recorded_paths());
        let mut known = lock(&shared);
        if known.search.run(given.chain(recorded.flat_map(|path| local_module_paths(path)))) {
            known.symbols.clear();
        }
        drop(known);
        shared
    }
}

impl Known {
    fn symbol(&mut self, base: u64, offset: u64) -> Option<Symbol> {
        if self.symbols.len() >= MAX_REMEMBERED_ADDRESSES {
            self.symbols.clear();
        }
        let names = &mut self.search.names;
        let address = Address { base: if names.is_movable() { 0 } else { base }, offset };
        self.symbols.entry(address).or_insert_with(|| names.at(address)).clone()
    }
}
