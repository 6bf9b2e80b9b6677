//! A program with one module and one stack.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    ops::Range,
};

use barewalk_unwind::{
    Arch, End, Frame, Memory, Method, Os, Register, Registers, Rule, RuleKey, Scratch, Target, Walk,
};

pub(crate) const MODULE: u64 = 0x40_0000;
pub(crate) const CODE: u64 = MODULE + 0x1000;
/// Code that does not fit at `CODE` makes the module grow from here.
pub(crate) const MORE_CODE: u64 = MODULE + MODULE_BYTES as u64;
/// Executable memory that belongs to no module.
pub(crate) const GENERATED: u64 = 0x5000_0000;
pub(crate) const STACK: u64 = 0x7000_0000;
const MODULE_BYTES: usize = 0x3000;

pub(crate) struct MadeUp {
    pub(crate) os: Os,
    pub(crate) registers: Registers,
    pub(crate) module: Vec<u8>,
    pub(crate) generated: Vec<u8>,
    pub(crate) stack: Vec<u8>,
    /// False for a dump whose binaries are missing.
    pub(crate) has_code: bool,
    pub(crate) reads: Cell<usize>,
    /// Rules that outlast a walk, if any are to.
    pub(crate) kept: Option<RefCell<HashMap<RuleKey, Rule>>>,
}

impl MadeUp {
    /// Stopped at `pc`, with `words` on the stack from its pointer up.
    pub(crate) fn new(arch: Arch, pc: u64, words: &[u64]) -> Self {
        let mut registers = Registers::new(arch, pc);
        registers.set(arch.sp(), STACK);
        let stack = words
            .iter()
            .flat_map(|word| word.to_le_bytes().into_iter().take(arch.word_bytes() as usize));
        let mut module = vec![0; MODULE_BYTES];
        module[0x1000..0x2000].fill(0xcc);
        Self {
            os: Os::Linux,
            registers,
            module,
            generated: Vec::new(),
            stack: stack.collect(),
            has_code: true,
            reads: Cell::new(0),
            kept: None,
        }
    }

    pub(crate) fn on(self, os: Os) -> Self {
        Self { os, ..self }
    }

    pub(crate) fn with(mut self, address: u64, bytes: &[u8]) -> Self {
        self.module[(address - MODULE) as usize..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    pub(crate) fn with_register(mut self, register: Register, value: u64) -> Self {
        self.registers.set(register, value);
        self
    }

    pub(crate) fn with_fp(self, value: u64) -> Self {
        let fp = self.registers.arch().fp();
        self.with_register(fp, value)
    }

    pub(crate) fn walk_in(&self, scratch: &mut Scratch) -> (Vec<Frame>, End) {
        let mut walk = Walk::new(self, scratch, self.registers);
        (walk.by_ref().collect(), walk.end())
    }

    pub(crate) fn walk(&self) -> (Vec<Frame>, End) {
        self.walk_in(&mut Box::new(Scratch::new()))
    }

    /// The address, method and guess mark of each frame but the first.
    pub(crate) fn callers(&self) -> Vec<(u64, Method, bool)> {
        self.walk().0[1..].iter().map(|frame| (frame.pc, frame.method, frame.guess)).collect()
    }
}

impl Memory for MadeUp {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        self.reads.set(self.reads.get() + 1);
        let (start, bytes) = match address {
            STACK.. => (STACK, &self.stack),
            GENERATED.. => (GENERATED, &self.generated),
            MODULE.. if self.has_code => (MODULE, &self.module),
            _ => return 0,
        };
        let rest = usize::try_from(address - start)
            .ok()
            .and_then(|offset| bytes.get(offset..))
            .unwrap_or_default();
        let length = rest.len().min(into.len());
        into[..length].copy_from_slice(&rest[..length]);
        length
    }
}

impl Target for MadeUp {
    fn kept_rule(&self, _module_base: u64, key: RuleKey) -> Option<Rule> {
        self.kept.as_ref()?.borrow().get(&key).copied()
    }

    fn keep_rule(&self, _module_base: u64, key: RuleKey, rule: &Rule) {
        if let Some(kept) = &self.kept {
            kept.borrow_mut().insert(key, *rule);
        }
    }

    fn os(&self) -> Os {
        self.os
    }

    fn module(&self, address: u64) -> Option<Range<u64>> {
        Some(MODULE..MODULE + self.module.len() as u64).filter(|module| module.contains(&address))
    }

    fn is_executable(&self, address: u64) -> Option<bool> {
        let executable = [
            CODE..CODE + 0x1000,
            MORE_CODE..MODULE + self.module.len() as u64,
            GENERATED..GENERATED + self.generated.len() as u64,
        ];
        Some(executable.iter().any(|code| code.contains(&address)))
    }
}
