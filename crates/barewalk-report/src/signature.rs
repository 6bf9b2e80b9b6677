//! What makes two crashes the same, as far as that can be told without names or the heap.

use crate::{Crash, Frame, Os, Report};

/// So many frames outside the system's libraries tell one bug from another.
pub const TOP_FRAMES: usize = 5;
/// A runtime that is linked in and stripped cannot be told from the program. On the way from a
/// panic or a throw to `abort` it fills up to this many frames, which are the same for every bug.
pub const UNNAMED_PLUMBING_FRAMES: usize = 16;
/// In a stack that recursion has filled, these frames lie within the cycle and hold all of it.
const CYCLE: core::ops::Range<usize> = 128..256;

const SIGABRT: u32 = 6;
/// Exceptions that a program raises on purpose: `abort`, fail-fast, C++, and MinGW's exit code 3.
const DELIBERATE_EXCEPTIONS: [u32; 6] =
    [3, 0x2047_4343, 0x4000_0015, 0xc000_0409, 0xc000_0602, 0xe06d_7363];

/// Libraries of the system and of language runtimes, up to their version or extension.
const SYSTEM_MODULES: &str = "[vdso] barewalk.dll kernel32 kernelbase ld ld-linux ld-musl libbarewalk \
    libbarewalk_preload libc libc++ libc++abi libdl libgcc_s libgcc_s_dw2 libgcc_s_seh \
    libgcc_s_sjlj libm libpthread librt libstd libstdc++ libunwind libwinpthread linux-gate \
    linux-vdso msvcp msvcr msvcrt ntdll ucrtbase ucrtbased vcruntime wow wow64cpu";

/// A hash that is equal for repeats of one crash in one build of a program.
pub fn crash_key(report: &Report<'_>) -> u64 {
    let (start, thread) = match (&report.crash, &report.cause) {
        (Some(crash), _) => (mix(1, crash.code.into()), report.crashed_thread()),
        (None, Some(cause)) => (mix(2, cause.kind.name().len() as u64), report.threads.first()),
        (None, None) => return 0,
    };
    let frames = thread.map_or(&[][..], |thread| &thread.frames);
    if frames.iter().any(|frame| frame.omitted > 0) {
        // Which member of the cycle met the end of the stack is chance.
        let cycle = frames.get(CYCLE).unwrap_or_default().iter();
        return mix(start, cycle.filter_map(|frame| place(report, frame)).min().unwrap_or(0));
    }
    let wanted = TOP_FRAMES
        + if report.crash.as_ref().is_none_or(|crash| is_deliberate(crash, report.os)) {
            UNNAMED_PLUMBING_FRAMES
        } else {
            0
        };
    let (mut seen, mut count) = ([0; TOP_FRAMES + UNNAMED_PLUMBING_FRAMES], 0);
    // A place counts once, so that the depth of a recursion does not matter.
    for place in frames.iter().filter_map(|frame| place(report, frame)) {
        if count < wanted && seen.iter().all(|&other| other != place) {
            seen[count % seen.len()] = place;
            count += 1;
        }
    }
    seen.into_iter().fold(start, mix)
}

/// A hash of a proved frame's module and offset, unless the module is the system's.
#[inline(never)]
fn place(report: &Report<'_>, frame: &Frame) -> Option<u64> {
    let module = report.module_at(frame.pc).filter(|_| !frame.guess)?;
    let name = Some(module.name(report.os)).filter(|name| !is_system_module(name))?;
    let identity = module.code_id.as_deref().unwrap_or(name);
    Some(identity.bytes().map(u64::from).fold(mix(1, frame.pc - module.base), mix))
}

/// Saved reports hold its results, so it can never change.
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Whether the program gave up, as against a fault that the CPU found.
pub fn is_deliberate(crash: &Crash<'_>, os: Os) -> bool {
    match os {
        _ if crash.code == 0 || crash.message.is_some() => true,
        Os::Windows => DELIBERATE_EXCEPTIONS.contains(&crash.code),
        // A code of zero or less says that a process sent the signal.
        _ => crash.code == SIGABRT || crash.subcode.is_some_and(|code| code <= 0),
    }
}

/// Whether a module's frames are on the stacks of many bugs, and tell none from another.
pub fn is_system_module(file_name: &str) -> bool {
    SYSTEM_MODULES.split_ascii_whitespace().any(|stem| {
        let Some((start, rest)) = file_name.split_at_checked(stem.len()) else { return false };
        // A version follows as in libc.so.6, libc-2.31.so or msvcp140d.dll, a CPU as in ld-linux-x86.
        let is_suffix = match rest.as_bytes() {
            [] | [b'.', b's' | b'S' | b'd' | b'D', ..] => true,
            [b'0'..=b'9', b'0'..=b'9', ..] => rest
                .as_bytes()
                .last_chunk::<4>()
                .is_some_and(|end| end.eq_ignore_ascii_case(b".dll")),
            [b'-', b'0'..=b'9', ..] => true,
            [b'-', ..] => stem.starts_with("ld-") || stem == "libstd",
            _ => false,
        };
        start.eq_ignore_ascii_case(stem) && is_suffix
    })
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;
    use crate::{Arch, End, Method, Module, Thread};

    /// Offsets from 0x1000 up are in the C library.
    fn key(base: u64, code: u32, offsets: &[u64]) -> u64 {
        let module = |path: &'static str, base| Module {
            path: path.into(),
            base,
            size: 0x1000,
            ..Module::default()
        };
        let mut frames =
            Vec::from_iter(offsets.iter().map(|at| Frame::new(base + at, Method::Code)));
        frames.iter_mut().skip(512).take(1).for_each(|frame| frame.omitted = 1000);
        crash_key(&Report {
            crash: Some(Crash { code, ..Crash::default() }),
            threads: Vec::from([Thread::new(0, frames, End::Root)]).into(),
            modules: Vec::from([module("/app", base), module("/libc.so.6", base + 0x1000)]).into(),
            ..Report::new(Os::Linux, Arch::X86_64)
        })
    }

    #[test]
    fn system_modules_are_told_from_their_lookalikes() {
        for name in [
            "libc.so.6",
            "libc-2.31.so",
            "ld-linux-x86-64.so.2",
            "KERNEL32.DLL",
            "VCRUNTIME140D.dll",
            "libstdc++-6.dll",
        ] {
            assert!(is_system_module(name), "{name}");
        }
        for name in
            ["libcurl.so.4", "libc-client.so", "libm17n.so", "barewalk", "wow.exe", "ld.gold"]
        {
            assert!(!is_system_module(name), "{name}");
        }
    }

    #[test]
    fn repeats_share_a_key_and_other_crashes_do_not() {
        let first = key(0x10000, 11, &[0x1010, 1, 2, 3]);
        assert_eq!(first, key(0x70000, 11, &[0x1020, 0x1030, 1, 2, 2, 2, 3]));
        assert_ne!(first, key(0x10000, 6, &[0x1010, 1, 2, 3]));
        assert_ne!(first, key(0x10000, 11, &[0x1010, 1, 4, 3]));
    }

    #[test]
    fn an_overflow_has_one_key_wherever_in_its_cycle_it_ends() {
        let overflow = |cycle: [u64; 3]| key(0, 11, &cycle.repeat(300));
        assert_eq!(overflow([1, 2, 3]), overflow([3, 1, 2]));
        assert_ne!(overflow([1, 2, 3]), overflow([4, 5, 6]));
    }
}
