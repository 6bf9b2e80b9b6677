//! The C++ exception for which libstdc++ is terminating the program.
//!
//! The library may be linked statically and stripped, so no symbol leads to the exception. But the
//! frames that threw it still point to it.

use core::fmt::{self, Write};

use barewalk_report::Frame;
use barewalk_unwind::{Memory, Os, Registers, flow::Code};

use super::{c_string, type_name};

/// "GNUCC++", and a last byte that is 1 for one that was thrown again from an `exception_ptr`.
const CLASS: u64 = 0x474e_5543_432b_2b00;
const MAX_SEARCHED_BYTES: u64 = 32 << 10;
const MAX_BASE_CLASSES: u64 = 8;
const MAX_INHERITANCE_DEPTH: u32 = 16;

#[derive(Clone, Copy)]
struct Runtime<'a> {
    memory: &'a dyn Memory,
    word: u64,
    is_windows: bool,
}

/// The fields of a `__cxa_exception` that a handler has.
struct Thrown {
    header: u64,
    is_handled: bool,
    terminate_handler: u64,
    /// The one that was being handled when this one was thrown.
    next: u64,
    type_info: u64,
    object: u64,
}

pub(super) fn write(
    code: &mut Code<'_>,
    registers: &Registers,
    frames: &[Frame],
    out: &mut dyn Write,
) -> Option<fmt::Result> {
    let runtime = Runtime::of(code, registers.arch().word_bytes());
    let sp = registers.sp()?;
    let stack = (sp..sp.checked_add(MAX_SEARCHED_BYTES)?)
        .step_by(runtime.word as usize)
        .map_while(|at| runtime.field(at, 0));
    let candidates =
        registers.named().map(|(_, value)| value).chain(stack).filter_map(|it| runtime.thrown(it));
    let thrown = candidates
        .filter(|it| it.is_handled)
        .reduce(|latest, other| if other.next == latest.header { other } else { latest })?;
    // Without this, it is an abort within a `catch` block.
    frames.iter().find(|frame| code.is_call_in(thrown.terminate_handler, frame.pc))?;
    describe(code, runtime, &thrown, out)
}

/// For the exception whose `_Unwind_Exception` is at `address`.
pub(super) fn write_at(
    code: &Code<'_>,
    word: u64,
    address: u64,
    out: &mut dyn Write,
) -> Option<fmt::Result> {
    let runtime = Runtime::of(code, word);
    describe(code, runtime, &runtime.thrown(address)?, out)
}

fn describe(
    code: &Code<'_>,
    runtime: Runtime<'_>,
    thrown: &Thrown,
    out: &mut dyn Write,
) -> Option<fmt::Result> {
    let name = type_name::at(runtime.memory, runtime.field(thrown.type_info, 1)?);
    let what = || {
        const WHAT: u64 = 2;
        let object = thrown
            .object
            .wrapping_add(runtime.standard_base(thrown.type_info, MAX_INHERITANCE_DEPTH)?);
        let text =
            code.result_of_getter(runtime.field(runtime.field(object, 0)?, WHAT)?, object)?;
        runtime.memory.array::<1>(text).map(|_| c_string(runtime.memory, text))
    };
    Some(match what() {
        Some(what) => write!(out, "uncaught {name}: {what}"),
        None => write!(out, "uncaught {name}"),
    })
}

impl<'a> Runtime<'a> {
    fn of(code: &Code<'a>, word: u64) -> Self {
        Self { memory: code.target(), word, is_windows: code.target().os() == Os::Windows }
    }

    #[inline(never)]
    fn field(self, address: u64, index: u64) -> Option<u64> {
        self.memory.word(self.word, address.wrapping_add(index * self.word))
    }

    /// The exception whose `_Unwind_Exception` is at `address`.
    fn thrown(self, address: u64) -> Option<Thrown> {
        let class = self.memory.word(8, Some(address).filter(|&at| at > 0xffff && at % 8 == 0)?)?;
        // Arm's own ABI has the class as text, and other sizes.
        let (class, header_bytes, unwind_bytes, count_bytes) = match class & !1 {
            // It has room for the state of Windows' own unwinder.
            CLASS if self.is_windows && self.word == 8 => (class, 80, 64, 16),
            CLASS if self.is_windows || address.is_multiple_of(16) => {
                (class, if self.word == 8 { 80 } else { 48 }, 32, 16)
            }
            _ if class.swap_bytes() & !1 == CLASS && self.word == 4 => {
                (class.swap_bytes(), 32, 88, 8)
            }
            _ => return None,
        };
        let header = address - header_bytes;
        let object = if class == CLASS { address + unwind_bytes } else { self.field(header, 0)? };
        let primary = object.checked_sub(unwind_bytes + header_bytes)?;
        // `free` puts a pointer in the place of the count of references.
        let is_live = (1..0x1_0000).contains(&self.field(primary.checked_sub(count_bytes)?, 0)?);
        let is_handled = self.memory.u32(header + 5 * self.word)? as i32 > 0;
        let (terminate_handler, next) = (self.field(header, 3)?, self.field(header, 4)?);
        is_live.then_some(Thrown {
            header,
            is_handled,
            terminate_handler,
            next,
            type_info: self.field(primary, 0)?,
            object,
        })
    }

    fn is_named(self, type_info: u64, name: &str) -> bool {
        let own = self.field(type_info, 1).unwrap_or(0);
        (0..)
            .zip(name.bytes().chain([0]))
            .all(|(at, byte)| self.memory.array(own.wrapping_add(at)) == Some([byte]))
    }

    /// Where in an object of this type its `std::exception` lies, unless that is a virtual base.
    fn standard_base(self, type_info: u64, depth: u32) -> Option<u64> {
        if self.is_named(type_info, "St9exception") {
            return Some(0);
        }
        let (depth, own_type) = (
            depth.checked_sub(1)?,
            self.field(self.field(type_info, 0)?.wrapping_sub(self.word), 0)?,
        );
        if self.is_named(own_type, "N10__cxxabiv120__si_class_type_infoE") {
            return self.standard_base(self.field(type_info, 2)?, depth);
        }
        let counts = Some(type_info.wrapping_add(2 * self.word))
            .filter(|_| self.is_named(own_type, "N10__cxxabiv121__vmi_class_type_infoE"))?;
        let count = u64::from(self.memory.u32(counts.wrapping_add(4))?).min(MAX_BASE_CLASSES);
        // Halved, so that a damaged list cannot branch without end.
        (0..count).find_map(|index| {
            const IS_VIRTUAL: u64 = 1;
            let place = self
                .field(counts.wrapping_add(8), 2 * index + 1)
                .filter(|place| place & IS_VIRTUAL == 0)?;
            Some((place >> 8).wrapping_add(
                self.standard_base(self.field(counts.wrapping_add(8), 2 * index)?, depth / 2)?,
            ))
        })
    }
}
