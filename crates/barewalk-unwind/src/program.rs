//! The target as the methods see it: words, modules and what may be executed.

use core::{
    cell::{Cell, RefCell},
    fmt,
};

use crate::{
    Arch, Image, Memory, Os, Register, Target, Witness,
    cpu::{Convention, Cpu, Decoder, RegisterSet, Tail},
    evidence::Explain,
    image::Table,
    instruction::{Effects, Instruction, MAX_INSTRUCTION_BYTES, MAX_LEAD_BYTES},
    term::Term,
};

/// A stack seldom passes through more modules than this between two visits to one.
const REMEMBERED_MODULES: usize = 4;

/// The bytes that a scalable vector may have. No register that a walk is given says which.
pub(crate) const VECTOR_LENGTHS: [u16; 5] = [16, 32, 64, 128, 256];

pub(crate) struct Program<'a> {
    pub(crate) target: &'a dyn Target,
    pub(crate) arch: Arch,
    pub(crate) os: Os,
    pub(crate) cpu: &'static Cpu,
    pub(crate) decoder: &'static Decoder,
    pub(crate) convention: &'static Convention,
    /// With the function that prints a record, which a program that explains nothing then leaves out.
    pub(crate) witness: Option<(&'a dyn Witness, Explain)>,
    /// Whether stray stack words must not be followed out of the modules, since the program runs on
    /// and may unmap what they point to.
    pub(crate) is_running: bool,
    /// The depth of the frame being sought.
    pub(crate) depth: usize,
    /// The length of a scalable vector that is being tried, and whether any code has asked for it.
    pub(crate) vector: Cell<(u16, bool)>,
    modules: RefCell<[Option<Module>; REMEMBERED_MODULES]>,
    next_module: Cell<usize>,
    /// The start and end of the executable segment that was last looked up.
    last_code: Cell<(u64, u64)>,
}

/// A module whose headers could be read.
#[derive(Clone, Debug)]
pub(crate) struct Module {
    pub(crate) base: u64,
    pub(crate) image: Image,
    pub(crate) table: Option<Table>,
    /// Only `ntdll.dll` has them.
    pub(crate) dispatchers: Option<crate::signal::windows::Dispatchers>,
}

impl<'a> Program<'a> {
    pub(crate) fn new(target: &'a dyn Target, arch: Arch, decoder: &'static Decoder) -> Self {
        let (modules, next_module, last_code) = Default::default();
        let (os, cpu) = (target.os(), arch.cpu());
        Self {
            target,
            arch,
            os,
            cpu,
            decoder,
            convention: cpu.convention(os),
            witness: None,
            is_running: false,
            depth: 0,
            vector: Cell::new((VECTOR_LENGTHS[0], false)),
            modules,
            next_module,
            last_code,
        }
    }

