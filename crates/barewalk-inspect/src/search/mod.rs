//! Finds the file that a module was loaded from.

mod folder;
mod identity;

use std::{
    collections::HashMap,
    hash::Hash,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use barewalk_report::Module;
use barewalk_unwind::{CodeId, Os};

use folder::Folder;
pub(crate) use identity::Wanted;

use crate::binary::Binary;

/// Each open binary is a mapping, and Linux allows 65,530 of those.
const MAX_REMEMBERED: usize = 8192;

pub(crate) type Source = Box<dyn Fn(&Module<'_>) -> Option<PathBuf> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Binaries {
    folders: Vec<Folder>,
    sources: Vec<Source>,
    opened: Memo<PathBuf, Option<Arc<Binary>>>,
    fetched: Memo<(usize, CodeId), Option<PathBuf>>,
}

#[derive(Default)]
pub(crate) struct Search {
    pub(crate) binary: Option<Arc<Binary>>,
    /// A file of the right name and another identity.
    pub(crate) refused: Option<PathBuf>,
}

impl Binaries {
    pub(crate) fn add_folder(&mut self, path: PathBuf) {
        self.folders.push(Folder::new(path));
    }

    pub(crate) fn add_source(&mut self, source: Source) {
        self.sources.push(source);
    }

    /// Tries the cheap places first, and the user's folders before the recorded path.
    pub(crate) fn find(&self, wanted: &Wanted<'_, '_>) -> Search {
        let module = wanted.module;
        if module.is_vdso() {
            return Search::default();
        }
        let named = self.folders.iter().flat_map(|folder| folder.by_name(wanted));
        let recorded = recorded_path(&module.path, wanted.os);
        let scanned = self.folders.iter().flat_map(|folder| folder.by_identity(wanted));
        let fetched = self.sources.iter().enumerate().filter_map(|(index, source)| {
            self.fetched.get((index, module.code_id?), || source(&module.describe()))
        });
        let shared = named.chain(recorded).chain(scanned).chain(fetched);
        let shared = shared.filter_map(|path| self.open(path));
        // Such a path means another file in another process, so it is not remembered.
        let local = module.local_paths.iter().filter_map(|path| Binary::open(path).map(Arc::new));

        let mut refused = None;
        for binary in local.chain(shared) {
            if wanted.is(&binary) {
                return Search { binary: Some(binary), refused: None };
            }
            refused.get_or_insert_with(|| binary.path.clone());
        }
        Search { binary: None, refused }
    }

    fn open(&self, path: PathBuf) -> Option<Arc<Binary>> {
        self.opened.get(path.clone(), || Binary::open(&path).map(Arc::new))
    }
}

/// The path in a dump, if it can name a file of this machine's own.
fn recorded_path(path: &str, os: Os) -> Option<PathBuf> {
    let path = path.strip_prefix(r"\\?\").unwrap_or(path);
    let is_on_drive = matches!(path.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    if cfg!(windows) {
        // A share would make us log in to whichever host the dump names.
        return (is_on_drive && Path::new(path).is_absolute()).then(|| path.into());
    }
    // Wine shows the whole file system as Z:.
    match path.strip_prefix(r"Z:\").filter(|_| os == Os::Windows) {
        Some(rest) => Some(Path::new("/").join(rest.replace('\\', "/"))),
        None => path.starts_with('/').then(|| path.into()),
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
