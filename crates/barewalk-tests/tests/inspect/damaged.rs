//! Stacks that the program's own bug has damaged. A frame may be lost, but none that is false may
//! go unmarked.

use barewalk_tests::{Launch, Outcome, Program, Report};

use crate::support::*;

fn crash(program: &Program, mode: &str, bytes: usize) -> (Outcome, Report) {
    let mut command = barewalk("run");
    command.args(["--json", "--"]).arg(&program.path).args([mode, &bytes.to_string()]);
    let outcome = command.finish();
    let report = Report::parse(&outcome.stderr);
    (outcome, report)
}

/// The functions of the frames that are not marked as guesses.
fn proved(report: &Report, program: &Program) -> Vec<String> {
    let frames = report.frames(0).into_iter().filter(|frame| !frame.guess);
    frames.map(|frame| frame.name(&[program])).collect()
}

#[test]
fn a_damaged_saved_frame_pointer_leads_to_no_unmarked_dead_frame() {
    const LIVE: [&str; 4] = ["off_by_one", "with_buffer", "after_recursion", "main"];
    for (target, tables) in NATIVE.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let build = recipe("damaged", target).tables(tables).frame_pointers(true);
        let program = build.flags(["-O0"]).build();
        let mut at_dead_records = 0;
        for bytes in (0..256).step_by(16) {
            let (outcome, report) = crash(&program, "off-by-one", bytes);
            let proved = proved(&report, &program);
            let own = &proved[..proved.len().min(LIVE.len())];
            // The damage lies above the first return address, so two frames are beyond doubt.
            assert!(own.len() >= 2 && *own == LIVE[..own.len()], "{proved:?} in {report:?}");
            at_dead_records += usize::from(outcome.stdout.contains("at a dead record"));
        }
        assert!(at_dead_records > 0, "the damaged pointer never led to a dead frame");
    }
}

#[test]
fn no_stale_return_address_is_proved_beyond_a_smashed_one() {
    for target in NATIVE {
        for nops in [0, 3, 6, 9] {
            let flags = [format!("-DNOPS={nops}"), "-fno-stack-protector".into()];
            let program = recipe("damaged", target).flags(flags).build();
            let (_, report) = crash(&program, "overflow", 120);
            assert_eq!(proved(&report, &program), ["fill", "overflowed"], "{report:?}");
            assert_eq!(report.threads()[0]["end"], "bad-return-address", "{report:?}");
        }
    }
}
