//! C, C++ and Rust programs, each built as a stripped file and an unstripped twin.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use crate::{
    Symbols, Target, msvc,
    product::{self, output_of},
    workspace,
};

/// How a program gets barewalk. C and C++ programs that do are compiled with `-DWITH_BAREWALK`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Link {
    /// Not at all.
    None,
    /// The shared C library.
    Shared,
    /// The static C library, or for a Rust program the crate.
    Static,
}

/// The recipe for one program. By default: optimised, with tables, without frame pointers.
#[derive(Clone, Debug, Hash)]
pub struct Build {
    source: PathBuf,
    target: Target,
    link: Link,
    library_file: Option<PathBuf>,
    tables: bool,
    frame_pointers: bool,
    library: bool,
    compiler: Option<String>,
    flags: Vec<String>,
    linker_flags: Vec<String>,
}

impl Build {
    /// For the chosen target, from a `.c`, `.cpp` or `.rs` file under this crate's `programs/` or
    /// at an absolute path. It is built again when a file in that file's folder changes.
    pub fn new(source: impl AsRef<Path>) -> Self {
        Self {
            source: Path::new(env!("CARGO_MANIFEST_DIR")).join("programs").join(source),
            target: Target::chosen(),
            link: Link::None,
            library_file: None,
            tables: true,
            frame_pointers: false,
            library: false,
            compiler: None,
            flags: Vec::new(),
            linker_flags: Vec::new(),
        }
    }

    /// For another target than the chosen one.
    pub fn target(self, target: Target) -> Self {
        Self { target, ..self }
    }

    /// With barewalk linked in.
    pub fn link(self, link: Link) -> Self {
        Self { link, ..self }
    }

    /// With a special build of barewalk linked in.
    pub fn library_file(self, file: PathBuf) -> Self {
        Self { library_file: Some(file), ..self }
    }

    /// Whether the program's own code gets unwind tables. Without them it has no `.debug_frame`,
    /// no C++ exception passes through it, and a Rust panic aborts.
    pub fn tables(self, tables: bool) -> Self {
        Self { tables, ..self }
    }

    /// Whether the program's own code keeps a frame pointer.
    pub fn frame_pointers(self, frame_pointers: bool) -> Self {
        Self { frame_pointers, ..self }
    }

    /// As a shared library, not an executable.
    pub fn library(self) -> Self {
        Self { library: true, ..self }
    }

    /// With another compiler that takes GCC's options.
    pub fn compiler(self, compiler: &str) -> Self {
        Self { compiler: Some(compiler.into()), ..self }
    }

