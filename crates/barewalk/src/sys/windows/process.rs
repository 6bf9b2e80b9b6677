//! This process, as a report sees it.

use std::cell::{Cell, RefCell};
use std::io;

use barewalk_unwind::{Memory, Registers};

use super::threads::{self, Suspended};
use super::{helper, memory, modules, pause, thread_id};
use crate::sys::MAX_THREADS;
use crate::sys::MAX_WAIT;
use crate::sys::pages::Pages;
use crate::sys::{Arena, Gate, Held, List};

/// A thread that is not yet stopped may start others, so the list is read until it has no new one.
const MAX_LISTINGS: usize = 8;

/// Two threads that stopped one another would never wake.
static STOPPING: Gate<()> = Gate::new(());

pub(crate) struct Process<'a> {
    arena: &'a Arena,
    pages: Pages,
    /// The run of pages that was last asked about, and whether they are executable.
    last_region: Cell<(usize, usize, bool)>,
    stop: RefCell<Option<Stop<'a>>>,
}

struct Stop<'a> {
    /// By ascending id. A thread that refuses to stop has no handle.
    threads: List<'a, (u32, Option<Suspended>)>,
    _turn: Held<'static, ()>,
}

impl<'a> Process<'a> {
    pub(crate) fn open(arena: &'a Arena) -> Self {
        Self { arena, pages: Pages::new(), last_region: Cell::default(), stop: RefCell::new(None) }
    }

    pub(crate) fn each_module(&self, visit: &mut dyn FnMut(u64, &'a str)) {
        modules::each(&self.pages, &mut |base, path| visit(base as u64, self.arena.text(path)));
    }

    /// Visits the name and the base of each unloaded module that held `address`.
    pub(crate) fn each_unloaded_at(
        &self,
        address: u64,
        visit: &mut dyn FnMut(&dyn std::fmt::Display, u64),
    ) {
        super::unloaded::each_at(self, address, visit);
    }

    pub(crate) fn program(&self) -> Option<&'a str> {
        let (wanted, mut program) = (modules::program_base(), None);
        modules::each(&self.pages, &mut |base, path| {
            if base == wanted {
                program = Some(self.arena.text(path));
            }
        });
        program
    }

    pub(crate) fn is_executable(&self, address: u64) -> Option<bool> {
        let address = usize::try_from(address).ok()?;
        let (start, bytes, _) = self.last_region.get();
        if address.wrapping_sub(start) >= bytes {
            let Some(region) = memory::region(address) else { return Some(false) };
            self.last_region.set((
                region.BaseAddress.addr(),
                region.RegionSize,
                memory::executes(&region),
            ));
        }
        Some(self.last_region.get().2)
    }

    pub(crate) fn thread_name(&self, id: u64) -> Option<&'a str> {
        threads::with_name(id as u32, |name| {
            self.arena.text(&barewalk_examine::lossy_wide(name.iter().copied()))
        })
    }

    /// Here no thread can be asked to stop without waiting for it.
    pub(crate) fn begin_to_stop_others(&self) {}

    pub(crate) fn stop_others(&self, except: u64) -> bool {
        let Some(turn) = STOPPING.enter(MAX_WAIT, &mut pause) else { return false };
        let Ok(mut stop) = self.stop.try_borrow_mut() else { return false };
        let stopped = &mut stop
            .insert(Stop {
                threads: self.arena.list(self.arena.share_of(MAX_THREADS, 128)),
                _turn: turn,
            })
            .threads;
        let spared = [except, thread_id(), helper::id()];
        for _ in 0..MAX_LISTINGS {
            let (known, mut fits) = (stopped.len(), true);
            let listed = threads::each_id(&mut |id| {
                let is_known =
                    stopped[..known].binary_search_by_key(&id, |thread| thread.0).is_ok();
                if !is_known && !spared.contains(&id.into()) {
                    match Suspended::new(id) {
                        // It has ended since it was listed.
                        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
                        thread => fits &= stopped.push((id, thread.ok())),
                    }
                }
            });
            let asked = stopped[known..].iter().filter_map(|(_, thread)| thread.as_ref());
            asked.for_each(Suspended::wait_until_still);
            stopped.sort_unstable_by_key(|thread| thread.0);
            if listed.is_err() || !fits || stopped.len() == known {
                return listed.is_ok() && fits;
            }
        }
        false
    }

    pub(crate) fn each_stopped(&self, visit: &mut dyn FnMut(u64, Option<Registers>)) {
        if let Ok(Some(stop)) = self.stop.try_borrow().as_deref() {
            for (id, thread) in stop.threads.iter() {
                visit((*id).into(), thread.as_ref().and_then(Suspended::registers));
            }
        }
    }

    pub(crate) fn resume_others(&self) {
        // SAFETY: no borrow is in use, though a step that faulted may have left one marked.
        if let Some(mut stop) = unsafe { (*self.stop.as_ptr()).take() } {
            stop.threads.iter_mut().for_each(|(_, thread)| *thread = None);
        }
    }
}

impl Memory for Process<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        self.pages.read(address, into)
    }
}
