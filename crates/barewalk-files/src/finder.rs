//! The order in which places are searched: stores by their layout, then every file of a folder,
//! then servers.

use std::path::{Path, PathBuf};

use crate::{
    Event, Format, Identity, Sources, Wanted,
    event::Listener,
    formats,
    layout::{self, Key},
    sources::Check,
};

/// Where Linux distributions install debug files.
pub const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Searches some sources. Any number of threads may share one.
pub struct Finder {
    /// Where it looks.
    pub sources: Sources,
    listener: Box<Listener>,
}

/// One search's judgement of the files that it is shown.
pub trait Seeker {
    /// Whether the search is over.
    fn is_satisfied(&self) -> bool;
    /// Whether a file is worth a look for its name.
    fn is_namesake(&self, path: &Path) -> bool;
    /// Whether a file of any name is.
    fn may_be(&self, file: &Identity) -> bool;
    /// Says why a download is not to be kept.
    fn check(&self, file: &Identity) -> Result<(), String>;
    /// Takes a file, or refuses it.
    fn offer(&mut self, path: &Path);
}

/// The result of a search for one file.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// The first that is proved to be it.
    pub file: Option<PathBuf>,
    /// Those that were tried before. Other evidence may yet speak for one of them.
    pub unproved: Vec<PathBuf>,
}

impl Default for Finder {
    fn default() -> Self {
        Self::new(Sources::default(), |_| {})
    }
}

impl Finder {
    /// No file is touched until one is asked for.
    pub fn new(sources: Sources, listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self { sources, listener: Box::new(listener) }
    }

    /// Passes an event on to the user.
    pub fn tell(&self, event: Event<'_>) {
        (self.listener)(event);
    }

    /// Whether files outside the sources may be used.
    pub fn takes_recorded_paths(&self) -> bool {
        !self.sources.ignores_recorded_paths
    }

    /// The files that lie at these keys in any folder.
    pub fn stored(&self, keys: &[Key]) -> impl Iterator<Item = PathBuf> {
        let given = self.sources.folders.iter();
        let given = given.flat_map(|folder| keys.iter().flat_map(|key| folder.stored(key)));
        let system =
            keys.iter().filter(|key| key.protocol.is_none() && self.takes_recorded_paths());
        let system = system.map(|key| Path::new(SYSTEM_DEBUG_FOLDER).join(&key.path));
        given.chain(system.filter(|path| path.is_file()))
    }

    /// Offers those files.
    pub fn in_stores(&self, keys: &[Key], seeker: &mut dyn Seeker) {
        let mut paths = self.stored(keys);
        while !seeker.is_satisfied()
            && let Some(path) = paths.next()
        {
            seeker.offer(&path);
        }
    }

    /// Offers files at any depth. Namesakes go first, so that the rest are seldom opened.
    pub fn in_folders(&self, seeker: &mut dyn Seeker) {
        for is_by_name in [true, false] {
            let mut files = self.sources.folders.iter().flat_map(|folder| folder.files());
            while !seeker.is_satisfied()
                && let Some(listed) = files.next()
            {
                let is_candidate = match is_by_name {
                    true => seeker.is_namesake(&listed.path),
                    false => listed.identity().is_some_and(|file| seeker.may_be(file)),
                };
                if is_candidate {
                    seeker.offer(&listed.path);
                }
            }
        }
    }

    /// Offers files from the servers' caches or, with `download`, from the servers.
    pub fn on_servers(&self, keys: &[Key], download: bool, seeker: &mut dyn Seeker) {
        for key in keys {
            let check = |file: &Identity| seeker.check(file);
            let mut servers = self.sources.servers.iter().filter(|_| !seeker.is_satisfied());
            let found = servers.find_map(|server| match download {
                true => server.download(key, &check, &self.listener),
                false => server.cached(key, &check),
            });
            found.inspect(|path| seeker.offer(path));
        }
    }

    /// Every file in the folders.
    pub fn listed(&self) -> impl Iterator<Item = &Path> {
        self.sources.folders.iter().flat_map(|folder| folder.files()).map(|listed| &*listed.path)
    }

    /// The first file in any source that passes `check`.
    pub fn find(&self, keys: &[Key], wanted: Option<&Wanted>, check: Check<'_>) -> Found {
        let mut first = First { wanted, check, found: Found::default() };
        self.in_stores(keys, &mut first);
        self.in_folders(&mut first);
        self.on_servers(keys, false, &mut first);
        self.on_servers(keys, true, &mut first);
        first.found
    }

    /// The file with a module's code.
    pub fn binary(&self, wanted: &Wanted) -> Found {
        let check = |file: &Identity| match file.has_code {
            true => wanted.check(file),
            false => Err("it holds no code".into()),
        };
        self.find(&layout::binaries(wanted), Some(wanted), &check)
    }

    /// A module's Breakpad file.
    pub fn breakpad_file(&self, wanted: &Wanted) -> Option<PathBuf> {
        let check = |file: &Identity| match file.format {
            Format::Breakpad => wanted.check(file),
            _ => Err("it is no Breakpad file".into()),
        };
        wanted.debug_id.as_ref()?;
        self.find(&layout::breakpad_files(wanted), None, &check).file
    }
}

struct First<'a> {
    wanted: Option<&'a Wanted>,
    check: Check<'a>,
    found: Found,
}

impl Seeker for First<'_> {
    fn is_satisfied(&self) -> bool {
        self.found.file.is_some()
    }

    fn is_namesake(&self, path: &Path) -> bool {
        let names = self.wanted.and_then(|wanted| wanted.name.as_ref()).zip(path.file_name());
        names.is_some_and(|(own, name)| name.eq_ignore_ascii_case(own))
    }

    fn may_be(&self, file: &Identity) -> bool {
        self.wanted.map_or_else(|| self.check(file).is_ok(), |wanted| wanted.may_be(file))
    }

    fn check(&self, file: &Identity) -> Result<(), String> {
        (self.check)(file)
    }

    fn offer(&mut self, path: &Path) {
        match formats::open(path).is_ok_and(|(_, file)| self.check(&file).is_ok()) {
            true => self.found.file = Some(path.into()),
            false => self.found.unproved.push(path.into()),
        }
    }
}
