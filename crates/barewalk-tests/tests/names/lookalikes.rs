//! Files and debug information that only seem to be a module's, and those that only seem not to be.

use std::{cell::Cell, collections::BTreeSet, fs, process::Command};

use barewalk_tests::{Launch, Target, Value, hex, product::output_of, workspace};

use crate::{
    common::*,
    oracle::{Binary, places},
};

#[test]
fn a_discarded_function_lends_its_lines_to_no_other() {
    let desk = Desk::new();
    let stores = String::from_iter((0..2000).map(|index| format!("d[{index} % 64] += {index};\n")));
    desk.write("dropped.c", format!("volatile int d[64];\nvoid dropped(void) {{\n{stores}}}\nvoid leaf(void);\nint main(void) {{ leaf(); return 1; }}"));
    desk.write("leaf.c", "void leaf(void) { __builtin_trap(); }");
    for (compiler, version) in
        [("gcc", "-gdwarf-4"), ("gcc", "-gdwarf-5"), ("clang-19", "-gdwarf-5")]
    {
        desk.tool(compiler, ["-O2", "-c", "leaf.c"]);
        let program = desk.path("bin/shop").display().to_string();
        desk.tool(
            compiler,
            [
                "-O2",
                version,
                "-ffunction-sections",
                "-Wl,--gc-sections",
                "dropped.c",
                "leaf.o",
                "-o",
                &program,
            ],
        );
        desk.crash(program.as_ref());
        let main = format!("main {}:2005", desk.path("dropped.c").display());
        assert_eq!(
            top(&desk.symbolize("--symbols bin"), 2),
            ["leaf :0", &main],
            "{compiler} {version}"
        );
    }
}

#[test]
fn of_two_dlls_with_one_timestamp_and_size_only_the_namesake_is_taken() {
    let desk = Desk::new();
    for name in ["one", "two"] {
        desk.write("dll.c", format!("__declspec(dllexport) int in_{name}(void) {{ return 1; }}"));
        let mut gcc = desk.prepare(Command::new(Target::WINDOWS_64.tool("gcc")));
        gcc.args(["-shared", "-nostdlib", "-Wl,--entry=0", "dll.c", "-o"])
            .arg(desk.path(&format!("bin/{name}.dll")));
        output_of(gcc.env("SOURCE_DATE_EPOCH", "1700000000"));
    }
    let [one, two] = ["bin/one.dll", "bin/two.dll"].map(|file| Binary::of(&desk.path(file)));
    assert_eq!(one.module["code_id"], two.module["code_id"]);
    desk.write("report.json", two.report(&[0x1000]).to_string());
    assert_eq!(top(&desk.symbolize("--symbols bin"), 1), ["in_two :0"]);
    fs::rename(desk.path("bin/two.dll"), desk.path("bin/renamed.dll")).unwrap();
    assert_eq!(top(&desk.symbolize("--symbols bin"), 1), ["in_two :0"]);
    fs::rename(desk.path("bin/one.dll"), desk.path("bin/renamed.dll")).unwrap();
    assert_unnamed(&desk.symbolize("--symbols bin"));
}

#[test]
fn a_module_without_a_build_id_is_known_by_breakpad_s_hash_of_its_code() {
    let (desk, program) = (Desk::new(), shop(&["-Wl,--build-id=none"]));
    desk.copy(&program.twin, "bin/renamed");
    desk.tool("objcopy", ["-O", "binary", "-j", ".text", "bin/renamed", "text"]);
    let [file, text] = ["bin/renamed", "text"].map(|name| fs::read(desk.path(name)).unwrap());
    let start = file.windows(text.len()).position(|bytes| bytes == text).unwrap();
    let blocks = file[start..].as_chunks().0.iter().take(text.len().min(4096).div_ceil(16));
    let hash = blocks.fold(0, |hash, block| hash ^ u128::from_be_bytes(*block));
    let mut report = desk.crash(&program.path);
    for (hash, is_right) in [(hash, true), (hash ^ 1, false)] {
        report["modules"][0]["code_id"] = format!("{hash:032x}").into();
        desk.write("report.json", report.to_string());
        let outcome = desk.symbolize("--symbols bin");
        if is_right { assert_shop_named(&outcome) } else { assert_unnamed(&outcome) }
    }
}

