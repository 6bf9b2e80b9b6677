use barewalk_report::{read::Reports, *};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::sample::{self, JSON, TEXT, read};

fn errors(text: &str) -> Vec<Option<String>> {
    Reports::new(text.as_bytes()).map(|read| read.err().map(|error| error.to_string())).collect()
}

fn indented() -> String {
    format!("{:#}\n", serde_json::from_str::<Value>(JSON).unwrap()).replace('\u{202e}', r"\u202e")
}

#[test]
fn the_samples_of_format_1_are_read_in_full() {
    assert_eq!(read(JSON), [sample::full()]);
    assert_eq!(read(TEXT), [sample::full()]);
}

#[test]
fn parameters_and_file_versions_survive_both_forms() {
    let mut report = sample::full();
    report.crash.as_mut().unwrap().parameters = (0..15).map(|it| u64::MAX >> it).collect();
    for (module, build) in report.modules.to_mut().iter_mut().zip([0, 65535]) {
        module.version = Some(barewalk_report::FileVersion([10, 0, build, 1]));
    }
    for form in [Text::new(&report).to_string(), Json(&report).to_string()] {
        assert_eq!(read(&form), [report.clone()]);
    }
}

#[test]
fn random_reports_survive_both_forms() {
    for seed in 0..300 {
        let report = [sample::random(&mut Rng::with_seed(seed))];
        for saved in [Json(&report[0]).to_string(), Text::new(&report[0]).to_string()] {
            assert_eq!(read(&saved), report, "seed {seed}:\n{saved}");
        }
    }
}

#[test]
fn saved_and_pasted_forms_read_like_the_clean_one() {
    for clean in [TEXT, JSON, &indented()] {
        let each_line = |edit: &dyn Fn(usize, &str) -> String| -> Vec<u8> {
            clean
                .lines()
                .enumerate()
                .flat_map(|(number, line)| edit(number, line).into_bytes())
                .collect()
        };
        let windows = clean.replace('\n', "\r\n");
        let utf16 = |start: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
            start.encode_utf16().chain(windows.encode_utf16()).flat_map(bytes).collect()
        };
        for (form, bytes) in [
            ("CRLF", windows.clone().into_bytes()),
            ("CR", clean.replace('\n', "\r").into_bytes()),
            ("doubled line ends", clean.replace('\n', "\r\r\n").into_bytes()),
            ("no last line end", clean.trim_end().into()),
            ("two BOMs", format!("\u{feff}log\n\u{feff}{clean}").into_bytes()),
            ("BOM", format!("\u{feff}{clean}").into_bytes()),
            ("UTF-16", utf16("\u{feff}", u16::to_le_bytes)),
            ("UTF-16BE", utf16("\u{feff}", u16::to_be_bytes)),
            ("quoted", each_line(&|_, line| format!("{}\n", format!("> > {line}").trim_end()))),
            ("padded", each_line(&|_, line| format!("\t{line}   \n"))),
            ("syslog", each_line(&|at, line| format!("Mar  3 10:00:{at} host app[7]: {line}\n"))),
            ("counter", each_line(&|at, line| format!("{at:08}\t{line}\n"))),
            ("log level", each_line(&|_, line| format!("Warning: [Thread 3] {line}\n"))),
            (
                "mail",
                format!("Hi,\nVersion: 9\nvoid f() {{\n{{\"a\": 1}}\n{clean}\nWarning: bye {{\"\n")
                    .into_bytes(),
            ),
        ] {
            assert_eq!(read(bytes), [sample::full()], "{form} of {}", &clean[..9]);
        }
    }
}

#[test]
fn other_encodings_lose_nothing_but_letters_beyond_ascii() {
    for clean in [TEXT, JSON, &indented()] {
        let single = |text: &str| Vec::from_iter(text.chars().map(|it| u8::try_from(it).unwrap()));
        let wide = |bytes: fn(u16) -> [u8; 2]| {
            clean.replace('\n', "\r\n").encode_utf16().flat_map(bytes).collect()
        };
        let wanted = read(clean.replace(|letter: char| !letter.is_ascii(), "\u{fffd}"));
        assert_eq!(wanted[0].threads[0].frames.len(), sample::full().threads[0].frames.len());
        for (form, bytes) in [
            ("Windows-1252", single(clean)),
            ("no-break spaces", single(&clean.replace("  ", "\u{a0} "))),
            ("long dashes", single(&clean.replace("--", "\u{97}"))),
            ("UTF-16 without BOM", wide(u16::to_le_bytes)),
            ("UTF-16BE without BOM", wide(u16::to_be_bytes)),
        ] {
            assert_eq!(read(bytes), wanted, "{form} of {}", &clean[..9]);
        }
    }
}

