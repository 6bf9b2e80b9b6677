//! Names for 32-bit Arm, whose symbols mark a Thumb function with an odd address.

use std::fs;

use barewalk_tests::{Build, Launch, Link, Target, product, scratch};

#[test]
fn a_thumb_function_is_named_from_its_first_instruction() {
    let recipe = Build::new("linux/crash.c").target(Target::LINUX_ARM_32);
    let (program, folder) = (recipe.link(Link::Shared).tables(false).build(), scratch());
    let log = folder.path().join("log");
    fs::write(&log, program.command().arg("illegal").finish().stderr).unwrap();
    let mut symbolize = product::cli(Target::HOST);
    let report = symbolize
        .args(["symbolize", "--json", "--symbols"])
        .args([&program.twin, &log])
        .finish()
        .json_report();
    assert_eq!(report.frames(0)[0].offset, Some(program.symbols().offset_of("illegal") & !1));
    let names = [0, 1].map(|index| &report.threads()[0]["frames"][index]["function"]);
    assert_eq!(names, ["illegal", "main"]);
}
