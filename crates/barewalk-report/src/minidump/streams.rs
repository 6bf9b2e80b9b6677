//! The records of a minidump, as minidumpapiset.h has them, with Breakpad's additions for Linux.

use core::fmt::{self, Write};

use barewalk_unwind::{Context, WindowsContext};

use super::{Out, PAGE_BYTES, Part, Plan};
use crate::{Json, Module, Os, Thread, json::Form};

const THREAD_LIST: u32 = 3;
const MODULE_LIST: u32 = 4;
const MEMORY_LIST: u32 = 5;
const EXCEPTION: u32 = 6;
const SYSTEM_INFO: u32 = 7;
const MISC_INFO: u32 = 15;
const MEMORY_INFO_LIST: u32 = 16;
const THREAD_NAMES: u32 = 24;
/// barewalk's own stream: the JSON report, without what the other streams hold.
pub const SUMMARY: u32 = 0x6277_0001;

const MAX_CONTEXT_BYTES: usize = 1232;
/// A GUID's first three fields are stored with their low bytes first.
const GUID_BYTE_ORDER: [usize; 16] = [3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15];

/// Where the parts that streams point into begin.
#[derive(Default)]
pub(super) struct Places {
    pub(super) contexts: u32,
    pub(super) names: u32,
    pub(super) module_records: u32,
    pub(super) memory: u32,
}

// Out of line for size.
#[inline(never)]
fn hex_byte(digits: &str, index: usize) -> u8 {
    let pair = digits.get(2 * index..2 * index + 2);
    pair.and_then(|pair| u8::from_str_radix(pair, 16).ok()).unwrap_or(0)
}

impl Plan<'_, '_> {
    pub(super) fn streams(&self) -> impl Iterator<Item = u32> {
        let always = [SYSTEM_INFO, MISC_INFO, THREAD_LIST, THREAD_NAMES, MODULE_LIST, MEMORY_LIST];
        let exception = self.report.crashed_thread().map(|_| EXCEPTION);
        always
            .into_iter()
            .chain(exception)
            .chain(self.anonymous_code().next().map(|_| MEMORY_INFO_LIST))
            .chain([SUMMARY])
    }

    pub(super) fn part(&self, part: Part, places: &Places, out: &mut Out<'_>) {
        let report = self.report;
        match part {
            Part::Contexts => report.threads.iter().for_each(|thread| self.context(thread, out)),
            Part::Names => {
                // The empty one is the system's service pack.
                out.string("");
                self.named_threads().for_each(|(_, name)| out.string(name));
            }
            Part::ModuleRecords => self.modules().for_each(|module| {
                out.string(&module.path);
                self.codeview(module, out);
                out.align();
            }),
            Part::Memory => self.ranges().for_each(|(range, _)| out.memory(self.memory, range)),
            Part::Stream(SYSTEM_INFO) => self.system_info(places, out),
            Part::Stream(MISC_INFO) => {
                let pid = report.process.pid;
                out.u32s(&[24, pid.is_some().into(), pid.unwrap_or(0), 0, 0, 0]);
            }
            Part::Stream(THREAD_LIST) => self.thread_list(places, out),
            Part::Stream(THREAD_NAMES) => self.thread_names(places, out),
            Part::Stream(MODULE_LIST) => self.module_list(places, out),
            Part::Stream(MEMORY_LIST) => {
                out.u32s(&[self.ranges().count() as u32]);
                for (range, position) in self.ranges() {
                    out.u64s(&[range.start]);
                    out.u32s(&[(range.end - range.start) as u32, places.memory + position]);
                }
            }
            Part::Stream(EXCEPTION) => self.exception(places, out),
            Part::Stream(SUMMARY) => {
                _ = write!(out, "{}", fmt::from_fn(|out| Json(report).write(out, Form::Summary)))
            }
            Part::Stream(_) => self.memory_info_list(out),
        }
    }

    fn system_info(&self, places: &Places, out: &mut Out<'_>) {
        let processor = self.report.arch.minidump_processor().into();
        let platform = if self.report.os == Os::Windows { 2 } else { 0x8201 };
        out.u32s(&[processor, 0, 0, 0, 0, platform, places.names, 0]);
        out.zeros(24);
    }

    fn context(&self, thread: &Thread<'_>, out: &mut Out<'_>) {
        let &WindowsContext { bytes: size, flags_at, flags, .. } =
            WindowsContext::of(self.report.arch);
        let mut bytes = [0; MAX_CONTEXT_BYTES];
        if let Some(registers) = &thread.registers {
            bytes[flags_at..flags_at + 4].copy_from_slice(&flags.to_le_bytes());
            Context::Windows.write(registers, &mut bytes);
        }
        out.bytes(&bytes[..size]);
    }

    fn context_location(&self, index: usize, places: &Places) -> [u32; 2] {
        let size = WindowsContext::of(self.report.arch).bytes as u32;
        match self.report.threads.get(index).and_then(|thread| thread.registers) {
            Some(_) => [size, places.contexts + index as u32 * size],
            None => [0, 0],
        }
    }

    fn thread_list(&self, places: &Places, out: &mut Out<'_>) {
        out.u32s(&[self.report.threads.len() as u32]);
        for (index, thread) in self.report.threads.iter().enumerate() {
            out.u32s(&[thread.id as u32, 0, 0, 0, 0, 0]);
            let wanted = super::stack(thread).unwrap_or_default();
            let sp = wanted.start.saturating_add(super::RED_ZONE_BYTES);
            let kept = self.ranges().find(|(range, _)| range.end > sp && range.start < wanted.end);
            let (range, position) = kept.unwrap_or((&(0..0), 0));
            out.u64s(&[range.start]);
            out.u32s(&[(range.end - range.start) as u32, places.memory + position]);
            out.u32s(&self.context_location(index, places));
        }
    }

