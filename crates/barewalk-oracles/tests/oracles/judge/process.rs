//! A stopped tracee's memory, as it is or with every module's unwind table hidden.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    fs::{self, File},
    ops::Range,
    os::unix::fs::FileExt,
};

use barewalk_unwind::{Arch, Image, Memory, Os, Rule, RuleKey, Target};

use super::tracee::Tracee;

const PAGE_BYTES: u64 = 4096;

pub(crate) struct Process {
    os: Os,
    arch: Arch,
    folder: String,
    memory: File,
    pages: RefCell<HashMap<u64, Option<Vec<u8>>>>,
    rules: RefCell<HashMap<(u64, RuleKey), Rule>>,
    pub(crate) regions: Vec<Region>,
    pub(crate) modules: Vec<Module>,
    pub(crate) hides_tables: Cell<bool>,
}

pub(crate) struct Region {
    pub(crate) addresses: Range<u64>,
    pub(crate) is_executable: bool,
    is_writable: bool,
}

pub(crate) struct Module {
    pub(crate) addresses: Range<u64>,
    pub(crate) path: String,
    /// An ELF file in a Windows process: a part of Wine, and not of the program.
    pub(crate) is_foreign: bool,
    /// The header fields that lead to the table.
    table_fields: Vec<u64>,
}

impl Process {
    pub(crate) fn of(tracee: &Tracee) -> Self {
        let folder = format!("/proc/{}", tracee.pid());
        let mut process = Self {
            os: if tracee.is_windows { Os::Windows } else { Os::Linux },
            arch: tracee.registers().arch(),
            memory: File::open(format!("{folder}/mem")).unwrap(),
            folder,
            pages: RefCell::default(),
            rules: RefCell::default(),
            regions: Vec::new(),
            modules: Vec::new(),
            hides_tables: Cell::new(true),
        };
        process.read_maps();
        process
    }

    pub(crate) fn read_maps(&mut self) {
        self.pages.get_mut().clear();
        self.regions.clear();
        self.modules.clear();
        for line in fs::read_to_string(format!("{}/maps", self.folder)).unwrap().lines() {
            let fields: Vec<&str> = line.split_whitespace().collect();
            let hex = |text: &str| u64::from_str_radix(text, 16).unwrap();
            let (start, end) = fields[0].split_once('-').unwrap();
            let addresses = hex(start)..hex(end);
            if fields.len() > 5 && hex(fields[2]) == 0 && self.module_at(addresses.start).is_none()
            {
                self.modules.extend(self.module_from(addresses.start, fields[5]));
            }
            let (is_executable, is_writable) = (fields[1].contains('x'), fields[1].contains('w'));
            self.regions.push(Region { addresses, is_executable, is_writable });
        }
    }

    fn module_from(&self, base: u64, path: &str) -> Option<Module> {
        const PT_GNU_EH_FRAME: &[u8] = b"\x50\xe5\x74\x64";
        const PE64_EXCEPTION_DIRECTORY: u64 = 24 + 112 + 3 * 8;
        let image = Image::at(self, base).filter(|image| image.arch() == self.arch)?;
        let mut headers = [0; PAGE_BYTES as usize];
        self.read(base, &mut headers);
        let is_pe = headers.starts_with(b"MZ");
        // MinGW names its 32-bit table by the first string of the string table.
        let marker = if is_pe { b"/4\0\0" } else { PT_GNU_EH_FRAME };
        let marked = (base..).zip(headers.windows(4)).filter(|(_, bytes)| *bytes == marker);
        let mut table_fields: Vec<u64> = marked.map(|(address, _)| address).take(1).collect();
        if is_pe && self.arch == Arch::X86_64 {
            let signature = u64::from(u16::from_le_bytes([headers[0x3c], headers[0x3d]]));
            table_fields.push(base + signature + PE64_EXCEPTION_DIRECTORY + 4);
        }
        let is_foreign = is_pe != (self.os == Os::Windows);
        Some(Module {
            addresses: base..base + image.size(),
            path: path.to_owned(),
            is_foreign,
            table_fields,
        })
    }

