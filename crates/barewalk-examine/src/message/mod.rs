//! Why a program gives up, in its C or C++ library's words. None of its code is run.

mod exception;
mod microsoft;
mod type_name;
mod windows;

use core::fmt::{self, Display, Write};

use barewalk_report::{Frame, Module, Os};
use barewalk_unwind::{Image, Memory, flow::Code};

use crate::{Fault, dynamic_symbol};

/// A longer text is cut.
pub const MAX_MESSAGE_BYTES: usize = 1024;
/// The frames of `abort` and of the handlers that lead to it.
const MAX_FRAMES_SEARCHED: usize = 16;
const PURE_VIRTUAL: &str = "pure virtual method called\n";
/// The text that each prints, and which of its arguments are the file, the line, the function and the
/// condition. The first is libstdc++'s, and the second musl's `assert`.
const ASSERTIONS: [(&str, [usize; 4]); 2] = [
    ("%s:%d: %s: Assertion '%s' failed.\n", [0, 1, 2, 3]),
    ("Assertion failed: %s (%s: %s: %d)\n", [1, 2, 3, 0]),
];

/// Displays the C string at an address. What is not UTF-8 becomes U+FFFD.
pub fn c_string(memory: &dyn Memory, address: u64) -> impl Display {
    fmt::from_fn(move |out| {
        let mut bytes = [0; MAX_MESSAGE_BYTES];
        memory.read(address, &mut bytes);
        let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        crate::lossy(text.trim_ascii()).fmt(out)
    })
}

/// The text of a failed `assert` or heap check, given the address of glibc's `__abort_msg`.
pub fn abort_message(memory: &dyn Memory, word_bytes: u64, symbol: u64) -> Option<impl Display> {
    // The text follows the record's size.
    let text = memory.word(word_bytes, symbol).filter(|&record| record != 0)?.checked_add(4)?;
    memory.array::<1>(text).filter(|first| first != &[0]).map(|_| c_string(memory, text))
}

impl Fault<'_> {
    /// Writes the message of an abort or of a Windows exception, or nothing. It is inlined, so that a
    /// handler's constant `os` leaves the other system's code unlinked.
    #[inline(always)]
    pub fn write_message(
        &self,
        os: Os,
        code: &mut Code<'_>,
        modules: &[Module<'_>],
        out: &mut dyn Write,
    ) {
        match os {
            Os::Windows => self.write_on_windows(code, modules, out),
            _ => self.write_on_linux(code, modules, out),
        };
    }

    fn write_on_linux(
        &self,
        code: &mut Code<'_>,
        modules: &[Module<'_>],
        out: &mut dyn Write,
    ) -> Option<fmt::Result> {
        const SIGABRT: u32 = 6;
        if (self.crash.code, self.crash.sender) != (SIGABRT, None) {
            return None;
        }
        last_words(code, modules, out).or_else(|| self.write_for_cpp(code, out))
    }

    fn write_on_windows(
        &self,
        code: &mut Code<'_>,
        modules: &[Module<'_>],
        out: &mut dyn Write,
    ) -> Option<fmt::Result> {
        const FATAL_APP_EXIT: u32 = 0x4000_0015;
        const FAIL_FAST: u32 = 0xc000_0409;
        if !matches!(self.crash.code, FATAL_APP_EXIT | FAIL_FAST) {
            return windows::of_parameters(
                code,
                self.registers.arch().word_bytes(),
                self.crash,
                out,
            );
        }
        windows::assertion(code, self.searched_frames(), modules, out)
            .or_else(|| self.write_for_cpp(code, out))
    }

    fn write_for_cpp(&self, code: &mut Code<'_>, out: &mut dyn Write) -> Option<fmt::Result> {
        let frames = self.searched_frames();
        library_message(code, frames, out)
            .or_else(|| exception::write(code, self.registers, frames, out))
    }

    fn searched_frames(&self) -> &[Frame] {
        let proved =
            self.frames.iter().take(MAX_FRAMES_SEARCHED).take_while(|it| !it.guess).count();
        self.frames.get(..proved).unwrap_or_default()
    }
}

fn last_words(code: &Code<'_>, modules: &[Module<'_>], out: &mut dyn Write) -> Option<fmt::Result> {
    let memory: &dyn Memory = code.target();
    let is_glibc = |module: &&Module<'_>| {
        ["libc.so", "libc-2"].iter().any(|it| module.name(Os::Linux).starts_with(it))
    };
    let words = modules.iter().filter(is_glibc).find_map(|glibc| {
        let image = Image::at(memory, glibc.base)?;
        abort_message(
            memory,
            image.arch().word_bytes(),
            dynamic_symbol(memory, &image, "__abort_msg")?,
        )
    })?;
    Some(write!(out, "{words}"))
}

/// libstdc++ and musl only print these, so their functions are known by the text that they print.
fn library_message(
    code: &mut Code<'_>,
    frames: &[Frame],
    out: &mut dyn Write,
) -> Option<fmt::Result> {
    let mut user_of = |text: &str| {
        let outer = |depth: usize| frames.get(depth + 1).map(|frame| frame.pc);
        (0..)
            .zip(frames)
            .position(|(depth, it)| code.has_used_text(it.pc, outer(depth), text.as_bytes()))
    };
    if user_of(PURE_VIRTUAL).is_some() {
        return Some(out.write_str(PURE_VIRTUAL.trim_ascii_end()));
    }
    let (depth, order) =
        ASSERTIONS.iter().find_map(|(text, order)| Some((user_of(text)?, order)))?;
    let [call, outer] = [1, 2].map(|above| frames.get(depth + above).map(|frame| frame.pc));
    let Some([Some(file), Some(line), Some(function), Some(condition)]) = call
        .and_then(|call| code.constant_arguments(call, outer))
        .map(|it| order.map(|index| it[index]))
    else {
        return Some(out.write_str("assertion failed"));
    };
    let [file, function, condition] =
        [file, function, condition].map(|text| c_string(code.target(), text));
    Some(write!(out, "{file}:{}: {function}: Assertion '{condition}' failed.", line as u32))
}
