//! Binaries as packagers leave them, and dumps among reports.

use barewalk_tests::{Launch, Report};

use crate::common::*;

#[test]
fn names_are_read_from_mini_debug_info() {
    let (desk, program) = (Desk::new(), shop(&[]));
    desk.tool("objcopy", ["--only-keep-debug".as_ref(), &*program.twin, &desk.path("mini")]);
    desk.tool("strip", ["--strip-debug", "mini"]);
    desk.tool("xz", ["mini"]);
    desk.tool(
        "objcopy",
        ["--add-section=.gnu_debugdata=mini.xz".as_ref(), &*program.path, &desk.path("bin/shop")],
    );
    desk.crash(&desk.path("bin/shop"));
    assert_eq!(
        top(&desk.symbolize("--symbols bin"), 2),
        ["shop::Cart::add(int) :0", "checkout :0"]
    );
}

#[test]
fn a_program_whose_first_page_patchelf_has_moved_keeps_its_names() {
    let (desk, program) = (Desk::new(), shop(&["-no-pie"]));
    desk.tool(
        "objcopy",
        ["--only-keep-debug".as_ref(), &*program.twin, &desk.path("symbols/shop.debug")],
    );
    let patched = desk.copy(&program.path, "patched");
    desk.tool("patchelf", ["--set-rpath", "$ORIGIN/../lib/a/folder", "patched"]);
    let bases = [&program.path, &patched].map(|file| {
        let base = desk.crash(file)["modules"][0]["base"].clone();
        assert_shop_named(&desk.symbolize("--symbols symbols"));
        base
    });
    assert_ne!(bases[0], bases[1]);
}

#[test]
fn a_supplementary_file_of_dwarf_5_is_read() {
    let (desk, program) = (Desk::new(), shop(&[]));
    desk.crash(&program.path);
    desk.copy(&program.twin, "symbols/one");
    desk.copy(&program.twin, "two");
    let shared = desk.path("symbols/shared").display().to_string();
    desk.tool("dwz", ["--dwarf-5", "-m", &shared, "symbols/one", "two"]);
    assert_shop_named(&desk.symbolize("--symbols symbols"));
}

#[test]
fn of_several_names_the_public_one_wins() {
    let desk = Desk::new();
    let source =
        "#define ALIAS(name, ...) void name(void) __attribute__((alias(\"known\"), __VA_ARGS__));
        __attribute__((noipa)) void known(void) { __builtin_trap(); }
        ALIAS(old, weak) ALIAS(__own, used) ALIAS(known_too, used) static ALIAS(a, used)
        int main(void) { known(); }";
    desk.write("aliases.c", source);
    desk.tool("cc", ["aliases.c".as_ref(), "-o".as_ref(), &*desk.path("bin/shop")]);
    desk.crash(&desk.path("bin/shop"));
    assert_eq!(top(&desk.symbolize("--symbols bin"), 1), ["known :0"]);
}

#[test]
fn symbolize_takes_dumps_and_dump_takes_folders() {
    let (desk, program) = (Desk::new(), shop(&[]));
    desk.copy(&program.twin, "symbols/shop");
    desk.cli("run --minidump --report-dir reports --").arg(&program.path).finish();
    let files = desk.path("reports").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let dump =
        files.into_iter().find(|file| file.extension().is_some_and(|end| end == "dmp")).unwrap();
    desk.copy(&dump, "apart/crash.dmp");
    for command in
        ["symbolize reports", "symbolize apart", "symbolize apart/crash.dmp", "dump reports"]
    {
        let outcome = desk.cli(&format!("{command} --json --symbols symbols")).finish().succeeded();
        assert_eq!(Report::all_in(&outcome.stdout).len(), 1, "{command}");
        assert_shop_named(&outcome);
    }
    let refused = desk.cli("dump symbols").finish();
    assert!(
        !refused.status.success() && refused.stderr.contains("symbols: it holds no dump"),
        "{refused:?}"
    );
}
