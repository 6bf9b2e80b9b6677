//! Walks each thread of a view.

use std::{cell::RefCell, collections::VecDeque, fmt};

use barewalk_report::{Frame, FrameBuffer, MAX_FRAMES, Thread};
use barewalk_unwind::{End, Method, Registers, Scratch, Target, Walk, Witness};

use crate::{instruction_set, snapshot::SavedThread, view::View};

/// For all threads of a report together, since a dump can give each of them one endless stack.
const MAX_WALKED_FRAMES: usize = 8_000_000;
const MAX_KEPT_FRAMES: usize = 2_000_000;
const MAX_FOLLOWED_INSTRUCTIONS: u64 = 500_000_000;
/// Each frame of a written report repeats its module's path.
const MAX_REPEATED_PATH_BYTES: usize = 256 << 20;

thread_local! {
    /// Too large to set up anew for each of many small dumps.
    static WORKSPACE: RefCell<(Box<Scratch>, Vec<Frame>)> =
        RefCell::new((scratch(), vec![Frame::EMPTY; MAX_FRAMES]));
}

/// As a constant it is made in place, and not on the stack first.
pub(crate) fn scratch() -> Box<Scratch> {
    Box::new(const { Scratch::new() })
}

pub(crate) fn with_scratch(action: impl FnOnce(&mut Scratch)) {
    WORKSPACE.with_borrow_mut(|(scratch, _)| action(scratch));
}

pub(crate) fn begin<'a>(
    target: &'a dyn Target,
    scratch: &'a mut Scratch,
    registers: Registers,
) -> Walk<'a> {
    let walk = Walk::new(target, scratch, registers);
    // The walker has a fuzz target of its own, and would leave the parsers no time.
    #[cfg(fuzzing)]
    let walk = walk.without_analysis();
    walk
}

#[derive(Default)]
pub(crate) struct Stacks {
    explain: bool,
    walked: usize,
    kept: usize,
    followed_instructions: u64,
    path_bytes: usize,
    /// Whether tables gave each caller of the latest walk, and its end.
    was_by_tables: bool,
}

impl Stacks {
    pub(crate) fn new(explain: bool) -> Self {
        Self { explain, ..Self::default() }
    }

    pub(crate) fn thread(&mut self, view: &View<'_>, saved: &SavedThread) -> Thread<'static> {
        let mut thread = Thread::new(saved.id, Vec::new(), End::NoRegisters);
        thread.name = saved.name.clone().map(Into::into);
        let Some(mut registers) = saved.registers else { return thread };
        let is_code_understood = instruction_set::settle(&mut registers, view);
        thread.registers = Some(registers);
        if self.is_spent() {
            thread.frames = vec![Frame::new(registers.pc(), Method::Context)].into();
            thread.end = End::Limit;
        } else {
            WORKSPACE.with_borrow_mut(|(scratch, frames)| {
                self.walk(view, registers, scratch, frames, &mut thread);
            });
        }
        if !is_code_understood {
            instruction_set::mark_as_guessed(&mut thread);
        }
        thread
    }

    /// `None` unless tables give the whole stack, which more registers could then not have changed.
    /// If it `takes_code`, any proof of each frame will do.
    #[cfg(target_os = "linux")]
    pub(crate) fn whole_thread(
        &mut self,
        view: &View<'_>,
        saved: &SavedThread,
        takes_code: bool,
    ) -> Option<Thread<'static>> {
        let held = (self.kept, self.path_bytes);
        self.was_by_tables = false;
        let thread = self.thread(view, saved);
        let is_proved = thread.end == End::Root && thread.frames.iter().all(|frame| !frame.guess);
        let is_whole = self.was_by_tables || takes_code && is_proved;
        if !is_whole {
            (self.kept, self.path_bytes) = held;
        }
        is_whole.then_some(thread)
    }

    fn is_spent(&self) -> bool {
        self.walked >= MAX_WALKED_FRAMES
            || self.kept >= MAX_KEPT_FRAMES
            || self.followed_instructions >= MAX_FOLLOWED_INSTRUCTIONS
            || self.path_bytes >= MAX_REPEATED_PATH_BYTES
    }

