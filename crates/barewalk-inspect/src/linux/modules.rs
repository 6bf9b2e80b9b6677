//! A Linux process's modules. Where a core lacks a module's headers, its file supplies them.

use barewalk_examine::modules::{
    Found, Known, Listed, Loader, MapsEntry, Name, VDSO, without_deleted,
};
use barewalk_unwind::{Arch, Image, Memory, Os};

use super::elf;
use crate::{
    bytes::{Fields, MAX_STRING_BYTES, copy_prefix},
    search::{Binaries, Wanted},
    snapshot::{LoadedModule, MAX_MODULES, Mapping, Snapshot},
    view::{LivePages, OwnMemory, PAGE_BYTES},
};

const AT_PHDR: u64 = 3;
const AT_EXECFN: u64 = 31;
const AT_SYSINFO_EHDR: u64 = 33;
/// More than the segments of a module and the gaps between them.
const MAX_MAPPINGS_OF_MODULE: usize = 64;

/// What a source knows of a process besides its memory.
pub(crate) struct Hints<'a> {
    /// Ascending. QEMU's cores have none.
    pub(crate) entries: &'a [MapsEntry<'a>],
    pub(crate) auxiliary_vector: &'a [u8],
    /// Notes how this machine may open the file of a mapping.
    pub(crate) add_local_paths: &'a dyn Fn(&mut LoadedModule, &MapsEntry<'_>),
}

struct Lister<'a> {
    arch: Arch,
    memory: OwnMemory<'a>,
    binaries: &'a Binaries,
    /// By start.
    mappings: &'a [Mapping],
    hints: &'a Hints<'a>,
    /// The base of the started file, and its first page where that had to come from the file.
    started: (u64, Vec<u8>),
}

/// The program comes first.
pub(crate) fn add(snapshot: &mut Snapshot<'_>, hints: &Hints<'_>, binaries: &Binaries) {
    let pages = LivePages::default();
    snapshot.mappings.sort_by_key(|mapping| mapping.addresses.start);
    let mut lister = Lister {
        arch: snapshot.arch,
        memory: OwnMemory::new(snapshot, &pages),
        binaries,
        mappings: &snapshot.mappings,
        hints,
        started: Default::default(),
    };
    let known = lister.known();
    let (mut modules, mut program) = (Vec::new(), None);
    let mut room = vec![Listed::EMPTY; known.room(&lister)];
    let mappings = &mut |visit: &mut dyn FnMut(&MapsEntry<'_>)| {
        hints.entries.iter().for_each(|entry| visit(&lister.with_permissions(entry)));
    };
    known.each_module(&lister, &mut room, mappings, &mut |found| {
        // The snapshot must see that there are too many.
        let Some(module) = (modules.len() <= MAX_MODULES || found.is_program)
            .then(|| lister.module(found))
            .flatten()
        else {
            return 0;
        };
        let size = module.size;
        program = found.is_program.then(|| module.path.clone()).or(program.take());
        modules.insert(if found.is_program { 0 } else { modules.len() }, module);
        size
    });
    snapshot.process.program = program.or_else(|| lister.started_path()).map(Into::into);
    snapshot.modules = modules;
}

/// The target's memory, with the program's headers in any case: they lead to the loader's list.
impl Memory for Lister<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        match self.memory.read(address, into) {
            0 => copy_prefix(self.started.1.rest(address.wrapping_sub(self.started.0)), into),
            length => length,
        }
    }
}

