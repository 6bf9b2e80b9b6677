//! What the commands print: names and source in text, colour, pasted reports, and the schema.

use std::{fs, process::Command};

use barewalk_tests::{Launch, Target, Value, product, workspace};

use crate::common::*;

#[test]
fn text_has_names_and_source_unless_it_is_raw_and_json_has_none() {
    let (desk, program) = (Desk::new(), shop(&[]));
    let run = |words| desk.cli(words).arg(&program.twin).finish().stderr;
    let (text, source, line) = (run("run --"), shop_source(), line_of("fault"));
    for wanted in [
        format!("  shop::Cart::peek() const at {}:{line}\n", source.display()),
        "inlined into shop::Cart::add(int) at ".into(),
        format!("\n> {line} |         return *items; // fault\n  {} |     }}\n", line + 1),
    ] {
        assert!(text.contains(&wanted), "{wanted}: {text}");
    }
    for unnamed in [run("run --raw --"), run("run --json --")] {
        assert!(unnamed.contains("SIGSEGV") && !unnamed.contains("Cart"), "{unnamed}");
    }
    desk.copy(&program.twin, "symbols/x");
    assert_shop_named(&desk.cli("run --json --symbols symbols --").arg(&program.path).finish());
}

#[test]
fn a_running_programs_deleted_file_still_gives_names() {
    let desk = Desk::new();
    let program = barewalk_tests::Build::new("names/waits.c").target(Target::HOST).build();
    let running = Command::new(desk.copy(&program.twin, "waits")).start();
    running.wait_for_line("ready");
    fs::remove_file(desk.path("waits")).unwrap();
    let text = desk.cli(&format!("pid {}", running.child.id())).finish().succeeded().stdout;
    assert!(text.contains(" main at ") && text.contains("waits.c:"), "{text}");
}

#[test]
fn colour_needs_a_terminal_and_yields_to_no_color() {
    let desk = Desk::new();
    desk.crash(&shop(&[]).path);
    let on_terminal = |no_color| {
        let line = format!("'{}' symbolize report.json", product::cli_path(Target::HOST).display());
        let mut script = desk.prepare(Command::new("script"));
        script.args(["-qec", &line, "/dev/null"]).envs([("TERM", "xterm"), ("NO_COLOR", no_color)]);
        script.finish().succeeded().stdout
    };
    assert!(on_terminal("").contains("\x1b[1;31mSignal: SIGSEGV"));
    for plain in [on_terminal("1"), desk.cli("symbolize report.json").finish().stdout] {
        assert!(plain.contains("Signal: SIGSEGV") && !plain.contains('\x1b'), "{plain}");
    }
}

#[test]
fn a_text_report_in_a_log_is_named_like_the_clean_one() {
    let (desk, program) = (Desk::new(), shop(&[]));
    let clean = desk.cli("run --raw --").arg(&program.path).finish().stderr;
    desk.copy(&program.twin, "symbols/x");
    let symbolize = |bytes: &[u8]| {
        let input = fs::File::open(desk.write("input", bytes)).unwrap();
        desk.cli("symbolize --json --symbols symbols")
            .start_with(|command| command.stdin(input))
            .finish()
            .succeeded()
    };
    let named = symbolize(clean.as_bytes());
    assert_shop_named(&named);
    let log: String =
        clean.lines().zip(0..).map(|(line, at)| format!("[12:00:{at:02}] {line}\r\n")).collect();
    let log = format!("\u{feff}starting\r\n{log}restarting\r\n{log}");
    assert_eq!(
        symbolize(&Vec::from_iter(log.encode_utf16().flat_map(u16::to_le_bytes))).stdout,
        named.stdout.repeat(2)
    );

    // Names are kept where the symbols are no longer at hand.
    desk.write("report.json", &named.stdout);
    assert_eq!(desk.symbolize("").stdout, named.stdout);
}

#[test]
fn a_bad_file_is_named_and_the_others_are_still_done() {
    let desk = Desk::new();
    let report = desk.crash(&shop(&[]).path).to_string();
    desk.write("empty", "");
    desk.write("notes", "no report here");
    desk.write("newer", report.replacen("\"format\":1", "\"format\":2", 1));
    desk.write("dump", "MDMP".repeat(20));
    let outcome =
        desk.cli("symbolize --json empty notes report.json newer dump absent report.json").finish();
    assert_eq!((outcome.status.code(), outcome.stdout.lines().count()), (Some(1), 2));
    for wanted in [
        "empty: it is empty",
        "notes: it holds no barewalk report",
        "use a newer barewalk",
        "barewalk: dump: ",
        "absent: No such file",
    ] {
        assert!(outcome.stderr.contains(wanted), "{wanted}: {}", outcome.stderr);
    }
}

#[test]
fn reports_match_the_schema_and_have_no_field_that_it_lacks() {
    let (desk, program) = (Desk::new(), shop(&[]));
    let mut schema: Value =
        serde_json::from_slice(&fs::read(workspace().join("docs/report.schema.json")).unwrap())
            .unwrap();
    schema["additionalProperties"] = false.into();
    for part in schema["$defs"]
        .as_object_mut()
        .unwrap()
        .values_mut()
        .filter(|part| part["properties"].is_object())
    {
        part["additionalProperties"] = false.into();
    }
    desk.write("schema", schema.to_string());
    let is_valid = |report: &str| {
        desk.write("instance", report);
        desk.prepare(Command::new("/usr/bin/jsonschema"))
            .args(["-i", "instance", "schema"])
            .finish()
    };
    desk.crash(&program.path);
    desk.copy(&program.twin, "symbols/x");
    let samples = workspace().join("crates/barewalk-report/tests/samples");
    let sample = fs::read_to_string(samples.join("format-1.json")).unwrap();
    let of_text = desk.cli("symbolize --json").arg(samples.join("format-1.txt")).finish().stdout;
    for report in [&sample, &of_text, &desk.symbolize("--symbols symbols").stdout] {
        is_valid(report).succeeded();
    }
    assert!(
        !is_valid(&sample.replacen("\"guess\"", "\"surprise\":1,\"guess\"", 1)).status.success()
    );
}