#[test]
fn reports_survive_what_terminals_and_mail_do_to_them() {
    for (form, text) in [
        ("colour", Text::new(&sample::full()).coloured(true).to_string()),
        ("no-break spaces in JSON", indented().replace("  ", "\u{a0} ")),
        ("no-break spaces", TEXT.replace("  ", "\u{a0} ")),
        ("collapsed spaces", TEXT.replace("    ", " ").replace("  ", " ")),
        (
            "wrapped",
            TEXT.replace("  code_id", "\ncode_id")
                .replace(" debug_", "\ndebug_")
                .replace("  (guess", "\n(guess"),
        ),
        ("interleaved", TEXT.replace('\n', "\nanother thread logs 12345678\n")),
    ] {
        assert_eq!(read(text), [sample::full()], "{form}");
    }
}

fn folded(text: &str, width: usize) -> String {
    let lines = text.lines().map(|line| Vec::from_iter(line.chars()));
    let pieces = |line: Vec<char>| {
        Vec::from_iter(line.chunks(width).map(String::from_iter)).join("\n") + "\n"
    };
    lines.map(pieces).collect()
}

#[test]
fn a_report_is_read_from_a_json_log_a_console_and_an_unended_line() {
    let text = Text::new(&sample::full()).to_string();
    let entries = |entry: fn(&str) -> Value| {
        String::from_iter(text.lines().map(|line| format!("{}\n", entry(line))))
    };
    for (form, saved) in [
        ("Docker", entries(|line| json!({"log": format!("{line}\n"), "stream": "stderr"}))),
        ("journal", entries(|line| json!({"_PID": "7", "MESSAGE": line}))),
        ("one entry", json!({"log": text}).to_string()),
        ("unended line", format!("Loading config{text}")),
        ("60 columns", folded(&text, 60)),
    ] {
        assert_eq!(read(&saved), [sample::full()], "{form}:\n{saved}");
    }
}

#[test]
fn a_wrapped_report_without_a_check_is_joined_and_says_so() {
    let [report] = &read(folded(TEXT, 60))[..] else { panic!() };
    assert_eq!(
        (&report.threads, &report.modules),
        (&sample::full().threads, &sample::full().modules)
    );
    assert!(report.warnings.last().unwrap().contains("seems to have been wrapped"));
}

#[test]
fn lines_with_suffixes_are_refused() {
    let logged = String::from_iter(
        TEXT.lines()
            .filter(|line| !line.contains('{'))
            .map(|line| format!("msg=\"{line}\" level=info\n")),
    );
    let [Some(error)] = &errors(&logged)[..] else { panic!() };
    assert!(error.contains("text after each of its lines"), "{error}");
}

#[test]
fn a_changed_report_is_never_read_as_whole() {
    let facts = |report: &Report<'_>| {
        let stack = |thread: &Thread<'_>| {
            (Vec::from_iter(thread.frames.iter().map(|frame| (frame.pc, frame.guess))), thread.end)
        };
        let identity =
            |module: &Module<'_>| format!("{:?}", (module.base, &module.code_id, &module.debug_id));
        (
            Vec::from_iter(report.threads.iter().map(stack)),
            Vec::from_iter(report.modules.iter().map(identity)),
        )
    };
    let (clean, mut named) = (Text::new(&sample::full()).to_string(), 0);
    let lines = Vec::from_iter(clean.lines());
    let without = |lost| [&lines[..lost], &lines[lost + 1..]].concat().join("\n");
    let cut = |width| {
        String::from_iter(lines.iter().flat_map(|line| line.chars().take(width).chain(['\n'])))
    };
    let changed = (0..lines.len())
        .map(without)
        .chain((50..90).map(cut))
        .chain((50..90).map(|width| folded(&clean, width)));
    for text in changed {
        for report in Reports::new(text.as_bytes()).flatten().map(|saved| saved.report) {
            let is_named =
                report.warnings.iter().any(|warning| warning.starts_with("the text report "));
            assert!(is_named || facts(&report) == facts(&sample::full()), "{text}");
            named += usize::from(is_named);
        }
    }
    assert!(named > 20, "{named}");
}