impl Lister<'_> {
    fn auxiliary(&self, tag: u64) -> u64 {
        elf::value_of(self.hints.auxiliary_vector, self.arch, tag).unwrap_or(0)
    }

    /// As it was given to `execve`.
    fn started_path(&self) -> Option<String> {
        self.string(self.auxiliary(AT_EXECFN))
    }

    fn known(&mut self) -> Known {
        let (headers, entries) = (self.auxiliary(AT_PHDR), self.hints.entries);
        let holder = entries
            .iter()
            .position(|entry| entry.addresses.contains(&headers) && !entry.path.is_empty());
        // Linkers put the program headers in the file's first page, but patchelf and BOLT move them.
        let first = holder.and_then(|at| {
            entries[..=at]
                .iter()
                .rfind(|entry| entry.path == entries[at].path && entry.file_offset == 0)
        });
        let started = first.map_or(headers & !(PAGE_BYTES - 1), |first| first.addresses.start);
        if Image::at(&self.memory, started).is_none() {
            let path = first.map(path_of).or_else(|| self.started_path()).unwrap_or_default();
            self.started = (started, self.load(started, path).1);
        }
        let loader = Image::at(self, started).and_then(|image| {
            Loader::of_program(self, &image).or_else(|| Loader::of_itself(self, &image))
        });
        Known { started, vdso: self.auxiliary(AT_SYSINFO_EHDR), loader: loader.unwrap_or_default() }
    }

    /// A core has its files in one list, and most of their permissions in another.
    fn with_permissions<'e>(&self, entry: &MapsEntry<'e>) -> MapsEntry<'e> {
        let start = entry.addresses.start;
        let permissions =
            match self.mappings_from(start).first().filter(|it| it.addresses.contains(&start)) {
                Some(mapping) if mapping.executable => b"r-x",
                Some(_) => b"r--",
                None => entry.permissions,
            };
        MapsEntry { permissions, ..entry.clone() }
    }

    fn module(&self, found: Found<'_>) -> Option<LoadedModule> {
        let path = match found.name {
            Name::Mapped(entry) => path_of(entry),
            Name::Loaded(name) => self.string(name).unwrap_or_default(),
            Name::Started => self.started_path().unwrap_or_default(),
            Name::Vdso => VDSO.into(),
        };
        let mut module = self.load(found.base, path).0;
        let mut is_code = found.is_listed;
        if let Name::Mapped(entry) = found.name {
            (self.hints.add_local_paths)(&mut module, entry);
            is_code |= entry.is_code();
        }
        if module.size == 0 && is_code {
            module.size = self.end_by_mappings(found.base)?.saturating_sub(found.base);
        }
        Some(module).filter(|module| module.size != 0)
    }

    fn mappings_from(&self, address: u64) -> &[Mapping] {
        &self.mappings[self.mappings.partition_point(|one| one.addresses.end <= address)..]
    }

    /// For a module without headers: the end of its file's mappings, or else of its first code.
    fn end_by_mappings(&self, base: u64) -> Option<u64> {
        let entries = self.hints.entries;
        let later = &entries[entries.partition_point(|entry| entry.addresses.start < base)..];
        let own = later.iter().take(MAX_MAPPINGS_OF_MODULE);
        let last = own
            .take_while(|part| later[0].addresses.start == base && part.path == later[0].path)
            .last();
        let code = || self.mappings_from(base).iter().take(2).find(|mapping| mapping.executable);
        last.map(|last| last.addresses.end).or_else(|| Some(code()?.addresses.end))
    }

    /// Also gives the first page of the file, if that was needed. The size is 0 if neither the
    /// target nor a file has the module's headers.
    fn load(&self, base: u64, path: String) -> (LoadedModule, Vec<u8>) {
        if let Some(module) = LoadedModule::read(&self.memory, base, path.clone()) {
            return (module, Vec::new());
        }
        let mut module = LoadedModule { path, base, ..LoadedModule::default() };
        let wanted =
            Wanted { module: &module, os: Os::Linux, arch: self.arch, memory: &self.memory };
        let binary = (!self.memory.is_live()).then(|| self.binaries.find(&wanted).binary).flatten();
        let Some(binary) = binary else { return (module, Vec::new()) };
        module.size = binary.size;
        (module.code_id, module.debug_id) = (binary.code_id, binary.debug_id);
        module.identity_is_assumed = true;
        (module, binary.layout.file.up_to(0, PAGE_BYTES).into())
    }

    fn string(&self, address: u64) -> Option<String> {
        let mut bytes = [0; MAX_STRING_BYTES as usize];
        let length = self.read(address, &mut bytes);
        (length != 0).then(|| String::from_utf8_lossy(bytes.string_at(0)).into_owned())
    }
}

fn path_of(entry: &MapsEntry<'_>) -> String {
    String::from_utf8_lossy(without_deleted(entry.path)).into_owned()
}
