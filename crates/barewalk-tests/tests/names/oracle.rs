//! LLVM's view of a binary, as a report's module and as names. The benchmark shares this file.

use std::{ops::Range, path::Path, process::Command};

use barewalk_symbols::demangle;
use barewalk_tests::{Build, Target, Value, hex, product::output_of};
use serde_json::json;

const BASE: u64 = 0x1000_0000;

/// A binary's headers, by `llvm-readobj`.
pub(crate) struct Binary {
    pub(crate) module: Value,
    is_pe: bool,
    linked_base: u64,
    code: Range<u64>,
}

impl Binary {
    pub(crate) fn of(file: &Path) -> Self {
        let options = [
            "--file-headers",
            "--sections",
            "--program-headers",
            "--notes",
            "--coff-debug-directory",
        ];
        let listing = output_of(Command::new("llvm-readobj-19").args(options).arg(file));
        let after = |start: &str, label: &str| {
            Some(listing.split_once(start)?.1.split_once(label)?.1.lines().next()?.trim())
        };
        let number = |start, label| {
            let text =
                after(start, label).unwrap().rsplit('(').next().unwrap().trim_end_matches(')');
            text.parse().unwrap_or_else(|_| hex(text))
        };
        let mut module = json!({"name": "m", "path": format!("/gone/{}", file.file_name().unwrap().display()), "base": format!("{BASE:#x}")});
        let is_pe = listing.contains("Format: COFF");
        let (linked_base, start, length);
        if is_pe {
            let size = number("", "SizeOfImage:");
            module["size"] = format!("{size:#x}").into();
            module["code_id"] = format!("{:08X}{size:x}", number("", "TimeDateStamp:")).into();
            if let Some(guid) = after("", "PDBGUID:") {
                let guid = guid.replace(['{', '}', '-'], "");
                module["debug_id"] = format!("{guid}{:x}", number("", "PDBAge:")).into();
                let recorded = after("", "PDBFileName:").unwrap();
                module["debug_file"] = recorded.rsplit('/').next().into();
            }
            linked_base = number("", "ImageBase:");
            (start, length) =
                (number("Name: .text", "VirtualAddress:"), number("Name: .text", "VirtualSize:"));
        } else {
            module["size"] = "0x40000000".into();
            module["code_id"] = after("", "Build ID:").into();
            linked_base = number("Type: PT_LOAD", "VirtualAddress:");
            (start, length) =
                (number("Name: .text ", "Address:") - linked_base, number("Name: .text ", "Size:"));
        }
        Self { module, is_pe, linked_base, code: start..start + length }
    }

    /// A report whose frames were each interrupted at one of `offsets`.
    pub(crate) fn report(&self, offsets: &[u64]) -> Value {
        let frame = |offset| json!({"pc": format!("{:#x}", BASE + offset), "method": "context"});
        let threads = json!([{"id": 1, "end": "root", "frames": Value::from_iter(offsets.iter().map(frame))}]);
        let os = if self.is_pe { "windows" } else { "linux" };
        json!({"format": 1, "os": os, "arch": "x86_64", "threads": threads, "modules": [self.module]})
    }

    /// Offsets spread evenly at random over the code.
    pub(crate) fn sample(&self, count: usize) -> Vec<u64> {
        let mut rng = fastrand::Rng::with_seed(7);
        (0..count).map(|_| rng.u64(self.code.clone())).collect()
    }

    /// llvm-symbolizer, about to be given `self.addresses(..)`.
    pub(crate) fn symbolizer(&self, file: &Path) -> Command {
        let mut command = Command::new("llvm-symbolizer-19");
        command.args(["--no-debuginfod", "--output-style=JSON", "--obj"]).arg(file);
        command
    }

    pub(crate) fn addresses(&self, offsets: &[u64]) -> Vec<String> {
        offsets.iter().map(|offset| format!("{:#x}", self.linked_base + offset)).collect()
    }

    /// Both sides of each disagreement between llvm-symbolizer and a symbolized report. Mangled
    /// names are compared through one demangler, since demanglers differ in their spacing.
    pub(crate) fn disagreements(&self, file: &Path, offsets: &[u64], named: &Value) -> Vec<String> {
        let ask = |names: &str| -> Vec<Vec<String>> {
            let mut command = self.symbolizer(file);
            command.args(["--no-demangle", names]).args(self.addresses(offsets));
            let answers: Vec<Value> = serde_json::from_str(&output_of(&mut command)).unwrap();
            let places = |answer: &Value| {
                answer["Symbol"].as_array().unwrap().iter().map(llvm_place).collect()
            };
            answers.iter().map(places).collect()
        };
        let theirs = ask("--functions=linkage");
        // A PDB has two names for a public function, and barewalk gives the one without arguments.
        let has_pdb = self.module["debug_file"].as_str().is_some_and(|name| name.ends_with(".pdb"));
        let short = if has_pdb { ask("--functions=short") } else { Vec::new() };
        let ours = named["threads"][0]["frames"].as_array().unwrap();
        assert_eq!((ours.len(), theirs.len()), (offsets.len(), offsets.len()));
        let differ = |(index, ours): (usize, Vec<String>)| {
            let agrees = ours == theirs[index] || short.get(index) == Some(&ours);
            (!agrees).then(|| format!("{:#x}\n{ours:#?}\n{:#?}", offsets[index], theirs[index]))
        };
        ours.iter().map(places).enumerate().filter_map(differ).collect()
    }
}

fn llvm_place(place: &Value) -> String {
    // Without debug information LLVM gives the name of a symbol table's file entry.
    let file = if place["Line"] == 0 { "" } else { place["FileName"].as_str().unwrap() };
    format!("{} {file}:{}", demangle(place["FunctionName"].as_str().unwrap()), place["Line"])
}

/// A frame's functions as "FUNCTION FILE:LINE", innermost first. What is unknown is empty or 0.
pub(crate) fn places(frame: &Value) -> Vec<String> {
    let place = |place: &Value| {
        let line = place["line"].as_u64().unwrap_or(0);
        let file = place["file"].as_str().filter(|_| line > 0).unwrap_or_default();
        format!("{} {file}:{line}", place["function"].as_str().unwrap_or_default())
    };
    frame["inlined"].as_array().unwrap().iter().chain([frame]).map(place).collect()
}

/// One large program from each compiler.
pub(crate) fn builds() -> [(&'static str, Build); 4] {
    let cxx = Build::new("names/templates.cpp").target(Target::HOST);
    let pdb = ["--target=x86_64-w64-mingw32", "-gcodeview", "-fuse-ld=lld", "-Wl,--pdb=", "-w"];
    [
        ("gcc", cxx.clone()),
        ("clang", cxx.clone().compiler("clang++-19")),
        ("rustc", Build::new("names/generics.rs").target(Target::HOST).flags(["-Cdebuginfo=2"])),
        (
            "clang and lld, PDB",
            cxx.target(Target::WINDOWS_64).compiler("clang++-19").flags(pdb).flags(["-s"]),
        ),
    ]
}