    /// Call after the program has run.
    pub(crate) fn forget_writable_pages(&mut self) {
        let regions = &self.regions;
        self.pages
            .get_mut()
            .retain(|&page, _| region_at(regions, page).is_some_and(|region| !region.is_writable));
    }

    pub(crate) fn module_at(&self, address: u64) -> Option<&Module> {
        self.modules.iter().find(|module| module.addresses.contains(&address))
    }

    pub(crate) fn describe(&self, address: u64) -> String {
        match self.module_at(address) {
            Some(module) => format!("{}+{:#x}", module.path, address - module.addresses.start),
            None => format!("{address:#x}"),
        }
    }

    /// Where functions begin, by the modules' `.eh_frame_hdr`.
    pub(crate) fn function_starts(&self) -> HashSet<u64> {
        let number = |at| (self as &dyn Memory).array(at).map_or(0, i32::from_le_bytes).into();
        let mut starts = HashSet::new();
        for module in &self.modules {
            let Some(field) = module.table_fields.first() else { continue };
            let linked = self.word(field + 2 * self.arch.word_bytes()).unwrap();
            let base = module.addresses.start;
            let table = if linked < base { base + linked } else { linked };
            let entries = (0..number(table + 8)).map(|index: i64| table + 12 + 8 * index as u64);
            starts.extend(entries.map(|entry| table.wrapping_add_signed(number(entry))));
        }
        starts
    }

    /// Reads past the cache.
    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.memory.read_exact_at(&mut bytes[..self.arch.word_bytes() as usize], address).ok()?;
        Some(u64::from_le_bytes(bytes))
    }

    pub(crate) fn decode(&self, address: u64) -> iced_x86::Instruction {
        let mut bytes = [0; 15];
        let length = self.read(address, &mut bytes);
        let bits = 8 * self.arch.word_bytes() as u32;
        iced_x86::Decoder::with_ip(bits, &bytes[..length], address, iced_x86::DecoderOptions::NONE)
            .decode()
    }
}

fn region_at(regions: &[Region], address: u64) -> Option<&Region> {
    let index = regions.partition_point(|region| region.addresses.end <= address);
    regions.get(index).filter(|region| region.addresses.contains(&address))
}

impl Memory for Process {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let mut pages = self.pages.borrow_mut();
        let mut done = 0;
        while let Some(at) = address.checked_add(done as u64).filter(|_| done < into.len()) {
            let start = at - at % PAGE_BYTES;
            let page = pages.entry(start).or_insert_with(|| {
                let mut page = vec![0; PAGE_BYTES as usize];
                self.memory.read_exact_at(&mut page, start).ok().map(|()| page)
            });
            let Some(page) = page else { break };
            let rest = &page[(at - start) as usize..];
            let length = rest.len().min(into.len() - done);
            into[done..done + length].copy_from_slice(&rest[..length]);
            done += length;
        }
        let has_headers =
            |module: &&Module| address.wrapping_sub(module.addresses.start) < PAGE_BYTES;
        if self.hides_tables.get()
            && let Some(module) = self.modules.iter().find(has_headers)
        {
            for hidden in module.table_fields.iter().flat_map(|&field| field..field + 4) {
                if let Some(byte) = into[..done].get_mut(hidden.wrapping_sub(address) as usize) {
                    *byte = 0;
                }
            }
        }
        done
    }
}

impl Target for Process {
    fn os(&self) -> Os {
        self.os
    }

    fn module(&self, address: u64) -> Option<Range<u64>> {
        self.module_at(address)
            .filter(|module| !module.is_foreign)
            .map(|module| module.addresses.clone())
    }

    // No traced program unloads a library.
    fn kept_rule(&self, module_base: u64, key: RuleKey) -> Option<Rule> {
        self.rules.borrow().get(&(module_base, key)).copied()
    }

    fn keep_rule(&self, module_base: u64, key: RuleKey, rule: &Rule) {
        self.rules.borrow_mut().insert((module_base, key), *rule);
    }

    fn is_executable(&self, address: u64) -> Option<bool> {
        Some(region_at(&self.regions, address).is_some_and(|region| region.is_executable))
    }
}
