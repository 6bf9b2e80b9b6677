//! The programs in docs/c.md. Those in docs/rust.md are doctests of the `barewalk` crate.

use std::fs;

use barewalk_tests::{Build, Launch, Link, product, workspace};

use crate::scene::Scene;

#[test]
fn each_program_in_the_c_manual_reports_its_crash() {
    let manual = fs::read_to_string(workspace().join("docs/c.md")).unwrap();
    let blocks = manual.split("```c\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let folder = product::target_dir().join("manual");
    fs::create_dir_all(&folder).unwrap();
    let mut count = 0;
    for block in blocks {
        count += 1;
        let source = folder.join(format!("example{count}.c"));
        fs::write(&source, block).unwrap();
        let program = Build::new(source).link(Link::Shared).flags(["-Werror"]).build();
        let scene = Scene::new();
        let outcome = program.command().current_dir(&scene.folder).finish();
        assert!(outcome.text_report().stack(&[&program]).contains(&"main".into()), "{outcome:?}");
    }
    assert!(count >= 2);
}
