//! The parts of a module's DWARF that lie in other files.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use barewalk_files::{
    Finder, Identity,
    file::{self, base_name, local_path},
    formats, layout,
};
use memmap2::Mmap;

use crate::formats::dwarf::SplitFiles;

/// The file in which `dwz` put what several modules' DWARF shares.
pub(crate) fn supplement(finder: &Finder, recorded: &Path, build_id: &String) -> Option<Mmap> {
    let check = |file: &Identity| match file.code_id.as_ref() == Some(build_id) {
        true => Ok(()),
        false => Err(format!("its build id is not {build_id}")),
    };
    let keys = layout::elf_debug_files(Some(build_id));
    let near = recorded.to_str().and_then(local_path).and_then(|path| formats::open(&path).ok());
    let near = near.filter(|(_, file)| check(file).is_ok());
    near.map(|(bytes, _)| bytes).or_else(|| file::map(&finder.find(&keys, None, &check).file?).ok())
}

/// Split DWARF is sought where the compiler left it, beside the module's files, and in folders.
pub(crate) struct Split {
    pub(crate) finder: Arc<Finder>,
    pub(crate) owners: Vec<PathBuf>,
}

impl SplitFiles for Split {
    fn packages(&self) -> Vec<PathBuf> {
        let beside = self.owners.iter().map(|owner| owner.with_added_extension("dwp"));
        let listed =
            self.finder.listed().filter(|path| path.extension().is_some_and(|own| own == "dwp"));
        beside.chain(listed.map(PathBuf::from)).collect()
    }

    fn objects(&self, recorded: &str) -> Box<dyn Iterator<Item = PathBuf> + '_> {
        let name = base_name(recorded).unwrap_or_default().to_owned();
        let beside: Vec<_> = self.owners.iter().map(|owner| owner.with_file_name(&name)).collect();
        let listed = self
            .finder
            .listed()
            .filter(move |path| path.file_name().is_some_and(|own| *own == *name));
        Box::new(local_path(recorded).into_iter().chain(beside).chain(listed.map(PathBuf::from)))
    }
}
