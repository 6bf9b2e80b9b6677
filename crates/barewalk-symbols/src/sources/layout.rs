//! The paths under which stores and servers keep a module's files.

use barewalk_report::Os;

use super::Protocol;
use crate::identity::Wanted;

/// A path within a store. Its parts are joined by `/`.
pub(crate) struct Key {
    pub(crate) path: String,
    /// `None` for a layout that only folders have.
    pub(crate) protocol: Option<Protocol>,
}

const STORE: Option<Protocol> = Some(Protocol::SymbolServer);
const DEBUGINFOD: Option<Protocol> = Some(Protocol::Debuginfod);

fn keys<const N: usize>(paths: [(Option<Protocol>, Option<String>); N]) -> Vec<Key> {
    paths.into_iter().filter_map(|(protocol, path)| Some(Key { path: path?, protocol })).collect()
}

fn stored(name: Option<&String>, id: Option<&String>) -> Option<String> {
    name.zip(id).map(|(name, id)| format!("{name}/{id}/{name}"))
}

/// Where the file with a build id's debug information is.
pub(crate) fn elf_debug_files(id: Option<&String>) -> Vec<Key> {
    keys([
        (DEBUGINFOD, id.map(|id| format!("buildid/{id}/debuginfo"))),
        (
            None,
            id.and_then(|id| Some(format!(".build-id/{}/{}.debug", id.get(..2)?, id.get(2..)?))),
        ),
        (STORE, id.map(|id| format!("_.debug/elf-buildid-sym-{id}/_.debug"))),
    ])
}

pub(crate) fn debug_files(wanted: &Wanted) -> Vec<Key> {
    let id = wanted.debug_id.as_ref();
    let (mut found, name, stem) = match wanted.os {
        Os::Windows => {
            // Some reports lack the PDB's name, which is nearly always the module's.
            let usual = wanted.name.as_deref().map(|name| format!("{}.pdb", stem(name)));
            let name = wanted.debug_name.clone().or(usual);
            let stem = name.as_deref().map(|name| stem(name).to_owned());
            (keys([(STORE, stored(name.as_ref(), id))]), name, stem)
        }
        _ => (elf_debug_files(wanted.code_id.as_ref()), wanted.name.clone(), wanted.name.clone()),
    };
    let breakpad =
        name.zip(stem).zip(id).map(|((name, stem), id)| format!("{name}/{id}/{stem}.sym"));
    found.extend(keys([(STORE, breakpad)]));
    found
}

pub(crate) fn binaries(wanted: &Wanted) -> Vec<Key> {
    let (name, id) = (wanted.name.as_ref(), wanted.code_id.as_ref());
    match wanted.os {
        Os::Windows => keys([(STORE, stored(name, id))]),
        _ => keys([
            (DEBUGINFOD, id.map(|id| format!("buildid/{id}/executable"))),
            (None, id.and_then(|id| Some(format!(".build-id/{}/{}", id.get(..2)?, id.get(2..)?)))),
            (STORE, stored(name, id.map(|id| format!("elf-buildid-{id}")).as_ref())),
        ]),
    }
}

/// A file's name without its last extension.
pub(crate) fn stem(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// The path under which `symstore /compress` keeps a file as a cabinet.
pub(crate) fn compressed(path: &str) -> Option<String> {
    let extensions = [".pdb", ".exe", ".dll", ".sys"];
    let is_microsoft = extensions.iter().any(|end| path.to_ascii_lowercase().ends_with(end));
    is_microsoft.then(|| format!("{}_", &path[..path.len() - 1]))
}
