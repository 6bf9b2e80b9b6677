//! One folder of binaries, in any of the usual layouts.

use std::{
    collections::{HashMap, VecDeque},
    fs,
    path::{Component, Path, PathBuf},
    sync::OnceLock,
};

use barewalk_unwind::{CodeId, DebugId};

use super::Wanted;
use crate::binary::Binary;

/// Ends the scan of a folder that turns out to be a whole disk. Shallow files come first.
const MAX_SCANNED_ENTRIES: usize = 200_000;

pub(super) struct Folder {
    root: PathBuf,
    index: OnceLock<HashMap<Key, Vec<PathBuf>>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Code(CodeId),
    Debug(DebugId),
    /// In lower case.
    Name(String),
}

impl Folder {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, index: OnceLock::new() }
    }

    /// Where the file would be in a plain folder, a symbol store, a `.build-id` tree or a
    /// debuginfod cache.
    pub(super) fn by_name(&self, wanted: &Wanted<'_, '_>) -> Vec<PathBuf> {
        let name = wanted.module.name(wanted.os);
        let mut layouts = vec![vec![name.to_owned()]];
        if let Some(code_id) = wanted.module.code_id {
            let id = code_id.to_string();
            if code_id.build_id().is_some() {
                let (first, rest) = id.split_at(2);
                layouts.push(vec![".build-id".into(), first.into(), rest.into()]);
                layouts.push(vec![name.into(), format!("elf-buildid-{id}"), name.into()]);
                layouts.push(vec![id, "executable".into()]);
            } else {
                let lower = name.to_lowercase();
                layouts.push(vec![lower.clone()]);
                layouts.push(vec![name.into(), id.clone(), name.into()]);
                layouts.push(vec![lower.clone(), id.clone(), lower.clone()]);
                layouts.push(vec![lower.clone(), id.to_lowercase(), lower]);
            }
        }
        layouts.retain(|parts| parts.iter().all(|part| is_plain_name(part)));
        layouts.iter().map(|parts| self.root.join(parts.iter().collect::<PathBuf>())).collect()
    }

    /// Files anywhere below the folder with the module's identity, whatever they are called; then
    /// those with its name in any letter case. The first call reads every file's headers.
    pub(super) fn by_identity(&self, wanted: &Wanted<'_, '_>) -> Vec<PathBuf> {
        let module = wanted.module;
        let name = Key::Name(module.name(wanted.os).to_lowercase());
        let keys = [module.code_id.map(Key::Code), module.debug_id.map(Key::Debug), Some(name)];
        let index = self.index.get_or_init(|| scan(&self.root));
        keys.iter().flatten().filter_map(|key| index.get(key)).flatten().cloned().collect()
    }
}

/// A name from a dump must not lead out of the folder.
fn is_plain_name(name: &str) -> bool {
    let mut components = Path::new(name).components();
    matches!((components.next(), components.next()), (Some(Component::Normal(_)), None))
}

fn scan(root: &Path) -> HashMap<Key, Vec<PathBuf>> {
    let mut index = HashMap::<_, Vec<_>>::new();
    let (mut queue, mut budget) = (VecDeque::from([root.to_owned()]), MAX_SCANNED_ENTRIES);
    while let Some(path) = queue.pop_front() {
        // Links to folders are not followed: they may go round in circles.
        if path == root || path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            let mut paths: Vec<_> = entries.take(budget).map(|entry| entry.path()).collect();
            budget -= paths.len();
            paths.sort();
            queue.extend(paths);
        }
        if let Some(binary) = Binary::open(&path) {
            let name = path.file_name().map(|name| name.to_string_lossy().to_lowercase());
            let keys = [
                binary.code_id.map(Key::Code),
                binary.debug_id.map(Key::Debug),
                name.map(Key::Name),
            ];
            for key in keys.into_iter().flatten() {
                index.entry(key).or_default().push(path.clone());
            }
        }
    }
    index
}
