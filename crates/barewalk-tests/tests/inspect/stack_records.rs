//! Breakpad's `STACK` records in place of a missing binary.

use std::{fmt::Write, fs, path::Path, process::Command};

use barewalk_inspect::Inspector;
use barewalk_report::{
    Arch, End, Module, Registers, Report,
    minidump::{Footprint, Plan},
};
use barewalk_tests::{Target, hex, product::output_of, scratch};
use barewalk_unwind::Memory;

use crate::{made_up::stopped, support::*};

/// The records that `dump_syms` would write, from what `readelf` makes of the file's tables.
fn cfi_records(file: &Path, target: Target) -> String {
    let table = output_of(Command::new(target.tool("readelf")).arg("-WwF").arg(file));
    let register = |name: &str| format!("${name}");
    let (mut records, mut columns, mut range) = (String::new(), Vec::new(), None);
    let mut of_cie = String::new();
    for entry in table.split("\n\n") {
        let mut rows = Vec::new();
        for words in entry.lines().map(|line| Vec::from_iter(line.split_whitespace())) {
            match words[..] {
                [_, _, _, "CIE", ..] => range = None,
                [_, _, _, "FDE", _, pcs] => {
                    range = pcs[3..].split_once("..").map(|(from, to)| (hex(from), hex(to)))
                }
                ["LOC", "CFA", ref names @ ..] => columns = names.to_vec(),
                [at, cfa, ref saves @ ..] if let Some((base, bytes)) = cfa.split_once('+') => {
                    let mut rules = format!(".cfa: {} {bytes} +", register(base));
                    for (name, save) in columns.iter().zip(saves) {
                        let name = if *name == "ra" { ".ra".into() } else { register(name) };
                        match save.strip_prefix('c') {
                            Some(bytes) => write!(rules, " {name}: .cfa {bytes} + ^").unwrap(),
                            None if name == ".ra" => rules += " .ra: .undef",
                            None => write!(rules, " {name}: {name}").unwrap(),
                        }
                    }
                    rows.push((hex(at), rules));
                }
                _ => {}
            }
        }
        let Some((start, end)) = range.take() else {
            of_cie = rows.pop().map_or(of_cie, |row| row.1);
            continue;
        };
        writeln!(records, "STACK CFI INIT {start:x} {:x} {of_cie}", end - start).unwrap();
        rows.iter().for_each(|(at, rules)| writeln!(records, "STACK CFI {at:x} {rules}").unwrap());
    }
    records
}

#[test]
fn cfi_records_give_the_stacks_that_the_binary_gives() {
    for target in NATIVE {
        // The format cannot describe a `main` that realigns its stack.
        let flags = (target == Target::LINUX_32).then_some("-mpreferred-stack-boundary=2");
        let (program, folder) = (recipe("parked", target).flags(flags).build(), scratch());
        let copy = folder.path().join(program.name());
        output_of(Command::new("cp").args([&program.path, &copy]));
        let core = core_of(&copy, target, folder.path());
        let whole = dump(&core, &[]);
        fs::remove_file(copy).unwrap();
        let symbols = folder.path().join("symbols");
        fs::create_dir(&symbols).unwrap();
        let write = |id: &str| {
            let text =
                format!("MODULE Linux x86 {id} parked\n{}", cfi_records(&program.path, target));
            fs::write(symbols.join("any name.sym"), text.replace('\n', "\r\n")).unwrap();
            dump(&core, &[&symbols])
        };
        let by_records = write(whole.json["modules"][0]["debug_id"].as_str().unwrap());
        assert_parked(&by_records, &program);
        assert_eq!((stacks(&by_records), warnings(&by_records)), (stacks(&whole), "[]".into()));
        assert_ne!(write(&"1".repeat(33)).frames(0).get(1).map(|it| &*it.method), Some("table"));
    }
}

struct Stack<'a>(&'a [u32]);

const STACK: u64 = 0x8000;

impl Memory for Stack<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let bytes = self.0.iter().flat_map(|word| word.to_le_bytes()).chain([0; 1024]);
        let Some(skipped) = address.checked_sub(STACK) else { return 0 };
        into.iter_mut().zip(bytes.skip(skipped as usize)).map(|(place, byte)| *place = byte).count()
    }
}

#[test]
fn windows_records_prove_a_frame_by_ebp_and_only_suggest_one_by_esp() {
    let (folder, id) = (scratch(), "A".repeat(33));
    let records = [
        &format!("MODULE windows x86 {id} app.pdb"),
        "STACK WIN 4 1000 100 3 0 8 0 4 0 1 $T0 $ebp = $eip $T0 4 + ^ = $ebp $T0 ^ =$esp $T0 8 + =",
        "STACK WIN 4 2000 100 3 0 4 4 8 0 1 $T0 .raSearch = $eip $T0 ^ = $esp $T0 4 + = $ebx $T0 4 - ^ =",
        "STACK WIN 0 3000 100 3 0 0 0 4 0 0 0\n",
    ];
    fs::write(folder.path().join("app.sym"), records.join("\n")).unwrap();
    // Each frame holds a stale return address, which a scan would take.
    let stale = 0x40_5000;
    let stack = [stale, 0, 0x40_2010, 1, 2, stale, 0, 0, 0x40_3010, 3, stale, 0x40_4010];
    let mut registers = Registers::new(Arch::X86, 0x40_1010);
    registers.set(Arch::X86.sp(), STACK);
    registers.set(Arch::X86.fp(), STACK + 4);
    let module = Module {
        path: r"C:\app.exe".into(),
        base: 0x40_0000,
        size: 0x6000,
        debug_id: Some(id.into()),
        ..Module::default()
    };
    let mut report = Report { modules: vec![module].into(), ..stopped(Arch::X86) };
    report.threads.to_mut()[0].registers = Some(registers);
    let dump = Plan::new(&report, &Stack(&stack), Footprint::new(&mut [0..0, 0..0])).to_vec();

    let found = Inspector::new().binaries(folder.path()).dump_bytes(&dump).unwrap().report;
    let frames = Vec::from_iter(found.threads[0].frames.iter().map(|it| (it.pc, it.guess)));
    assert_eq!(
        frames,
        [(0x40_1010, false), (0x40_2010, false), (0x40_3010, true), (0x40_4010, true)]
    );
    assert_ne!(found.threads[0].end, End::Root);
}
