//! Cores that the kernel, gdb and QEMU wrote.

use std::{
    fs,
    io::{Seek, SeekFrom, Write},
    path::Path,
    process::Command,
};

use barewalk_tests::{Launch, Target, hex, scratch};

use crate::{made_up::field, support::*};

#[test]
fn the_kernels_core_agrees_with_elfutils() {
    for target in NATIVE {
        for linkage in ["-pie", "-static"] {
            let program = recipe("parked", target).flags([linkage]).build();
            let folder = scratch();
            let core = core_of(&program.path, target, folder.path());
            let report = dump(&core, &[]);
            assert_parked(&report, &program);
            assert_eq!(report.json["arch"], target.arch);
            assert_eq!(report.json["crash"]["name"], "SIGSEGV");
            assert_eq!(report.json["crash"]["address"], "0x45");
            let arguments = [Path::new("--core"), &core, Path::new("-e"), &program.path];
            assert_eq!(stacks(&report), eu_stack(&arguments));
        }
    }
}

#[test]
fn mapped_files_may_be_listed_in_any_order() {
    let folder = scratch();
    let core = core_of(&program("parked").path, Target::HOST, folder.path());
    let (in_order, mut bytes) = (dump(&core, &[]), fs::read(&core).unwrap());
    // NT_FILE: a count, the page size, a row for each mapping, and then their paths.
    let note = bytes.windows(8).position(|window| window == b"ELIFCORE").unwrap();
    let (count, end) = (field(&bytes, note + 12), note + 12 + field(&bytes, note - 4));
    let (rows, paths) = bytes[note + 28..end].split_at_mut(24 * count);
    rows.as_chunks_mut::<24>().0.reverse();
    let reversed: Vec<_> = paths.split_inclusive(|&byte| byte == 0).rev().collect();
    paths.copy_from_slice(&reversed.concat());
    fs::write(&core, bytes).unwrap();
    assert_eq!(dump(&core, &[]).json, in_order.json);
}

#[test]
fn a_core_of_a_program_without_tables_is_exact() {
    for target in NATIVE {
        let (program, folder) = (recipe("parked", target).tables(false).build(), scratch());
        assert_parked(&dump(&core_of(&program.path, target, folder.path()), &[]), &program);
    }
}

