//! A division by zero, as its reader sees it.

use barewalk_tests::{Launch, Link, Outcome, Program, hex};

use crate::support::{FROM_MAIN, Mode, exit_code, matches, source, target};

fn check(program: &Program, outcome: &Outcome) {
    let report = outcome.text_report();
    assert!(report.headline.starts_with("Exception code: [c0000094]"), "{outcome:?}");
    let mut lines = outcome.stderr.lines().skip_while(|line| *line != report.headline).skip(1);
    assert_eq!(
        lines.next().map(|line| &line[..23]),
        Some("Cause: division by zero"),
        "{outcome:?}"
    );
    assert_eq!(lines.next(), Some("Callstack:"), "{outcome:?}");
    assert!(lines.next().unwrap().split_whitespace().eq(["Address", "Frame", "Module"]));

    let names = report.stack(&[program]);
    assert!(matches(&names, &format!("divide middle outer {FROM_MAIN}")), "{names:?} {outcome:?}");
    for (name, row) in names.iter().zip(&report.rows).take(3) {
        let own = outcome.stdout.lines().find_map(|line| line.strip_prefix(name.as_str())).unwrap();
        assert_eq!(row.frame, Some(hex(own.trim())), "the Frame of {name}: {outcome:?}");
        assert_eq!(row.place.as_ref().unwrap().0, target().path(&program.path));
    }
    let last = report.rows.last().unwrap().place.as_ref().unwrap().0.to_lowercase();
    assert!(last.starts_with(r"c:\windows\sys") && last.ends_with(r"\ntdll.dll"), "{outcome:?}");
    assert_eq!(exit_code(outcome), 0xc000_0094);
}

/// Wine says this where an exception has gone on to the system.
const UNHANDLED: &str = "wine: Unhandled division by zero";

#[test]
fn the_report_comes_first_and_the_earlier_filter_has_the_last_word() {
    for (mode, link) in
        [(Mode::Linked, Link::Shared), (Mode::Linked, Link::Static), (Mode::Run, Link::None)]
    {
        let program = source("reference.c").frame_pointers(true).link(link).build();
        let outcome = mode.command(&program).arg("filter").finish();
        check(&program, &outcome);
        assert_eq!(outcome.stderr.lines().last(), Some("earlier filter: c0000094"), "{outcome:?}");
        assert!(!outcome.stderr.contains(UNHANDLED), "{outcome:?}");
    }
}

#[test]
fn with_no_earlier_filter_the_exception_goes_on_to_the_system() {
    for mode in [Mode::Linked, Mode::Run] {
        let program = source("reference.c").frame_pointers(true).link(mode.link()).build();
        let outcome = mode.command(&program).finish();
        check(&program, &outcome);
        // Under a debugger the system ends the process without a word.
        assert_eq!(outcome.stderr.contains(UNHANDLED), mode == Mode::Linked, "{outcome:?}");
    }
}
