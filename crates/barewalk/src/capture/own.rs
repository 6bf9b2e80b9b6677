//! This process as the walker sees it in a capture, while other threads map and unmap memory.
//!
//! Only what cannot go away is read directly: the stack being captured, modules that are never
//! unloaded, and the module that was interrupted. All else is copied by the system. That includes a
//! library that a frame returns to, since on a damaged stack a stale word passes for such a frame.
//! Only where the system makes no copies is the frame trusted to keep its library loaded.

use std::{cell::Cell, ops::Range};

use barewalk_unwind::{Memory, Os, Rule, RuleKey, Target};

use super::{general::Position, long_rules, stamp::Stamp};
use crate::sys::{self, Copier, PAGE_BYTES, Pages};

const REMEMBERED_MODULES: usize = 8;
const REMEMBERED_GAPS: usize = 16;

pub(super) struct OwnProcess {
    pages: Pages,
    copier: Copier,
    /// What is known of the stack that the last proved frame is on.
    stack: Cell<(usize, usize)>,
    modules: [Cell<Option<Remembered>>; REMEMBERED_MODULES],
    next_module: Cell<usize>,
    /// Pages that are in no module, as page 0 is. To learn that may take the loader's whole list.
    gaps: [Cell<usize>; REMEMBERED_GAPS],
    /// The rule that the walker has proved for the last frame.
    offered: Cell<Option<(long_rules::Place, Rule)>>,
}

#[derive(Clone, Copy)]
struct Remembered {
    module: sys::Module,
    has_frame: bool,
    /// Whether it is known to stay loaded until the capture ends.
    stays: bool,
    stamp: Option<Stamp>,
}

impl OwnProcess {
    pub(super) fn new() -> Self {
        let (stack, modules, next_module, gaps, offered) = Default::default();
        let (pages, copier) = (Pages::new(), Copier::new());
        Self { pages, copier, stack, modules, next_module, gaps, offered }
    }

    /// Notes a proved frame, and returns its module's stamp.
    /// Generated code and modules with no identity have none, since they can change unseen.
    pub(super) fn enter(&self, frame: &Position) -> Option<Stamp> {
        self.offered.set(None);
        if !self.is_on_stack(frame.sp()) {
            let stack = sys::stack_around(frame.sp());
            self.stack.set((stack.start, stack.end));
        }
        let place = self.remembered(frame.instruction())?;
        let mut known = place.get()?;
        let is_first = !known.has_frame;
        (known.has_frame, known.stays) = (true, known.stays || frame.is_interrupted);
        place.set(Some(known));
        if is_first {
            known.stamp = Stamp::of(self, &known.module);
            place.set(Some(known));
        }
        known.stamp
    }

    /// Keeps the whole rule of the frame that was last entered, if the walker has offered one.
    pub(super) fn keep_long_rule(&self) -> bool {
        self.offered.take().map(|(place, rule)| long_rules::keep(place, rule)).is_some()
    }

    pub(super) fn is_lasting(&self, address: usize) -> bool {
        self.known(address).is_some_and(|known| known.module.is_lasting)
    }

    /// Whether a read has failed because the system would make no copy at all.
    pub(super) fn cannot_copy(&self) -> bool {
        self.copier.was_refused()
    }

    pub(super) fn word(&self, address: usize) -> Option<usize> {
        let mut bytes = [0; _];
        (self.read(address as u64, &mut bytes) == bytes.len()).then(|| usize::from_ne_bytes(bytes))
    }

    fn place(&self, module_base: u64, key: RuleKey) -> Option<long_rules::Place> {
        Some((module_base, self.known(module_base as usize)?.stamp?, key))
    }

    fn is_on_stack(&self, address: usize) -> bool {
        let (start, end) = self.stack.get();
        (start..end).contains(&address)
    }

    fn known(&self, address: usize) -> Option<Remembered> {
        self.remembered(address)?.get()
    }

    #[inline(never)]
    fn remembered(&self, address: usize) -> Option<&Cell<Option<Remembered>>> {
        let holds = |known: Remembered| (known.module.start..known.module.end).contains(&address);
        self.modules.iter().find(|place| place.get().is_some_and(holds)).or_else(|| {
            let page = address / PAGE_BYTES;
            let gap = Some(&self.gaps[page % REMEMBERED_GAPS]).filter(|gap| gap.get() != page)?;
            // A module begins with a page but may end within one, so the first byte speaks for it.
            let Some(module) = sys::module_at(&self.pages, &self.copier, page * PAGE_BYTES) else {
                gap.set(page);
                return None;
            };
            let place = &self.modules[self.next_module.get() % REMEMBERED_MODULES];
            self.next_module.set(self.next_module.get() + 1);
            place.set(Some(Remembered {
                module,
                has_frame: false,
                stays: module.is_lasting,
                stamp: None,
            }));
            (address < module.end).then_some(place)
        })
    }
}

impl Memory for OwnProcess {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        sys::read_in_blocks(address, into, PAGE_BYTES, |address, part| {
            let mut read = |source: &dyn Memory| source.read(address as u64, part) == part.len();
            if self.is_on_stack(address) {
                return read(&self.pages);
            }
            match self.known(address) {
                Some(Remembered { stays: true, .. }) => read(&self.pages),
                Some(Remembered { has_frame: true, .. }) => {
                    read(&self.copier) || self.cannot_copy() && read(&self.pages)
                }
                _ => read(&self.copier),
            }
        })
    }
}

impl Target for OwnProcess {
    fn os(&self) -> Os {
        sys::OS
    }

    fn module(&self, address: u64) -> Option<Range<u64>> {
        let module = self.known(address.try_into().ok()?)?.module;
        Some(module.start as u64..module.end as u64)
    }

    fn is_executable(&self, address: u64) -> Option<bool> {
        if self.module(address).is_some() {
            return None;
        } else if !usize::try_from(address).is_ok_and(sys::may_be_generated_code) {
            return Some(false);
        } else if self.read(address, &mut [0]) == 1 {
            return Some(true);
        }
        // What is there but cannot be copied proves neither a wild call nor a return address.
        let is_unseen = self.cannot_copy() && self.pages.is_readable(address as usize / PAGE_BYTES);
        (!is_unseen).then_some(false)
    }

    fn unindexed_eh_frame(&self, module_base: u64) -> Option<Range<u64>> {
        sys::unindexed_eh_frame(module_base)
    }

    fn kept_rule(&self, module_base: u64, key: RuleKey) -> Option<Rule> {
        long_rules::find(self.place(module_base, key)?)
    }

    fn keep_rule(&self, module_base: u64, key: RuleKey, rule: &Rule) {
        self.offered.set(self.place(module_base, key).map(|place| (place, *rule)));
    }
}
