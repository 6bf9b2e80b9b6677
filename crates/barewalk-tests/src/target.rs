//! The targets, their tools and their runners.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
};

use crate::windows;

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
    /// x64 Windows, with Microsoft's ABI.
    pub const MSVC_64: Self = Self::new("x86_64-pc-windows-msvc", "x86_64", "x86_64-w64-mingw32");
    /// 32-bit Windows, with Microsoft's ABI.
    pub const MSVC_32: Self = Self::new("i686-pc-windows-msvc", "x86", "i686-w64-mingw32");
    /// Every target.
    pub const ALL: [Self; 10] = [
        Self::LINUX_64,
        Self::LINUX_32,
        Self::LINUX_ARM_64,
        Self::LINUX_ARM_32,
        Self::MUSL_64,
        Self::MUSL_ARM_64,
        Self::WINDOWS_64,
        Self::WINDOWS_32,
        Self::MSVC_64,
        Self::MSVC_32,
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

    /// Whether the system is Windows.
    pub fn is_windows(self) -> bool {
        self.triple.contains("windows")
    }

    /// Whether programs are built by `clang-cl`.
    pub fn is_msvc(self) -> bool {
        self.triple.ends_with("msvc")
    }

    /// The target of the same system and C library for another CPU.
    pub fn with_arch(self, arch: &str) -> Self {
        let system = |target: Self| target.triple.split_once('-').unwrap().1;
        Self::ALL.into_iter().find(|&it| it.arch == arch && system(it) == system(self)).unwrap()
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
            command = windows::command(self, executable.as_ref());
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
        if self.is_windows() { windows::path(path) } else { path.to_str().unwrap().to_owned() }
    }
}
