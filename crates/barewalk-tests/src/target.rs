//! The targets, their tools and their runners.

use std::{
    env,
    ffi::OsStr,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Once,
};

/// A CPU and an operating system that programs are built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// Rust's name for it.
    pub triple: &'static str,
    /// The CPU, as reports name it.
    pub arch: &'static str,
    tool_prefix: &'static str,
}

impl Target {
    /// x86-64 Linux.
    pub const LINUX_64: Self = Self::new("x86_64-unknown-linux-gnu", "x86_64", "x86_64-linux-gnu");
    /// 32-bit x86 Linux.
    pub const LINUX_32: Self = Self::new("i686-unknown-linux-gnu", "x86", "i686-linux-gnu");
    /// AArch64 Linux.
    pub const LINUX_ARM_64: Self =
        Self::new("aarch64-unknown-linux-gnu", "aarch64", "aarch64-linux-gnu");
    /// 32-bit Arm Linux.
    pub const LINUX_ARM_32: Self =
        Self::new("armv7-unknown-linux-gnueabihf", "arm", "arm-linux-gnueabihf");
    /// x86-64 Linux with musl.
    pub const MUSL_64: Self = Self::new("x86_64-unknown-linux-musl", "x86_64", "x86_64-linux-gnu");
    /// AArch64 Linux with musl.
    pub const MUSL_ARM_64: Self =
        Self::new("aarch64-unknown-linux-musl", "aarch64", "aarch64-linux-gnu");
    /// x64 Windows.
    pub const WINDOWS_64: Self = Self::new("x86_64-pc-windows-gnu", "x86_64", "x86_64-w64-mingw32");
    /// 32-bit Windows.
    pub const WINDOWS_32: Self = Self::new("i686-pc-windows-gnu", "x86", "i686-w64-mingw32");
    /// Every target.
    pub const ALL: [Self; 8] = [
        Self::LINUX_64,
        Self::LINUX_32,
        Self::LINUX_ARM_64,
        Self::LINUX_ARM_32,
        Self::MUSL_64,
        Self::MUSL_ARM_64,
        Self::WINDOWS_64,
        Self::WINDOWS_32,
    ];
    /// The target that the tests themselves run on.
    pub const HOST: Self =
        if cfg!(target_arch = "aarch64") { Self::LINUX_ARM_64 } else { Self::LINUX_64 };

    const fn new(triple: &'static str, arch: &'static str, tool_prefix: &'static str) -> Self {
        Self { triple, arch, tool_prefix }
    }

    /// The target that `BAREWALK_TEST_TARGET` names, or else the host.
    pub fn chosen() -> Self {
        let Ok(triple) = env::var("BAREWALK_TEST_TARGET") else { return Self::HOST };
        let found = Self::ALL.into_iter().find(|target| target.triple == triple);
        found.unwrap_or_else(|| {
            panic!("BAREWALK_TEST_TARGET={triple} is none of {:?}", Self::ALL.map(|t| t.triple))
        })
    }

    /// Whether programs run under Wine.
    pub fn is_windows(self) -> bool {
        self.triple.contains("windows")
    }

    /// Whether programs run under qemu-user, which has no ptrace.
    pub fn is_emulated(self) -> bool {
        self.is_arm() && self.arch != Self::HOST.arch
    }

    /// Whether the CPU is of either of Arm's kinds.
    pub fn is_arm(self) -> bool {
        ["arm", "aarch64"].contains(&self.arch)
    }

    /// Whether the C library is musl. Debian has no C++ library for it.
    pub fn is_musl(self) -> bool {
        self.triple.ends_with("musl")
    }

    /// Where a Linux target's C library is.
    pub fn system_libraries(self) -> PathBuf {
        match self {
            _ if self.is_musl() => format!("/usr/lib/{}-linux-musl", self.arch).into(),
            Self::HOST => format!("/usr/lib/{}", self.tool_prefix).into(),
            _ => format!("/usr/{}/lib", self.tool_prefix).into(),
        }
    }

    /// The name of this target's `gcc`, `g++`, `nm`, `strip` and so on.
    pub fn tool(self, name: &str) -> String {
        match name {
            "gcc" if self.is_musl() => format!("{}-linux-musl-gcc", self.arch),
            _ => format!("{}-{name}", self.tool_prefix),
        }
    }

    /// A command that runs one of this target's executables: natively, under Wine or under QEMU.
    pub fn command(self, executable: impl AsRef<OsStr>) -> Command {
        let mut command;
        if self.is_windows() {
            keep_wine_running();
            // Debian's `wine` is 32-bit, and needs a second process to start a 64-bit program.
            let direct = Path::new("/usr/lib/wine/wine64");
            let is_direct = self == Self::WINDOWS_64 && direct.exists();
            command = Command::new(if is_direct { direct } else { Path::new("wine") });
            keep_heap_in_place(&mut command);
            // Wine's own crash dialog would start for every crash, and print a second backtrace.
            command.env("WINEDLLOVERRIDES", "winedbg.exe=d").env("WINEDEBUG", "-all");
            // Wine decodes file names by the locale.
            command.env("LC_ALL", "C.UTF-8").arg(executable);
        } else if self.is_emulated() {
            command = Command::new(format!("qemu-{}", self.arch));
            command.args(["-L", &format!("/usr/{}", self.tool_prefix)]).arg(executable);
        } else {
            command = Command::new(executable);
        }
        for inherited in ["BAREWALK_REPORT_DIR", "RUST_BACKTRACE", "LD_LIBRARY_PATH"] {
            command.env_remove(inherited);
        }
        command
    }

    /// Makes a [`Target::command`] preload `library` into the program, and not into its emulator.
    pub fn preload(self, command: &mut Command, library: &Path) {
        if self.is_emulated() {
            command.env("QEMU_SET_ENV", format!("LD_PRELOAD={}", library.display()));
        } else {
            command.env("LD_PRELOAD", library);
        }
    }

    /// An absolute path of the host, as this target's programs spell it.
    pub fn path(self, path: &Path) -> String {
        let path = path.to_str().unwrap();
        if self.is_windows() { format!("Z:{}", path.replace('/', "\\")) } else { path.to_owned() }
    }
}

/// Debian's Wine has no preloader. Now and then Linux puts its heap at random on `0x7ffe0000`, where
/// Windows' shared data belongs, and it exits with 1 before the program starts.
fn keep_heap_in_place(command: &mut Command) {
    let stop_randomising = || {
        // SAFETY: it takes no pointer. A container may refuse it, which leaves the small risk.
        unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as _) };
        Ok(())
    };
    // SAFETY: one system call is safe between `fork` and `exec`.
    unsafe { command.pre_exec(stop_randomising) };
}

/// Debian's Wine shuts down after each program, and takes seconds to start again.
fn keep_wine_running() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // It fails, harmlessly, where a server is running already.
        let mut server = Command::new("wineserver");
        _ = server
            .arg("--persistent=30")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
    });
}
