//! The search for one module's files: its own paths, then folders, then servers.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use memmap2::Mmap;

use crate::{
    Event,
    file::{self, base_name, local_path},
    formats::{self, Breakpad, Names, Pdb, Table, dwarf::Dwarf, image},
    identity::{Format, Identity, Wanted},
    means::{Means, SYSTEM_DEBUG_FOLDER, Split},
    sources::{layout, unpack_stored},
};

/// A folder may hold every build there ever was.
const MAX_REFUSALS: usize = 5;

pub(crate) struct Search {
    wanted: Wanted,
    pub(crate) names: Names,
    /// Whether nothing better is left to find.
    is_complete: bool,
    has_asked_sources: bool,
    tried: HashSet<PathBuf>,
    /// A file that is known to hold the module's code, and its size in memory.
    binary: Option<(PathBuf, u64)>,
    /// The name and CRC of the debug file, if the binary gives them.
    link: Option<(String, u32)>,
    refusals: Vec<(PathBuf, String)>,
}

impl Search {
    pub(crate) fn new(wanted: Wanted) -> Self {
        Self {
            wanted,
            names: Names::default(),
            is_complete: false,
            has_asked_sources: false,
            tried: HashSet::new(),
            binary: None,
            link: None,
            refusals: Vec::new(),
        }
    }

    /// Tries paths that a report gives and, the first time, every source. Tells whether it has
    /// taken any file.
    pub(crate) fn run(&mut self, paths: impl Iterator<Item = PathBuf>, means: &Means) -> bool {
        let mut has_taken = false;
        // Thousands of reports may each give another path, to a module that is long since known.
        for path in paths {
            if self.binary.is_none() || !self.has_asked_sources {
                has_taken |= self.offer(&path, means);
            }
        }
        if !std::mem::replace(&mut self.has_asked_sources, true) {
            self.ask_sources(means);
            if !self.is_complete {
                for (file, reason) in self.refusals.iter().take(MAX_REFUSALS) {
                    (means.listener)(Event::Refused { file, reason });
                }
                (means.listener)(Event::Missing { module: &self.wanted.to_string() });
            }
        }
        self.refusals.clear();
        has_taken
    }

    fn ask_sources(&mut self, means: &Means) {
        let mut keys = layout::debug_files(&self.wanted);
        let debug_key_count = keys.len();
        keys.extend(layout::binaries(&self.wanted));
        for folder in &means.sources.folders {
            for key in &keys {
                self.offer(&folder.root.join(&key.path), means);
                if !self.is_complete
                    && let Some(unpacked) = unpack_stored(&folder.root, key)
                {
                    self.offer(&unpacked, means);
                }
            }
        }
        if !means.sources.ignores_recorded_paths {
            for key in keys.iter().filter(|key| key.protocol.is_none()) {
                self.offer(&Path::new(SYSTEM_DEBUG_FOLDER).join(&key.path), means);
            }
        }
        self.scan_folders(means);
        let wanted = self.wanted.clone();
        for download in [false, true] {
            for (index, key) in keys.iter().enumerate() {
                let is_needless = self.binary.is_some() && index >= debug_key_count;
                if !self.is_complete
                    && !is_needless
                    && let Some(path) = means.fetch(key, &|file| wanted.check(file), download)
                {
                    self.offer(&path, means);
                }
            }
        }
    }

    fn scan_folders(&mut self, means: &Means) {
        // Namesakes go first, so that the rest are seldom opened. A binary that is found on the way
        // can vouch for files that were passed over, so there may be a second round.
        for _ in 0..2 {
            let had_binary = self.binary.is_some();
            for namesakes in [true, false] {
                for folder in &means.sources.folders {
                    if self.is_complete {
                        return;
                    }
                    for listed in folder.files() {
                        let is_candidate = !self.is_complete
                            && match namesakes {
                                true => self.is_namesake(&listed.path),
                                false => listed.identity().is_some_and(|file| self.may_be(file)),
                            };
                        if is_candidate
                            && (listed.identity().is_some() || is_debug_name(&listed.path))
                        {
                            self.offer(&listed.path, means);
                        }
                    }
                }
            }
            if had_binary == self.binary.is_some() {
                return;
            }
        }
    }

    fn is_namesake(&self, path: &Path) -> bool {
        let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
        let link = self.link.as_ref().map(|(name, _)| name);
        let own = [self.wanted.name.as_ref(), self.wanted.debug_name.as_ref(), link]
            .into_iter()
            .flatten();
        let mut own = own.flat_map(|own| [own, layout::stem(own)]);
        let bare = if is_debug_name(path) { layout::stem(name) } else { name };
        own.any(|own| own.eq_ignore_ascii_case(bare) || own.eq_ignore_ascii_case(name))
    }

    fn may_be(&self, file: &Identity) -> bool {
        let is_twin =
            |(_, size): &(_, u64)| file.format == Format::Pe && file.stripped_size == *size;
        self.wanted.agrees_with(file) == Some(true) || self.binary.as_ref().is_some_and(is_twin)
    }

