//! Arm's three decoders against LLVM's disassembler, on whole libraries. Static ones are used, since
//! only they say which bytes are A32, Thumb or data.

use std::{fs, path::PathBuf, process::Command};

use barewalk_tests::{Target, product::output_of};
use barewalk_unwind::Arch;

use crate::judge::disassembly::Judge;

fn libraries(target: Target) -> Vec<PathBuf> {
    let of_gcc = |name| {
        output_of(Command::new(target.tool("gcc")).arg(format!("-print-file-name={name}")))
            .trim()
            .into()
    };
    let folder = output_of(Command::new("rustc").args([
        "--print",
        "target-libdir",
        "--target",
        target.triple,
    ]));
    let of_rust =
        fs::read_dir(folder.trim()).unwrap().map(|entry| entry.unwrap().path()).filter(|path| {
            let name = path.file_name().unwrap().to_string_lossy();
            name.ends_with(".rlib") && ["libstd-", "libcore-"].iter().any(|it| name.starts_with(it))
        });
    ["libc.a", "libm.a", "libstdc++.a", "libgcc.a"].map(of_gcc).into_iter().chain(of_rust).collect()
}

fn judged(target: Target, arch: Arch) -> Judge {
    let mut judge = Judge::new(arch);
    for library in libraries(target) {
        let features = if arch == Arch::Arm { "+v8,+neon,+hwdiv-arm" } else { "+all" };
        let mut llvm = Command::new("llvm-objdump-19");
        judge.judge(&output_of(
            llvm.args(["--disassemble", &format!("--mattr={features}")]).arg(library),
        ));
    }
    println!("{arch:?}: {:?} right, without and with Thumb", judge.right);
    let some = &judge.wrong[..judge.wrong.len().min(30)];
    assert!(some.is_empty(), "{} wrong\n{}", judge.wrong.len(), some.join("\n"));
    judge
}

#[test]
fn a32_and_thumb_decode_as_in_llvm() {
    let [a32, thumb] = judged(Target::LINUX_ARM_32, Arch::Arm).right;
    assert!(a32 > 100_000 && thumb > 400_000, "{a32} {thumb}");
}

#[test]
fn a64_decodes_as_in_llvm() {
    assert!(judged(Target::LINUX_ARM_64, Arch::Aarch64).right[0] > 500_000);
}
