//! A fiber's stack ends at the address that `makecontext` put there.

use barewalk_tests::{Build, Launch, Link, hex};

use crate::scene::*;

const PLACES: [&str; 3] = ["static", "heap", "local"];
const LINKS: [&str; 2] = ["linked", "alone"];

fn builds() -> impl Iterator<Item = Build> {
    let choices = [true, false].iter();
    choices.map(|&tables| Build::new("runtimes/makecontext.c").tables(tables))
}

#[test]
fn a_crash_in_a_fiber_is_proved_to_its_root() {
    for program in builds().map(|build| build.build()) {
        for &mode in Mode::from_outside() {
            for arguments in PLACES.into_iter().flat_map(|place| LINKS.map(|link| [place, link])) {
                let scene = Scene::new();
                let outcome = scene.command(mode, &program.path).args(arguments).finish();
                let stack = outline(&scene.report(&outcome), 0, &[&program]);
                assert_eq!(stack, "inner outer begin system", "{mode:?} {arguments:?}");
            }
        }
    }
}

#[test]
fn a_capture_in_a_fiber_has_the_frames_of_the_report() {
    for program in builds().map(|build| build.link(Link::Shared).build()) {
        for place in PLACES {
            let scene = Scene::new();
            let outcome =
                scene.command(Mode::Direct, &program.path).args([place, "linked"]).finish();
            let report = scene.report(&outcome);
            assert_eq!(outline(&report, 0, &[&program]), "inner outer begin system");
            let callers: Vec<_> = report.frames(0)[1..].iter().map(|frame| frame.pc).collect();
            let captures: Vec<Vec<_>> = outcome
                .stdout
                .lines()
                .map(|line| line.split(' ').skip(2).map(hex).collect())
                .collect();
            assert_eq!(captures, [callers.clone(), callers], "{outcome:?}");
        }
    }
}
