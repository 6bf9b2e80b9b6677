//! `--binaries`: where to find the code that a dump lacks.

use std::path::{Path, PathBuf};

use barewalk_inspect::Inspector;
use barewalk_report::{Module, Os};
use barewalk_symbols::Sources;

use crate::names;

/// A PE timestamp and size have fewer digits than this, and a build id at least as many.
const BUILD_ID_DIGITS: usize = 16;

#[derive(clap::Args)]
#[group(id = "binary-sources")]
pub(crate) struct Options {
    /// Look for executables and libraries in this folder, symbol store or server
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
    let (servers, folders): (Vec<_>, Vec<_>) = sources.iter().partition(|source| is_server(source));
    let remote = names::symbolizer(names::sources(servers, true), false);
    let inspector =
        Inspector::new().binary_source(move |module| remote.binary(module, os_of(module)));
    folders.into_iter().fold(inspector, Inspector::binaries)
}

fn is_server(source: &Path) -> bool {
    source.to_str().is_some_and(Sources::is_server)
}

fn os_of(module: &Module<'_>) -> Os {
    let is_pe = module.code_id.as_ref().is_some_and(|id| id.len() < BUILD_ID_DIGITS);
    if is_pe || module.path.contains('\\') { Os::Windows } else { Os::Linux }
}
