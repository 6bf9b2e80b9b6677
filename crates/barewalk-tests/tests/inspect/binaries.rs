//! Which file gives a dump its code.

use std::{fs, path::PathBuf, process::Command};

use barewalk_tests::{Launch, Program, Report, Target, TempDir, scratch};

use crate::support::*;

/// A core whose program is gone from where it ran.
struct Orphan {
    program: Program,
    folder: TempDir,
    core: PathBuf,
    recorded: PathBuf,
}

impl Orphan {
    fn new(flags: &[&str]) -> Self {
        let program = recipe("parked", Target::HOST).flags(flags.iter().copied()).build();
        let folder = scratch();
        let recorded = folder.path().join(program.name());
        // Written by another process, so that no child of ours inherits it open for writing.
        Command::new("cp").arg(&program.path).arg(&recorded).finish().succeeded();
        let core = core_of(&recorded, Target::HOST, folder.path());
        fs::remove_file(&recorded).unwrap();
        Self { program, folder, core, recorded }
    }

    /// With a fresh folder of binaries that holds `bytes` at `place`.
    fn dump_with(&self, place: &str, bytes: &[u8]) -> Report {
        let binaries = scratch();
        let file = binaries.path().join(place);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, bytes).unwrap();
        dump(&self.core, &[binaries.path()])
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(&self.program.path).unwrap()
    }
}

#[test]
fn without_its_binary_frame_pointers_lead_on_and_the_file_is_named() {
    let orphan = Orphan::new(&["-O0", "-fno-omit-frame-pointer"]);
    let report = dump(&orphan.core, &[]);
    assert_eq!(report.stack(0, &[&orphan.program])[..3], CRASHED);
    assert_eq!(report.frames(0)[1].method, "frame-pointer");
    let id = report.json["modules"][0]["code_id"].as_str().unwrap();
    assert!(warnings(&report).contains(&format!("parked ({id}) was not found")), "{report:?}");
}

#[test]
fn a_binary_is_found_by_identity_in_any_layout() {
    let orphan = Orphan::new(&[]);
    let id = dump(&orphan.core, &[]).json["modules"][0]["code_id"].as_str().unwrap().to_owned();
    let by_id = format!(".build-id/{}/{}", &id[..2], &id[2..]);
    for place in ["parked", "some/where/renamed.bin", &by_id, &format!("{id}/executable")] {
        let report = orphan.dump_with(place, &orphan.bytes());
        assert_parked(&report, &orphan.program);
        assert!(!warnings(&report).contains("parked"), "{report:?}");
    }
}

#[test]
fn another_build_is_never_used() {
    for identity in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let orphan = Orphan::new(&[identity]);
        let without = stacks(&dump(&orphan.core, &[]));
        let other = recipe("parked", Target::HOST).flags([identity, "-O0"]).build();
        fs::copy(&other.path, &orphan.recorded).unwrap();
        let report = orphan.dump_with("parked", &fs::read(&other.path).unwrap());
        assert_eq!(stacks(&report), without);
        assert!(warnings(&report).contains("its identity differs"), "{report:?}");
        assert_parked(&orphan.dump_with("parked", &orphan.bytes()), &orphan.program);
    }
}

#[test]
fn a_debug_file_or_a_cut_copy_does_not_hide_the_real_binary() {
    let orphan = Orphan::new(&[]);
    let binaries = orphan.folder.path().join("binaries");
    fs::create_dir(&binaries).unwrap();
    let mut split = Command::new("objcopy");
    split.arg("--only-keep-debug").arg(&orphan.program.twin).arg(binaries.join("parked"));
    split.finish().succeeded();
    fs::write(binaries.join("a-cut-copy"), &orphan.bytes()[..4200]).unwrap();
    fs::write(binaries.join("the-real-one"), orphan.bytes()).unwrap();
    assert_parked(&dump(&orphan.core, &[&binaries]), &orphan.program);
}

#[test]
fn a_pipe_at_the_recorded_path_or_in_a_folder_does_not_block() {
    let orphan = Orphan::new(&[]);
    Command::new("mkfifo").arg(&orphan.recorded).finish().succeeded();
    std::os::unix::fs::symlink(".", orphan.folder.path().join("circle")).unwrap();
    let report = dump(&orphan.core, &[orphan.folder.path()]);
    assert!(warnings(&report).contains("was not found"), "{report:?}");
}
