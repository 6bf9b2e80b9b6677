//! Walks each thread of a view.

use std::{cell::RefCell, collections::VecDeque, fmt};

use barewalk_report::{Frame, FrameBuffer, MAX_FRAMES, Thread};
use barewalk_unwind::{End, Registers, Scratch, Walk, Witness};

use crate::{snapshot::SavedThread, view::View};

/// For all threads of a report together, since a dump can give each of them one endless stack.
const MAX_WALKED_FRAMES: usize = 8_000_000;
const MAX_KEPT_FRAMES: usize = 2_000_000;

thread_local! {
    /// Too large to set up anew for each of many small dumps.
    static WORKSPACE: RefCell<(Box<Scratch>, Vec<Frame>)> =
        RefCell::new((scratch(), vec![Frame::EMPTY; MAX_FRAMES]));
}

/// As a constant it is made in place, and not on the stack first.
pub(crate) fn scratch() -> Box<Scratch> {
    Box::new(const { Scratch::new() })
}

pub(crate) struct Stacks<'v, 'a> {
    view: &'v View<'a>,
    explain: bool,
    walked: usize,
    kept: usize,
}

impl<'v, 'a> Stacks<'v, 'a> {
    pub(crate) fn new(view: &'v View<'a>, explain: bool) -> Self {
        Self { view, explain, walked: 0, kept: 0 }
    }

    pub(crate) fn thread(&mut self, saved: &SavedThread) -> Thread<'static> {
        let mut thread = Thread::new(saved.id, Vec::new(), End::NoRegisters);
        thread.name = saved.name.clone().map(Into::into);
        thread.registers = saved.registers;
        if let Some(registers) = saved.registers {
            WORKSPACE.with_borrow_mut(|(scratch, frames)| {
                self.walk(registers, scratch, frames, &mut thread);
            });
        }
        thread
    }

    fn walk(
        &mut self,
        registers: Registers,
        scratch: &mut Scratch,
        frames: &mut [Frame],
        thread: &mut Thread<'_>,
    ) {
        let notes = Notes::default();
        let mut buffer = FrameBuffer::new(frames);
        let mut walk = Walk::new(self.view, scratch, registers);
        if self.explain {
            walk = walk.explained_to(&notes);
        }
        let mut is_spent = false;
        for (depth, frame) in walk.by_ref().enumerate() {
            is_spent =
                depth > 0 && (self.walked > MAX_WALKED_FRAMES || self.kept > MAX_KEPT_FRAMES);
            if is_spent {
                break;
            }
            self.walked += 1;
            buffer.push(Frame { explanation: notes.take_through(depth), ..frame.into() });
        }
        thread.end = if is_spent { End::Limit } else { walk.end() };
        thread.end_explanation = notes.take_through(usize::MAX);
        thread.frames = buffer.into_frames().to_vec().into();
        self.kept += thread.frames.len();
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
