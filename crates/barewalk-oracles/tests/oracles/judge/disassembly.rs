//! Works out from LLVM's spelling of an Arm instruction what it writes and where it goes.

use std::ops::Range;

use barewalk_unwind::{
    Arch, Memory, Os, Scratch, Target,
    flow::{Code, Outline},
};

const BASE: u64 = 0x1000_0000;
const CONDITIONS: [&str; 14] =
    ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];
/// Mnemonics that end as if they had a condition.
const PLAIN: [&str; 16] = [
    "teq", "svc", "mls", "vmls", "vnmls", "lsls", "muls", "movs", "adcs", "vceq", "vcge", "vcgt",
    "vcle", "vclt", "vcls", "vseleq",
];
const BRANCHES: [&str; 13] =
    ["b", "bl", "bx", "blx", "br", "blr", "ret", "cbz", "cbnz", "tbz", "tbnz", "tbb", "tbh"];
const TRAPS: [&str; 5] = ["udf", "trap", "brk", "bkpt", "hlt"];
/// The beginnings of mnemonics whose first operand is only read.
const READERS: [&str; 20] = [
    "st", "vst", "cmp", "cmn", "tst", "teq", "ccm", "push", "ldm", "vldm", "pl", "prf", "msr",
    "vmsr", "mcr", "ldc", "fldm", "fstm", "pac", "xpac",
];
const PAIR_WRITERS: [&str; 12] = [
    "ldrd", "ldrexd", "ldp", "ldnp", "ldxp", "ldaxp", "umull", "smull", "umlal", "smlal", "umaal",
    "vmov",
];
/// In this oracle's sets of registers, 32-bit Arm's pc.
const PC: u32 = 1 << 15;

struct Line<'a> {
    offset: u64,
    length: u8,
    is_thumb: bool,
    mnemonic: &'a str,
    operands: &'a str,
}

/// With zeros all around it.
struct Section(Vec<u8>);

impl Memory for Section {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let byte = |at: u64| self.0.get(at.wrapping_sub(BASE) as usize).copied().unwrap_or(0);
        into.iter_mut().zip(address..).map(|(place, at)| *place = byte(at)).count()
    }
}

impl Target for Section {
    fn os(&self) -> Os {
        Os::Linux
    }

    fn module(&self, _: u64) -> Option<Range<u64>> {
        None
    }

    fn is_executable(&self, _: u64) -> Option<bool> {
        Some(true)
    }
}

pub(crate) struct Judge {
    arch: Arch,
    scratch: Box<Scratch>,
    /// Without Thumb, and in it.
    pub(crate) right: [usize; 2],
    pub(crate) wrong: Vec<String>,
}

impl Judge {
    pub(crate) fn new(arch: Arch) -> Self {
        Self { arch, scratch: Box::new(Scratch::new()), right: [0; 2], wrong: Vec::new() }
    }

    pub(crate) fn judge(&mut self, listing: &str) {
        for text in listing.split("Disassembly of section") {
            let mut section = Section(Vec::new());
            let lines = Vec::from_iter(text.lines().filter_map(|line| parse(line, &mut section)));
            let code =
                Code::new(&section, (self.arch, self.arch.decoder()), &mut self.scratch, &mut []);
            for line in lines {
                let found = code.outline(BASE + line.offset + u64::from(line.is_thumb));
                let wanted = line.outline(self.arch);
                // A load of the pc from a constant is also a direct jump.
                let found = found.map(|it| Outline {
                    target: wanted
                        .target
                        .and(it.target)
                        .map(|to| self.arch.unmarked(to) as u32 as u64),
                    ..it
                });
                if found == Some(wanted) {
                    self.right[usize::from(line.is_thumb)] += 1;
                } else {
                    let Line { mnemonic, operands, .. } = line;
                    self.wrong.push(format!("{mnemonic} {operands}: {found:x?}, not {wanted:x?}"));
                }
            }
        }
    }
}

/// Puts the line's bytes into `section`. Data gives no line.
fn parse<'a>(line: &'a str, section: &mut Section) -> Option<Line<'a>> {
    let (offset, rest) = line.split_once(':')?;
    let offset = u64::from_str_radix(offset.trim(), 16).ok()?;
    let mut columns = rest.trim_start().split('\t');
    let units = Vec::from_iter(columns.next()?.split_whitespace());
    section.0.resize(offset as usize, 0);
    for unit in &units {
        section.0.extend(&u32::from_str_radix(unit, 16).ok()?.to_le_bytes()[..unit.len() / 2]);
    }
    let mnemonic = columns.next().filter(|it| !it.starts_with(['.', '<']) && offset % 2 == 0)?;
    let operands = columns.next().unwrap_or_default().split(['@', '<', '/']).next()?.trim();
    let length = (section.0.len() as u64 - offset) as u8;
    Some(Line { offset, length, is_thumb: units[0].len() == 4, mnemonic, operands })
}

