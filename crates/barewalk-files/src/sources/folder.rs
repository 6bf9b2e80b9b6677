//! A folder of files with any names, or a store with a known layout.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use walkdir::WalkDir;

use super::{cache::unpack_stored, layout, layout::Key};
use crate::{Identity, formats};

/// Ends the scan of a folder that turns out to be a whole disk.
const MAX_LISTED_ENTRIES: usize = 1_000_000;

#[derive(Debug)]
pub(crate) struct Folder {
    root: PathBuf,
    may_scan: bool,
    has_two_tiers: OnceLock<bool>,
    files: OnceLock<Vec<Listed>>,
}

#[derive(Debug)]
pub(crate) struct Listed {
    pub(crate) path: PathBuf,
    identity: OnceLock<Option<Identity>>,
}

impl Folder {
    pub(crate) fn new(root: &Path, may_scan: bool) -> Self {
        Self { root: root.into(), may_scan, has_two_tiers: OnceLock::new(), files: OnceLock::new() }
    }

    /// The files that lie where the folder's layout would have `key`.
    pub(crate) fn stored(&self, key: &Key) -> impl Iterator<Item = PathBuf> {
        let has_two_tiers =
            self.has_two_tiers.get_or_init(|| self.root.join(layout::TWO_TIER_MARK).is_file());
        key.spellings(*has_two_tiers).into_iter().filter_map(|path| {
            let plain = Some(self.root.join(&path)).filter(|path| path.is_file());
            plain.or_else(|| unpack_stored(&self.root.join(layout::compressed(&path)?), key))
        })
    }

    /// Every file at any depth, listed at the first call.
    pub(crate) fn files(&self) -> &[Listed] {
        self.files.get_or_init(|| {
            let walk = WalkDir::new(&self.root).follow_links(true).sort_by_file_name();
            let entries = self
                .may_scan
                .then_some(walk)
                .into_iter()
                .flatten()
                .take(MAX_LISTED_ENTRIES)
                .filter_map(Result::ok);
            let files = entries.filter(|entry| entry.file_type().is_file());
            files
                .map(|entry| Listed { path: entry.into_path(), identity: OnceLock::new() })
                .collect()
        })
    }
}

impl Listed {
    /// `None` for a file that is of no use.
    pub(crate) fn identity(&self) -> Option<&Identity> {
        self.identity.get_or_init(|| Some(formats::open(&self.path).ok()?.1)).as_ref()
    }
}
