//! DWARF in ELF and PE files: plain, compressed, shared by `dwz`, or split into `.dwo` and `.dwp`.

use std::{
    borrow::Cow,
    cell::OnceCell,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use addr2line::{
    Context, LookupContinuation, LookupResult, SplitDwarfLoad,
    gimli::{self, EndianSlice, LittleEndian, Relocate, RelocateReader, SectionId},
};
use barewalk_files::file;
use barewalk_report::Place;
use memmap2::Mmap;
use object::{Object, ObjectSection};
use typed_arena::Arena;

use super::{Address, Lines, Result, image};

type Reader<'a> = RelocateReader<EndianSlice<'a, LittleEndian>, Discarded<'a>>;

/// Linkers leave the DWARF of a discarded function behind, at address 0, where it may reach over
/// live code. This turns the addresses below all code into DWARF's mark for "discarded".
#[derive(Clone, Copy, Debug)]
struct Discarded<'a>(Option<&'a OnceLock<(u64, u64)>>);

impl Relocate for Discarded<'_> {
    fn relocate_address(&self, _offset: usize, address: u64) -> gimli::Result<u64> {
        let (code_start, mark) = self.0.and_then(OnceLock::get).copied().unwrap_or_default();
        Ok(if address < code_start { mark } else { address })
    }

    fn relocate_offset(&self, _offset: usize, value: usize) -> gimli::Result<usize> {
        Ok(value)
    }
}

fn reader<'a>(bytes: &'a [u8], discarded: Option<&'a OnceLock<(u64, u64)>>) -> Reader<'a> {
    Reader::new(EndianSlice::new(bytes, LittleEndian), Discarded(discarded))
}

/// All that 32-bit DWARF can address. It bounds what a small file can make us allocate.
const MAX_UNPACKED_SECTION_BYTES: u64 = 4 << 30;

/// Where the split parts of a module's DWARF may be.
pub(crate) trait SplitFiles: Send {
    fn packages(&self) -> Vec<PathBuf>;
    /// Candidates for the `.dwo` file that the compiler wrote to `recorded`.
    fn objects(&self, recorded: &str) -> Box<dyn Iterator<Item = PathBuf> + '_>;
}

#[derive(Default)]
struct Storage {
    files: Arena<Mmap>,
    decompressed: Arena<Vec<u8>>,
    /// The lowest address of code, and the mark.
    discarded: OnceLock<(u64, u64)>,
}

struct Parsed<'a> {
    context: Context<Reader<'a>>,
    packages: OnceCell<Vec<gimli::DwarfPackage<Reader<'a>>>>,
    /// `None` if the addresses are those in memory.
    linked_base: Option<u64>,
}

self_cell::self_cell!(
    struct Loaded {
        owner: Storage,
        #[not_covariant]
        dependent: Parsed,
    }
);

pub(crate) struct Dwarf {
    loaded: Loaded,
    split: Box<dyn SplitFiles>,
}

