//! One debugged process: its threads, and stepping them past our breakpoints.

mod crashes;
mod history;
mod reports;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::os::windows::io::OwnedHandle;

use barewalk_unwind::Image;
use windows_sys::Win32::Foundation::{
    STATUS_BREAKPOINT, STATUS_HANDLE_NOT_CLOSABLE, STATUS_INVALID_HANDLE, STATUS_SINGLE_STEP,
    STATUS_WX86_BREAKPOINT, STATUS_WX86_SINGLE_STEP,
};
use windows_sys::Win32::System::Diagnostics::Debug::EXCEPTION_DEBUG_INFO;

use super::super::cached::Cached;
use super::super::process::Fields;
use super::super::thread::Thread;
use super::breakpoints::{Breakpoints, Function};
use super::verdict::Verdict;
use super::{OnCrash, Process};

/// Programs raise it only when they are debugged, often with no handler.
const SET_THREAD_NAME: i32 = 0x406d_1388;
/// Before ntdll raises heap corruption, it writes this to a debugger and stops at a breakpoint.
const CRITICAL_ERROR: &[u8; 23] = b"Critical error detected";

pub(super) struct Debuggee {
    process: Process,
    /// In the order of their ids.
    threads: BTreeMap<u32, Thread>,
    thread_blocks: HashMap<u32, u64>,
    breakpoints: Breakpoints,
    /// Each ntdll that has not yet made its one stop for the debugger. A 32-bit process has two.
    unstarted_loaders: Vec<Range<u64>>,
    ntdlls: Vec<Range<u64>>,
    /// The thread that has just written [`CRITICAL_ERROR`].
    failing_thread: Option<u32>,
    step: Option<Step>,
    /// The pc and the stack pointer that each thread's latest step led to.
    stepped_to: HashMap<u32, (u64, Option<u64>)>,
    /// Threads that stay suspended at a breakpoint while another one's crash ends the process.
    held: Vec<u32>,
    /// The program's top-level filter, or 0.
    filter: u64,
    /// Each thread that is in `UnhandledExceptionFilter`, and its stack pointer once that has returned.
    filtering: HashSet<(u32, u64)>,
    aborts: HashMap<u32, crashes::Abort>,
    history: history::History,
    verdict: Verdict,
    postponed: Option<reports::Postponed>,
}

/// One thread runs the instruction under a breakpoint. The others would slip past meanwhile.
struct Step {
    thread: u32,
    address: u64,
    suspended: Vec<u32>,
}

/// What becomes of a thread that is at a breakpoint.
enum Next {
    RunFunction,
    JumpTo(u64),
    Hold,
}

impl Debuggee {
    pub(super) fn new(process: Process) -> Self {
        Self {
            threads: BTreeMap::new(),
            thread_blocks: HashMap::new(),
            breakpoints: Breakpoints::new(process.clone()),
            unstarted_loaders: Vec::new(),
            ntdlls: Vec::new(),
            failing_thread: None,
            step: None,
            stepped_to: HashMap::new(),
            held: Vec::new(),
            filter: 0,
            filtering: HashSet::new(),
            aborts: HashMap::new(),
            history: history::History::new(),
            verdict: Verdict::new(process.id),
            postponed: None,
            process,
        }
    }

    pub(super) fn thread_started(&mut self, id: u32, handle: OwnedHandle, block: u64) {
        self.thread_blocks.insert(id, block);
        self.threads.insert(id, Thread::new(id, self.process.arch, handle));
    }

    pub(super) fn thread_ended(&mut self, id: u32) {
        self.finish_step(id);
        self.threads.remove(&id);
        self.thread_blocks.remove(&id);
        self.aborts.remove(&id);
        self.filtering.retain(|&(thread, _)| thread != id);
        self.stepped_to.remove(&id);
    }

    pub(super) fn module_loaded(&mut self, base: u64) {
        let memory = Cached::of(&self.process);
        let Some(image) = Image::at(&memory, base) else { return };
        self.history.loaded(&self.process, base, image.size());
        let Some(exports) = image.exports(&memory) else { return };
        let name = String::from_utf8_lossy(exports.module_name(&mut [0; 64])).to_ascii_lowercase();
        if name == "ntdll.dll" {
            self.ntdlls.push(base..base + image.size());
            self.unstarted_loaders.push(base..base + image.size());
        }
        for &(name, function) in Function::all_in(&name) {
            if let Some(address) =
                image.export(&memory, name).filter(|_| image.arch() == self.process.arch)
            {
                self.breakpoints.add(address, function, base);
            }
        }
    }

    pub(super) fn module_unloaded(&mut self, base: u64) {
        self.breakpoints.forget_module(base);
        self.history.unloaded(base);
    }

