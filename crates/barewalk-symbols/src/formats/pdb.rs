//! Microsoft's program databases.

use std::{
    cell::{Cell, RefCell},
    io::Cursor,
};

use barewalk_report::Place;
use memmap2::Mmap;
use pdb_addr2line::{
    Context, ContextPdbData, TypeFormatterFlags,
    pdb::{MachineType, PDB},
};

use super::{Address, Lines, Result, compilands::Compilands, omap::Omap};
use crate::demangle::undecorate;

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
    omap: Option<Omap>,
    compilands: RefCell<Compilands>,
    on_damage: Cell<Option<Box<dyn FnOnce() + Send>>>,
    /// The starts of the public symbols of 32-bit code, whose names are decorated.
    decorated: Vec<(u32, String)>,
}

impl Pdb {
    /// Takes two maps of the one file.
    pub(crate) fn load(
        [bytes, again]: [Mmap; 2],
        on_damage: Box<dyn FnOnce() + Send>,
    ) -> Result<Self> {
        let mut pdb = PDB::open(Cursor::new(bytes))?;
        let is_x86 = matches!(pdb.debug_information()?.machine_type(), Ok(MachineType::X86));
        let decorated = if is_x86 { publics(&mut pdb)? } else { Vec::new() };
        let omap = Omap::ignored_in(&mut pdb)?;
        // With arguments, C functions would not be called as in every other format.
        let flags = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
        let data = ContextPdbData::try_from_pdb(pdb)?;
        let loaded = Loaded::try_new(data, |data| data.make_context_with_formatter_flags(flags))?;
        let (compilands, on_damage) = (Compilands::of(again)?.into(), Some(on_damage).into());
        Ok(Self { loaded, omap, compilands, on_damage, decorated })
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
        let as_linked = |at| self.omap.as_ref().map_or(Some(at), |omap| omap.as_linked(at));
        let Some(offset) = u32::try_from(offset).ok().and_then(as_linked) else {
            return Vec::new();
        };
        if self.compilands.borrow_mut().is_damaged_at(offset) {
            self.on_damage.take().into_iter().for_each(|tell| tell());
            return Vec::new();
        }
        self.loaded.with_dependent(|_, context| {
            let Ok(Some(found)) = context.find_frames(offset) else { return Vec::new() };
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
            if procedure.and_then(|procedure| procedure.end_rva).is_some_and(|end| offset >= end) {
                places.iter_mut().for_each(|place| (place.file, place.line) = (None, None));
            }
            places
        })
    }
}
