//! The search for one module's files: its own paths, then folders, then servers.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use barewalk_files::{
    Event, Finder, Format, Identity, SYSTEM_DEBUG_FOLDER, Seeker, Verdict, Wanted,
    file::{self, base_name, local_path},
    formats::{self, image},
    layout,
};
use memmap2::Mmap;

use crate::{
    formats::{Breakpad, Names, Pdb, Table, dwarf::Dwarf},
    split::{self, Split},
};

/// A folder may hold every build there ever was.
const MAX_REFUSALS: usize = 5;

pub(crate) struct Search {
    finder: Arc<Finder>,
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
    pub(crate) fn new(finder: Arc<Finder>, wanted: Wanted) -> Self {
        Self {
            finder,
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
    pub(crate) fn run(&mut self, paths: impl Iterator<Item = PathBuf>) -> bool {
        let mut has_taken = false;
        // Thousands of reports may each give another path, to a module that is long since known.
        for path in paths {
            if self.binary.is_none() || !self.has_asked_sources {
                has_taken |= self.try_file(&path);
            }
        }
        if !std::mem::replace(&mut self.has_asked_sources, true) {
            self.ask_sources();
            if !self.is_complete {
                for (file, reason) in self.refusals.iter().take(MAX_REFUSALS) {
                    self.finder.tell(Event::Refused { file, reason });
                }
                self.finder.tell(Event::Missing { module: &self.wanted.to_string() });
            }
        }
        self.refusals.clear();
        has_taken
    }

    fn ask_sources(&mut self) {
        let finder = Arc::clone(&self.finder);
        let (debug_files, binaries) =
            (layout::debug_files(&self.wanted), layout::binaries(&self.wanted));
        finder.in_stores(&debug_files, self);
        finder.in_stores(&binaries, self);
        let had_binary = self.binary.is_some();
        finder.in_folders(self);
        // A binary that was found on the way can vouch for files that were passed over.
        if had_binary != self.binary.is_some() {
            finder.in_folders(self);
        }
        for download in [false, true] {
            finder.on_servers(&debug_files, download, self);
            if self.binary.is_none() {
                finder.on_servers(&binaries, download, self);
            }
        }
    }

    /// Takes what a file has, if it belongs to the module.
    fn try_file(&mut self, path: &Path) -> bool {
        if self.is_complete || self.tried.contains(path) || !path.is_file() {
            return false;
        }
        let taken = formats::guarded(|| {
            let (bytes, identity) = formats::open(path)?;
            self.judge(path, &bytes, &identity)?;
            self.tried.insert(path.into());
            self.take(path, bytes, &identity)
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
    fn judge(&self, path: &Path, bytes: &[u8], file: &Identity) -> Result<(), String> {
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
        let is_unproved = match self.wanted.verdict(file) {
            Verdict::Same => self.wanted.is_weak(),
            Verdict::Unknown if self.wanted.has_size_of(file) => true,
            _ => return Err(self.wanted.mismatch(file)),
        };
        if is_unproved {
            self.finder.tell(Event::Unproved { file: path });
        }
        Ok(())
    }

    fn take(&mut self, path: &Path, bytes: Mmap, file: &Identity) -> formats::Result<()> {
        match file.format {
            Format::Pdb => {
                let (finder, file) = (Arc::clone(&self.finder), path.to_owned());
                let reason = "part of it is damaged, and some frames get no names";
                let on_damage =
                    Box::new(move || finder.tell(Event::Refused { file: &file, reason }));
                let pdb = Pdb::load([bytes, file::map(path)?], on_damage)?;
                // A MinGW program with a PDB has DWARF only for its runtime.
                self.names.lines.insert(0, Box::new(pdb));
                self.is_complete = true;
            }
            Format::Breakpad => {
                let symbols = Breakpad::load(bytes);
                self.is_complete = symbols.has_functions();
                self.names.lines.push(Box::new(symbols));
            }
            Format::Elf | Format::Pe => self.take_image(path, bytes, file)?,
        }
        Ok(())
    }

    fn take_image(&mut self, path: &Path, bytes: Mmap, file: &Identity) -> formats::Result<()> {
        let table = Table::load(file::map(path)?)?;
        if self.names.table.as_ref().is_none_or(|known| known.kind() < table.kind()) {
            self.names.table = Some(table);
        }
        if file.has_code {
            self.binary.get_or_insert_with(|| (path.into(), file.stripped_size));
            // A report may lack an identity, which the binary then supplies.
            self.wanted.code_id = self.wanted.code_id.take().or(file.code_id.clone());
            self.wanted.debug_id = self.wanted.debug_id.take().or(file.debug_id.clone());
        }
        let (link, pdb) = (image::debuglink(&bytes), image::pdb_path(&bytes));
        let pdb = pdb.filter(|pdb| pdb.to_ascii_lowercase().ends_with(".pdb"));
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        let folder = real.parent().unwrap_or(&real);
        if Dwarf::is_in(&bytes) {
            let supplement = image::supplement(&bytes)
                .and_then(|(name, id)| split::supplement(&self.finder, &folder.join(name), &id));
            let binary = self.binary.as_ref().map(|(binary, _)| binary.clone());
            let split = Split {
                finder: Arc::clone(&self.finder),
                owners: binary.into_iter().chain([real.clone()]).collect(),
            };
            self.names.lines.push(Box::new(Dwarf::load(bytes, supplement, Box::new(split))?));
            self.is_complete = pdb.is_none();
        }
        let mut leads = Vec::new();
        if let Some(pdb) = pdb {
            leads.extend(base_name(&pdb).map(|name| folder.join(name)));
            leads.extend(local_path(&pdb).filter(|_| self.finder.takes_recorded_paths()));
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
            self.try_file(&lead);
        }
        Ok(())
    }
}

impl Seeker for Search {
    fn is_satisfied(&self) -> bool {
        self.is_complete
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
            && (is_debug_name(path) || formats::open(path).is_ok())
    }

    fn may_be(&self, file: &Identity) -> bool {
        let is_twin =
            |(_, size): &(_, u64)| file.format == Format::Pe && file.stripped_size == *size;
        self.wanted.may_be(file) || self.binary.as_ref().is_some_and(is_twin)
    }

    fn check(&self, file: &Identity) -> Result<(), String> {
        self.wanted.check(file)
    }

    fn offer(&mut self, path: &Path) {
        self.try_file(path);
    }
}

fn is_debug_name(path: &Path) -> bool {
    let known = ["pdb", "sym", "debug", "dbg"];
    path.extension().is_some_and(|own| known.iter().any(|known| own.eq_ignore_ascii_case(known)))
}
