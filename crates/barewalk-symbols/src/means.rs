//! What all searches share, and the look-ups that need no judgement beyond an identity.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use memmap2::Mmap;

use crate::{
    Sources,
    event::Listener,
    file::{self, base_name, local_path},
    formats::{self, dwarf::SplitFiles},
    identity::Identity,
    sources::{Check, layout, layout::Key, unpack_stored},
};

/// Where Linux distributions install debug files.
pub(crate) const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

pub(crate) struct Means {
    pub(crate) sources: Arc<Sources>,
    pub(crate) listener: Box<Listener>,
}

impl Means {
    /// A file from the servers' caches or, with `download`, from the servers.
    pub(crate) fn fetch(&self, key: &Key, check: Check<'_>, download: bool) -> Option<PathBuf> {
        self.sources.servers.iter().find_map(|server| match download {
            true => server.download(key, check, &self.listener),
            false => server.cached(key, check),
        })
    }

    /// The first file in any source that passes `check`.
    pub(crate) fn find(&self, keys: &[Key], check: Check<'_>) -> Option<PathBuf> {
        let passes =
            |path: &PathBuf| formats::open(path).is_ok_and(|(_, file)| check(&file).is_ok());
        let folders = || self.sources.folders.iter();
        let stored = folders().flat_map(|folder| {
            let both =
                |key: &Key| [Some(folder.root.join(&key.path)), unpack_stored(&folder.root, key)];
            keys.iter().flat_map(both).flatten()
        });
        let listed = folders().flat_map(|folder| folder.files());
        let listed =
            listed.filter(|listed| listed.identity().is_some_and(|file| check(file).is_ok()));
        let fetch = |download| keys.iter().find_map(|key| self.fetch(key, check, download));
        (stored.filter(passes).chain(listed.map(|listed| listed.path.clone())).next())
            .or_else(|| fetch(false))
            .or_else(|| fetch(true))
    }

    /// The file in which `dwz` put what several modules' DWARF shares.
    pub(crate) fn supplement(&self, recorded: &Path, build_id: &String) -> Option<Mmap> {
        let check = |file: &Identity| match file.code_id.as_ref() == Some(build_id) {
            true => Ok(()),
            false => Err(format!("its build id is not {build_id}")),
        };
        let keys = layout::elf_debug_files(Some(build_id));
        let system = keys.iter().map(|key| Path::new(SYSTEM_DEBUG_FOLDER).join(&key.path));
        let near = recorded.to_str().and_then(local_path).into_iter().chain(system);
        let near =
            near.filter_map(|path| formats::open(&path).ok()).find(|(_, file)| check(file).is_ok());
        near.map(|(bytes, _)| bytes).or_else(|| file::map(&self.find(&keys, &check)?).ok())
    }
}

/// Split DWARF is sought where the compiler left it, beside the module's files, and in folders.
pub(crate) struct Split {
    pub(crate) sources: Arc<Sources>,
    pub(crate) owners: Vec<PathBuf>,
}

impl Split {
    fn listed(&self) -> impl Iterator<Item = &PathBuf> {
        self.sources.folders.iter().flat_map(|folder| folder.files()).map(|listed| &listed.path)
    }
}

impl SplitFiles for Split {
    fn packages(&self) -> Vec<PathBuf> {
        let beside = self.owners.iter().map(|owner| owner.with_added_extension("dwp"));
        let listed = self.listed().filter(|path| path.extension().is_some_and(|own| own == "dwp"));
        beside.chain(listed.cloned()).collect()
    }

    fn objects(&self, recorded: &str) -> Box<dyn Iterator<Item = PathBuf> + '_> {
        let name = base_name(recorded).unwrap_or_default().to_owned();
        let beside: Vec<_> = self.owners.iter().map(|owner| owner.with_file_name(&name)).collect();
        let listed =
            self.listed().filter(move |path| path.file_name().is_some_and(|own| *own == *name));
        Box::new(local_path(recorded).into_iter().chain(beside).chain(listed.cloned()))
    }
}
