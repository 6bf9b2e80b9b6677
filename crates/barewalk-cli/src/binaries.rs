//! `--binaries`: where to find the code that a dump lacks.

use std::path::PathBuf;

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
        let is_server = |source: &&PathBuf| source.to_str().is_some_and(Sources::is_server);
        let (servers, folders): (Vec<_>, Vec<_>) = self.binaries.iter().partition(is_server);
        let remote = names::symbolizer(names::sources(servers, true), false);
        let inspector =
            Inspector::new().binary_source(move |module| remote.binary(module, os_of(module)));
        folders.into_iter().try_fold(inspector, |inspector, folder| match folder.metadata() {
            Ok(_) => Ok(inspector.binaries(folder)),
            Err(cause) => Err(format!("--binaries {}: {cause}", folder.display())),
        })
    }
}

fn os_of(module: &Module<'_>) -> Os {
    let is_pe = module.code_id.as_ref().is_some_and(|id| id.len() < BUILD_ID_DIGITS);
    if is_pe || module.path.contains('\\') { Os::Windows } else { Os::Linux }
}
