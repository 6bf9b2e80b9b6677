//! This process's memory, modules and threads, for one report.

use std::cell::Cell;
use std::ops::Range;

use barewalk_examine::modules::{Listed, MapsEntry, Name, VDSO, without_deleted};
use barewalk_unwind::{Memory, Registers};

use super::call::{File, syscall, with_c_string};
use super::stop::Stop;
use super::{loader, maps};
use crate::sys::{Arena, pages::Pages};

/// The kernel's default limit on mappings of any kind.
const MAX_CODE_RANGES: usize = 65536;

pub(crate) struct Process<'a> {
    arena: &'a Arena,
    pages: Pages,
    /// The executable mappings in order, once /proc has told them.
    code: Cell<Option<&'a [Range<u64>]>>,
    program: Cell<Option<&'a str>>,
    stop: Cell<Option<Stop>>,
}

impl<'a> Process<'a> {
    pub(crate) fn open(arena: &'a Arena) -> Self {
        Self {
            arena,
            pages: Pages::new(),
            code: Cell::new(None),
            program: Cell::new(None),
            stop: Cell::new(None),
        }
    }

    pub(crate) fn each_module(&self, visit: &mut dyn FnMut(u64, &'a str)) {
        let mut code = self.arena.list(self.arena.share_of(MAX_CODE_RANGES, 2048));
        let (mut fits, mut has_own_code) = (true, false);
        let own_code = Self::each_module as *const () as u64;
        let mappings = &mut |visit: &mut dyn FnMut(&MapsEntry<'_>)| {
            maps::each(&mut |entry| {
                visit(entry);
                if entry.is_code() {
                    has_own_code |= entry.addresses.contains(&own_code);
                    fits &= code.push(entry.addresses.clone());
                }
            });
        };
        let known = loader::known(self);
        let room = self
            .arena
            .filled(known.room(self).min(self.arena.share_of(usize::MAX, 512)), || Listed::EMPTY);
        known.each_module(self, room, mappings, &mut |found| {
            let path = match found.name {
                Name::Mapped(entry) => Some(self.arena.lossy(without_deleted(entry.path))),
                Name::Loaded(name) => loader::text(self, name as usize, self.arena),
                Name::Started => self.program(),
                Name::Vdso => Some(VDSO),
            };
            if found.is_program {
                self.program.set(path);
            }
            visit(found.base, path.unwrap_or("unknown"));
            0
        });
        // Once the main thread has ended, QEMU shows only its own mappings.
        self.code.set((has_own_code && fits).then(|| &*code.into_slice()));
    }

    /// After `ld.so PROGRAM` only the list of modules tells it.
    pub(crate) fn program(&self) -> Option<&'a str> {
        self.program.get().or_else(|| self.started_file())
    }

    fn started_file(&self) -> Option<&'a str> {
        let mut path = [0u8; libc::PATH_MAX as usize];
        let (into, room) = (path.as_mut_ptr(), path.len());
        // SAFETY: the kernel writes within `path`.
        let length = loader::with_program_link(|link| unsafe {
            syscall!(SYS_readlinkat, libc::AT_FDCWD, link.as_ptr(), into, room)
        });
        match length {
            Ok(length) => Some(self.arena.lossy(without_deleted(path.get(..length)?))),
            Err(_) => loader::program_name(self, self.arena),
        }
    }

    pub(crate) fn is_executable(&self, address: u64) -> Option<bool> {
        let code = self.code.get()?;
        let next = code.get(code.partition_point(|range| range.end <= address));
        Some(next.is_some_and(|range| range.contains(&address)))
    }

    pub(crate) fn thread_name(&self, id: u64) -> Option<&'a str> {
        let mut name = [0u8; 64];
        if id == super::thread_id() {
            // SAFETY: the kernel writes at most 16 bytes.
            unsafe { syscall!(SYS_prctl, libc::PR_GET_NAME, name.as_mut_ptr()) }.ok()?;
        } else {
            let path = format_args!("/proc/self/task/{id}/comm");
            let length = with_c_string(&path, File::to_read).ok()?.read(&mut name);
            name.get_mut(length.checked_sub(1)?).map(|line_end| *line_end = 0)?;
        }
        let name = name.split(|&byte| byte == 0).next().filter(|name| !name.is_empty())?;
        Some(self.arena.lossy(name))
    }

    fn with_stop(&self, action: impl FnOnce(&Stop) -> bool) -> bool {
        let stop = self.stop.take().or_else(Stop::new);
        let outcome = stop.as_ref().is_some_and(action);
        self.stop.set(stop);
        outcome
    }

    /// Does not wait for them.
    pub(crate) fn begin_to_stop_others(&self) {
        self.with_stop(Stop::ask);
    }

    /// The thread to leave out is always the calling one here.
    pub(crate) fn stop_others(&self, _except: u64) -> bool {
        self.with_stop(Stop::complete)
    }

    pub(crate) fn each_stopped(&self, visit: &mut dyn FnMut(u64, Option<Registers>)) {
        let stop = self.stop.take();
        stop.as_ref().inspect(|stop| stop.each(self, visit));
        self.stop.set(stop);
    }

    pub(crate) fn resume_others(&self) {
        self.stop.take();
    }
}

impl Memory for Process<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        self.pages.read(address, into)
    }
}