#[test]
fn a_report_without_an_identity_takes_a_namesake_of_its_size_and_says_so() {
    let (desk, program) = (Desk::new(), shop(&[]));
    desk.copy(&program.twin, "bin/shop");
    let mut report = desk.crash(&program.path);
    (report["modules"][0]["code_id"], report["modules"][0]["debug_id"]) = Default::default();
    desk.write("report.json", report.to_string());
    let outcome = desk.symbolize("--symbols bin");
    assert_shop_named(&outcome);
    assert!(outcome.stderr.contains("for its size alone"), "{outcome:?}");
}

#[test]
fn a_go_program_is_named() {
    let desk = Desk::new();
    desk.write("main.go", "package main\nfunc main() {\n\tprintln(\"ready\")\n\tfor {\n\t}\n}\n");
    let mut go = desk.prepare(Command::new("go"));
    go.envs([("GOTOOLCHAIN", "local"), ("GOPROXY", "off"), ("GOTELEMETRY", "off")]);
    output_of(go.args(["build", "-ldflags=-B=0x0123456789abcdef0123", "-o", "bin/app", "main.go"]));
    let running = Command::new(desk.path("bin/app")).start();
    barewalk_tests::wait_until("Go to start", || running.stderr().contains("ready").then_some(()));
    let report = desk.cli(&format!("pid --json {}", running.child.id())).finish().json_report();
    assert_eq!(report.json["modules"][0]["code_id"], "0123456789abcdef0123");
    desk.write("report.json", report.json.to_string());
    let outcome = desk.symbolize("--symbols bin");
    assert!(outcome.stdout.contains(r#""function":"main.main""#), "{outcome:?}");
}

#[test]
fn generated_code_is_named_from_the_process_s_own_perf_map() {
    let desk = Desk::new();
    let script = workspace().join("crates/barewalk-tests/programs/runtimes/deep.js");
    let running =
        desk.prepare(Command::new("node")).arg("--perf-basic-prof").arg(script).arg("3").start();
    running.wait_for_line("ready");
    let pid = running.child.id();
    let text = |flags: &str| desk.cli(&format!("pid {flags} {pid}")).finish().succeeded().stdout;
    barewalk_tests::wait_until("compiled code", || text("").contains("descend").then_some(()));
    assert!(text("--json").contains("descend") && !text("--raw").contains("descend"));
    let map = fs::File::options().append(true).open(format!("/tmp/perf-{pid}.map")).unwrap();
    map.set_modified(std::time::UNIX_EPOCH).unwrap();
    let of_earlier_process = text("");
    fs::remove_file(format!("/tmp/perf-{pid}.map")).unwrap();
    assert!(!of_earlier_process.contains("descend"));
}

/// A PDB's streams, and a way to put them together again.
struct Msf {
    first_page: Vec<u8>,
    streams: Vec<Vec<u8>>,
}

fn numbers(bytes: &[u8]) -> Vec<usize> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word) as usize).collect()
}

fn bytes_of(numbers: impl IntoIterator<Item = usize>) -> Vec<u8> {
    numbers.into_iter().flat_map(|number| (number as u32).to_le_bytes()).collect()
}

const PAGE: usize = 4096;

impl Msf {
    fn parse(file: &[u8]) -> Self {
        let gather = |pages: &[usize], length: usize| -> Vec<u8> {
            pages
                .iter()
                .flat_map(|page| &file[page * PAGE..][..PAGE])
                .copied()
                .take(length)
                .collect()
        };
        let header = numbers(&file[32..56]);
        let directory = numbers(&gather(&numbers(&gather(&header[5..], PAGE)), header[3]));
        let (lengths, mut pages) = directory[1..].split_at(directory[0]);
        let stream =
            |&length: &usize| gather(pages.split_off(..length.div_ceil(PAGE)).unwrap(), length);
        Self { first_page: file[..PAGE].into(), streams: lengths.iter().map(stream).collect() }
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut file = [&self.first_page[..], &[0; 2 * PAGE]].concat();
        let mut put = |bytes: &[u8]| {
            let first = file.len() / PAGE;
            file.extend(bytes);
            file.resize(file.len().next_multiple_of(PAGE), 0);
            bytes_of(first..file.len() / PAGE)
        };
        let mut directory =
            bytes_of([self.streams.len()].into_iter().chain(self.streams.iter().map(Vec::len)));
        directory.extend(self.streams.iter().flat_map(|stream| put(stream)));
        let pages = put(&directory);
        let root = numbers(&put(&pages))[0];
        let fields = bytes_of([file.len() / PAGE, directory.len(), 0, root]);
        file[40..56].copy_from_slice(&fields);
        file
    }
}

