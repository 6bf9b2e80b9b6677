//! This process, as the walker sees it.

use std::cell::{Cell, RefCell};
use std::hash::{Hash, Hasher};
use std::ops::Range;

use barewalk_report::{Module, minidump::Footprint};
use barewalk_unwind::{Memory, Os, Rule, RuleKey, Target};

use super::{Guard, modules};
use crate::sys::{self, Arena, List};

const MAX_MODULES: usize = 4096;
const MAX_FOOTPRINT_RANGES: usize = 32768;
/// Enough for the functions of a recursion, and for those that many threads share.
const KEPT_RULES: usize = 256;

type KeptRule = Option<(u64, RuleKey, Rule)>;

/// A hash that is cheap enough for every frame of an overflowed stack.
struct Mix(u64);

impl Hasher for Mix {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = (self.0 ^ word).wrapping_mul(crate::sys::MIXER);
    }

    fn finish(&self) -> u64 {
        self.0 >> 32
    }
}

pub(crate) struct View<'a> {
    process: &'a sys::Process<'a>,
    /// Sorted by base.
    modules: List<'a, Module<'a>>,
    rules: &'a [Cell<KeptRule>],
    footprint: Option<RefCell<Footprint<'a>>>,
}

impl<'a> View<'a> {
    pub(crate) fn new(arena: &'a Arena, process: &'a sys::Process<'a>, noting_reads: bool) -> Self {
        let footprint = || {
            Footprint::new(arena.filled(arena.share_of(MAX_FOOTPRINT_RANGES, 2048), || 0..0)).into()
        };
        Self {
            process,
            modules: arena.list(arena.share_of(MAX_MODULES, 512)),
            rules: arena.filled(KEPT_RULES, || Cell::new(None)),
            footprint: noting_reads.then(footprint),
        }
    }

    /// Returns whether the list is whole.
    pub(crate) fn list_modules(&mut self, arena: &'a Arena, guard: Guard) -> bool {
        let (process, mut fits) = (self.process, true);
        let finished = guard(&mut || {
            process.each_module(&mut |base, path| {
                if let Some(module) = modules::describe(arena, self, base, path) {
                    fits &= self.modules.push(module);
                    sys::keep_progress();
                }
            });
        });
        self.modules.sort_unstable_by_key(|module| module.base);
        finished && fits
    }

    pub(crate) fn modules(&self) -> &[Module<'a>] {
        &self.modules
    }

    /// What has been read, if reads were noted. Later ones are not.
    pub(crate) fn take_footprint(&mut self) -> Option<Footprint<'a>> {
        self.footprint.take().map(RefCell::into_inner)
    }

    fn rule_slot(&self, base: u64, key: RuleKey) -> Option<&Cell<KeptRule>> {
        let mut hash = Mix(base);
        key.hash(&mut hash);
        self.rules.get(hash.finish() as usize % KEPT_RULES)
    }
}

impl Memory for View<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let count = self.process.read(address, into);
        if let Some(Ok(mut footprint)) = self.footprint.as_ref().map(RefCell::try_borrow_mut) {
            footprint.add(address..address + count as u64);
        }
        count
    }
}

impl Target for View<'_> {
    fn os(&self) -> Os {
        sys::OS
    }

    fn module(&self, address: u64) -> Option<Range<u64>> {
        let after = self.modules.partition_point(|module| module.base <= address);
        let module = self.modules.get(after.checked_sub(1)?)?;
        module.contains(address).then(|| module.base..module.base.saturating_add(module.size))
    }

    fn is_executable(&self, address: u64) -> Option<bool> {
        self.process.is_executable(address)
    }

    fn unindexed_eh_frame(&self, module_base: u64) -> Option<Range<u64>> {
        sys::unindexed_eh_frame(module_base)
    }

    fn kept_rule(&self, module_base: u64, key: RuleKey) -> Option<Rule> {
        let (kept_base, kept_key, rule) = self.rule_slot(module_base, key)?.get()?;
        ((kept_base, kept_key) == (module_base, key)).then_some(rule)
    }

    fn keep_rule(&self, module_base: u64, key: RuleKey, rule: &Rule) {
        if let Some(slot) = self.rule_slot(module_base, key) {
            slot.set(Some((module_base, key, *rule)));
        }
    }
}