impl Dwarf {
    pub(crate) fn is_in(bytes: &[u8]) -> bool {
        let file = object::File::parse(bytes);
        let names = [".debug_info", ".zdebug_info"];
        let has = |file: object::File<'_>| {
            names
                .iter()
                .any(|name| file.section_by_name(name).is_some_and(|found| found.size() > 0))
        };
        file.is_ok_and(has)
    }

    pub(crate) fn load(
        bytes: Mmap,
        supplement: Option<Mmap>,
        split: Box<dyn SplitFiles>,
    ) -> Result<Self> {
        let loaded = Loaded::try_new(Storage::default(), |storage| -> Result<_> {
            let file = storage.parse(bytes)?;
            let mut dwarf = gimli::Dwarf::load(|id| storage.section(&file, id, Some(id.name())))?;
            if let Some(supplement) = supplement {
                let file = storage.parse(supplement)?;
                dwarf.load_sup(|id| storage.section(&file, id, Some(id.name())))?;
            }
            dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
            let linked_base = (!image::is_fixed(&file)).then(|| image::linked_base(&file));
            let context = Context::from_dwarf(dwarf)?;
            // Not before the units have been read, since their base address may truly be 0.
            let mark = if file.is_64() { u64::MAX } else { u32::MAX.into() };
            storage.discarded.get_or_init(|| (image::code_start(&file), mark));
            Ok(Parsed { context, packages: OnceCell::new(), linked_base })
        })?;
        Ok(Self { loaded, split })
    }

    fn lookup<'a>(
        &self,
        storage: &'a Storage,
        parsed: &Parsed<'a>,
        Address { base, offset }: Address,
    ) -> Result<Vec<Place>> {
        let mut lookup =
            parsed.context.find_frames(parsed.linked_base.unwrap_or(base).wrapping_add(offset));
        let mut frames = loop {
            lookup = match lookup {
                LookupResult::Output(frames) => break frames?,
                LookupResult::Load { load, continuation } => {
                    continuation.resume(self.split_unit(storage, parsed, &load).map(Arc::new))
                }
            };
        };
        let mut places = Vec::new();
        while let Some(frame) = frames.next()? {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let (file, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
            let (function, file) = (name.map(String::from), file.map(String::from));
            places.push(Place { function, file, line, _later_fields: () });
        }
        Ok(places)
    }

    /// Only a unit with the right id is taken, wherever it is found.
    fn split_unit<'a>(
        &self,
        storage: &'a Storage,
        parsed: &Parsed<'a>,
        wanted: &SplitDwarfLoad<Reader<'a>>,
    ) -> Option<gimli::Dwarf<Reader<'a>>> {
        let open = |path: PathBuf| storage.parse(file::map(&path).ok()?).ok();
        let packages = parsed.packages.get_or_init(|| {
            let load = |file| {
                let section = |id: SectionId| storage.section(&file, id, id.dwo_name());
                gimli::DwarfPackage::load(section, reader(&[], None)).ok()
            };
            self.split.packages().into_iter().filter_map(open).filter_map(load).collect()
        });
        let packaged =
            packages.iter().find_map(|each| each.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
        packaged.or_else(|| {
            let folder = wanted
                .comp_dir
                .as_ref()
                .map(|folder| folder.inner().to_string_lossy())
                .unwrap_or_default();
            let recorded =
                PathBuf::from(&*folder).join(&*wanted.path.as_ref()?.inner().to_string_lossy());
            self.split.objects(recorded.to_str()?).filter_map(open).find_map(|file| {
                let mut dwarf =
                    gimli::Dwarf::load(|id| storage.section(&file, id, id.dwo_name())).ok()?;
                dwarf.make_dwo(&wanted.parent);
                let mut headers = dwarf.units();
                let mut ids =
                    std::iter::from_fn(|| Some(dwarf.unit(headers.next().ok()??).ok()?.dwo_id));
                ids.any(|id| id == Some(wanted.dwo_id)).then_some(dwarf)
            })
        })
    }
}

impl Lines for Dwarf {
    fn places(&self, address: Address) -> Vec<Place> {
        self.loaded
            .with_dependent(|storage, parsed| self.lookup(storage, parsed, address))
            .unwrap_or_default()
    }
}

impl Storage {
    fn parse(&self, bytes: Mmap) -> Result<object::File<'_>> {
        Ok(object::File::parse(&self.files.alloc(bytes)[..])?)
    }

    fn section<'a>(
        &'a self,
        file: &object::File<'a>,
        id: SectionId,
        name: Option<&str>,
    ) -> Result<Reader<'a>> {
        use SectionId::{
            DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes,
        };
        // These are large and say nothing of functions or lines. A package's index covers them.
        let is_idle = matches!(
            id,
            DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes
        ) && name == Some(id.name());
        let section = name.filter(|_| !is_idle).and_then(|name| file.section_by_name(name));
        let Some(section) = section else { return Ok(reader(&[], None)) };
        let packed = section.compressed_data()?;
        if packed.uncompressed_size > MAX_UNPACKED_SECTION_BYTES.max(packed.data.len() as u64) {
            return Err(format!("its {} unpacks to more than 4 GiB", id.name()).into());
        }
        let bytes = match packed.decompress()? {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.decompressed.alloc(bytes),
        };
        // Old range lists count from their unit's base.
        Ok(reader(bytes, (id != SectionId::DebugRanges).then_some(&self.discarded)))
    }
}
