//! A report of this process, put together step by step in an [`Arena`].

mod modules;
mod view;

use std::borrow::Cow;

use barewalk_examine::{Fault, message::MAX_MESSAGE_BYTES, waits};
use barewalk_report::{Frame, FrameBuffer, MAX_FRAMES, Process, Report, Thread};
use barewalk_unwind::flow::{Code, Node};
use barewalk_unwind::{End, Memory, Registers, Scratch, Walk};
pub(crate) use view::View;

use crate::context::{self, breadcrumbs, notes};
use crate::sys::{self, Arena, Fixed, List, MAX_THREADS, since_1970};

/// Address space only: a page becomes resident when a report first uses it.
pub(crate) const ARENA_BYTES: usize = if sys::IS_ROOMY { 64 } else { 16 } << 20;
/// Holds the walker's memory, a crashed thread's stack and some dozens of others.
pub(crate) const RESERVE_BYTES: usize = 1120 << 10;
const MAX_WARNINGS: usize = 8;
/// A pointer's origin is sought in functions of up to so many instructions.
const MAX_NODES: usize = 8192;

/// Runs one step, and says whether it finished.
pub(crate) type Guard = fn(&mut dyn FnMut()) -> bool;

pub(crate) fn unguarded(step: &mut dyn FnMut()) -> bool {
    step();
    true
}

pub(crate) struct Snapshot<'a> {
    pub(crate) view: View<'a>,
    /// All of the report but its threads, modules and warnings.
    pub(crate) facts: Report<'a>,
    pub(crate) arena: &'a Arena,
    pub(crate) process: &'a sys::Process<'a>,
    guard: Guard,
    scratch: &'a mut Scratch,
    frames: &'a mut [Frame],
    threads: List<'a, Thread<'a>>,
    warnings: List<'a, Cow<'a, str>>,
}

impl<'a> Snapshot<'a> {
    /// Reads nothing that could be damaged. With `for_minidump`, later steps note what they read.
    pub(crate) fn new(
        arena: &'a Arena,
        process: &'a sys::Process<'a>,
        guard: Guard,
        for_minidump: bool,
    ) -> Option<Self> {
        Some(Self {
            view: View::new(arena, process, for_minidump),
            facts: Report {
                id: Some(context::new_id()),
                process: Process {
                    pid: Some(std::process::id()),
                    unix_seconds: Some(since_1970().as_secs()),
                    system: context::system().map(Cow::from),
                    notes: notes::copy(arena).into(),
                    breadcrumbs: breadcrumbs::copy(arena).into(),
                    ..Process::default()
                },
                ..Report::new(sys::OS, sys::ARCH)
            },
            arena,
            process,
            guard,
            scratch: arena.scratch()?,
            frames: arena.filled(MAX_FRAMES, || Frame::EMPTY),
            threads: arena.list(arena.share_of(MAX_THREADS, 128)),
            warnings: arena.list(MAX_WARNINGS),
        })
    }

    pub(crate) fn list_modules(&mut self) {
        if !self.view.list_modules(self.arena, self.guard) {
            self.warn("the list of modules is incomplete");
        }
        (self.guard)(&mut || {
            self.facts.process.program = self.process.program().map(Cow::from);
            self.facts.process.uptime_seconds = sys::uptime_seconds();
        });
    }

    /// Adds the cause, and the message if there is none yet. The crashed thread must be walked.
    pub(crate) fn explain_crash(&mut self) {
        (self.guard)(&mut || _ = self.try_to_explain());
        #[cfg(windows)]
        (self.guard)(&mut || _ = self.name_unloaded_modules());
    }

    #[cfg(windows)]
    fn name_unloaded_modules(&mut self) -> Option<()> {
        let pc = self.threads.first()?.frames.first()?.pc;
        let data = self.facts.crash.as_ref()?.fault_address.filter(|&address| address != pc);
        for at in [pc].into_iter().chain(data) {
            if !self.view.modules().iter().any(|module| module.contains(at)) {
                self.process.each_unloaded_at(at, &mut |name, base| {
                    let offset = at.wrapping_sub(base);
                    self.warn(self.arena.text(&format_args!(
                        "{at:#x} was {name}+{offset:#x}, which has been unloaded"
                    )));
                });
            }
        }
        Some(())
    }