fn register(arch: Arch, name: &str) -> u32 {
    let name =
        name.trim_matches([' ', '!', '[', ']', '{', '}']).split(':').next().unwrap_or_default();
    let prefixes: &[char] = if arch == Arch::Arm { &['r'] } else { &['x', 'w'] };
    match name {
        "sp" => 1 << arch.sp().0,
        "lr" => 1 << 14,
        "pc" => PC,
        _ => {
            name.strip_prefix(prefixes).and_then(|it| it.parse().ok()).map_or(0, |it: u32| 1 << it)
        }
    }
}

impl Line<'_> {
    /// The mnemonic without its suffixes, and whether it had a condition.
    fn stem(&self, arch: Arch) -> (&str, bool) {
        let (stem, suffix) = self.mnemonic.split_once('.').unwrap_or((self.mnemonic, ""));
        let bare = CONDITIONS.iter().find_map(|it| stem.strip_suffix(it));
        match bare
            .filter(|_| arch == Arch::Arm && !PLAIN.contains(&stem) && !stem.starts_with("vsel"))
        {
            Some(bare) => (bare, true),
            None => (stem, stem == "b" && CONDITIONS.contains(&suffix)),
        }
    }

    fn outline(&self, arch: Arch) -> Outline {
        let (stem, is_conditional) = self.stem(arch);
        let is_branch = BRANCHES.contains(&stem);
        let written = match stem {
            "bl" | "blx" | "blr" => 1 << arch.link().unwrap().0,
            "svc" => 1,
            _ if is_branch
                || ["r0, r0", "r8, r8"].contains(&self.operands)
                    && stem == "mov"
                    && !is_conditional =>
            {
                0
            }
            _ => self.written(arch, stem),
        };
        let pc = if arch == Arch::Arm { PC } else { 0 };
        let last = self.operands.rsplit(' ').next().and_then(|it| it.strip_prefix("0x"));
        let target = last.filter(|_| is_branch).map(|it| u64::from_str_radix(it, 16).unwrap());
        Outline {
            length: self.length,
            written: written & !pc,
            runs_on: !is_branch && written & pc == 0 && !TRAPS.contains(&stem),
            is_conditional: is_conditional || (is_branch && stem.ends_with('z')),
            target: target.map(|to| to.wrapping_add(BASE) as u32 as u64),
        }
    }

    fn written(&self, arch: Arch, stem: &str) -> u32 {
        let is = |starts: &[&str]| starts.iter().any(|it| stem.starts_with(it));
        let all = |text: &str| text.split(',').fold(0, |set, name| set | register(arch, name));
        let (direct, memory) = self.operands.split_once('[').unwrap_or((self.operands, ""));
        let nth = |index| direct.split(',').nth(index).map_or(0, |name| register(arch, name));
        let has_status = is(&["strex", "stlex", "stxr", "stlxr", "stxp", "stlxp"]);
        let mut written = match stem {
            _ if is(&["pop", "ldm"]) => all(direct.split_once('{').unwrap().1),
            _ if is(&["swp", "ldadd", "ldclr", "ldeor", "ldset"]) && arch != Arch::Arm => nth(1),
            _ if is(&["casp"]) => nth(0) | nth(1),
            "mrc" => nth(2),
            "mrrc" => nth(2) | nth(3),
            _ if is(&READERS) && !has_status => 0,
            _ if is(&PAIR_WRITERS) && nth(0) != 0 && (arch == Arch::Arm || is(&["ld"])) => {
                nth(0) | nth(1)
            }
            _ => nth(0),
        };
        if is(&["push", "pop", "vpush", "vpop"]) {
            written |= 1 << arch.sp().0;
        }
        // An index of a vector's lane is in brackets too.
        let address = memory.rsplit('[').next().unwrap_or_default();
        if direct.contains("!,") {
            written |= nth(0);
        } else if address.ends_with('!') || address.contains("],") {
            written |= register(arch, address.split([',', ']']).next().unwrap_or_default());
        }
        written
    }
}
