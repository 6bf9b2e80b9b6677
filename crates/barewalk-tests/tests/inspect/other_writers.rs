//! What Breakpad, Crashpad and Windows put into a minidump, and barewalk does not.

use std::fs;

use barewalk_report::{Arch, Crash, End, Module, Os, Registers, Report, Thread};
use barewalk_unwind::Register;

use barewalk_tests::{Launch, Target, product, scratch};

use crate::{
    made_up::*,
    support::{assert_whole, dump, recipe},
};

fn crashed(code: u32) -> Report<'static> {
    let mut report = stopped(Arch::X86_64);
    let other = Thread { id: 2, ..report.threads[0].clone() };
    report.threads.to_mut().push(other);
    Report { crash: Some(Crash { code, thread: 1, ..Crash::default() }), ..report }
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// Appends a length and the bytes, and gives their place.
fn counted(dump: &mut Vec<u8>, bytes: &[u8]) -> u32 {
    located(dump, &[&words(&[bytes.len() as u32]), bytes].concat())[1]
}

fn located(dump: &mut Vec<u8>, bytes: &[u8]) -> [u32; 2] {
    dump.extend(bytes);
    [bytes.len() as u32, (dump.len() - bytes.len()) as u32]
}

#[test]
fn breakpad_s_writer_thread_is_not_walked_and_its_assertion_is_the_message() {
    let mut dump = minidump(&crashed(0xc000_000d));
    add_stream(&mut dump, 0x4767_0001, &words(&[3, 2, 1]));
    let texts =
        ["format != nullptr", "printf", "output.cpp"].map(|text| utf16(&format!("{text:\0<128}")));
    add_stream(&mut dump, 0x4767_0002, &[texts.concat(), words(&[31, 1])].concat());
    let found = read(&dump);
    assert!(!found.is_salvaged);
    let Report { threads, crash, warnings, .. } = found.report;
    assert_eq!(
        (threads[0].frames.len(), threads[1].frames.len(), threads[1].end),
        (1, 0, End::NoRegisters)
    );
    assert_eq!(warnings[0], "thread 2 wrote the dump, so its stack is not shown");
    assert_eq!(
        crash.unwrap().message.unwrap(),
        "invalid parameter passed to a library function: format != nullptr in printf at output.cpp:31"
    );
}

#[test]
fn crashpad_s_annotations_are_notes() {
    let mut dump = minidump(&crashed(0xc000_0005));
    let [a, b, c, d, e, f, g] = ["ver", "1.2", "gpu", "none", "url", "/é", "loose"]
        .map(|text| counted(&mut dump, text.as_bytes()));
    let of_process = located(&mut dump, &words(&[1, a, b]));
    let keyless = located(&mut dump, &words(&[1, g]));
    let simple = located(&mut dump, &words(&[1, c, d]));
    // The second is of a private type.
    let typed = located(&mut dump, &words(&[2, e, 1, f, g, 0x8000, f]));
    let module = located(&mut dump, &words(&[&[1], &keyless[..], &simple, &typed].concat()));
    let modules = located(&mut dump, &words(&[1, 0, module[0], module[1]]));
    add_stream(&mut dump, 0x4350_0001, &words(&[&[1; 9], &of_process[..], &modules].concat()));
    let notes = read(&dump).report.process.notes;
    let notes = Vec::from_iter(notes.iter().map(|(key, value)| format!("{key}={value}")));
    assert_eq!(notes, ["annotation 1=loose", "gpu=none", "url=/é", "ver=1.2"]);
}

#[test]
fn arm_dumps_of_linux_and_android_name_their_system() {
    const ANDROID: u32 = 0x8203;
    const BREAKPADS_AARCH64: u32 = 0x8003;
    for (arch, cpu, platform, [major, minor], rest, wanted) in [
        (Arch::Arm, 5, 0x8201, [6, 1], "-59-arm64 #1 SMP", "Linux 6.1.0-59-arm64 #1 SMP"),
        (Arch::Arm, 5, ANDROID, [5, 10], "TQ3A #1 SMP", "Linux 5.10.0 TQ3A #1 SMP"),
        (Arch::Aarch64, BREAKPADS_AARCH64, ANDROID, [0, 0], "Linux 5.10.0 #1", "Linux 5.10.0 #1"),
    ] {
        let mut dump = minidump(&Report { os: Os::Linux, ..stopped(arch) });
        let rest = counted(&mut dump, &utf16(rest));
        replace_stream(&mut dump, 7, &words(&[cpu, 0, major, minor, 0, platform, rest]));
        let found = read(&dump).report;
        assert_eq!((found.os, found.arch, found.threads[0].frames[0].pc), (Os::Linux, arch, PC));
        assert_eq!(found.process.system.as_deref(), Some(wanted));
    }
}

