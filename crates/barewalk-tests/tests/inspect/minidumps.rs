//! Minidumps that Wine's DbgHelp wrote.

use std::fs;

use barewalk_tests::{Launch, Target, scratch};

use crate::support::*;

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
