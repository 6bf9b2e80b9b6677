//! `--binaries`: where to find the code that a dump lacks.

use std::path::PathBuf;

use barewalk_inspect::Inspector;

#[derive(clap::Args)]
#[group(id = "binary-sources")]
pub(crate) struct Options {
    /// Look for executables and libraries in this folder or symbol store
    #[arg(long, value_name = "DIR")]
    binaries: Vec<PathBuf>,
}

impl Options {
    pub(crate) fn inspector(&self) -> Result<Inspector, String> {
        self.binaries.iter().try_fold(Inspector::new(), |inspector, folder| {
            match folder.metadata() {
                Ok(_) => Ok(inspector.binaries(folder)),
                Err(cause) => Err(format!("--binaries {}: {cause}", folder.display())),
            }
        })
    }
}
