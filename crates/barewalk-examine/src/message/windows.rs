//! What a Windows exception's parameters point to, and the text of a failed `assert`.

use core::fmt::{self, Display, Write};

use barewalk_report::{Crash, Frame, Module};
use barewalk_unwind::{Image, Memory, flow::Code};

use super::{MAX_MESSAGE_BYTES, c_string, exception, microsoft};

const GCC_THROW: u32 = 0x2047_4343;
const MSVC_THROW: u32 = 0xe06d_7363;
const DELAYED_DLL_NOT_FOUND: u32 = 0xc06d_007e;
const DELAYED_FUNCTION_NOT_FOUND: u32 = 0xc06d_007f;

pub(super) fn of_parameters(
    code: &Code<'_>,
    word: u64,
    crash: &Crash<'_>,
    out: &mut dyn Write,
) -> Option<fmt::Result> {
    let (memory, first): (&dyn Memory, _) = (code.target(), *crash.parameters.first()?);
    // The fields of a `DelayLoadInfo`.
    let field = |index: u64| memory.word(word, first.wrapping_add(index * word));
    let dll = || Some(c_string(memory, field(3)?));
    match crash.code {
        GCC_THROW => exception::write_at(code, word, first, out),
        MSVC_THROW => microsoft::write(code, word, &crash.parameters, out),
        DELAYED_DLL_NOT_FOUND => Some(write!(out, "{} could not be loaded", dll()?)),
        DELAYED_FUNCTION_NOT_FOUND => Some(match field(4)? as u32 {
            0 => write!(out, "{} has no ordinal {}", dll()?, field(5)? as u16),
            _ => write!(out, "{} has no function {}", dll()?, c_string(memory, field(5)?)),
        }),
        _ => None,
    }
}

/// The runtime keeps no copy of the text, so it is read from the arguments of the program's call.
pub(super) fn assertion(
    code: &mut Code<'_>,
    frames: &[Frame],
    modules: &[Module<'_>],
    out: &mut dyn Write,
) -> Option<fmt::Result> {
    let memory: &dyn Memory = code.target();
    // One form may call the other, and the outer has the program's arguments.
    let (depth, is_wide) = frames.iter().enumerate().rev().find_map(|(depth, frame)| {
        let module = modules.iter().find(|module| module.contains(frame.pc))?;
        let image = Image::at(memory, module.base)?;
        ["_assert", "_wassert"]
            .iter()
            .position(|name| {
                image.export(memory, name).is_some_and(|entry| code.is_call_in(entry, frame.pc))
            })
            .map(|form| (depth, form == 1))
    })?;
    let [call, outer] = [1, 2].map(|above| frames.get(depth + above).map(|frame| frame.pc));
    let Some([Some(condition), Some(file), Some(line), _]) =
        call.and_then(|call| code.constant_arguments(call, outer))
    else {
        return Some(out.write_str("assertion failed"));
    };
    let [condition, file] = [condition, file].map(|address| {
        fmt::from_fn(move |out| match is_wide {
            true => wide_string(memory, address).fmt(out),
            false => c_string(memory, address).fmt(out),
        })
    });
    Some(write!(out, "{file}:{}: Assertion '{condition}' failed.", line as u32))
}

fn wide_string(memory: &dyn Memory, address: u64) -> impl Display {
    let unit = move |at: u64| memory.u16(address.wrapping_add(2 * at)).filter(|&unit| unit != 0);
    crate::lossy_wide((0..MAX_MESSAGE_BYTES as u64).map_while(unit))
}