    pub(crate) fn memory(&self) -> &'a dyn Memory {
        self.target
    }

    #[inline(never)]
    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        self.memory().word(self.cpu.word_bytes, address)
    }

    pub(crate) fn word_bytes(&self) -> i64 {
        self.cpu.word_bytes as i64
    }

    /// The address `count` words above `address`.
    pub(crate) fn words_from(&self, address: u64, count: i64) -> u64 {
        self.cpu.wrap(address.wrapping_add_signed(count * self.word_bytes()))
    }

    pub(crate) fn sp(&self) -> Term {
        Term::of(self.cpu.sp)
    }

    /// Where the return address is as a function begins.
    pub(crate) fn first_return_address(&self) -> Term {
        self.cpu.link.map_or(self.sp().load(), Term::of)
    }

    pub(crate) fn vector_bytes(&self) -> i64 {
        let (bytes, _) = self.vector.get();
        self.vector.set((bytes, true));
        bytes.into()
    }

    /// How far a call lowers the stack pointer.
    pub(crate) fn call_bytes(&self) -> i64 {
        if self.cpu.link.is_some() { 0 } else { self.word_bytes() }
    }

    /// Whether `address` is known to lie below the frame's stack pointer.
    pub(crate) fn is_below_sp(&self, address: Term) -> bool {
        address.minus(self.sp()).is_some_and(|bytes| bytes < 0)
    }

    pub(crate) fn callee_saved(&self) -> impl Iterator<Item = Register> + use<> {
        self.convention.callee_saved.iter().map(|&number| Register(number))
    }

    /// Those that a callee need not hand back.
    pub(crate) fn volatile_registers(&self) -> RegisterSet {
        let all = RegisterSet::MAX >> (RegisterSet::BITS as usize - self.cpu.register_names.len());
        self.callee_saved().chain([self.cpu.sp]).fold(all, |set, kept| set & !(1 << kept.0))
    }

    /// Those of them that a caller can only read after a call if it knows that the callee leaves them alone.
    pub(crate) fn scratch_registers(&self) -> RegisterSet {
        let written = self.convention.results.iter().copied().chain(self.cpu.link.map(|it| it.0));
        written.fold(self.volatile_registers(), |set, number| set & !(1 << number))
    }

    pub(crate) fn module(&self, address: u64) -> Option<Module> {
        let base = self.target.module(address)?.start;
        let mut modules = self.modules.try_borrow_mut().ok()?;
        if let Some(module) = modules.iter().flatten().find(|module| module.base == base) {
            return Some(module.clone());
        }
        let memory = self.memory();
        let image = Image::at(memory, base).filter(|image| image.arch() == self.arch)?;
        let dispatchers = crate::signal::windows::Dispatchers::of(memory, &image, base);
        let module = Module { base, image, table: image.table(memory), dispatchers };
        let index = self.next_module.get();
        self.next_module.set((index + 1) % REMEMBERED_MODULES);
        modules[index] = Some(module.clone());
        Some(module)
    }

    /// `None` where neither the target nor a module's headers tell.
    // Out of line for size.
    #[inline(never)]
    pub(crate) fn is_executable(&self, address: u64) -> Option<bool> {
        self.target.is_executable(address).or_else(|| {
            let (start, end) = self.last_code.get();
            if (start..end).contains(&address) {
                return Some(true);
            }
            let segment = self.module(address)?.image.segment(self.memory(), address);
            let code = segment.filter(|segment| segment.executable).map(|code| code.addresses);
            Some(code.map(|code| self.last_code.set((code.start, code.end))).is_some())
        })
    }

    /// Whether `address` is executable, or lies in a module of which nothing more is known.
    #[inline(never)]
    pub(crate) fn may_be_code(&self, address: u64) -> bool {
        self.is_executable(address).unwrap_or_else(|| self.target.module(address).is_some())
    }

    /// Whether padding, a constant or an instruction that does not run on, may end at `address`.
    pub(crate) fn may_begin_code(&self, address: u64) -> bool {
        let tail =
            self.memory().array(self.cpu.unmarked(address).wrapping_sub(size_of::<Tail>() as u64));
        tail.is_some_and(|tail| (self.decoder.may_end_code)(&tail, address))
            || self.is_literal(address.wrapping_sub(self.cpu.alignment.instruction_bytes))
    }

    pub(crate) fn is_literal(&self, address: u64) -> bool {
        (self.decoder.is_literal)(self, address)
    }

    /// Whether the code at `address` was made at run time.
    pub(crate) fn is_generated(&self, address: u64) -> bool {
        self.target.module(address).is_none()
    }

    /// For the few checks that look at an instruction outside a search.
    #[inline(never)]
    pub(crate) fn decode(&self, address: u64, effects: &mut Effects) -> Option<Instruction> {
        let mut bytes = [0; MAX_LEAD_BYTES + MAX_INSTRUCTION_BYTES];
        let wanted = bytes.get_mut(..self.decoder.lead_bytes + MAX_INSTRUCTION_BYTES)?;
        let length = self.read_code(address, wanted);
        effects.clear();
        (self.decoder.lower)(self, address, bytes.get(..length)?, effects)
    }

    /// Reads from the decoder's lead on. A lead that cannot be read is zeros.
    pub(crate) fn read_code(&self, address: u64, into: &mut [u8]) -> usize {
        let (address, lead_bytes) = (self.cpu.unmarked(address), self.decoder.lead_bytes);
        let length = self.memory().read(address.wrapping_sub(lead_bytes as u64), into);
        match into.split_at_mut_checked(lead_bytes) {
            Some((lead, own)) if length < lead_bytes => {
                lead.fill(0);
                lead_bytes + self.memory().read(address, own).min(own.len())
            }
            _ => length.min(into.len()),
        }
    }

    #[inline(never)]
    pub(crate) fn is_readable(&self, address: u64) -> bool {
        self.memory().array::<1>(address).is_some()
    }

    /// Removes a return address's pointer authentication code.
    pub(crate) fn strip_signature(&self, address: u64) -> u64 {
        let widths = self.cpu.signed_address_bits.iter();
        let mut stripped = widths.map(|bits| address & ((1 << bits) - 1));
        stripped.find(|&address| self.may_be_code(address)).unwrap_or(address)
    }

    pub(crate) fn is_explaining(&self) -> bool {
        self.witness.is_some()
    }

    pub(crate) fn note(&self, line: fmt::Arguments<'_>) {
        if let Some((witness, _)) = self.witness {
            witness.note(self.depth, line);
        }
    }
}
