//! `capture` in real programs, which know their own return addresses.

use barewalk_tests::{Build, Launch, Link, Target};

/// Runs one case of `capture.c` in each kind of build.
fn passes(case: &str, arguments: impl Fn(bool) -> Vec<String>) {
    for tables in [true, false] {
        for (frame_pointers, link) in [(false, Link::Shared), (true, Link::Static)] {
            let build = Build::new("capture/capture.c").link(link).tables(tables);
            let program = build.frame_pointers(frame_pointers).build();
            let outcome = program.command().arg(case).args(arguments(tables)).finish();
            let is_checked = outcome.status.success() && outcome.stdout.contains("checked");
            assert!(is_checked, "tables: {tables}, {link:?}: {}{}", outcome.stdout, outcome.stderr);
        }
    }
}

#[test]
fn frames_of_every_shape_are_exact_cold_and_warm() {
    passes("shapes", |_| vec![]);
}

#[test]
fn a_stack_that_partly_repeats_the_last_one_is_exact() {
    passes("drifting", |_| vec![]);
}

#[test]
fn a_stack_that_repeats_whole_is_exact() {
    passes("repeated", |_| vec![]);
}

#[test]
fn a_short_buffer_gets_the_innermost_frames() {
    passes("short", |_| vec![]);
}

#[test]
fn a_damaged_stack_does_not_shorten_the_next_capture() {
    passes("damaged", |_| vec![]);
}

#[test]
fn a_return_address_into_code_that_another_thread_unloads_does_no_harm() {
    passes("unloading", |tables| {
        let library = Build::new("capture/relay.c").library().tables(tables);
        vec![Target::chosen().path(&library.flags(["-DFRAME_BYTES=64"]).build().path)]
    });
}

#[test]
fn a_handler_captures_from_its_context_and_through_its_frame() {
    passes("context", |_| vec![]);
}

#[test]
fn captures_may_run_at_once_and_interrupt_one_another() {
    passes("storm", |_| vec![]);
}

#[test]
fn an_owned_backtrace_is_whole_and_prints_modules_and_offsets() {
    let program = Build::new("capture/backtrace.rs").link(Link::Static).build();
    let outcome = program.command().finish();
    assert!(outcome.status.success(), "{}", outcome.stderr);
    for wanted in [&format!("{}+0x", program.name()), "repeats 299 more times", "Modules:"] {
        assert!(outcome.stdout.contains(wanted), "no {wanted:?} in {}", outcome.stdout);
    }
}

mod not_musl {
    use super::*;

    #[test]
    fn a_coroutine_is_captured_without_the_heap_and_in_bounded_stack() {
        passes("coroutine", |_| vec![]);
    }

    #[test]
    fn a_new_library_at_the_old_address_gets_its_own_rules() {
        let target = Target::chosen();
        passes("reloaded", |tables| {
            let library = |bytes: u32| {
                let build = Build::new("capture/relay.c").library().tables(tables).linker_flag(
                    "--image-base,0x20000000,--disable-dynamicbase",
                    "/base:0x20000000 /dynamicbase:no",
                );
                // QEMU hands out a freed address again only when asked for it.
                let build =
                    build.flags(target.is_emulated().then_some("-Wl,-Ttext-segment=0x20000000"));
                target.path(&build.flags([format!("-DFRAME_BYTES={bytes}")]).build().path)
            };
            vec![library(320), library(400)]
        });
    }
}