#[test]
fn a_compressed_debug_frame_is_a_table() {
    let flags = ["-g", "-gz", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"];
    let (program, folder) = (recipe("parked", Target::HOST).flags(flags).build(), scratch());
    let core = core_of(&program.path, Target::HOST, folder.path());
    let with_twin = dump(&core, &[program.twin.parent().unwrap()]);
    assert_parked(&with_twin, &program);
    assert_eq!(with_twin.frames(0)[2].method, "table");
    assert_eq!(dump(&core, &[]).frames(0)[2].method, "code");
}

#[test]
fn gdbs_core_agrees_with_elfutils() {
    for target in NATIVE {
        let (program, folder) = (recipe("parked", target).build(), scratch());
        let mut command = gdb(&["run", "gcore core"]);
        command.arg("--args").arg(&program.path).arg("crash").current_dir(&folder).finish();
        let core = folder.path().join("core");
        let report = dump(&core, &[]);
        assert_parked(&report, &program);
        assert_eq!(report.json["crash"]["address"], "0x45");
        let arguments = [Path::new("--core"), &core, Path::new("-e"), &program.path];
        assert_eq!(stacks(&report), eu_stack(&arguments));
    }
}

#[test]
fn the_core_of_a_process_that_runs_on_has_no_crash() {
    let (program, folder) = (program("parked"), scratch());
    let running = started(&mut program.command());
    let attach = format!("attach {}", running.child.id());
    gdb(&[&attach, "gcore core"]).current_dir(&folder).finish().succeeded();
    let report = dump(&folder.path().join("core"), &[]);
    assert_parked(&report, &program);
    assert!(report.json["crash"].is_null(), "{report:?}");
}

#[test]
fn qemus_core_agrees_with_gdb() {
    let (target, libraries) = (Target::LINUX_ARM_64, Path::new("/usr/aarch64-linux-gnu/lib"));
    for linkage in ["-pie", "-no-pie", "-static"] {
        let (program, folder) = (recipe("parked", target).flags([linkage]).build(), scratch());
        let core = core_of(&program.path, target, folder.path());
        let report = dump(&core, &[libraries]);
        assert_parked(&report, &program);
        assert_eq!(report.json["arch"], "aarch64");
        assert_eq!(report.json["crash"]["name"], "SIGSEGV");

        // gdb cannot tell where QEMU put a position-independent program.
        if linkage == "-pie" {
            continue;
        }
        let mut peer = Command::new("gdb-multiarch");
        peer.args(
            gdb(&["set backtrace past-main", "bt -frame-info location-and-address"]).get_args(),
        );
        peer.args(["-iex", "set sysroot /usr/aarch64-linux-gnu"]).arg(&program.twin).arg(&core);
        let shown = peer.env_remove("DEBUGINFOD_URLS").finish();
        let backtrace = shown.stdout.rsplit("#0 ").next().unwrap().split_whitespace();
        let addresses: Vec<_> =
            backtrace.filter(|word| word.starts_with("0x0000")).map(hex).collect();
        assert_eq!(pcs(&report, 0), addresses, "{shown:?}");
    }
}

#[test]
fn a_zstd_core_gives_the_same_report() {
    let folder = scratch();
    let core = core_of(&program("parked").path, Target::HOST, folder.path());
    let packed = folder.path().join("packed");
    Command::new("zstd").arg("-q").arg(&core).arg("-o").arg(&packed).finish().succeeded();
    let whole = dump(&core, &[]);
    assert_eq!(dump(&packed, &[]).json, whole.json);

    let bytes = fs::read(&packed).unwrap();
    fs::write(&packed, &bytes[..bytes.len() - 100]).unwrap();
    let cut = dump(&packed, &[]);
    assert!(warnings(&cut).contains("truncated"), "{cut:?}");
    assert_eq!(pcs(&cut, 1), pcs(&whole, 1));
}

#[test]
fn a_core_of_ten_gigabytes_takes_little_memory() {
    const HUGE: u64 = 10 << 30;
    let (program, folder) = (program("parked"), scratch());
    let core = core_of(&program.path, Target::HOST, folder.path());
    // The last segment in the file grows into a hole.
    let bytes = fs::read(&core).unwrap();
    let last_header = 64 + 56 * (u64::from(u16::from_le_bytes([bytes[56], bytes[57]])) - 1);
    let mut file = fs::File::options().write(true).open(&core).unwrap();
    file.seek(SeekFrom::Start(last_header + 16)).unwrap();
    file.write_all(&[0x2000_0000_0000, 0, HUGE, HUGE].map(u64::to_le_bytes).concat()).unwrap();
    file.set_len(bytes.len() as u64 + HUGE).unwrap();

    let measured = through(&["time", "-f", "%M"], &dump_command(&core, &[])).finish().succeeded();
    assert_parked(&measured.json_report(), &program);
    let kilobytes: u64 = measured.stderr.trim().parse().unwrap();
    assert!(kilobytes < 100_000, "{kilobytes} KB");
}

#[test]
fn a_core_in_another_packing_gives_the_same_report() {
    let folder = scratch();
    let core = core_of(&program("parked").path, Target::HOST, folder.path());
    let (whole, packed) = (dump(&core, &[]), folder.path().join("packed"));
    for tool in ["gzip", "xz", "lz4"] {
        let bytes = Command::new(tool).args(["-1", "-c"]).arg(&core).output().unwrap().stdout;
        fs::write(&packed, &bytes).unwrap();
        assert_eq!(dump(&packed, &[]).json, whole.json, "{tool}");

        fs::write(&packed, &bytes[..bytes.len() - 6]).unwrap();
        let cut = dump(&packed, &[]);
        assert!(warnings(&cut).contains(&format!("the {tool} data is truncated")), "{cut:?}");
    }
}
