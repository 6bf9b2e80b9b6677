//! Real loaders are the oracle: modules worked out from their files must read as they do in a
//! process, wherever they can be read at all.

use std::{ops::Range, process::Command};

use barewalk_tests::{Build, Launch, Target as Platform, scratch};

use super::*;
use crate::{
    binary::{Format, Value},
    dump::DumpFile,
    linux::elf,
    sys,
};

const PT_GNU_RELRO: u32 = 0x6474_e552;

#[derive(Debug, Default)]
struct Tally {
    rebased: usize,
    bound: usize,
    unresolved: usize,
}

fn word(memory: &dyn Memory, address: u64, bytes: u64) -> Option<u64> {
    let mut word = [0; 8];
    let length = memory.read(address, &mut word[..bytes as usize]);
    (length as u64 == bytes).then(|| u64::from_le_bytes(word))
}

/// What a loader relocates, and no program changes afterwards.
fn relocated_constants(binary: &Binary, base: u64) -> Vec<Range<u64>> {
    let layout = &binary.layout;
    let Format::Elf(elf) = &binary.format else {
        let sections = layout.segments.iter().filter(|one| !one.writable && one.file_offset != 0);
        let moved = sections.filter(|_| base != layout.linked_base);
        return moved.map(|section| section.offsets.clone()).collect();
    };
    let mut headers = elf::program_headers(&layout.file, layout.arch);
    let relro = headers.find(|header| header.kind == PT_GNU_RELRO).unwrap();
    let start = relro.address - layout.linked_base;
    let dynamic = elf::dynamic_offset(&layout.file, layout.arch).unwrap();
    let after_dynamic = dynamic + elf.dynamic.len() as u64 * 2 * layout.arch.word_bytes();
    vec![start..dynamic, after_dynamic..start + relro.file_bytes]
}

fn compare(truth: &Snapshot<'_>, binaries: &Binaries) -> Tally {
    let bare = Snapshot { modules: truth.modules.clone(), ..Snapshot::new(truth.os, truth.arch) };
    let (storage, pages) = (Storage::new(&bare), LivePages::default());
    let (view, real) = (View::new(&bare, binaries, &storage), OwnMemory::new(truth, &pages));
    let (bytes, mut tally) = (truth.arch.word_bytes(), Tally::default());
    // The loader fills its own constants by hand.
    let is_loaded = |module: &Module<'_>| !module.name.starts_with("ld-");
    for module in view.listed.iter().copied().filter(is_loaded) {
        let Some(binary) = view.binary(module) else { continue };
        let base = module.loaded.base;
        let check = |offset: u64| {
            let ours = word(&view, base + offset, bytes).filter(|&value| value != 0)?;
            let place = &module.loaded.path;
            assert_eq!(Some(ours), word(&real, base + offset, bytes), "{place}+{offset:#x}");
            Some(())
        };
        // Every word, so that a relocation that we overlook shows too.
        for part in relocated_constants(binary, base) {
            part.step_by(bytes as usize).for_each(|offset| _ = check(offset));
        }
        let is_unbound = |offset| {
            word(&real, base + offset, bytes).is_some_and(|at| view.module(at) == view.module(base))
        };
        for segment in &binary.layout.segments {
            for fixup in binary.fixups(segment.offsets.clone(), base) {
                match fixup.value {
                    Value::Rebased(_) => tally.rebased += 1,
                    Value::Symbol(reference) if !reference.is_call => {}
                    // A delayed import leads into its own module until its first call.
                    Value::Import(_) if is_unbound(fixup.offset) => {}
                    Value::Unknown => assert_eq!(word(&view, base + fixup.offset, bytes), None),
                    _ if check(fixup.offset).is_some() => tally.bound += 1,
                    _ => tally.unresolved += 1,
                }
            }
        }
    }
    tally
}

fn compare_running(command: &mut Command) -> Tally {
    let running = command.env("LD_BIND_NOW", "1").start();
    running.wait_for_line("ready");
    sys::open(running.child.id(), &[], None, |whole| compare(&whole.snapshot, &Binaries::default()))
        .unwrap()
}

#[test]
fn elf_modules_read_as_the_loader_left_them() {
    let variants: [&[&str]; 3] = [
        &["-Wl,-z,pack-relative-relocs", "-fno-plt"],
        &["-no-pie", "-fno-pie", "-rdynamic", "-Wl,--hash-style=sysv"],
        &["-Wl,--no-as-needed", "-lstdc++", "-lm"],
    ];
    for platform in [Platform::LINUX_64, Platform::LINUX_32] {
        for flags in variants {
            let recipe = Build::new("inspect/parked.c").target(platform);
            let tally = compare_running(&mut recipe.flags(flags.to_vec()).build().command());
            assert!(tally.rebased > 100 && tally.bound > tally.unresolved, "{tally:?}");
        }
    }
}

#[test]
fn libraries_that_came_by_dlopen_are_bound_too() {
    let script = "import ssl, sqlite3, sys; print('ready', flush=True); sys.stdin.read()";
    let tally = compare_running(Command::new("/usr/bin/python3").args(["-c", script]));
    assert!(tally.bound > 1000 && tally.bound > 5 * tally.unresolved, "{tally:?}");
}

#[test]
fn pe_modules_read_as_the_loader_left_them() {
    for (platform, libraries) in [
        (Platform::WINDOWS_32, "/usr/lib/i386-linux-gnu/wine/i386-windows"),
        (Platform::WINDOWS_64, "/usr/lib/x86_64-linux-gnu/wine/x86_64-windows"),
    ] {
        let build = |name| Build::new(format!("inspect/{name}.c")).target(platform);
        let program = build("self_dump").flags(["-ldbghelp"]).build();
        // It wants the program's own address, and so must be moved.
        let base = if platform == Platform::WINDOWS_32 { "0x400000" } else { "0x140000000" };
        let flags = [format!("-Wl,--image-base={base}"), "-lucrt".into(), "-lws2_32".into()];
        let library = build("importer").library().flags(flags).build();
        let folder = scratch();
        let path = folder.path().join("full.dmp");
        let mut command = program.command();
        command.arg(platform.path(&path)).arg("images").arg(platform.path(&library.path));
        command.finish().succeeded();

        let mut binaries = Binaries::default();
        binaries.finder.sources.add_folder(libraries.as_ref());
        let file = DumpFile::open(&path).unwrap();
        let truth = file.snapshot(&binaries).unwrap();
        let tally = compare(&truth, &binaries);
        assert!(tally.rebased > 0 && tally.bound > 1000 && tally.unresolved == 0, "{tally:?}");
    }
}
