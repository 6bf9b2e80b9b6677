use barewalk_report::*;
use fastrand::Rng;

use crate::sample::{self, callers};

fn rows(frames: Vec<Frame>) -> Vec<String> {
    let mut text = String::new();
    let report = Report { crash: Some(Crash::default()), ..Report::new(Os::Linux, Arch::X86) };
    Text::new(&report).stack(&mut text, &Thread::new(0, frames, End::Root)).unwrap();
    text.trim_end()
        .lines()
        .skip(2)
        .map(|row| row.replace("    --------    (no module)", ""))
        .collect()
}

#[test]
fn the_reference_case_is_exact() {
    let frame = |pc, frame, method| Frame { frame: Some(frame), ..Frame::new(pc, method) };
    let frames = vec![
        frame(0x40_1414, 0x63_fe5c, Method::Context),
        frame(0x40_25b8, 0x63_fe68, Method::Code),
    ];
    let app = Module {
        path: r"C:\demo\app.exe".into(),
        base: 0x40_0000,
        size: 0x1_c000,
        ..Module::default()
    };
    let unnamed = Module { path: "idle.dll".into(), base: 0x50_0000, ..app.clone() };
    let report = Report {
        crash: Some(Crash { code: 0xc000_0094, subcode: Some(0), thread: 36, ..Crash::default() }),
        threads: vec![Thread::new(36, frames, End::Root)].into(),
        modules: vec![app, unnamed].into(),
        ..Report::new(Os::Windows, Arch::X86)
    };
    let wanted = r"Exception code: [c0000094] integer divide by zero
Callstack:
Address     Frame       Module
00401414    0063fe5c    C:\demo\app.exe+0x1414
004025b8    0063fe68    C:\demo\app.exe+0x25b8

Modules:
00400000-0041c000   C:\demo\app.exe  code_id=none

";
    assert_eq!(&Text::new(&report).to_string()[..wanted.len()], wanted);
}

#[test]
fn both_forms_match_their_samples() {
    let report = sample::full();
    // The sample is of the first release, which wrote no check.
    let checked = sample::TEXT.replace("End of barewalk", "Check: 9e155a66\nEnd of barewalk");
    assert_eq!(Text::new(&report).to_string(), checked);
    let mut json = format!("{}\n", Json(&report));
    for later in "id installation system uptime cause sender state waits_for".split(' ') {
        json = json.replace(&format!(r#""{later}":null,"#), "");
    }
    json = json.replace(r#""parameters":[],"#, "").replace(r#","version":null}"#, "}");
    assert_eq!(json.replace(r#""breadcrumbs":[],"attachments":[],"#, ""), sample::JSON);
}

#[test]
fn the_pieces_add_up_to_the_whole() {
    let report = sample::random(&mut Rng::with_seed(1));
    let (text, mut pieces) = (Text::new(&report), String::new());
    text.heading(&mut pieces).unwrap();
    text.cause(&mut pieces).unwrap();
    report.threads.iter().for_each(|thread| text.stack(&mut pieces, thread).unwrap());
    text.modules(&mut pieces).unwrap();
    assert_eq!(pieces, text.to_string());
}

#[test]
fn signals_are_explained() {
    for (code, subcode, fault_address, wanted) in [
        (
            11,
            1,
            Some(8),
            "SIGSEGV [11] segmentation fault: address not mapped (SEGV_MAPERR) at 0x8",
        ),
        (8, 1, None, "SIGFPE [8] arithmetic error: integer divide by zero (FPE_INTDIV)"),
        (6, -6, None, "SIGABRT [6] abort: sent by raise or tgkill (SI_TKILL)"),
        (40, 99, None, "[40] unknown signal (subcode 99)"),
    ] {
        let crash = Some(Crash { code, subcode: Some(subcode), fault_address, ..Crash::default() });
        let text = Text::new(&Report { crash, ..Report::new(Os::Linux, Arch::X86) }).to_string();
        assert_eq!(text.lines().next().unwrap(), format!("Signal: {wanted}"));
    }
}

#[test]
fn recursion_is_folded_by_its_shortest_cycle() {
    let stack = [&[9][..], &[1; 100], &[2, 3, 4].repeat(50), &[2, 8, 8, 8]].concat();
    let wanted = [
        "00000009",
        "00000001",
        "... the frame above repeats 99 more times",
        "00000002",
        "00000003",
        "00000004",
        "... the 3 frames above repeat 49 more times",
        "00000002",
        "00000008",
        "00000008",
        "00000008",
    ];
    assert_eq!(rows(callers(stack)), wanted);
}

#[test]
fn a_deep_stack_keeps_both_ends_even_if_looked_at_on_the_way() {
    let mut storage = vec![Frame::EMPTY; MAX_FRAMES + 10];
    for depth in [0, 1, 1023, 1024, 1025, 1536, 1537, 100_000] {
        let mut buffer = FrameBuffer::new(&mut storage);
        for pc in 0..depth {
            buffer.push(Frame::new(pc, Method::Table));
            if pc % 777 == 0 {
                assert_eq!(buffer.frames().last().unwrap().pc, pc);
            }
        }
        let mut wanted = callers((0..depth).filter(|&pc| pc < 512 || pc + 512 >= depth));
        if depth > 1024 {
            wanted[512].omitted = depth - 1024;
        }
        assert_eq!(buffer.into_frames(), wanted, "{depth}");
    }
    FrameBuffer::new(&mut []).push(Frame::EMPTY);
}

#[test]
fn no_text_from_a_target_reaches_a_terminal_raw() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..200 {
        let report = sample::random(&mut rng);
        let both = Text::new(&report).to_string().replace('\n', "") + &Json(&report).to_string();
        assert!(
            !both.contains(|letter: char| letter.is_control() || letter == '\u{202e}'),
            "{both:?}"
        );
    }
}

#[test]
fn dates_follow_the_calendar() {
    for (seconds, date) in [
        (0, "1970-01-01T00:00:00Z"),
        (1_709_251_199, "2024-02-29T23:59:59Z"),
        (4_107_542_400, "2100-03-01T00:00:00Z"),
        (253_402_300_799, "9999-12-31T23:59:59Z"),
    ] {
        assert_eq!((&*Utc(seconds).to_string(), Utc::parse(date)), (date, Some(Utc(seconds))));
    }
    for date in ["1970-01-01 06:30:00.000+05:30", "1970-01-01T00:00:00-0100"] {
        assert_eq!(Utc::parse(date), Some(Utc(3600)));
    }
    assert_eq!(Utc::parse("2100-02-29T00:00:00Z"), None);
}