    fn named_threads(&self) -> impl Iterator<Item = (u64, &str)> {
        self.report.threads.iter().filter_map(|thread| Some((thread.id, thread.name.as_deref()?)))
    }

    fn thread_names(&self, places: &Places, out: &mut Out<'_>) {
        out.u32s(&[self.named_threads().count() as u32]);
        let mut position = places.names + Out::measure(|out| out.string(""));
        for (id, name) in self.named_threads() {
            out.u32s(&[id as u32, position, 0]);
            position += Out::measure(|out| out.string(name));
        }
    }

    /// Readers take the first for the program.
    fn modules(&self) -> impl Iterator<Item = &Module<'_>> {
        let program = self.report.process.program.as_deref();
        let being = move |wanted| {
            self.report
                .modules
                .iter()
                .filter(move |module| (Some(&*module.path) == program) == wanted)
        };
        being(true).chain(being(false))
    }

    /// From the report's own identities, since the memory may change between the pass that
    /// measures and the one that writes.
    fn codeview(&self, module: &Module<'_>, out: &mut Out<'_>) {
        if self.report.os != Os::Windows {
            let Some(build_id) = &module.code_id else { return };
            out.bytes(b"LEpB");
            (0..build_id.len() / 2).for_each(|index| out.bytes(&[hex_byte(build_id, index)]));
        } else if let Some((guid, age)) =
            module.debug_id.as_deref().and_then(|id| id.split_at_checked(32))
        {
            out.bytes(b"RSDS");
            GUID_BYTE_ORDER.iter().for_each(|&index| out.bytes(&[hex_byte(guid, index)]));
            out.u32s(&[u32::from_str_radix(age, 16).unwrap_or(0)]);
            out.bytes(module.debug_file.as_deref().unwrap_or_default().as_bytes());
            out.zeros(1);
        }
    }

    fn module_list(&self, places: &Places, out: &mut Out<'_>) {
        out.u32s(&[self.modules().count() as u32]);
        let mut name_at = places.module_records;
        for module in self.modules() {
            let codeview_at = name_at + Out::measure(|out| out.string(&module.path));
            let codeview_bytes = Out::measure(|out| self.codeview(module, out));
            let stamp = module.code_id.as_deref().filter(|_| self.report.os == Os::Windows);
            let stamp = stamp.and_then(|id| u32::from_str_radix(id.get(..8)?, 16).ok());
            out.u64s(&[module.base]);
            out.u32s(&[module.size.min(u32::MAX.into()) as u32, 0, stamp.unwrap_or(0), name_at]);
            out.u32s(&module.version.map_or([0; 4], |version| version.fixed_info()));
            out.zeros(36);
            out.u32s(&[codeview_bytes, if codeview_bytes == 0 { 0 } else { codeview_at }]);
            out.zeros(24);
            name_at = (codeview_at + codeview_bytes).next_multiple_of(4);
        }
    }

    fn exception(&self, places: &Places, out: &mut Out<'_>) {
        let Some(crash) = &self.report.crash else { return };
        let subcode = crash.subcode.unwrap_or(0) as u32;
        let mut parameters = [0; 15];
        let (flags, count) = if !crash.parameters.is_empty() {
            parameters.iter_mut().zip(&*crash.parameters).for_each(|(to, from)| *to = *from);
            (0, crash.parameters.len() as u64)
        } else if self.report.os == Os::Windows {
            [parameters[0], parameters[1]] = [subcode.into(), crash.fault_address.unwrap_or(0)];
            (0, if crash.fault_address.is_some() { 2 } else { crash.subcode.is_some().into() })
        } else {
            (subcode, 0)
        };
        out.u32s(&[crash.thread as u32, 0, crash.code, flags]);
        out.u64s(&[0, crash.address, count]);
        out.u64s(&parameters);
        let index = self.report.threads.iter().position(|thread| thread.id == crash.thread);
        out.u32s(&self.context_location(index.unwrap_or(0), places));
    }

    /// The kept ranges that hold a caller outside every module, and so are generated code.
    fn anonymous_code(&self) -> impl Iterator<Item = &core::ops::Range<u64>> {
        self.ranges().map(|(range, _)| range).filter(|range| {
            let mut frames = self.report.threads.iter().flat_map(|thread| thread.frames.iter());
            let bad_jump = self.report.crash.as_ref().and_then(|crash| crash.fault_address);
            range.start <= *self.generated_code.end()
                && *self.generated_code.start() < range.end
                && self.report.module_at(range.start).is_none()
                && frames.any(|frame| range.contains(&frame.pc) && Some(frame.pc) != bad_jump)
        })
    }

    fn memory_info_list(&self, out: &mut Out<'_>) {
        const EXECUTE_READ: u32 = 0x20;
        const COMMITTED: u32 = 0x1000;
        const PRIVATE: u32 = 0x2_0000;
        out.u32s(&[16, 48, self.anonymous_code().count() as u32, 0]);
        for range in self.anonymous_code() {
            out.u64s(&[range.start, range.start - range.start % PAGE_BYTES]);
            out.u32s(&[EXECUTE_READ, 0]);
            out.u64s(&[range.end - range.start]);
            out.u32s(&[COMMITTED, EXECUTE_READ, PRIVATE, 0]);
        }
    }
}
