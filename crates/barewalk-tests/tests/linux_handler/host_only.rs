//! Crashes in programs of which only the host's build is installed. They cannot load another
//! target's library, so `scripts/test` leaves this module out for the other targets.

use std::path::Path;

use barewalk_tests::Launch;

use crate::scene::{Mode, Scene, ending, outline};

#[test]
fn a_jvm_recovers_in_silence_and_crashes_with_one_report() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("programs/linux/Recovers.java");
    let scene = Scene::new();
    let java = || scene.command(Mode::Preloaded, "java".as_ref());
    let outcome = java().arg("-Xbatch").arg(&source).finish().succeeded();
    assert_eq!(outcome.stdout, "caught 4\n");
    scene.assert_silent(&outcome);

    let outcome = java().arg("-XX:ErrorFile=jvm.log").arg(&source).arg("crash").finish();
    assert_eq!(ending(&outcome), (None, Some(libc::SIGABRT)), "{outcome:?}");
    assert!(outline(&scene.report(&outcome), 0, &[]).contains("libjvm.so"), "{outcome:?}");
    assert!(scene.folder.path().join("jvm.log").exists());
}
