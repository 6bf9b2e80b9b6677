//! barewalk itself, built by Cargo once for each test process and target.

use std::{
    collections::BTreeMap,
    env,
    fs::File,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, PoisonError},
};

use crate::{Target, Value, msvc, workspace};

/// Cargo's output folder.
pub fn target_dir() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The `barewalk` command. It is a dev build, since its dependencies are slow to optimise.
pub fn cli_path(target: Target) -> PathBuf {
    // Users of Visual Studio get MinGW's in the archives. The x64 tests cover one built for MSVC.
    let target = if target == Target::MSVC_32 { Target::WINDOWS_32 } else { target };
    let name = if target.is_windows() { "barewalk.exe" } else { "barewalk" };
    artifact(target, "barewalk-cli", "dev", name)
}

/// A command that runs [`cli_path`].
pub fn cli(target: Target) -> Command {
    target.command(cli_path(target))
}

/// `libbarewalk_send.so` or `barewalk_send.dll`. It shares the command's dependencies.
pub fn send_library(target: Target) -> PathBuf {
    let name = if target.is_windows() { "barewalk_send.dll" } else { "libbarewalk_send.so" };
    artifact(target, "barewalk-cli barewalk-send-capi", "dev", name)
}

/// What a static Rust library needs after it, for Windows.
pub const WINDOWS_LIBRARIES: [&str; 3] = ["-lntdll", "-luserenv", "-lws2_32"];

/// `libbarewalk.so` or `barewalk.dll`, as `scripts/install` makes it.
pub fn shared_library(target: Target) -> PathBuf {
    let name = if target.is_windows() { "barewalk.dll" } else { "libbarewalk.so" };
    c_library(target, name)
}

fn c_library(target: Target, name: &str) -> PathBuf {
    artifact(target, "barewalk-capi", library_profile(target), name)
}

fn library_profile(target: Target) -> &'static str {
    match target {
        _ if target.is_msvc() => "msvc",
        _ if target.is_windows() => "whole",
        _ => "small",
    }
}

/// The `barewalk` crate as the C libraries have it. For MinGW, it needs `-Clto`.
pub fn small_rust_library(target: Target) -> PathBuf {
    let is_wanted = |file: &str| file.starts_with("libbarewalk-") && file.ends_with(".rlib");
    find(target, "barewalk-capi", library_profile(target), is_wanted).unwrap()
}

/// `libbarewalk.a`, as `scripts/install` makes it, or Cargo's `barewalk.lib`.
pub fn static_library(target: Target) -> PathBuf {
    if target.is_msvc() {
        return c_library(target, "barewalk.lib");
    }
    let archive = c_library(target, "libbarewalk.a");
    let script = workspace().join("scripts/lib/slim-archive");
    let slim = archive.with_file_name("slim/libbarewalk.a");
    // Other targets' tests may run meanwhile.
    let turn = File::create(archive.with_file_name("slim.lock")).unwrap();
    turn.lock().unwrap();
    let time = |file: &Path| file.metadata().and_then(|facts| facts.modified()).ok();
    if time(&slim) < time(&archive).max(time(&script)) {
        output_of(Command::new(script).arg(target.triple).args([&archive, &slim]));
    }
    slim
}

/// `libbarewalk_preload.so`, as `scripts/install` makes it.
pub fn preload_library(target: Target) -> PathBuf {
    artifact(target, "barewalk-preload", "small", "libbarewalk_preload.so")
}

/// The `barewalk` crate, in release.
pub fn rust_library(target: Target) -> PathBuf {
    artifact(target, "barewalk", "release", "libbarewalk.rlib")
}

/// rustc's option for using one of the crates that [`rust_library`] depends on.
pub fn extern_flag(target: Target, name: &str) -> String {
    let is_wanted =
        |file: &str| file.starts_with(&format!("lib{name}-")) && file.ends_with(".rlib");
    let file = find(target, "barewalk", "release", is_wanted);
    format!("--extern={name}={}", file.unwrap_or_else(|| panic!("barewalk lacks {name}")).display())
}

/// Builds `package` in a Cargo profile, and finds the file called `name` among the results.
pub fn artifact(target: Target, package: &str, profile: &str, name: &str) -> PathBuf {
    let found = find(target, package, profile, |file| file == name);
    found.unwrap_or_else(|| panic!("{package} has no {name} for {}", target.triple))
}

fn find(
    target: Target,
    package: &str,
    profile: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Option<PathBuf> {
    static BUILT: Mutex<BTreeMap<String, Vec<PathBuf>>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    let key = format!("{} {package} {profile}", target.triple);
    let files = built.entry(key).or_insert_with(|| build(target, package, profile));
    files.iter().rfind(|file| is_wanted(&file.file_name().unwrap().to_string_lossy())).cloned()
}

fn build(target: Target, package: &str, profile: &str) -> Vec<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace()).args(["build", "--profile", profile]);
    cargo.args(package.split(' ').flat_map(|name| ["--package", name]));
    cargo.arg("--message-format=json-render-diagnostics");
    // Without `--target` the host shares what plain `cargo` commands have built.
    if target != Target::HOST {
        cargo.args(["--target", target.triple]);
    }
    if target.is_musl() && ["capi", "preload"].iter().any(|it| package.ends_with(it)) {
        cargo.args(["--config", ".cargo/dynamic-musl.toml"]);
    }
    if profile == "whole" {
        cargo.args(["--config", ".cargo/bitcode.toml"]);
    }
    if target.is_msvc() {
        cargo.args(["--config", ".cargo/stand-in-sdk.toml"]).env("LIB", msvc::libraries(target));
    }
    // Cargo sets these for the test. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|p| name.to_string_lossy().starts_with(p)) {
            cargo.env_remove(name);
        }
    }
    let files = |line: &str| {
        let message: Value = serde_json::from_str(line).unwrap_or_default();
        let names = message["filenames"].as_array().cloned().unwrap_or_default();
        names.into_iter().map(|name| Path::new(name.as_str().unwrap()).to_owned())
    };
    output_of(&mut cargo).lines().flat_map(files).collect()
}

/// LLVM's unwinder, which Rust ships for musl. Debian's compiler has only one for glibc.
pub fn musl_unwinder(target: Target) -> PathBuf {
    let folder = output_of(Command::new("rustc").args([
        "--print",
        "target-libdir",
        "--target",
        target.triple,
    ]));
    Path::new(folder.trim_end()).join("self-contained/libunwind.a")
}

/// Runs a build tool, with no time limit, and returns its standard output.
#[track_caller]
pub fn output_of(tool: &mut Command) -> String {
    let output = tool.output().unwrap_or_else(|error| {
        panic!("cannot start {tool:?}: {error}; scripts/setup installs every tool")
    });
    assert!(output.status.success(), "{tool:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