    fn walk(
        &mut self,
        view: &View<'_>,
        registers: Registers,
        scratch: &mut Scratch,
        frames: &mut [Frame],
        thread: &mut Thread<'_>,
    ) {
        let notes = Notes::default();
        let mut buffer = FrameBuffer::new(frames);
        let mut walk = begin(view, scratch, registers);
        if self.explain {
            walk = walk.explained_to(&notes);
        }
        let (mut is_spent, mut is_by_tables) = (false, true);
        for (depth, frame) in walk.by_ref().enumerate() {
            is_spent = self.is_spent();
            if is_spent {
                break;
            }
            self.walked += 1;
            is_by_tables &= !frame.guess
                && matches!(frame.method, Method::Context | Method::Signal | Method::Table);
            buffer.push(Frame { explanation: notes.take_through(depth), ..frame.into() });
        }
        thread.end = if is_spent { End::Limit } else { walk.end() };
        self.was_by_tables = is_by_tables && thread.end == End::Root && walk.is_ended_by_table();
        thread.end_explanation = notes.take_through(usize::MAX);
        thread.frames = buffer.into_frames().to_vec().into();
        self.kept += thread.frames.len();
        self.followed_instructions += u64::from(walk.followed_instructions());
        let modules = thread.frames.iter().filter_map(|frame| view.module_at(frame.pc));
        self.path_bytes += modules.map(|module| module.loaded.path.len()).sum::<usize>();
    }
}

/// The walker finds a frame's caller before it yields the frame, so lines arrive early.
#[derive(Default)]
struct Notes(RefCell<VecDeque<(usize, String)>>);

impl Notes {
    fn take_through(&self, depth: usize) -> Vec<String> {
        let mut lines = self.0.borrow_mut();
        let count = lines.iter().take_while(|(own, _)| *own <= depth).count();
        lines.drain(..count).map(|(_, line)| line).collect()
    }
}

impl Witness for Notes {
    fn note(&self, depth: usize, line: fmt::Arguments<'_>) {
        self.0.borrow_mut().push_back((depth, line.to_string()));
    }
}

#[cfg(test)]
mod tests {
    use barewalk_unwind::{Arch, Os};

    use super::*;
    use crate::{
        search::Binaries,
        snapshot::{LoadedModule, Mapping, SavedMemory, Snapshot},
        view::Storage,
    };

    #[test]
    fn stacks_end_at_the_limits_of_the_whole_report() {
        // call eax; ret. The stack holds eight returns to there.
        let mut snapshot = Snapshot::new(Os::Linux, Arch::X86);
        let (code, stack) = (b"\xff\xd0\xc3".to_vec(), 0x1_0002u32.to_le_bytes().repeat(8));
        snapshot.saved.push(SavedMemory { start: 0x1_0000, bytes: code.into() });
        snapshot.saved.push(SavedMemory { start: 0x8_0000, bytes: stack.into() });
        snapshot.mappings.push(Mapping {
            addresses: 0x1_0000..0x1_1000,
            executable: true,
            readable: true,
        });
        let module = LoadedModule { base: 0x1_0000, size: 3, ..LoadedModule::default() };
        snapshot.modules.push(LoadedModule { path: "a".into(), ..module });
        let mut registers = Registers::new(Arch::X86, 0x1_0002);
        registers.set(Arch::X86.sp(), 0x8_0000);
        let saved = SavedThread { id: 1, name: None, registers: Some(registers) };
        let (binaries, storage) = (Binaries::default(), Storage::new(&snapshot));
        let view = View::new(&snapshot, &binaries, &storage);

        let fresh = || Stacks::new(false);
        let followed_instructions = MAX_FOLLOWED_INSTRUCTIONS - 1;
        for (mut stacks, first_depth) in [
            (Stacks { walked: MAX_WALKED_FRAMES - 3, ..fresh() }, 3),
            (Stacks { kept: MAX_KEPT_FRAMES - 3, ..fresh() }, 9),
            (Stacks { followed_instructions, ..fresh() }, 9),
            (Stacks { path_bytes: MAX_REPEATED_PATH_BYTES - 9, ..fresh() }, 9),
        ] {
            let [first, second] = [(); 2].map(|()| stacks.thread(&view, &saved));
            assert_eq!(first.frames.len(), first_depth);
            assert_eq!(first.end == End::Limit, first_depth < 9);
            assert_eq!((second.frames.len(), second.end), (1, End::Limit));
        }
    }
}