#[test]
fn a_pdb_s_omap_table_is_followed() {
    let desk = Desk::new();
    let add = shop_with_pdb(&desk, "build", "i686", &["-g"]) as usize;
    let mut pdb = Msf::parse(&fs::read(desk.path("build/shop.pdb")).unwrap());
    // The function has moved to 0x2000, and other code into its place.
    let (index, dbi) = (pdb.streams.len() as u8, &mut pdb.streams[3]);
    let list = dbi.len() - numbers(&dbi[48..52])[0];
    dbi[list + 6..list + 10].copy_from_slice(&[index, 0, index + 1, 0]);
    pdb.streams.extend([
        bytes_of([add, 0, 0x2000, add, 0x2010, 0]),
        bytes_of([add, 0x2000, add + 0x10, 0]),
    ]);
    desk.write("moved/shop.pdb", pdb.to_bytes());
    desk.write(
        "report.json",
        Binary::of(&desk.path("build/shop.exe")).report(&[add as u64, 0x2000]).to_string(),
    );
    let (plain, moved) = (desk.symbolize("--symbols build"), desk.symbolize("--symbols moved"));
    assert_unnamed(&moved);
    assert_eq!(top(&moved, 2)[1..], top(&plain, 1));
}

#[test]
fn a_pdb_with_a_hole_gives_no_false_line() {
    let desk = Desk::new();
    // Only the first function is public, and each has lines and inlined calls of its own.
    let function = |index| {
        format!(
            "static void in{index}(void) {{\n v += {index}; }}\n__attribute__((noinline, used)) static void f{index}(void) {{\n in{index}();\n v++;\n}}\n"
        )
    };
    desk.write(
        "many.c",
        "volatile int v; void first(void) { v = 1; }\n".to_owned()
            + &String::from_iter((0..300).map(function)),
    );
    desk.tool(
        "clang-19",
        ["--target=x86_64-pc-windows-msvc", "-O1", "-g", "-c", "many.c", "-o", "many.obj"],
    );
    desk.tool(
        "lld-link-19",
        ["/debug", "/entry:first", "/subsystem:console", "/nodefaultlib", "/Brepro", "many.obj"],
    );
    let (binary, whole) =
        (Binary::of(&desk.path("many.exe")), fs::read(desk.path("many.pdb")).unwrap());
    desk.write("report.json", binary.report(&binary.sample(1000)).to_string());
    fs::remove_file(desk.path("many.pdb")).unwrap();
    let told = Cell::new(false);
    let lines = |pdb: &[u8]| {
        desk.write("symbols/many.pdb", pdb);
        let outcome = desk.symbolize("--symbols symbols");
        told.set(told.get() || outcome.stderr.contains("part of it is damaged"));
        let report = outcome.json_report();
        let lines = |frame: &Value| {
            let known = places(frame).into_iter().filter(|place| !place.ends_with(" :0"));
            let pc = hex(frame["pc"].as_str().unwrap());
            Vec::from_iter(
                known.map(|place| format!("{pc:x} {}", place.rsplit(' ').next().unwrap())),
            )
        };
        BTreeSet::from_iter(
            report.threads()[0]["frames"].as_array().unwrap().iter().flat_map(lines),
        )
    };
    let (true_lines, mut rng) = (lines(&whole), fastrand::Rng::with_seed(14));
    assert!(true_lines.len() > 500 && !told.get());
    let mut false_lines = Vec::new();
    for _ in 0..60 {
        // As a failed disk or an interrupted copy leaves it.
        let (mut damaged, at) = (whole.clone(), rng.usize(..whole.len() / 512) * 512);
        damaged[at..whole.len().min(at + [512, PAGE][rng.usize(..2)])].fill(0);
        let found = lines(&damaged);
        false_lines.extend(
            found
                .difference(&true_lines)
                .next()
                .map(|line| (at, found.difference(&true_lines).count(), line.clone())),
        );
    }
    assert_eq!(false_lines, []);
    assert!(told.get());
}
