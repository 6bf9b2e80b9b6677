//! Many crashes among busy threads.

use std::{env, thread};

use barewalk_tests::hex;

use crate::crashes::PLUGIN;
use crate::support::{Mode, finish_with_reports, source, target};

/// `BAREWALK_SOAK=2000` makes it long. A hang fails at the kit's time limit.
#[test]
fn no_report_is_lost() {
    const AT_ONCE: usize = 3;
    const CODES: [u64; 7] =
        [0xc000_0005, 0xc000_0094, 0xc000_001d, 0x4000_0015, 0xe000_1234, 0xc000_0005, 0xc000_00fd];
    let rounds = env::var("BAREWALK_SOAK").map_or(14, |count| count.parse().unwrap());
    let program = source("soak.c").link(Mode::Linked.link()).build();
    let crash = |seed: usize| {
        let mut command = program.command();
        command.args([seed.to_string(), target().path(&PLUGIN.path)]);
        let (outcome, reports) = finish_with_reports(&mut command);
        let [report] = &reports[..] else { panic!("{outcome:?}") };
        assert_eq!(hex(report.json["crash"]["code"].as_str().unwrap()), CODES[seed % 7]);
        assert!(report.stack(0, &[&program]).contains(&"crashes".into()), "{outcome:?}");
    };
    thread::scope(|scope| {
        for first in 0..AT_ONCE {
            scope.spawn(move || (first..rounds).step_by(AT_ONCE).for_each(crash));
        }
    });
}
