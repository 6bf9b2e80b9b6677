//! Files that are not what they should be.

use std::{fs, path::Path, process::Command};

use barewalk_report::Arch;
use barewalk_tests::{Launch, Report, Target, scratch};

use crate::{
    made_up::{self, NT_PRSTATUS, THREAD_LIST, note, stream},
    support::*,
};

fn host_core(folder: &Path) -> Vec<u8> {
    fs::read(core_of(&program("parked").path, Target::HOST, folder)).unwrap()
}

fn wine_minidump(folder: &Path) -> Vec<u8> {
    let program = recipe("self_dump", Target::WINDOWS_32).tables(false).build();
    fs::read(minidump_of(&program, "stacks", folder)).unwrap()
}

fn patched(bytes: &[u8], at: usize, patch: &[u8]) -> Vec<u8> {
    [&bytes[..at], patch, &bytes[at + patch.len()..]].concat()
}

#[test]
fn each_bad_file_gets_its_cause() {
    let folder = scratch();
    let (core, minidump) = (host_core(folder.path()), wine_minidump(folder.path()));
    let system = stream(&minidump, 7);
    let cases = [
        (Vec::new(), "the file is empty"),
        (b"a shopping list".to_vec(), "not a minidump or an ELF core"),
        (fs::read("/bin/sh").unwrap(), "it is an ELF program"),
        (b"\x1f\x8b\x08".to_vec(), "gzip"),
        (b"ProblemType: Crash\n".to_vec(), "apport-unpack"),
        (b"\x28\xb5\x2f\xfd and no more".to_vec(), "zstd data is truncated or damaged"),
        (core[..20].to_vec(), "truncated"),
        (core[..200].to_vec(), "truncated"),
        (patched(&core, 18, &[243, 0]), "unsupported CPU: RISC-V"),
        (minidump[..20].to_vec(), "truncated"),
        (patched(&minidump, 12, &[0xff; 4]), "truncated or damaged"),
        (patched(&minidump, system, &[3, 0]), "unsupported CPU: PowerPC"),
        (patched(&minidump, system + 20, &[0x01, 0x81]), "unsupported system: macOS"),
    ];
    let file = folder.path().join("input");
    for (bytes, cause) in cases {
        fs::write(&file, bytes).unwrap();
        let outcome = dump_command(&file, &[]).finish();
        assert_fails(&outcome, 1, cause);
        assert!(outcome.stderr.contains("input: ") && outcome.stdout.is_empty(), "{outcome:?}");
    }
    let pipe = folder.path().join("pipe");
    Command::new("mkfifo").arg(&pipe).finish().succeeded();
    assert_fails(&dump_command(&pipe, &[]).finish(), 1, "a pipe or a device");
    assert_fails(&dump_command(scratch().path(), &[]).finish(), 1, "it holds no dump");
    let absent = folder.path().join("absent");
    assert_fails(&dump_command(&absent, &[]).finish(), 1, "No such file");
    assert_fails(&dump_command(&file, &[&absent]).finish(), 1, "--binaries");
}

#[test]
fn a_truncated_or_damaged_dump_gives_what_is_left() {
    let folder = scratch();
    let (core, minidump) = (host_core(folder.path()), wine_minidump(folder.path()));
    let file = folder.path().join("input");
    let endless_modules = patched(&minidump, stream(&minidump, 4), &[0xff; 4]);
    for (whole, damaged) in [
        (&core[..], &core[..core.len() / 2]),
        (&minidump[..], &minidump[..minidump.len() - 100]),
        (&minidump[..], &endless_modules[..]),
    ] {
        fs::write(&file, whole).unwrap();
        let truth = dump(&file, &[]);
        fs::write(&file, damaged).unwrap();
        let outcome = dump_command(&file, &[]).finish().succeeded();
        assert!(outcome.stderr.contains("input: warning: truncated or damaged"), "{outcome:?}");
        let saved = outcome.json_report();
        assert_eq!(saved.threads().len(), truth.threads().len());
        assert_eq!(saved.frames(0)[0].pc, truth.frames(0)[0].pc);
    }
}

#[test]
fn a_list_that_loses_a_record_says_so() {
    let thread = note(NT_PRSTATUS, &[0; 28]);
    let overlong = patched(&thread, 4, &[0xff; 4]);
    let found = made_up::read(&made_up::core(&[&[&thread[..], &overlong, &thread].concat()]));
    assert!(found.is_salvaged && found.report.warnings[0].contains("threads may be missing"));

    // The stream has room for two threads, but not for their count as well.
    let mut minidump = made_up::minidump(&made_up::stopped(Arch::X86));
    made_up::replace_stream(&mut minidump, THREAD_LIST, &patched(&[0; 96], 0, &[2]));
    assert!(made_up::read(&minidump).is_salvaged);
}

#[test]
fn many_files_come_in_order_and_a_bad_one_stops_no_other() {
    let folder = scratch();
    let contents = [host_core(folder.path()), wine_minidump(folder.path()), Vec::new()];
    let files = ["linux", "windows", "empty"].map(|name| folder.path().join(name));
    files.iter().zip(contents).for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
    let order: Vec<_> = (0..40).map(|index| if index == 7 { 2 } else { index % 3 % 2 }).collect();
    let outcome = barewalk("dump").arg("--json").args(order.iter().map(|&i| &files[i])).finish();
    assert_fails(&outcome, 1, "empty: the file is empty");
    let alone = [dump(&files[0], &[]), dump(&files[1], &[])];
    let wanted = order.iter().filter_map(|&index| Some(&alone.get(index)?.json));
    let reports = Report::all_in(&outcome.stdout);
    assert!(reports.iter().map(|report| &report.json).eq(wanted), "{outcome:?}");
    assert_eq!(outcome.stderr.lines().count(), 1, "no progress without a terminal: {outcome:?}");
}

#[test]
fn names_cannot_steer_the_terminal() {
    let folder = scratch();
    let mut core = host_core(folder.path());
    for at in 0..20_000 {
        if core[at..].starts_with(b"parked\0") {
            core[at..][..6].copy_from_slice(b"\x1b[2J\r\x07");
        }
    }
    let (good, bad) = (folder.path().join("\x1b[1m"), folder.path().join("\x1b[2m"));
    fs::write(&good, core).unwrap();
    let outcome = barewalk("dump").arg("--raw").args([good, bad]).finish();
    assert!(outcome.stdout.contains("[2J") && outcome.stderr.contains("[2m"), "{outcome:?}");
    let printed = outcome.stdout + &outcome.stderr;
    assert!(!printed.contains(['\x1b', '\r', '\x07']), "{printed:?}");
}
