//! Finds the file that a module was loaded from, or else one that has its unwind rules.

mod identity;

use std::{
    collections::HashMap,
    hash::Hash,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use barewalk_files::{
    Finder, Verdict, Wanted as Sought,
    file::{local_module_paths, local_path},
    layout,
};
use barewalk_report::Module;

pub(crate) use identity::Wanted;

use crate::{binary::Binary, stack_records::StackRecords};

/// Each open binary is a mapping, and Linux allows 65,530 of those.
const MAX_REMEMBERED: usize = 8192;

pub(crate) type Source = Box<dyn Fn(&Module<'_>) -> Option<PathBuf> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Binaries {
    pub(crate) finder: Finder,
    pub(crate) sources: Vec<Source>,
    opened: Memo<PathBuf, Option<Arc<Binary>>>,
    candidates: Memo<Sought, Vec<PathBuf>>,
    fetched: Memo<(usize, Sought), Option<PathBuf>>,
    records: Memo<Sought, Option<Arc<StackRecords>>>,
}

#[derive(Default)]
pub(crate) struct Search {
    pub(crate) binary: Option<Arc<Binary>>,
    /// Whether only its layout speaks for the file.
    pub(crate) is_unproved: bool,
    /// A file of the right name and another identity.
    pub(crate) refused: Option<PathBuf>,
}

impl Binaries {
    pub(crate) fn find(&self, wanted: &Wanted<'_, '_>) -> Search {
        let module = wanted.module;
        if module.is_vdso() {
            return Search::default();
        }
        let described = module.describe();
        let sought = Sought::of(&described, wanted.os);
        let in_sources = std::iter::once_with(|| self.candidates(&sought));
        let fetched = self.sources.iter().enumerate().filter(|_| module.code_id.is_some());
        let fetched = fetched.filter_map(|(index, source)| {
            self.fetched.get((index, sought.clone()), || source(&described))
        });
        // The cheap places come first, and the user's folders before the recorded path.
        let keys = layout::binaries(&sought);
        let recorded = local_module_paths(&module.path).filter(|path| path.is_absolute());
        let shared =
            self.finder.stored(&keys).chain(recorded).chain(in_sources.flatten()).chain(fetched);
        // Such a path means another file in another process, so it is not remembered.
        let local = module.local_paths.iter().filter_map(|path| Binary::open(path).map(Arc::new));

        let mut refused = None;
        for binary in local.chain(shared.filter_map(|path| self.open(&path))) {
            let verdict = sought.verdict(&binary.identity);
            let is_unproved = verdict == Verdict::Unknown;
            let fits = verdict == Verdict::Same || is_unproved && wanted.has_layout_of(&binary);
            if fits && binary.layout.arch == wanted.arch {
                return Search { binary: Some(binary), is_unproved, refused: None };
            }
            refused.get_or_insert_with(|| binary.path.clone());
        }
        Search { refused, ..Search::default() }
    }

    fn candidates(&self, sought: &Sought) -> Vec<PathBuf> {
        self.candidates.get(sought.clone(), || {
            let found = self.finder.binary(sought);
            found.file.into_iter().chain(found.unproved).collect()
        })
    }

    /// For a saved report, which has no bytes to compare a file with.
    pub(crate) fn proved_file(&self, sought: &Sought, recorded: &str) -> Option<Arc<Binary>> {
        let paths = local_path(recorded)
            .into_iter()
            .chain(std::iter::once_with(|| self.candidates(sought)).flatten());
        paths
            .filter_map(|path| self.open(&path))
            .find(|binary| sought.check(&binary.identity).is_ok())
    }

    pub(crate) fn stack_records(&self, wanted: &Wanted<'_, '_>) -> Option<Arc<StackRecords>> {
        let sought = Sought::of(&wanted.module.describe(), wanted.os);
        let open = || StackRecords::open(&self.finder.breakpad_file(&sought)?).map(Arc::new);
        self.records.get(sought.clone(), open)
    }

    fn open(&self, path: &Path) -> Option<Arc<Binary>> {
        self.opened.get(path.into(), || Binary::open(path).map(Arc::new))
    }
}

/// Works out each key's value once, while other keys are worked on.
struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    fn get(&self, key: K, work_out: impl FnOnce() -> V) -> V {
        let mut cells = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if cells.len() >= MAX_REMEMBERED {
            cells.clear();
        }
        let cell = Arc::clone(cells.entry(key).or_default());
        drop(cells);
        cell.get_or_init(work_out).clone()
    }
}
