//! A crash in a library that is no longer there.

use barewalk_tests::Target;

use crate::support::{Mode, finish_with_reports, matches, source, spell_out, target};

#[test]
fn the_callers_of_a_library_that_unloads_itself_do_not_vanish_unmarked() {
    let (program, library) =
        (source("closes_leaver.c").build(), source("leaver.c").library().build());
    let mut command = Mode::Run.direct_command(&program);
    let (outcome, reports) = finish_with_reports(command.arg(target().path(&library.path)));
    let [report] = &reports[..] else { panic!("{outcome:?}") };

    let (frames, names) = (report.frames(0), report.stack(0, &[&program]));
    assert_eq!(frames[0].module, None, "{report:?}");
    // With its code gone, nothing shows how large the library's frame was.
    assert!(frames[1..].iter().all(|frame| frame.guess), "{names:?} in {report:?}");
    // The scan may meet stale words in that frame first. In Microsoft's x86 programs the guess is the
    // start-up code's frame record, which passes over the program's own frames.
    let known = if target() == Target::MSVC_32 { "THREAD" } else { "close_library main START" };
    let first = spell_out(target(), known).split(' ').next().unwrap().to_owned();
    let callers = Vec::from_iter(names.iter().skip_while(|name| **name != first).cloned());
    assert!(matches(&callers, known), "{names:?} in {report:?}");
}
