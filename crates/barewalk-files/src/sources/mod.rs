//! Where files are looked for.

mod cache;
mod folder;
pub mod layout;
mod misses;
mod server;

use std::{
    env, io,
    path::{Path, PathBuf},
};

pub(crate) use folder::Folder;
pub(crate) use server::{Check, Protocol, Server};

/// Folders and servers, in the order in which they are asked. Folders go before any server.
#[derive(Debug, Default)]
pub struct Sources {
    pub(crate) folders: Vec<Folder>,
    pub(crate) servers: Vec<Server>,
    pub(crate) ignores_recorded_paths: bool,
}

fn is_url(text: &str) -> bool {
    let has = |scheme: &str| {
        text.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    };
    has("http://") || has("https://")
}

/// The stores of an entry such as `srv*CACHE*URL`, and whether it is a `cache*` entry.
fn stores(entry: &str) -> Option<(Vec<&str>, bool)> {
    let mut parts = entry.split('*');
    let kind = parts.next()?.to_ascii_lowercase();
    // `symsrv*` goes on with the name of a DLL.
    let stores: Vec<_> = parts.skip(usize::from(kind == "symsrv")).map(str::trim).collect();
    let is_known = matches!(&*kind, "srv" | "symsrv" | "cache") && !stores.is_empty();
    is_known.then_some((stores, kind == "cache"))
}

impl Sources {
    /// Whether `source` is for [`Sources::add`] to interpret, and not the name of a folder.
    #[doc(hidden)]
    pub fn is_server(source: &str) -> bool {
        is_url(source) || stores(source).is_some()
    }

    /// Adds a folder, one file, the URL of a symbol server or of debuginfod, or `srv*CACHE*URL`.
    ///
    /// # Errors
    /// If the folder or file does not exist.
    pub fn add(&mut self, source: impl AsRef<Path>) -> io::Result<()> {
        let source = source.as_ref();
        match source.to_str() {
            Some(url) if is_url(url) => self.servers.push(Server::new(url, Protocol::Either, None)),
            Some(path) if stores(path).is_some() => self.add_symbol_path(path, true),
            text => {
                let folder =
                    text.and_then(|text| text.strip_prefix("file://")).map_or(source, Path::new);
                let named = |error: io::Error| {
                    io::Error::new(error.kind(), format!("{}: {error}", folder.display()))
                };
                folder.metadata().map_err(named)?;
                self.add_folder(folder);
            }
        }
        Ok(())
    }

    /// Adds what `_NT_SYMBOL_PATH`, `_NT_ALT_SYMBOL_PATH` and `DEBUGINFOD_URLS` name. Without
    /// `download`, a server stands only for what has been downloaded before.
    pub fn add_environment(&mut self, download: bool) {
        for name in ["_NT_SYMBOL_PATH", "_NT_ALT_SYMBOL_PATH"] {
            self.add_symbol_path(&env::var(name).unwrap_or_default(), download);
        }
        for url in env::var("DEBUGINFOD_URLS").unwrap_or_default().split_whitespace() {
            if let Some(folder) = url.strip_prefix("file://") {
                self.folders.push(Folder::new(folder.as_ref(), false));
            } else if !url.starts_with("ima:") {
                // debuginfod's own client takes a bare host too.
                let url = if is_url(url) { url.into() } else { format!("http://{url}") };
                self.servers.push(Server::new(&url, Protocol::Debuginfod, None).online(download));
            }
        }
    }

    /// Adds a folder that need not exist.
    #[doc(hidden)]
    pub fn add_folder(&mut self, folder: &Path) {
        self.folders.push(Folder::new(folder, true));
    }

    /// Leaves out the files at a report's own paths, so that names depend on the sources alone.
    pub fn ignore_recorded_paths(&mut self) {
        self.ignores_recorded_paths = true;
    }

    fn add_symbol_path(&mut self, path: &str, download: bool) {
        let mut shared_cache = None;
        for entry in path.split(';').map(|entry| entry.trim().trim_matches('"')) {
            let (stores, is_cache) = stores(entry).unwrap_or_else(|| (vec![entry], false));
            let mut cache = None;
            for store in stores.into_iter().filter(|store| !store.is_empty()) {
                if is_url(store) {
                    let cache = cache.clone().or(shared_cache.clone());
                    self.servers
                        .push(Server::new(store, Protocol::SymbolServer, cache).online(download));
                } else {
                    // A store is too large to read through, and its layout makes that needless.
                    self.folders.push(Folder::new(store.as_ref(), store == entry));
                    cache.get_or_insert(PathBuf::from(store));
                }
            }
            shared_cache = if is_cache { cache } else { shared_cache };
        }
    }
}

/// The folder for downloads, unless a symbol path names its own.
fn default_cache() -> PathBuf {
    let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    folder("BAREWALK_CACHE_DIR").unwrap_or_else(|| {
        let caches = folder("XDG_CACHE_HOME").or_else(|| folder("LOCALAPPDATA"));
        let caches = caches.or_else(|| Some(env::home_dir()?.join(".cache")));
        caches.unwrap_or_else(env::temp_dir).join("barewalk")
    })
}
