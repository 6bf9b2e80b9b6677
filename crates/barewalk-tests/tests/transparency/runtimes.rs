//! Languages whose runtimes have signal handlers of their own.

use std::process::Command;

use barewalk_tests::{Link, Target, product, product::output_of, scratch, workspace};

use crate::ways::{Case, EACH_WAY, Way, prebuilt, source};

const PYTHON: &str = r#"
import ctypes, faulthandler, os, signal, subprocess, sys, threading, time
faulthandler.enable()
# Each child ends in a SIGCHLD, which Python ignores, while the write below is blocked.
children = [subprocess.Popen(["sleep", f"0.{tenths}"]) for tenths in range(1, 4)]
reader = subprocess.Popen("sleep 0.5; wc -c", shell=True, stdin=subprocess.PIPE, bufsize=0)
print(os.write(reader.stdin.fileno(), bytes(1_000_000)))
reader.communicate()
threads = [threading.Thread(target=time.sleep, args=[0.01]) for _ in range(20)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print([child.wait() for child in children], signal.getsignal(signal.SIGUSR1))
print("done")
sys.stdin.read()
if sys.argv[1:]:
    ctypes.string_at(16)
"#;

/// WebAssembly's bounds are checked by a handler of SIGSEGV.
const NODE: &str = r#"
const loads = '0061736d0100000001060160017f017f030201000503010001070801046c6f616400000a0901070020002802000b';
const { load } = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(loads, 'hex'))).exports;
try { load(1 << 20); } catch (error) { console.log(error.message); }
console.log(require('child_process').execSync('echo child').toString());
new (require('worker_threads').Worker)('1', { eval: true }).on('exit', () => setTimeout(console.log, 100, 'done'));
process.stdin.resume().on('end', () => process.argv[1] && process.kill(process.pid, process.argv[1]));
"#;

fn with<'a>(program: &'a str, arguments: &'a [&str]) -> impl Fn(Way) -> Command + 'a {
    move |way| {
        let mut command = prebuilt(program, way);
        command.args(arguments);
        command
    }
}

#[test]
fn python() {
    let alone = Case::new(&with("/usr/bin/python3", &["-u", "-c", PYTHON])).is_unchanged(&EACH_WAY);
    assert!(alone.outcome.stdout.starts_with("1000000\n1000000\n"), "{:?}", alone.outcome);
    let faulty = with("/usr/bin/python3", &["-u", "-c", PYTHON, "fault"]);
    let account = "Fatal Python error: Segmentation fault";
    Case::new(&faulty).crashes_alike(&EACH_WAY[..4], account, |seen| seen.assert_fault_at("0x10"));
}

#[test]
fn node() {
    let alone = Case::new(&with("node", &["-e", NODE])).is_unchanged(&EACH_WAY).outcome;
    assert!(alone.stdout.contains("out of bounds"), "{alone:?}");
    let killed = with("node", &["-e", NODE, "SIGSEGV"]);
    Case::new(&killed).crashes_alike(&[Way::Preloaded, Way::Run], "", |seen| {
        assert!(seen.outcome.text_report().headline.contains("SIGSEGV"), "{:?}", seen.outcome);
    });
}

#[test]
fn go_with_cgo() {
    let folder = scratch();
    let build = |way| {
        let file = folder.path().join(format!("{way:?}"));
        let mut go = Command::new("go");
        go.args(["build", "-o"]).arg(&file).arg(source("with_cgo.go"));
        go.envs([("CGO_ENABLED", "1"), ("GOPROXY", "off"), ("GOTOOLCHAIN", "local")]);
        if let Way::Linked(link) = way {
            let is_shared = link == Link::Shared;
            let library = if is_shared { product::shared_library } else { product::static_library }(
                Target::HOST,
            );
            let flags =
                format!("{} -Wl,-rpath,{}", library.display(), library.parent().unwrap().display());
            go.arg(source("installer.go")).env("CGO_LDFLAGS", flags);
            go.env("CGO_CFLAGS", format!("-I{}", workspace().join("include").display()));
        }
        if !file.exists() {
            output_of(&mut go);
        }
        Command::new(file)
    };
    let healthy = |way| build(if matches!(way, Way::Linked(_)) { way } else { Way::Alone });
    Case::new(&healthy).is_unchanged(&EACH_WAY);
    let faulty = |way| {
        let mut command = healthy(way);
        command.arg("fault");
        command
    };
    Case::new(&faulty).crashes_alike(&EACH_WAY, "\nmain.callC", |_| {});
}

#[test]
fn jvm() {
    let classes = scratch();
    output_of(Command::new("javac").arg("-d").arg(classes.path()).arg(source("Recovers.java")));
    let healthy =
        ["-Xbatch", "-XX:-UsePerfData", "-cp", classes.path().to_str().unwrap(), "Recovers"];
    let alone = Case::new(&with("java", &healthy)).is_unchanged(&EACH_WAY).outcome;
    assert_eq!(alone.stdout, "caught 4\ndone\n");

    let faulty = [&["-XX:ErrorFile=jvm.log"], &healthy[..], &["fault"]].concat();
    let ways = [Way::Preloaded, Way::Run];
    Case::new(&with("java", &faulty))
        .crashes_alike(&ways, "#  SIGSEGV", |seen| seen.assert_fault_at("0x8"));
}
