//! Remembers for a while that a server lacks a file, so that the next run need not ask again.
//!
//! A miss is an empty folder, which no reader of the cache can take for a download.

use std::{
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    path::{Path, PathBuf},
    sync::Once,
    time::Duration,
};

use super::default_cache;

/// As long as debuginfod's own client remembers one.
const LIFETIME: Duration = Duration::from_secs(600);

pub(super) struct Miss(PathBuf);

fn folder() -> PathBuf {
    default_cache().join(".misses")
}

fn is_recent(miss: &Path) -> bool {
    let age = miss.metadata().ok().and_then(|facts| facts.modified().ok()?.elapsed().ok());
    age.is_some_and(|age| age < LIFETIME)
}

impl Miss {
    /// Only a hash of the request is stored, since it may hold a password.
    pub(super) fn of(request: impl Hash) -> Self {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(request);
        Self(folder().join(format!("{hash:016x}")))
    }

    pub(super) fn is_recent(&self) -> bool {
        is_recent(&self.0)
    }

    /// Where the cache cannot be written, the server is simply asked again.
    pub(super) fn remember(&self) {
        static SWEPT: Once = Once::new();
        SWEPT.call_once(|| {
            let all =
                fs::read_dir(folder()).into_iter().flatten().flatten().map(|entry| entry.path());
            all.filter(|miss| !is_recent(miss)).for_each(|miss| drop(fs::remove_dir(miss)));
        });
        drop(fs::create_dir_all(&self.0));
    }
}
