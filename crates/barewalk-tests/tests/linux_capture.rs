//! `capture`'s worst cases, by the system calls that it makes.

use barewalk_tests::{Build, Launch, Link};

/// Runs one case of `hard.c`.
fn passes(case: &str) {
    let lazy = Build::new("capture/lazy.c").library().build().path.display().to_string();
    let plugin = Build::new("capture/relay.c").library().flags(["-DFRAME_BYTES=64"]).build();
    let build = Build::new("capture/hard.c").link(Link::Shared);
    let program = build.flags([&lazy, "-rdynamic", "-Wl,-z,lazy"]).build();
    let outcome = program.command().arg(case).arg(plugin.path).finish().succeeded();
    assert!(outcome.stdout.contains("checked"), "{outcome:?}");
}

#[test]
fn a_frame_that_cannot_be_proved_is_analysed_once() {
    passes("unprovable");
}

#[test]
fn a_signal_frame_takes_few_system_calls() {
    passes("handler");
}

#[test]
fn a_frame_that_failed_on_one_stack_is_proved_on_another() {
    passes("after-failures");
}

#[test]
fn a_capture_leaves_no_descriptor_open() {
    passes("descriptors");
}

#[test]
fn a_library_is_followed_when_no_descriptor_is_free() {
    passes("no-descriptors");
}

#[test]
fn closed_standard_descriptors_stay_closed() {
    passes("closed");
}

#[test]
fn output_that_is_redirected_during_a_capture_is_neither_written_nor_closed() {
    passes("redirected");
}

#[test]
fn stray_bytes_in_the_pipe_are_not_taken_for_memory() {
    passes("stray");
}

#[test]
fn a_pipe_that_the_program_closes_raises_no_signal() {
    passes("broken-pipe");
}

#[test]
fn generated_code_is_no_wild_call_when_no_descriptor_is_free() {
    passes("generated");
}

mod not_musl {
    use super::*;

    #[test]
    fn memory_that_goes_just_after_its_probe_is_never_read_directly() {
        passes("half-unloaded");
    }

    #[test]
    fn registers_saved_across_a_page_boundary_of_a_coroutine_are_kept() {
        passes("coroutine");
    }

    #[test]
    fn a_page_outside_all_modules_is_looked_up_once() {
        passes("lookups");
    }

    #[test]
    fn lazy_binding_is_followed_without_the_walker() {
        passes("lazy");
    }
}
