//! Function names from binutils, which share no code with barewalk.

use std::{path::Path, process::Command};

use crate::{Target, hex, product::output_of};

/// The functions of one unstripped file.
#[derive(Debug)]
pub struct Symbols {
    /// Each function's offset from the load base, ascending.
    starts: Vec<(u64, String)>,
}

impl Symbols {
    /// Reads the symbol table of an ELF or PE file.
    pub fn of(target: Target, file: &Path) -> Self {
        let headers = output_of(Command::new(target.tool("objdump")).arg("-p").arg(file));
        let mut words = headers.split_whitespace();
        if target.is_windows() {
            words.find(|&word| word == "ImageBase");
        } else {
            words.find(|&word| word == "LOAD");
            words.find(|&word| word == "vaddr");
        }
        let base = hex(words.next().expect("the file has a load address"));

        let listing = output_of(Command::new(target.tool("nm")).arg("-nC").arg(file));
        let function = |line: &str| {
            let (address, rest) = line.split_once(' ')?;
            let (kind, name) = rest.split_once(' ')?;
            // Sections and AArch64's mapping symbols are listed as if they were functions.
            let is_function =
                matches!(kind, "T" | "t" | "W" | "i") && !name.starts_with(['.', '$']);
            is_function.then(|| (hex(address).wrapping_sub(base), plain(name).to_owned()))
        };
        Self { starts: listing.lines().filter_map(function).collect() }
    }

    /// The function that holds `offset`, without parameters or a suffix such as `.cold` or `@4`.
    pub fn function_at(&self, offset: u64) -> Option<&str> {
        let after = self.starts.partition_point(|(start, _)| *start <= offset);
        Some(&self.starts.get(after.checked_sub(1)?)?.1)
    }

    /// Where the function called `name` starts.
    #[track_caller]
    pub fn offset_of(&self, name: &str) -> u64 {
        let found = self.starts.iter().find(|(_, own)| own == name);
        found.unwrap_or_else(|| panic!("no function is called {name}")).0
    }
}

fn plain(name: &str) -> &str {
    name.split(['(', '.', '@', '?']).find(|part| !part.is_empty()).unwrap_or(name)
}
