//! A folder of files with any names, or a store with a known layout.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use walkdir::WalkDir;

use crate::{formats, identity::Identity};

#[derive(Debug)]
pub(crate) struct Folder {
    pub(crate) root: PathBuf,
    may_scan: bool,
    files: OnceLock<Vec<Listed>>,
}

#[derive(Debug)]
pub(crate) struct Listed {
    pub(crate) path: PathBuf,
    identity: OnceLock<Option<Identity>>,
}

impl Folder {
    pub(crate) fn new(root: &Path, may_scan: bool) -> Self {
        Self { root: root.into(), may_scan, files: OnceLock::new() }
    }

    /// Every file at any depth, listed at the first call.
    pub(crate) fn files(&self) -> &[Listed] {
        self.files.get_or_init(|| {
            let walk = WalkDir::new(&self.root).follow_links(true).sort_by_file_name();
            let entries =
                self.may_scan.then_some(walk).into_iter().flatten().filter_map(Result::ok);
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
