//! A report that uses every feature, and seeded random ones.

use barewalk_report::{
    Access, Breadcrumb, Cause, CauseKind, Id, Origin, OriginKind, read::Reports, *,
};
use barewalk_unwind::Register;
use fastrand::Rng;

/// These two were written by the first release. They must stay readable for ever.
pub(crate) const JSON: &str = include_str!("../samples/format-1.json");
pub(crate) const TEXT: &str = include_str!("../samples/format-1.txt");

pub(crate) fn read(bytes: impl AsRef<[u8]>) -> Vec<Report<'static>> {
    Reports::new(bytes.as_ref()).map(|saved| saved.unwrap().report).collect()
}

pub(crate) fn callers(pcs: impl IntoIterator<Item = u64>) -> Vec<Frame> {
    pcs.into_iter().map(|pc| Frame::new(pc, Method::Table)).collect()
}

pub(crate) fn full() -> Report<'static> {
    let at = |pc, frame, method| Frame { frame: Some(frame), ..Frame::new(pc, method) };
    let place = |function: &str, line| Place {
        function: Some(function.into()),
        file: Some(r"C:\src\cart.cpp".into()),
        line: Some(line),
        _later_fields: (),
    };
    let symbol = Symbol {
        place: place("Cart::add(int)", 31),
        inlined: vec![place("peek()", 12)],
        _later_fields: (),
    };
    let mut frames = vec![
        Frame { symbol: Some(symbol.into()), ..at(0x40_1414, 0x63_fe5c, Method::Context) },
        Frame {
            explanation: vec!["the code returns at 0x401420".into()],
            ..at(0x40_25b8, 0x63_fe68, Method::Code)
        },
        at(0x40_3000, 0x63_fe90, Method::Signal),
    ];
    frames.extend(callers([0x40_1100, 0x40_1200].repeat(6)));
    frames.push(Frame { omitted: 5000, ..at(0x7b62_93e0, 0x63_ff48, Method::FramePointer) });
    frames.push(Frame { guess: true, ..Frame::new(0x1234_5678, Method::Scan) });
    let mut registers = Registers::new(Arch::X86, 0x40_1414);
    (0..8).for_each(|number| registers.set(Register(number), 0x63_fe50 + u64::from(number)));
    let crashed = Thread {
        name: Some("main".into()),
        registers: Some(registers),
        end_explanation: vec!["no word follows a call".into()],
        ..Thread::new(36, frames, End::NoCaller)
    };
    let idle = |id| Thread::new(id, vec![Frame::new(0x7b62_1000, Method::Context)], End::Root);
    let named = Thread { name: Some("wörker \"2\"".into()), ..idle(41) };
    let app = Module {
        path: r"C:\Program Files\Café\app.exe".into(),
        base: 0x40_0000,
        size: 0x1_c000,
        code_id: Some("5F3A1C2B1c000".into()),
        debug_id: Some("5A9832E5287241C1838ED98914E9B7FF1".into()),
        debug_file: Some(r"D:\my build\app.pdb".into()),
        ..Module::default()
    };
    let path = r"C:\windows\system32\kernel32.dll".into();
    let kernel32 = Module { path, base: 0x7b60_0000, size: 0x6_0000, ..Module::default() };
    Report {
        process: Process {
            pid: Some(32),
            program: Some(app.path.clone()),
            version: Some("1.4.0".into()),
            unix_seconds: Some(1_700_000_000),
            notes: vec![("level".into(), r#"{"format":1,"os":"x"} = 7"#.into())].into(),
            ..Process::default()
        },
        crash: Some(Crash {
            code: 0xc000_0005,
            subcode: Some(1),
            address: 0x40_1414,
            fault_address: Some(0x45),
            thread: 36,
            message: Some("first line\nSignal: [6] \x1b[2J\u{202e}".into()),
            ..Crash::default()
        }),
        threads: vec![crashed, idle(40), named, Thread::new(44, vec![], End::NoRegisters)].into(),
        modules: vec![app, kernel32].into(),
        warnings: vec!["the dump is truncated".into()].into(),
        ..Report::new(Os::Windows, Arch::X86)
    }
}

/// Its strings are made of pieces that mean something to a terminal, to JSON or to the readers.
pub(crate) fn random(rng: &mut Rng) -> Report<'static> {
    let words = |rng: &mut Rng| {
        let pieces = [
            "a", "é", "😀", "\\", "\"", "\x1b[1m", "\n", "\r", "\0", "\u{9b}", "\u{202e}", "{",
            "}", "+0x1", " x", "Modules:", "Thread 7",
        ];
        (0..rng.usize(..5)).fold(String::from("w"), |text, _| text + rng.choice(pieces).unwrap())
    };
    let os = rng.choice([Os::Linux, Os::Windows]).unwrap();
    let arch = rng.choice(Arch::ALL).unwrap();
    let mut report = Report::new(os, arch);
    for id in 1..rng.u64(2..5) {
        let mut frames = Vec::new();
        for _ in 0..rng.usize(..5) {
            let frame = |rng: &mut Rng| Frame {
                guess: rng.u8(..8) == 0,
                ..Frame::new(rng.u64(1..5) * 0x1001, *rng.choice(Method::ALL).unwrap())
            };
            let cycle: Vec<_> = (0..rng.usize(1..4)).map(|_| frame(rng)).collect();
            frames.extend(cycle.iter().cycle().take(rng.usize(1..40)).cloned());
        }
        if let Some(index) = rng.choice(0..frames.len()) {
            frames[index].omitted = rng.u64(..3);
        }
        // The id keeps two stacks from being shown as one, which would reorder the threads.
        frames.extend(callers([0x1000 + id, 0x2000, 0x3000]));
        let thread = Thread::new(id, frames, *rng.choice(End::ALL).unwrap());
        report.threads.to_mut().push(Thread { name: Some(words(rng).into()), ..thread });
    }
    for base in [0x1000, 0x2000, 0x3000] {
        let (path, debug_file) = (words(rng).into(), Some(words(rng).into()));
        report.modules.to_mut().push(Module {
            path,
            base,
            size: 0x1000,
            debug_file,
            ..Module::default()
        });
    }
    report.crash = rng.bool().then(|| Crash {
        code: rng.choice([0, 11, 77, 0xc000_0409]).unwrap(),
        subcode: (os == Os::Linux).then(|| rng.i32(-8..12)),
        address: rng.u64(..),
        fault_address: rng.bool().then(|| rng.u64(..)),
        thread: 1,
        message: Some(words(rng).into()),
        ..Crash::default()
    });
    report.id = Some(Id([rng.u64(..), rng.u64(..)]));
    report.process.system = Some(words(rng).into());
    report.process.uptime_seconds = Some(rng.u64(..100_000));
    let breadcrumb = |rng: &mut Rng| Breadcrumb {
        unix_milliseconds: rng.u64(..4_000_000_000_000),
        category: words(rng).into(),
        message: words(rng).into(),
        _later_fields: (),
    };
    report.process.breadcrumbs = (0..rng.usize(..4)).map(|_| breadcrumb(rng)).collect();
    report.cause = report.crash.is_some().then(|| {
        let kind = [OriginKind::Returned, OriginKind::Argument, OriginKind::Loaded];
        let origin = Origin::new(rng.choice(kind).unwrap(), "x0".into());
        Cause {
            access: rng.choice([Access::Read, Access::Write]),
            address: Some(rng.u64(..)),
            instruction: rng.bool().then(|| "mov eax, [rax+0x24]".into()),
            origin: rng.bool().then_some(Origin { pc: Some(rng.u64(1..0x5000)), ..origin }),
            ..Cause::new(rng.choice([CauseKind::NullDereference, CauseKind::BadAccess]).unwrap())
        }
    });
    report.process.version = Some(words(rng).into());
    report.process.unix_seconds = Some(rng.u64(..250_000_000_000));
    report.process.notes = vec![(words(rng).into(), words(rng).into())].into();
    report.warnings = vec![words(rng).into()].into();
    report
}