    /// Takes what a file has, if it belongs to the module.
    fn offer(&mut self, path: &Path, means: &Means) -> bool {
        if self.is_complete || self.tried.contains(path) || !path.is_file() {
            return false;
        }
        let taken = formats::guarded(|| {
            let (bytes, identity) = formats::open(path)?;
            self.judge(path, &bytes, &identity, means)?;
            self.tried.insert(path.into());
            self.take(path, bytes, &identity, means)
        });
        if let Err(reason) = &taken
            && self.refusals.iter().all(|(refused, _)| refused != path)
        {
            self.refusals.push((path.into(), reason.to_string()));
        }
        taken.is_ok()
    }

    /// GNU `strip` and `objcopy` rewrite a PE file's timestamp and size, so a binary that is known
    /// to be right may vouch for another file: by its debuglink's CRC, or by having the same code.
    fn judge(
        &self,
        path: &Path,
        bytes: &[u8],
        file: &Identity,
        means: &Means,
    ) -> Result<(), String> {
        let has_strong_id = self.wanted.debug_id.is_some() && file.debug_id.is_some();
        if !has_strong_id && let Some((binary, _)) = &self.binary {
            if self.link.as_ref().is_some_and(|link| link.1 == crc32fast::hash(bytes)) {
                return Ok(());
            } else if file.has_code {
                let is_same =
                    file::map(binary).is_ok_and(|binary| image::same_code(&binary, bytes));
                let differs = || format!("its code does not match that of {}", binary.display());
                return is_same.then_some(()).ok_or_else(differs);
            } else if self.wanted.is_weak() {
                return Err(self.wanted.mismatch(file));
            }
        }
        if !self.wanted.resembles(file) {
            self.wanted.check(file)?;
        }
        if self.wanted.is_weak() {
            (means.listener)(Event::Unproved { file: path });
        }
        Ok(())
    }

    fn take(
        &mut self,
        path: &Path,
        bytes: Mmap,
        file: &Identity,
        means: &Means,
    ) -> formats::Result<()> {
        match file.format {
            Format::Pdb => {
                // A MinGW program with a PDB has DWARF only for its runtime.
                self.names.lines.insert(0, Box::new(Pdb::load(bytes)?));
                self.is_complete = true;
            }
            Format::Breakpad => {
                let symbols = Breakpad::load(bytes);
                self.is_complete = symbols.has_functions();
                self.names.lines.push(Box::new(symbols));
            }
            Format::Elf | Format::Pe => self.take_image(path, bytes, file, means)?,
        }
        Ok(())
    }

    fn take_image(
        &mut self,
        path: &Path,
        bytes: Mmap,
        file: &Identity,
        means: &Means,
    ) -> formats::Result<()> {
        let table = Table::load(file::map(path)?)?;
        if self.names.table.as_ref().is_none_or(|known| known.kind() < table.kind()) {
            self.names.table = Some(table);
        }
        if file.has_code {
            self.binary.get_or_insert_with(|| (path.into(), file.stripped_size));
            // A dump may lack the PDB's identity, which the binary then supplies.
            self.wanted.debug_id = self.wanted.debug_id.take().or(file.debug_id.clone());
        }
        let (link, pdb) = (image::debuglink(&bytes), image::pdb_path(&bytes));
        let pdb = pdb.filter(|pdb| pdb.to_ascii_lowercase().ends_with(".pdb"));
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        let folder = real.parent().unwrap_or(&real);
        if Dwarf::is_in(&bytes) {
            let supplement = image::supplement(&bytes)
                .and_then(|(name, id)| means.supplement(&folder.join(name), &id));
            let binary = self.binary.as_ref().map(|(binary, _)| binary.clone());
            let split = Split {
                sources: means.sources.clone(),
                owners: binary.into_iter().chain([real.clone()]).collect(),
            };
            self.names.lines.push(Box::new(Dwarf::load(bytes, supplement, Box::new(split))?));
            self.is_complete = pdb.is_none();
        }
        let mut leads = Vec::new();
        if let Some(pdb) = pdb {
            leads.extend(base_name(&pdb).map(|name| folder.join(name)));
            leads.extend(local_path(&pdb).filter(|_| !means.sources.ignores_recorded_paths));
        }
        if let Some((name, _)) = &link
            && let Some(name) = base_name(name)
        {
            let system =
                Path::new(SYSTEM_DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
            leads.extend([folder.join(name), folder.join(".debug").join(name), system.join(name)]);
        }
        self.link = self.link.take().or(link);
        for lead in leads {
            self.offer(&lead, means);
        }
        Ok(())
    }
}

fn is_debug_name(path: &Path) -> bool {
    let known = ["pdb", "sym", "debug", "dbg"];
    path.extension().is_some_and(|own| known.iter().any(|known| own.eq_ignore_ascii_case(known)))
}
