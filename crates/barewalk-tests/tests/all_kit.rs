//! The kit's own measures, on which every other test relies.

use std::process::Command;

use barewalk_tests::{Build, Launch, Target, hex, product::output_of};

#[test]
fn a_stripped_programs_address_is_named_by_its_twin() {
    let target = Target::chosen();
    for tables in [true, false] {
        let program = Build::new("kit/offsets.c").tables(tables).build();
        let running = program.command().start();
        let offset = hex(&running.wait_for_line("offset "));
        assert_eq!(program.symbols().function_at(offset - 1), Some("caller"));
        assert_eq!(running.finish().status.code(), Some(3));
        assert_eq!(output_of(Command::new(target.tool("nm")).arg(&program.path)), "");
    }
}