#[test]
fn sleeping_arm_threads_are_proved_without_their_status_register() {
    const STATUS_AT: usize = 68;
    let (target, folder) = (Target::LINUX_ARM_32, scratch());
    let program = recipe("parked", target).tables(false).build();
    let mut command = program.command();
    target.preload(&mut command, &product::preload_library(target));
    command.env("BAREWALK_REPORT_DIR", folder.path()).env("BAREWALK_MINIDUMP", "1");
    command.current_dir(&folder).arg("crash").finish();
    let mut files = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let file = files.find(|file| file.extension().is_some_and(|it| it == "dmp")).unwrap();
    let mut bytes = fs::read(&file).unwrap();
    let list = stream(&bytes, THREAD_LIST);
    // The emulator's own thread comes before them.
    let workers = field(&bytes, list) - 3..field(&bytes, list);
    for thread in workers.clone() {
        let context = field(&bytes, list + 4 + 48 * thread + 44);
        bytes[context + STATUS_AT..][..4].fill(0);
    }
    fs::write(&file, bytes).unwrap();
    let report = dump(&file, &[program.path.parent().unwrap(), target.system_libraries().as_ref()]);
    workers.for_each(|thread| assert_whole(&report, thread, &program, &["parked", "worker"]));
}

#[test]
fn an_instruction_set_stays_known_or_unknown_in_a_minidump() {
    const STATUS: Register = Register(15);
    let status_read = |status: Option<u64>| {
        let mut report = Report { os: Os::Linux, ..stopped(Arch::Arm) };
        let registers = report.threads.to_mut()[0].registers.insert(Registers::new(Arch::Arm, PC));
        status.inspect(|&value| registers.set(STATUS, value));
        let again = read(&minidump(&read(&minidump(&report)).report)).report;
        let registers = again.threads[0].registers.unwrap();
        (registers.marked_pc(), registers.get(STATUS))
    };
    assert_eq!([None, Some(0)].map(status_read), [(PC, Some(0x10)), (PC, Some(0))]);
}

#[test]
fn an_unloaded_module_that_held_the_pc_is_named() {
    let mut dump = minidump(&crashed(0xc000_0005));
    let [held, other] =
        [r"C:\departed.dll", "other.dll"].map(|name| counted(&mut dump, &utf16(name)));
    let list = [12, 24, 2, 0x1000, 0, 0x9000, 0, 1, held, 0x2000, 0, 0x9000, 0, 1, other];
    add_stream(&mut dump, 14, &words(&list));
    assert_eq!(
        read(&dump).report.warnings[..],
        ["0x1234 was departed.dll+0x234, which has been unloaded"]
    );
}

#[test]
fn the_code_0_is_a_panic_only_where_barewalk_wrote_one() {
    let mut report = Report { os: Os::Linux, ..crashed(0) };
    assert_eq!(read(&minidump(&report)).report.crash, None);
    report.crash.as_mut().unwrap().address = PC;
    assert_eq!(
        read(&minidump(&report)).report.crash.unwrap().meaning(Os::Linux).unwrap().name,
        "PANIC"
    );
}

#[test]
fn a_module_that_breakpad_lists_in_parts_is_one() {
    let part = |path: &'static str, base, id: Option<&'static str>| Module {
        path: path.into(),
        base,
        size: 0x1000,
        code_id: id.map(Into::into),
        ..Module::default()
    };
    let [head, code, other] = [
        part("/app", 0x1_0000, Some("abcd")),
        part("/app", 0x2_0000, None),
        part("/lib", 0x3_0000, None),
    ];
    for listed in [[&head, &code, &other], [&code, &other, &head]] {
        let modules = listed.into_iter().cloned().collect();
        let found =
            read(&minidump(&Report { os: Os::Linux, modules, ..stopped(Arch::X86_64) })).report;
        let places = Vec::from_iter(
            found.modules.iter().map(|it| (it.base, it.size, it.code_id.as_deref())),
        );
        assert_eq!(places, [(0x1_0000, 0x1_1000, Some("abcd")), (0x3_0000, 0x1000, None)]);
    }
}