    pub(super) fn debug_string_written(&mut self, thread: u32, address: u64) {
        if self.process.array(address).as_ref() == Some(CRITICAL_ERROR) {
            self.failing_thread = Some(thread);
        }
    }

    /// Returns whether the exception exists only because of us, and is dealt with.
    pub(super) fn exception(
        &mut self,
        thread: u32,
        info: &EXCEPTION_DEBUG_INFO,
        on_crash: OnCrash<'_>,
    ) -> bool {
        let was_stepping = self.finish_step(thread);
        let (code, address) = (
            info.ExceptionRecord.ExceptionCode,
            info.ExceptionRecord.ExceptionAddress.addr() as u64,
        );
        let is_ours = info.dwFirstChance != 0
            && match code {
                STATUS_SINGLE_STEP | STATUS_WX86_SINGLE_STEP => was_stepping,
                STATUS_BREAKPOINT | STATUS_WX86_BREAKPOINT => {
                    self.breakpoint(thread, address, on_crash)
                }
                // Without a debugger, `CloseHandle` would merely have failed.
                STATUS_INVALID_HANDLE => {
                    self.is_in_ntdll(address) && !self.process.checks_handles_strictly()
                }
                STATUS_HANDLE_NOT_CLOSABLE => self.is_in_ntdll(address),
                SET_THREAD_NAME => true,
                _ => false,
            };
        if !is_ours {
            self.judge_exception(thread, info, on_crash);
        }
        is_ours
    }

    fn is_in_ntdll(&self, address: u64) -> bool {
        self.ntdlls.iter().any(|ntdll| ntdll.contains(&address))
    }

    /// Whether ntdll has stopped only because there is a debugger.
    fn is_stop_for_debugger(&mut self, id: u32, address: u64) -> bool {
        let loader = self.unstarted_loaders.iter().position(|ntdll| ntdll.contains(&address));
        let is_failing = self.failing_thread.take_if(|failing| *failing == id).is_some();
        loader.map(|index| self.unstarted_loaders.remove(index)).is_some()
            || (is_failing && self.is_in_ntdll(address))
    }

    fn breakpoint(&mut self, id: u32, address: u64, on_crash: OnCrash<'_>) -> bool {
        let Some(function) = self.breakpoints.function_at(address) else {
            return self.is_stop_for_debugger(id, address);
        };
        // During another thread's step, this one is sent back to try again.
        let next = match self.step {
            Some(_) => Next::JumpTo(address),
            None => self.function_entered(id, function, address, on_crash),
        };
        let Some(thread) = self.threads.get(&id) else { return true };
        // Steering fails only where the thread has been killed.
        match next {
            Next::JumpTo(pc) => _ = thread.steer(Some(pc), false),
            Next::Hold => {
                _ = thread.steer(Some(address), false);
                self.held.extend(thread.suspend().then_some(id));
            }
            Next::RunFunction => {
                _ = thread.steer(Some(address), true);
                self.breakpoints.disarm(address);
                let others =
                    self.threads.values().filter(|other| other.id != id && other.suspend());
                self.step = Some(Step {
                    thread: id,
                    address,
                    suspended: others.map(|other| other.id).collect(),
                });
            }
        }
        true
    }

    /// Returns whether this thread was making a step.
    fn finish_step(&mut self, id: u32) -> bool {
        let Some(step) = self.step.take_if(|step| step.thread == id) else { return false };
        // The flag is still set if the instruction faulted.
        _ = self.threads.get(&id).map(|thread| thread.steer(None, false));
        let after = self.threads.get(&id).and_then(Thread::registers);
        self.stepped_to.extend(after.map(|after| (id, (after.pc(), after.sp()))));
        self.breakpoints.arm(step.address);
        self.resume(&step.suspended);
        true
    }

    fn resume(&self, ids: &[u32]) {
        ids.iter().filter_map(|id| self.threads.get(id)).for_each(Thread::resume);
    }

    pub(super) fn is_stepping(&self) -> bool {
        self.step.is_some()
    }

    /// Lets held threads go on where the process has survived. Returns whether any are still held.
    pub(super) fn release_overdue(&mut self) -> bool {
        let overdue: Vec<_> =
            self.held.extract_if(.., |id| !self.verdict.should_hold(*id)).collect();
        self.resume(&overdue);
        !self.held.is_empty()
    }

    /// Removes every trace of us, so that the process can run on alone.
    pub(super) fn withdraw(&mut self) {
        self.breakpoints.withdraw();
        let held = std::mem::take(&mut self.held);
        self.resume(&held);
    }
}
