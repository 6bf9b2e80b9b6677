//! `--binaries`: where to find the code that a dump lacks.

use std::path::{Path, PathBuf};

use barewalk_files::Finder;
use barewalk_inspect::Inspector;
use barewalk_symbols::Sources;

use crate::names;

#[derive(clap::Args)]
#[group(id = "binary-sources")]
pub(crate) struct Options {
    /// Look for executables, libraries and Breakpad files in this folder, symbol store or server
    #[arg(long, value_name = "DIR_OR_URL")]
    binaries: Vec<PathBuf>,
}

impl Options {
    pub(crate) fn inspector(&self) -> Result<Inspector, String> {
        for folder in self.binaries.iter().filter(|source| !is_server(source)) {
            folder
                .metadata()
                .map_err(|cause| format!("--binaries {}: {cause}", folder.display()))?;
        }
        Ok(inspector_for(&self.binaries))
    }
}

/// Looks for binaries in these folders and servers.
pub(crate) fn inspector_for(sources: &[PathBuf]) -> Inspector {
    Inspector::new().finder(Finder::new(names::sources(sources, true), names::listener(false)))
}

/// Looks in the folders alone: one instruction is not worth a download.
pub(crate) fn local_inspector(sources: &[PathBuf]) -> Inspector {
    sources.iter().filter(|source| !is_server(source)).fold(Inspector::new(), Inspector::binaries)
}

fn is_server(source: &Path) -> bool {
    source.to_str().is_some_and(Sources::is_server)
}