#[test]
fn a_thread_name_may_look_like_json() {
    let mut report = sample::full();
    report
        .threads
        .to_mut()
        .iter_mut()
        .for_each(|thread| thread.name = Some(r#"{"format":1,"os"#.into()));
    assert_eq!(read(Text::new(&report).to_string()), [report]);
}

#[test]
fn a_path_that_begins_like_a_row_is_no_row() {
    let mut report = sample::full();
    report.modules.to_mut()[0].path = "20240101 deadbeef app.exe".into();
    let text = Text::new(&report).to_string();
    let quoted: String = text.lines().map(|line| format!("> {line}\n")).collect();
    for saved in [text, quoted] {
        assert_eq!(read(saved), [report.clone()]);
    }
}

#[test]
fn text_stays_one_report_whichever_threads_have_the_crashed_id() {
    let mut shared_id = sample::full();
    shared_id.threads.to_mut()[1].id = shared_id.threads[0].id;
    assert_eq!(read(Text::new(&shared_id).to_string()), [shared_id]);

    let mut crashed_last = sample::full();
    crashed_last.threads.to_mut().rotate_left(1);
    assert_eq!(read(Text::new(&crashed_last).to_string()), [sample::full()]);
}

#[test]
fn several_reports_come_in_order() {
    let (one, pretty) = (JSON.trim_end(), indented());
    let wrapped: String = one
        .chars()
        .zip(1..)
        .flat_map(|(letter, at)| [Some(letter), (at % 80 == 0).then_some('\n')])
        .flatten()
        .collect();
    let all = format!(
        "{TEXT}{JSON}{TEXT}{TEXT}[{one},{one}]\n[{pretty},{pretty}]\n{wrapped}\n{}",
        JSON.repeat(30)
    );
    assert_eq!(read(all), vec![sample::full(); 39]);
}

#[test]
fn a_cut_text_report_keeps_its_rows_and_says_so() {
    let cut = &TEXT[..TEXT.find("00403000").unwrap()];
    let reports = read(format!("{cut}{TEXT}"));
    assert_eq!(reports[1], sample::full());
    let Report { threads, warnings, .. } = &reports[0];
    assert_eq!((threads[0].frames.len(), threads[0].end), (2, End::Interrupted));
    assert_eq!(reports[0].module_at(0x40_25b8).unwrap().name(Os::Windows), "app.exe");
    assert!(warnings[0].contains("lost its last lines"), "{warnings:?}");
}

#[test]
fn damage_is_named_and_later_reports_are_still_read() {
    let newer = "has format 2, and this barewalk reads format 1: use a newer barewalk";
    for (bad, wanted) in [
        (JSON.replacen("\"format\":1", "\"format\":2", 1), newer),
        (r#"{"format": 2, "stacks": {}}"#.into(), newer),
        (TEXT.replace("(format 1", "(format 2"), newer),
        (JSON[..900].into(), "is damaged: it is cut short"),
        (indented()[..900].into(), "is damaged: it is cut short"),
        (JSON.replace("\"0x4025b8\"", "\"oops\""), "\"oops\", expected a hexadecimal number"),
        (JSON.replace("\"x86\"", "\"riscv\""), "\"riscv\" is no platform that barewalk knows"),
        (TEXT.replace("repeat 5 more", "repeat 99999999999 more"), "claims more frames"),
        (
            TEXT.replace("+0x1200", &format!("+0x1200  {}", "f".repeat(1 << 16)))
                .replace("repeat 5 more", "repeat 9999 more"),
            "claims more frames",
        ),
    ] {
        let found = errors(&format!("log\r\n{bad}\n{JSON}"));
        let [Some(error), None] = &found[..] else { panic!("{wanted}: {found:?}") };
        assert!(error.starts_with("the report on line 2 ") && error.contains(wanted), "{error}");
    }
}

#[test]
fn notes_that_read_as_one_key_keep_their_text_in_json() {
    let from_text =
        read(TEXT.replace("Note: level", "Note: a = b = 1\nNote: a = c = 2\nNote: level"));
    let from_json = read(Json(&from_text[0]).to_string());
    assert_eq!(from_json[0].process.notes[0], ("a".into(), "b = 1\nc = 2".into()));
}

#[test]
fn unknown_fields_outlive_naming() {
    let mut tree: Value = serde_json::from_str(JSON).unwrap();
    tree["customer"] = json!({"id": u64::MAX, "note": "\u{9b}"});
    tree["modules"][0]["signed"] = json!(true);
    tree["threads"][0]["frames"][1]["method"] = json!("shadow-stack");
    tree["threads"][0]["frames"][1]["arguments"] = json!([1.5]);
    let mut saved = Reports::new(format!("{tree:#}").as_bytes()).next().unwrap().unwrap();
    let place = Place { function: Some("main".into()), ..Place::default() };
    saved.report.threads.to_mut()[0].frames.to_mut()[1].symbol =
        Some(Symbol { place, inlined: vec![], _later_fields: () }.into());
    let names = json!({"function": "main", "file": null, "line": null, "inlined": []});
    tree["threads"][0]["frames"][1]
        .as_object_mut()
        .unwrap()
        .extend(names.as_object().unwrap().clone());
    let line = saved.to_json();
    assert!(!line.contains(char::is_control));
    assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), tree);
}

#[test]
fn mangled_input_never_panics() {
    let mut rng = Rng::with_seed(3);
    let (samples, mut read_count) = ([TEXT.to_owned(), JSON.to_owned(), indented()], 0);
    for _ in 0..600 {
        let mut bytes = rng.choice(&samples).unwrap().clone().into_bytes();
        for _ in 0..rng.usize(1..6) {
            let (at, from) = (rng.usize(..bytes.len()), rng.usize(..bytes.len()));
            match rng.u8(..3) {
                0 => bytes[at] = rng.u8(..),
                1 => drop(bytes.drain(at..bytes.len().min(at + rng.usize(..60)))),
                _ => drop(bytes.splice(at..at, bytes[from..bytes.len().min(from + 60)].to_vec())),
            }
        }
        for saved in Reports::new(&bytes[..]).flatten() {
            assert!(serde_json::from_str::<Value>(&saved.to_json()).is_ok());
            assert!(Text::new(&saved.report).to_string().contains("Modules:"));
            read_count += 1;
        }
    }
    assert!(read_count > 100, "{read_count}");
}