    /// With more options. They come last, so they override the defaults.
    pub fn flags<S: Into<String>>(mut self, flags: impl IntoIterator<Item = S>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// With an option for a Windows target's linker, as MinGW's and as Microsoft's spell it.
    pub fn linker_flag(mut self, mingw: &str, msvc: &str) -> Self {
        match self.target {
            target if target.is_msvc() => self.linker_flags.extend(msvc.split(' ').map(Into::into)),
            target if target.is_windows() => self.linker_flags.push(format!("-Wl,{mingw}")),
            _ => {}
        }
        self
    }

    /// Builds the program, unless an earlier run has.
    pub fn build(&self) -> Program {
        let folder = product::target_dir().join(format!("programs/{:016x}", hash(self)));
        let (path, twin) = (folder.join(self.name()), folder.join("twin").join(self.name()));
        let barewalk = self.barewalk();
        let mut compile = match self.is("rs") {
            true => self.rustc(barewalk.as_deref(), &twin),
            false if self.target.is_msvc() => self.cl(barewalk.as_deref(), &twin),
            false => self.cc(barewalk.as_deref(), &twin),
        };
        compile.args(&self.linker_flags);

        fs::create_dir_all(twin.parent().unwrap()).unwrap();
        let lock = fs::File::create(folder.join("lock")).unwrap();
        lock.lock().unwrap();
        let stamp = format!("{compile:?} {}", self.hash_of_inputs(barewalk.as_deref()));
        if fs::read_to_string(folder.join("stamp")).ok().as_ref() != Some(&stamp) {
            output_of(&mut compile);
            self.strip(&twin, &path);
            if self.link == Link::Shared && self.target.is_windows() {
                let library = barewalk.unwrap();
                fs::copy(&library, folder.join(library.file_name().unwrap())).unwrap();
            }
            fs::write(folder.join("stamp"), stamp).unwrap();
        }
        Program { target: self.target, path, twin, symbols: OnceLock::new() }
    }

    fn is(&self, extension: &str) -> bool {
        self.source.extension().is_some_and(|own| own == extension)
    }

    fn name(&self) -> String {
        let stem = self.source.file_stem().unwrap().display();
        match (self.target.is_windows(), self.library) {
            (true, true) => format!("{stem}.dll"),
            (true, false) => format!("{stem}.exe"),
            (false, true) => format!("lib{stem}.so"),
            (false, false) => stem.to_string(),
        }
    }

    fn barewalk(&self) -> Option<PathBuf> {
        match self.link {
            _ if self.library_file.is_some() => self.library_file.clone(),
            Link::None => None,
            _ if self.is("rs") => Some(product::rust_library(self.target)),
            Link::Shared => Some(product::shared_library(self.target)),
            Link::Static => Some(product::static_library(self.target)),
        }
    }

    fn hash_of_inputs(&self, barewalk: Option<&Path>) -> u64 {
        let siblings = fs::read_dir(self.source.parent().unwrap()).unwrap();
        let mut sources: Vec<_> = siblings.map(|entry| entry.unwrap().path()).collect();
        sources.sort();
        sources.extend(barewalk.map(|_| workspace().join("include/barewalk.h")));
        sources.extend(self.target.is_msvc().then(|| msvc::libraries(self.target).join("sources")));
        // Contents, not times, so that a fresh checkout of the same files builds nothing.
        let contents: Vec<_> = sources.iter().map(|file| fs::read(file).ok()).collect();
        hash(&(contents, barewalk.map(|file| file.metadata().unwrap().modified().unwrap())))
    }

    fn code_options(&self) -> Vec<&str> {
        let mut options = vec!["-fno-optimize-sibling-calls"];
        options.extend(match self.tables {
            true => ["-g", "-fasynchronous-unwind-tables"],
            false => ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"],
        });
        options.push(if self.frame_pointers {
            "-fno-omit-frame-pointer"
        } else {
            "-fomit-frame-pointer"
        });
        options
    }

    fn cl(&self, barewalk: Option<&Path>, output: &Path) -> Command {
        let mut cl = msvc::compiler(self.target, &self.code_options());
        // It would take a path by itself for an option, so the other files go straight to the linker.
        cl.arg(if self.is("cpp") { "/Tp" } else { "/Tc" }).arg(&self.source);
        let (files, options): (Vec<_>, Vec<_>) =
            self.flags.iter().partition(|it| it.starts_with('/'));
        cl.args(self.library.then_some("/LD")).args(options).arg("-o").arg(output);
        if barewalk.is_some() {
            cl.arg("-DWITH_BAREWALK").arg("-I").arg(workspace().join("include"));
        }
        let extension = if self.link == Link::Shared { "dll.lib" } else { "lib" };
        cl.args(msvc::linker_arguments())
            .args(files)
            .args(barewalk.map(|it| it.with_extension(extension)));
        cl
    }

    fn cc(&self, barewalk: Option<&Path>, output: &Path) -> Command {
        let default = self.target.tool(if self.is("cpp") { "g++" } else { "gcc" });
        let mut cc = Command::new(self.compiler.as_ref().unwrap_or(&default));
        cc.arg(&self.source).args(["-O2", "-Wall", "-Wextra"]).args(self.code_options());
        if self.library {
            cc.args(["-shared", "-fPIC"]);
        }
        if let Some(library) = barewalk {
            cc.arg("-DWITH_BAREWALK").arg("-I").arg(workspace().join("include")).arg(library);
        }
        if self.target.is_musl() {
            // Only for the kernel's headers, which Debian's musl lacks.
            let own = format!(
                "/usr/{0}-linux-gnu/include /usr/include/{0}-linux-gnu /usr/include",
                self.target.arch
            );
            cc.args(own.split(' ').flat_map(|folder| ["-idirafter", folder]));
            // Debian's helpers for atomics ask glibc about the CPU.
            cc.args((self.target.arch == "aarch64").then_some("-mno-outline-atomics"));
            cc.arg("-Wl,--eh-frame-hdr");
        }
        if self.target.is_windows() {
            // MinGW's own DLLs are not on Wine's path.
            cc.arg("-static").args(product::WINDOWS_LIBRARIES);
        } else {
            cc.args(["-pthread", "-ldl", "-lm", "-Wl,--build-id"]);
            if let (Link::Shared, Some(folder)) = (self.link, barewalk.and_then(Path::parent)) {
                cc.arg(format!("-Wl,-rpath,{}", folder.display()));
            }
        }
        cc.args(&self.flags).arg("-o").arg(output);
        cc
    }

    fn rustc(&self, barewalk: Option<&Path>, output: &Path) -> Command {
        let mut rustc = Command::new("rustc");
        rustc.arg(&self.source).args(["--edition=2024", "-Copt-level=2"]);
        rustc.args(["--target", self.target.triple]);
        if self.target.is_msvc() {
            rustc.arg("-Clinker=lld-link-19").env("LIB", msvc::libraries(self.target));
            rustc.args(msvc::LINKER_OPTIONS.map(|option| format!("-Clink-arg={option}")));
        } else {
            // A static program for musl gets its C library from Rust.
            rustc.arg(format!("-Clinker={}", self.target.tool("gcc").replace("musl", "gnu")));
        }
        rustc.arg(format!("-Cforce-frame-pointers={}", self.frame_pointers));
        if self.tables {
            rustc.arg("-Cdebuginfo=line-tables-only");
        } else {
            rustc.arg("-Cpanic=abort");
            // rustc refuses to leave tables out where the ABI demands them.
            if !self.target.is_windows() {
                rustc.arg("-Cforce-unwind-tables=no");
            }
        }
        if self.library {
            rustc.arg("--crate-type=cdylib");
        }
        if let Some(library) = barewalk {
            rustc.arg(format!("--extern=barewalk={}", library.display()));
            rustc.arg(format!("-Ldependency={}", library.with_file_name("deps").display()));
            // Procedural macros are built for the host.
            rustc.arg(format!("-Ldependency={}/release/deps", product::target_dir().display()));
        }
        rustc.args(&self.flags).arg("-o").arg(output);
        rustc
    }

    fn strip(&self, twin: &Path, stripped: &Path) {
        let tool =
            if self.target.is_msvc() { "llvm-strip-19".into() } else { self.target.tool("strip") };
        let mut strip = Command::new(tool);
        // Keeps a PE file's timestamp, which is half of its identity.
        strip.args((!self.target.is_msvc()).then_some("--preserve-dates"));
        output_of(strip.arg(twin).arg("-o").arg(stripped));
    }
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A built executable or library.
#[derive(Debug)]
pub struct Program {
    /// What it was built for.
    pub target: Target,
    /// The stripped file.
    pub path: PathBuf,
    /// The same file before stripping, with the same name in another folder.
    pub twin: PathBuf,
    symbols: OnceLock<Symbols>,
}

impl Program {
    /// A command that runs the stripped file.
    pub fn command(&self) -> Command {
        self.target.command(&self.path)
    }

    /// The file's name, which is its module's name in reports.
    pub fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    /// The twin's symbols.
    pub fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| Symbols::of(self.target, &self.twin))
    }
}
