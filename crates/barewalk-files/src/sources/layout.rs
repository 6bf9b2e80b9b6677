//! The paths under which stores and servers keep a module's files.

use barewalk_report::Os;

use super::Protocol;
use crate::identity::Wanted;

/// A path within a store. Its parts are joined by `/`.
pub struct Key {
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
pub fn elf_debug_files(id: Option<&String>) -> Vec<Key> {
    keys([
        (DEBUGINFOD, id.map(|id| format!("buildid/{id}/debuginfo"))),
        (None, id.and_then(|id| Some(build_id_tree(id)? + ".debug"))),
        (STORE, id.map(|id| format!("_.debug/elf-buildid-sym-{id}/_.debug"))),
    ])
}

fn build_id_tree(id: &str) -> Option<String> {
    Some(format!(".build-id/{}/{}", id.get(..2)?, id.get(2..)?))
}

/// Some reports lack the PDB's name, which is nearly always the module's.
fn pdb_name(wanted: &Wanted) -> Option<String> {
    wanted.debug_name.clone().or_else(|| Some(format!("{}.pdb", stem(wanted.name.as_ref()?))))
}

/// Where a module's DWARF, PDB or Breakpad file is.
pub fn debug_files(wanted: &Wanted) -> Vec<Key> {
    let mut found = match wanted.os {
        Os::Windows => keys([(STORE, stored(pdb_name(wanted).as_ref(), wanted.debug_id.as_ref()))]),
        _ => elf_debug_files(wanted.code_id.as_ref()),
    };
    found.extend(breakpad_files(wanted));
    found
}

/// Where a module's Breakpad file is.
pub fn breakpad_files(wanted: &Wanted) -> Vec<Key> {
    let is_windows = wanted.os == Os::Windows;
    let name = if is_windows { pdb_name(wanted) } else { wanted.name.clone() };
    let path = name.zip(wanted.debug_id.as_ref()).map(|(name, id)| {
        format!("{name}/{id}/{}.sym", if is_windows { stem(&name) } else { &name })
    });
    keys([(STORE, path)])
}

/// Where a module's own file is.
pub fn binaries(wanted: &Wanted) -> Vec<Key> {
    let (name, id) = (wanted.name.as_ref(), wanted.code_id.as_ref());
    match wanted.os {
        Os::Windows => keys([(None, name.cloned()), (STORE, stored(name, id))]),
        _ => keys([
            (None, name.cloned()),
            (DEBUGINFOD, id.map(|id| format!("buildid/{id}/executable"))),
            // The cache of debuginfod's own client.
            (None, id.map(|id| format!("{id}/executable"))),
            (None, id.and_then(|id| build_id_tree(id))),
            (STORE, stored(name, id.map(|id| format!("elf-buildid-{id}")).as_ref())),
        ]),
    }
}

/// A store that holds this file keeps each name in a folder called after its first two letters.
pub(crate) const TWO_TIER_MARK: &str = "index2.txt";

impl Key {
    /// The path as given, and as stores have it that were written without regard to letter case.
    pub(crate) fn spellings(&self, has_two_tiers: bool) -> Vec<String> {
        let mut paths = vec![self.path.clone()];
        if let (STORE, &[name, id, file]) =
            (self.protocol, &self.path.split('/').collect::<Vec<_>>()[..])
        {
            paths.extend([
                format!("{}/{id}/{}", name.to_lowercase(), file.to_lowercase()),
                self.path.to_lowercase(),
            ]);
            paths.dedup();
            for path in paths.iter_mut().filter(|_| has_two_tiers && !name.starts_with("..")) {
                let tier: String =
                    path.chars().take_while(|&letter| letter != '/').take(2).collect();
                path.insert_str(0, &(tier + "/"));
            }
        }
        paths
    }
}

/// A file's name without its last extension.
pub fn stem(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// The path under which `symstore /compress` keeps a file as a cabinet.
pub(crate) fn compressed(path: &str) -> Option<String> {
    let extensions = [".pdb", ".exe", ".dll", ".sys"];
    let is_microsoft = extensions.iter().any(|end| path.to_ascii_lowercase().ends_with(end));
    is_microsoft.then(|| format!("{}_", &path[..path.len() - 1]))
}
