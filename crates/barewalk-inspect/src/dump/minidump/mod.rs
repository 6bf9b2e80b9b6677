//! Minidumps, as Windows, Breakpad, Crashpad and barewalk write them.

mod memory;
mod modules;
mod remarks;
mod streams;
mod threads;

use barewalk_report::{Process, read::Reports};
use barewalk_unwind::{Arch, Os};

use streams::{Stream, Streams};

use super::unsupported_cpu;
use crate::{Error, bytes::Fields, snapshot::Snapshot};

const MISC_HAS_PROCESS_ID: u32 = 1;
const MISC_HAS_TIMES: u32 = 2;

pub(super) fn parse(file: &[u8]) -> Result<Snapshot<'_>, Error> {
    let streams = Streams::new(file)?;
    let (os, arch) = system(&streams)?;
    let mut snapshot = Snapshot::new(os, arch);
    snapshot.modules = modules::read(&streams, os, arch);
    threads::read(&streams, &mut snapshot);
    if snapshot.threads.is_empty() {
        return Err(without_threads(&streams));
    }
    snapshot.saved = memory::saved(&streams, arch);
    snapshot.mappings = memory::mappings(&streams, arch);
    snapshot.process = Process {
        pid: pid(&streams),
        version: modules::program_version(&streams).map(Into::into),
        unix_seconds: file.size_at(20).filter(|&seconds| seconds != 0),
        system: system_name(&streams, os).map(Into::into),
        uptime_seconds: uptime_seconds(&streams),
        notes: remarks::annotations(&streams).into(),
        ..Process::default()
    };
    let summary = Reports::new(streams.get(Stream::Summary)).next();
    streams.is_damaged.update(|before| {
        before || summary.as_ref().is_some_and(Result::is_err) && !streams.is_truncated.get()
    });
    snapshot.summary = summary.and_then(|read| Some(read.ok()?.report));
    snapshot.unloaded = remarks::unloaded_modules(&streams, arch);
    if let Some(assertion) = remarks::assertion(&streams) {
        match &mut snapshot.crash {
            Some(crash) => crash.message = Some(assertion.into()),
            None => snapshot.warnings.push(assertion),
        }
    }

    snapshot.is_salvaged = streams.is_truncated.get() || streams.is_damaged.get();
    let is_wow64 = |path: &str| path.to_ascii_lowercase().ends_with(r"\wow64.dll");
    let problems = [
        (streams.is_truncated.get(), "the minidump is truncated: part of what it lists is missing"),
        (streams.is_damaged.get(), "the minidump is damaged: it claims more than it can hold"),
        (
            arch == Arch::X86_64 && snapshot.modules.iter().any(|module| is_wow64(&module.path)),
            "this is a 64-bit dump of a 32-bit program; one from a 32-bit tool has its own stacks",
        ),
    ];
    let problems = problems.into_iter().filter(|&(applies, _)| applies);
    snapshot.warnings.extend(problems.map(|(_, warning)| warning.to_owned()));
    Ok(snapshot)
}

fn without_threads(streams: &Streams<'_>) -> Error {
    Error::BadFile(match streams.is_truncated.get() {
        true => "the minidump is truncated or damaged, and no thread is left in it".into(),
        false => "the minidump is damaged: it lists no thread".into(),
    })
}

fn system(streams: &Streams<'_>) -> Result<(Os, Arch), Error> {
    let info = streams.get(Stream::System);
    let (Some(cpu), Some(platform)) = (info.u16_at(0), info.u32_at(20)) else {
        // Breakpad writes this stream late, so a truncated dump may have all but it.
        let os = if streams.has(Stream::LinuxMaps) { Os::Linux } else { Os::Windows };
        let arch =
            threads::arch_by_context_size(streams).ok_or_else(|| without_threads(streams))?;
        return Ok((os, arch));
    };
    let arch = match cpu {
        0 | 10 => Arch::X86,
        9 => Arch::X86_64,
        5 => Arch::Arm,
        // Breakpad had a number of its own before Microsoft chose one.
        12 | 0x8003 => Arch::Aarch64,
        1 | 0x8004 => return Err(unsupported_cpu("MIPS")),
        3 | 0x8002 => return Err(unsupported_cpu("PowerPC")),
        0x8005 | 0x8006 => return Err(unsupported_cpu("RISC-V")),
        other => return Err(unsupported_cpu(format_args!("minidump architecture {other:#x}"))),
    };
    let system = match platform {
        0..=2 => return Ok((Os::Windows, arch)),
        // Linux and Android
        0x8201 | 0x8203 => return Ok((Os::Linux, arch)),
        0x8101 => "macOS".into(),
        0x8102 => "iOS".into(),
        other => format!("minidump platform {other:#x}"),
    };
    Err(Error::Unsupported(format!(
        "unsupported system: {system}; barewalk knows Windows and Linux"
    )))
}

fn system_name(streams: &Streams<'_>, os: Os) -> Option<String> {
    let info = streams.get(Stream::System);
    let [major, minor, build] = [8, 12, 16].map(|at| info.u32_at(at).unwrap_or(0));
    // Windows has its service pack there, Breakpad all that `uname` says, and Crashpad what follows the numbers.
    let words = streams.string(info.size_at(24)?).unwrap_or_default();
    let name = if major == 0 || words.starts_with("Linux") {
        words
    } else {
        let system = if os == Os::Windows { "Windows" } else { "Linux" };
        let gap = if words.starts_with(['-', '+']) { "" } else { " " };
        format!("{system} {major}.{minor}.{build}{gap}{words}")
    };
    Some(name.trim().to_owned()).filter(|name| !name.is_empty())
}

fn uptime_seconds(streams: &Streams<'_>) -> Option<u64> {
    let miscellany = streams.get(Stream::Miscellany);
    let start = miscellany
        .size_at(12)
        .filter(|_| miscellany.u32_at(4).is_some_and(|flags| flags & MISC_HAS_TIMES != 0))?;
    streams.file.size_at(20)?.checked_sub(start).filter(|_| start != 0)
}

fn pid(streams: &Streams<'_>) -> Option<u32> {
    let miscellany = streams.get(Stream::Miscellany);
    if miscellany.u32_at(4).is_some_and(|flags| flags & MISC_HAS_PROCESS_ID != 0) {
        return miscellany.u32_at(8);
    }
    let mut lines = streams.get(Stream::LinuxStatus).split(|&byte| byte == b'\n');
    str::from_utf8(lines.find_map(|line| line.strip_prefix(b"Tgid:"))?).ok()?.trim().parse().ok()
}

/// Windows extends the sign of 32-bit addresses from 2 GB up.
fn address(record: &[u8], at: u64, arch: Arch) -> Option<u64> {
    record.word_at(at, arch.word_bytes())
}
