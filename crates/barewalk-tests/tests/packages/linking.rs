//! C and C++ programs built against a prefix, as its pkg-config and CMake files say.

use std::{
    fs,
    path::{Path, PathBuf},
};

use barewalk_tests::{Launch, Target, product::output_of, workspace};

use crate::support::*;

/// MinGW's own DLLs are not on Wine's path.
const MINGW_RUNTIME: &str = "-static-libgcc -static-libstdc++";

/// It does without Microsoft's libraries. `lld-link` has `/SAFESEH` on for x86.
const CLANG_CL_PROJECT: &str = "cmake_minimum_required(VERSION 3.20)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(user C)
set(CMAKE_C_STANDARD_LIBRARIES \"\")
find_package(barewalk REQUIRED)
add_executable(user user.c)
target_compile_options(user PRIVATE /GS-)
target_link_options(user PRIVATE /entry:start /nodefaultlib /manifest:no)
target_link_libraries(user barewalk::barewalk)
";

/// A prefix, and a folder in which programs are built against it.
pub(crate) struct Bench<'a> {
    target: Target,
    prefix: &'a Path,
    folder: PathBuf,
}

impl<'a> Bench<'a> {
    pub(crate) fn new(target: Target, prefix: &'a Path, name: &str) -> Self {
        Self { target, prefix, folder: empty_folder(&format!("{name}-{}", target.triple)) }
    }

    pub(crate) fn check_pkg_config(&self, file: &str) {
        for (module, is_shared) in [("barewalk", true), ("barewalk-static", false)] {
            self.check_flags(file, &format!("$(pkg-config --cflags --libs {module})"), is_shared);
        }
    }

    /// Builds one source file with these words of the shell.
    pub(crate) fn check_flags(&self, file: &str, flags: &str, is_shared: bool) {
        let compiler = self.target.tool(if file.ends_with(".c") { "gcc" } else { "g++" });
        let runtime = if self.target.is_windows() { MINGW_RUNTIME } else { "" };
        let line = format!("{compiler} \"$0\" {flags} {runtime} -Wall -Werror -o user");
        let mut compile = shell(&line, &self.folder);
        compile.env("PKG_CONFIG_PATH", self.prefix.join("lib/pkgconfig"));
        output_of(compile.arg(source(file)));
        self.check_program("user", is_shared);
    }

    pub(crate) fn check_cmake(&self) {
        let mut cmake = tool("cmake", &self.folder);
        cmake.arg(source("")).arg(format!("-DCMAKE_PREFIX_PATH={}", self.prefix.display()));
        cmake.env("CC", self.target.tool("gcc")).env("CXX", self.target.tool("g++"));
        if self.target.is_windows() {
            cmake.arg("-DCMAKE_SYSTEM_NAME=Windows").env("LDFLAGS", MINGW_RUNTIME);
        }
        output_of(&mut cmake);
        output_of(tool("cmake", &self.folder).args(["--build", "."]));
        for name in ["c-barewalk", "cpp-barewalk", "c-static", "cpp-static"] {
            self.check_program(name, name.ends_with("barewalk"));
        }
        if self.target.is_windows() {
            self.check_cmake_with_clang_cl();
        }
    }

    fn check_cmake_with_clang_cl(&self) {
        let folder = self.folder.join("clang-cl");
        let program = workspace().join("crates/barewalk-tests/programs/windows/visual_studio.c");
        fs::create_dir(&folder).unwrap();
        fs::copy(program, folder.join("user.c")).unwrap();
        fs::copy(self.prefix.join("bin/barewalk.dll"), folder.join("barewalk.dll")).unwrap();
        fs::write(folder.join("CMakeLists.txt"), CLANG_CL_PROJECT).unwrap();
        let mut cmake = tool("cmake", &folder);
        cmake.args([".", "-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_BUILD_TYPE=Release"]);
        cmake.args([
            "-DCMAKE_C_COMPILER=clang-cl-19",
            "-DCMAKE_LINKER=lld-link-19",
            "-DCMAKE_C_COMPILER_WORKS=1",
        ]);
        cmake.arg(format!(
            "-DCMAKE_C_COMPILER_TARGET={}",
            self.target.triple.replace("gnu", "msvc")
        ));
        output_of(cmake.arg(format!("-DCMAKE_PREFIX_PATH={}", self.prefix.display())));
        output_of(tool("cmake", &folder).args(["--build", "."]));
        let outcome = self.target.command(folder.join("user.exe")).finish();
        assert!(outcome.stderr.contains("Version: from clang-cl"), "{outcome:?}");
    }

    fn check_program(&self, name: &str, is_shared: bool) {
        let (extension, library) = match self.target.is_windows() {
            true => ("exe", "barewalk.dll"),
            false => ("", "libbarewalk.so"),
        };
        let program = self.folder.join(name).with_extension(extension);
        let mut objdump = tool(&self.target.tool("objdump"), &self.folder);
        let headers = output_of(objdump.arg("--private-headers").arg(&program));
        assert_eq!(headers.contains(&format!(" {library}\n")), is_shared, "{name}");

        let mut command = self.target.command(&program);
        if self.target.is_windows() {
            fs::copy(self.prefix.join("bin").join(library), self.folder.join(library)).unwrap();
        } else {
            command.env("LD_LIBRARY_PATH", self.prefix.join("lib"));
        }
        assert_user_reported(&command.current_dir(&self.folder).finish(), self.target, &program);
    }
}
