//! Minidumps that Wine's DbgHelp wrote, and our own.

use std::fs;

use barewalk_report::{Arch, Crash, Module, Os, Report};
use barewalk_tests::{Launch, Target, scratch};

use crate::{
    made_up::{PC, THREAD_LIST, field, minidump, read, stopped, stream},
    support::*,
};

#[test]
fn every_thread_is_walked_with_the_binaries() {
    for target in [Target::WINDOWS_32, Target::WINDOWS_64] {
        let (program, folder) = (recipe("self_dump", target).tables(false).build(), scratch());
        let file = minidump_of(&program, "stacks", folder.path());
        let report = dump(&file, &[wine_libraries(target)]);
        assert_eq!(report.json["os"], "windows");
        assert_eq!(report.json["arch"], target.arch);
        assert_eq!(report.json["crash"]["code"], "0xc0000005");
        assert_whole(&report, 0, &program, &CRASHED);
        let stack = report.stack(0, &[&program]);
        assert_eq!(stack[1], "msvcrt.dll");
        assert_eq!(stack.last().unwrap(), "ntdll.dll");
        assert_whole(&report, 1, &program, &PARKED);
    }
}

#[test]
fn a_dump_with_the_modules_memory_needs_no_binaries() {
    let target = Target::WINDOWS_32;
    let (program, folder) = (recipe("self_dump", target).tables(false).build(), scratch());
    let report = dump(&minidump_of(&program, "images", folder.path()), &[]);
    assert_whole(&report, 0, &program, &CRASHED);
}

#[test]
fn windows_names_are_found_in_any_case_and_in_a_symbol_store() {
    let target = Target::WINDOWS_64;
    let (program, folder) = (recipe("self_dump", target).tables(false).build(), scratch());
    let file = minidump_of(&program, "stacks", folder.path());
    let without = dump(&file, &[]);
    assert!(warnings(&without).contains("msvcrt.dll ("), "{without:?}");
    assert_ne!(without.threads()[0]["end"], "root");

    let whole = dump(&file, &[wine_libraries(target)]);
    let store = folder.path().join("store");
    for (index, name) in ["msvcrt.dll", "kernel32.dll", "ntdll.dll"].into_iter().enumerate() {
        let modules = whole.json["modules"].as_array().unwrap();
        let module = modules.iter().find(|module| module["name"] == name).unwrap();
        let (id, upper) = (module["code_id"].as_str().unwrap(), name.to_uppercase());
        let places =
            [upper.clone(), format!("{name}/{id}/{name}"), format!("{upper}/{id}/{upper}")];
        let place = store.join(&places[index]);
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(wine_libraries(target).join(name), place).unwrap();
    }
    assert_eq!(pcs(&dump(&file, &[&store]), 0), pcs(&whole, 0));
}

#[test]
fn each_frame_can_be_explained() {
    let target = Target::WINDOWS_32;
    let (program, folder) = (recipe("self_dump", target).tables(false).build(), scratch());
    let file = minidump_of(&program, "stacks", folder.path());
    let mut command = dump_command(&file, &[wine_libraries(target)]);
    let explained = command.arg("--explain").finish().succeeded().json_report();
    for frame in &explained.threads()[0]["frames"].as_array().unwrap()[1..] {
        assert!(frame["explanation"][0].is_string(), "{frame}");
    }
    assert_eq!(stacks(&explained), stacks(&dump(&file, &[wine_libraries(target)])));
}

#[test]
fn a_context_gives_only_the_registers_that_its_flags_name() {
    const CONTEXT_INTEGER: u8 = 2;
    for (arch, flags_at, control) in
        [(Arch::X86, 0, 3), (Arch::X86_64, 48, 2), (Arch::Aarch64, 0, 4)]
    {
        let report = stopped(arch);
        let mut bytes = minidump(&report);
        assert_eq!(read(&bytes).report.threads[0].registers, report.threads[0].registers);
        let context = field(&bytes, stream(&bytes, THREAD_LIST) + 48);
        bytes[context + flags_at] &= !CONTEXT_INTEGER;
        let registers = read(&bytes).report.threads[0].registers.unwrap();
        assert_eq!((registers.named().count(), registers.sp()), (control, Some(0x8000)));
    }
}

#[test]
fn a_signal_that_was_sent_gains_no_fault_address() {
    let crash = Crash { code: 11, subcode: Some(0), address: PC, thread: 1, ..Crash::default() };
    let report = Report { os: Os::Linux, crash: Some(crash), ..stopped(Arch::X86_64) };
    let crash = read(&minidump(&report)).report.crash.unwrap();
    assert_eq!((crash.code, crash.address, crash.fault_address), (11, PC, None));
}

#[test]
fn a_module_keeps_its_identity_when_its_headers_are_gone() {
    let module = Module {
        path: r"C:\app.exe".into(),
        base: 0x40_0000,
        size: 0x1c000,
        code_id: Some("5F3A1C2B1c000".into()),
        debug_id: Some("0123456789ABCDEF0011223344556677a1".into()),
        debug_file: Some(r"C:\build\app.pdb".into()),
        version: Some(barewalk_report::FileVersion([1, 2, 3, 4])),
        _later_fields: (),
    };
    let report = Report { modules: vec![module].into(), ..stopped(Arch::X86) };
    assert_eq!(read(&minidump(&report)).report.modules, report.modules);
}
