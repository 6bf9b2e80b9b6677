//! A snapshot as the walker sees it: the target's own bytes, and behind them its modules' files.

mod binding;
mod loaded;
mod own;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::{
    cell::{Cell, OnceCell, RefCell},
    ops::Range,
    sync::Arc,
};

use barewalk_unwind::{Memory, Os, Rule, RuleKey, StatedRule, Target};
use elsa::FrozenVec;
use rustc_hash::FxHashMap;

pub(crate) use own::{LivePages, OwnMemory, PAGE_BYTES};
use own::{Span, read_across};

use crate::{
    binary::Binary,
    rules::Rules,
    search::{Binaries, Search, Wanted},
    snapshot::{LoadedModule, Mapping, SavedMemory, Snapshot},
    stack_records::StackRecords,
};

/// The walker reads a few bytes at a time, from a few pages of stack, code and tables.
const RECENT_SPANS: usize = 128;

/// Owns what a [`View`] works out, so that the view can hand out plain references.
pub(crate) struct Storage {
    bytes: FrozenVec<Vec<u8>>,
    live_pages: LivePages,
    /// One for each of the snapshot's modules, in its order.
    modules: Vec<ModuleState>,
}

#[derive(Default)]
struct ModuleState {
    search: OnceCell<Search>,
    stack_records: OnceCell<Option<Arc<StackRecords>>>,
    /// Whether the walker asked for bytes that only the module's file has.
    needed_file: Cell<bool>,
    shares_rules: OnceCell<bool>,
    own_rules: Rules,
    /// The ELF libraries that it needs, by their places in the snapshot's list.
    needed: OnceCell<Vec<usize>>,
}

impl Storage {
    pub(crate) fn new(snapshot: &Snapshot<'_>) -> Self {
        let modules = snapshot.modules.iter().map(|_| ModuleState::default()).collect();
        Self { bytes: FrozenVec::new(), live_pages: LivePages::default(), modules }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Module<'a> {
    pub(crate) loaded: &'a LoadedModule,
    name: &'a str,
    state: &'a ModuleState,
}

impl<'a> Module<'a> {
    /// How the search for its file went, if there was any need of one.
    pub(crate) fn search(&self) -> Option<&'a Search> {
        self.state.search.get()
    }

    pub(crate) fn has_stack_records(&self) -> bool {
        self.state.stack_records.get().is_some_and(Option::is_some)
    }

    pub(crate) fn needed_its_file(&self) -> bool {
        self.state.needed_file.get()
    }
}

pub(crate) struct View<'a> {
    snapshot: &'a Snapshot<'a>,
    binaries: &'a Binaries,
    storage: &'a Storage,
    own: OwnMemory<'a>,
    /// In the snapshot's order, which begins with the program.
    listed: Vec<Module<'a>>,
    /// By base.
    modules: Vec<Module<'a>>,
    /// By start.
    mappings: Vec<&'a Mapping>,
    /// The last one that was asked about.
    recent_mapping: Cell<Option<&'a Mapping>>,
    recent: [Cell<Span<'a>>; RECENT_SPANS],
    /// By their first address.
    loaded_pages: RefCell<FxHashMap<u64, loaded::Page<'a>>>,
    /// By the address of the slot.
    bound_slots: RefCell<FxHashMap<u64, Option<&'a [u8]>>>,
}

impl<'a> View<'a> {
    pub(crate) fn new(
        snapshot: &'a Snapshot<'a>,
        binaries: &'a Binaries,
        storage: &'a Storage,
    ) -> Self {
        let module = |(loaded, state): (&'a LoadedModule, _)| Module {
            loaded,
            name: loaded.name(snapshot.os),
            state,
        };
        let listed: Vec<_> = snapshot.modules.iter().zip(&storage.modules).map(module).collect();
        let mut view = Self {
            snapshot,
            binaries,
            storage,
            own: OwnMemory::new(snapshot, &storage.live_pages),
            modules: listed.clone(),
            listed,
            recent_mapping: Cell::new(None),
            mappings: snapshot.mappings.iter().collect(),
            recent: std::array::from_fn(|_| Cell::default()),
            loaded_pages: RefCell::default(),
            bound_slots: RefCell::default(),
        };
        view.modules.sort_by_key(|module| module.loaded.base);
        view.mappings.sort_by_key(|mapping| mapping.addresses.start);
        view
    }

