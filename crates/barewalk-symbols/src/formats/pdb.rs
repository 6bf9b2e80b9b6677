//! Microsoft's program databases.

use std::io::Cursor;

use barewalk_report::Place;
use memmap2::Mmap;
use pdb_addr2line::{
    Context, ContextPdbData, TypeFormatterFlags,
    pdb::{MachineType, PDB},
};

use super::{Address, Lines, Result};
use crate::{
    demangle::undecorate,
    identity::{Format, Identity},
};

/// Where the header has the size of a page, followed by the free list's page and the page count.
const PAGE_SIZE_AT: usize = 32;

pub(super) fn identify(bytes: &[u8]) -> Result<Identity> {
    let (words, _) = bytes.get(PAGE_SIZE_AT..).unwrap_or_default().as_chunks();
    let word = |index: usize| words.get(index).map_or(u32::MAX, |word| u32::from_le_bytes(*word));
    if u64::from(word(0)) * u64::from(word(2)) > bytes.len() as u64 {
        return Err("it is cut short".into());
    }
    let mut pdb = PDB::open(Cursor::new(bytes))?;
    let information = pdb.pdb_information()?;
    // Tools that edit a PDB raise the first age. The executable has the second.
    let age = pdb.debug_information()?.age().unwrap_or(information.age);
    let debug_id = Some(format!("{:X}{age:x}", information.guid.simple()));
    Ok(Identity { format: Format::Pdb, code_id: None, debug_id, stripped_size: 0, has_code: false })
}

type Parsed<'a> = Context<'a, 'static>;

self_cell::self_cell!(
    struct Loaded {
        owner: ContextPdbData<'static, 'static, Cursor<Mmap>>,
        #[not_covariant]
        dependent: Parsed,
    }
);

pub(crate) struct Pdb {
    loaded: Loaded,
    /// The starts of the public symbols of 32-bit code, whose names are decorated.
    decorated: Vec<(u32, String)>,
}

impl Pdb {
    pub(crate) fn load(bytes: Mmap) -> Result<Self> {
        let mut pdb = PDB::open(Cursor::new(bytes))?;
        let is_x86 = matches!(pdb.debug_information()?.machine_type(), Ok(MachineType::X86));
        let decorated = if is_x86 { publics(&mut pdb)? } else { Vec::new() };
        // With arguments, C functions would not be called as in every other format.
        let flags = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
        let data = ContextPdbData::try_from_pdb(pdb)?;
        let loaded = Loaded::try_new(data, |data| data.make_context_with_formatter_flags(flags))?;
        Ok(Self { loaded, decorated })
    }
}

fn publics(pdb: &mut PDB<'static, Cursor<Mmap>>) -> Result<Vec<(u32, String)>> {
    use pdb_addr2line::pdb::{FallibleIterator, SymbolData};
    let (addresses, symbols) = (pdb.address_map()?, pdb.global_symbols()?);
    let mut publics = Vec::new();
    let mut symbols = symbols.iter();
    while let Some(symbol) = symbols.next()? {
        if let Ok(SymbolData::Public(public)) = symbol.parse()
            && let Some(start) = public.offset.to_rva(&addresses)
        {
            publics.push((start.0, public.name.to_string().into_owned()));
        }
    }
    publics.sort_unstable();
    Ok(publics)
}

impl Lines for Pdb {
    fn places(&self, Address { offset, .. }: Address) -> Vec<Place> {
        self.loaded.with_dependent(|_, context| {
            let found = u32::try_from(offset).ok().and_then(|at| context.find_frames(at).ok()?);
            let Some(found) = found else { return Vec::new() };
            let readable = |name: String| {
                let key = (found.start_rva, name);
                let is_decorated = self.decorated.binary_search(&key).is_ok();
                if is_decorated { undecorate(&key.1).into() } else { key.1 }
            };
            let place = |frame: pdb_addr2line::Frame<'_>| Place {
                function: frame.function.map(readable),
                file: frame.file.map(String::from),
                // The compiler marks code of no line with these.
                line: frame.line.filter(|line| !matches!(line, 0 | 0xfe_efee | 0xf0_0f00)),
                _later_fields: (),
            };
            let mut places: Vec<_> = found.frames.iter().cloned().map(place).collect();
            // Past a procedure's end the library falls back on its public symbol, and its last line.
            let procedure = context.find_function(found.start_rva).ok().flatten();
            if procedure
                .and_then(|procedure| procedure.end_rva)
                .is_some_and(|end| offset >= end.into())
            {
                places.iter_mut().for_each(|place| (place.file, place.line) = (None, None));
            }
            places
        })
    }
}