    fn try_to_explain(&mut self) -> Option<()> {
        let (crash, thread) = (self.facts.crash.as_mut()?, self.threads.first()?);
        let nodes = self.arena.filled(self.arena.share_of(MAX_NODES, 256), || Node::EMPTY);
        let code = &mut Code::new(&self.view, (sys::ARCH, sys::DECODER), self.scratch, nodes);
        let is_readable = &|address| Some(self.process.read(address, &mut [0]) == 1);
        let (registers, frames) = (thread.registers.as_ref()?, &*thread.frames);
        if crash.message.is_none() {
            let mut words = Fixed::<MAX_MESSAGE_BYTES>::of(&"");
            Fault { crash, registers, frames, is_readable }.write_message(
                sys::OS,
                code,
                self.view.modules(),
                &mut words,
            );
            crash.message = (!words.is_empty()).then(|| self.arena.text(&&*words).into());
        }
        self.facts.cause = Fault { crash, registers, frames, is_readable }.cause(code);
        Some(())
    }

    /// False if there is no such thread.
    pub(crate) fn put_first(&mut self, id: u64) -> bool {
        let index = self.threads.iter().position(|thread| thread.id == id);
        index.map(|index| self.threads.swap(0, index)).is_some()
    }

    pub(crate) fn walk(&mut self, id: u64, registers: Option<Registers>) {
        self.walk_skipping(id, registers, 0);
    }

    /// Walks the calling thread, without the function that took `registers`.
    pub(crate) fn walk_callers(&mut self, registers: Registers) {
        self.walk_skipping(sys::thread_id(), Some(registers), 1);
    }

    pub(crate) fn walk_skipping(&mut self, id: u64, registers: Option<Registers>, skipped: usize) {
        let mut frames = FrameBuffer::new(self.frames);
        let mut end = if registers.is_some() { End::Interrupted } else { End::NoRegisters };
        let mut name = None;
        (self.guard)(&mut || {
            name = self.process.thread_name(id);
            if let Some(registers) = registers {
                let mut walk = Walk::by(sys::DECODER, &self.view, self.scratch, registers);
                for frame in walk.by_ref().skip(skipped) {
                    frames.push(frame);
                    sys::keep_progress();
                }
                end = walk.end();
            }
        });
        let walked = frames.into_frames();
        let mut kept = self.arena.list(walked.len());
        // Unlike `clone`, this does not link the allocator into the handler.
        let copy = |frame: &Frame| Frame { symbol: None, explanation: Vec::new(), ..*frame };
        if !walked.iter().all(|frame| kept.push(copy(frame))) {
            end = End::Limit;
        }
        let thread = Thread::new(id, &*kept.into_slice(), end);
        if !self.threads.push(Thread { name: name.map(Cow::from), registers, ..thread }) {
            self.warn("there are more threads than a report holds");
        }
    }

    pub(crate) fn stop_other_threads(&mut self, except: u64) {
        let (process, mut listed) = (self.process, false);
        (self.guard)(&mut || listed = process.stop_others(except));
        if !listed {
            self.warn("not all threads could be listed");
        }
    }

    pub(crate) fn walk_stopped_threads(&mut self) {
        let process = self.process;
        let first = self.threads.len();
        process.each_stopped(&mut |id, registers| self.walk(id, registers));
        (self.guard)(&mut || {
            let code = Code::new(&self.view, (sys::ARCH, sys::DECODER), self.scratch, &mut []);
            self.threads
                .iter_mut()
                .skip(first)
                .for_each(|thread| waits::describe_wait(&code, thread));
        });
        waits::keep_known_holders(&mut self.threads);
    }

    fn warn(&mut self, warning: &'a str) {
        if !self.warnings.iter().any(|given| given == warning) {
            self.warnings.push(warning.into());
        }
    }

    /// What is known so far. Every part is borrowed, so making and dropping it needs no heap.
    pub(crate) fn report(&self) -> Report<'_> {
        Report {
            threads: Cow::Borrowed(&self.threads),
            modules: Cow::Borrowed(self.view.modules()),
            warnings: Cow::Borrowed(&self.warnings),
            ..self.facts.borrowed()
        }
    }
}