    /// Sees these in place of all that the snapshot has saved.
    pub(crate) fn turn_to(&mut self, saved: &'a [SavedMemory<'_>]) {
        self.own.turn_to(saved);
        self.recent.fill(Cell::default());
    }

    pub(crate) fn module_at(&self, address: u64) -> Option<Module<'a>> {
        let after = self.modules.partition_point(|module| module.loaded.base <= address);
        let module = *self.modules[..after].last()?;
        (address - module.loaded.base < module.loaded.size).then_some(module)
    }

    fn wanted(&self, module: Module<'a>) -> Wanted<'_, 'a> {
        Wanted {
            module: module.loaded,
            os: self.snapshot.os,
            arch: self.snapshot.arch,
            memory: &self.own,
        }
    }

    pub(crate) fn binary(&self, module: Module<'a>) -> Option<&'a Binary> {
        module
            .state
            .search
            .get_or_init(|| self.binaries.find(&self.wanted(module)))
            .binary
            .as_deref()
    }

    /// The records of the module at `address`, if a dump lacks its file, and the offset there.
    fn stack_records(&self, address: u64) -> Option<(&'a StackRecords, u64)> {
        let module = self
            .module_at(address)
            .filter(|&module| module.needed_its_file() && self.binary(module).is_none())?;
        let records = module
            .state
            .stack_records
            .get_or_init(|| self.binaries.stack_records(&self.wanted(module)));
        Some((records.as_deref()?, address - module.loaded.base))
    }

    fn mapping_at(&self, address: u64) -> Option<&'a Mapping> {
        let holds = |mapping: &&Mapping| mapping.addresses.contains(&address);
        self.recent_mapping.get().filter(holds).or_else(|| {
            let after = self.mappings.partition_point(|mapping| mapping.addresses.start <= address);
            self.recent_mapping.set(self.mappings[..after].last().copied().filter(holds));
            self.recent_mapping.get()
        })
    }

    /// Whether the program could have read `address`. A dump may lack the bytes all the same.
    pub(crate) fn was_readable(&self, address: u64) -> Option<bool> {
        let is_listed = self.snapshot.live.is_some() || self.mappings.len() > self.modules.len();
        match self.mapping_at(address) {
            Some(mapping) => Some(mapping.readable),
            None if self.read(address, &mut [0]) == 1 => Some(true),
            None => (is_listed && self.module_at(address).is_none()).then_some(false),
        }
    }

    fn rules(&self, module_base: u64) -> Option<&'a Rules> {
        let module = self.module_at(module_base)?;
        let shares = *module.state.shares_rules.get_or_init(|| self.code_is_as_in_file(module));
        Some(if shares { &self.binary(module)?.rules } else { &module.state.own_rules })
    }

    #[inline]
    fn recent(&self, address: u64) -> &Cell<Span<'a>> {
        &self.recent[(address / PAGE_BYTES) as usize % RECENT_SPANS]
    }

    fn span_at(&self, address: u64) -> Option<Span<'a>> {
        let span = match self.own.span_at(address) {
            Ok(span) => span,
            Err(gap) => self.loaded_span_at(address)?.clipped(&gap),
        };
        self.recent(address).set(span);
        Some(span)
    }
}

impl Memory for View<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        match self.recent(address).get().from(address).get(..into.len()) {
            Some(bytes) => {
                // Most reads are of one word, which is not worth a call of `memcpy`.
                match (into.as_mut_array::<8>(), bytes.as_array()) {
                    (Some(word), Some(found)) => *word = *found,
                    _ => into.copy_from_slice(bytes),
                }
                into.len()
            }
            None => read_across(address, into, |at| self.span_at(at)),
        }
    }
}

impl Target for View<'_> {
    fn os(&self) -> Os {
        self.snapshot.os
    }

    fn module(&self, address: u64) -> Option<Range<u64>> {
        self.module_at(address).map(|module| module.loaded.addresses())
    }

    fn is_executable(&self, address: u64) -> Option<bool> {
        match self.mapping_at(address) {
            Some(mapping) => Some(mapping.executable),
            // gdb's cores do not list the parts of a module that they leave out.
            _ if self.mappings.is_empty() || self.module_at(address).is_some() => None,
            _ => Some(false),
        }
    }

    fn unindexed_eh_frame(&self, module_base: u64) -> Option<Range<u64>> {
        let offsets = self.binary(self.module_at(module_base)?)?.eh_frame()?;
        Some(module_base.checked_add(offsets.start)?..module_base.checked_add(offsets.end)?)
    }

    fn debug_frame(&self, module_base: u64) -> Option<&[u8]> {
        self.binary(self.module_at(module_base)?)?.debug_frame()
    }

    fn stated_rule(&self, address: u64, callee: Option<u64>) -> Option<StatedRule> {
        let (records, offset) = self.stack_records(address)?;
        let callee = callee.and_then(|callee| self.stack_records(callee));
        let popped_bytes = callee.and_then(|(records, offset)| records.argument_bytes(offset));
        records.rule((self.snapshot.os, self.snapshot.arch), offset, popped_bytes)
    }

    fn kept_rule(&self, module_base: u64, key: RuleKey) -> Option<Rule> {
        self.rules(module_base)?.get(key)
    }

    fn keep_rule(&self, module_base: u64, key: RuleKey, rule: &Rule) {
        if let Some(rules) = self.rules(module_base) {
            rules.keep(key, rule);
        }
    }
}
