//! A CPU can be added in a folder of its own only while no other code asks which one it walks.

use std::{
    fs,
    path::{Path, PathBuf},
};

use barewalk_unwind::Arch;

const OTHER_NAMES: [&str; 8] = ["x64", "amd64", "i386", "i686", "a64", "arm", "arm64", "thumb"];

fn sources_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources_in(&path) } else { vec![path] }).collect()
}

/// Whether a CPU's name is a word of the line's code, or a part of a name such as `is_x86` or `OnArm`.
fn names_a_cpu(line: &str) -> bool {
    let mut words = String::new();
    for letter in line.split("//").next().unwrap().chars() {
        if letter.is_uppercase() && words.ends_with(|last: char| !last.is_uppercase()) {
            words.push(' ');
        }
        words.push(if letter.is_alphanumeric() { letter } else { ' ' });
    }
    let names = Vec::from_iter(Arch::ALL.map(Arch::name).into_iter().chain(OTHER_NAMES));
    words.to_lowercase().split(' ').any(|word| names.contains(&word))
}

#[test]
fn no_code_outside_the_cpus_folder_names_a_cpu() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut inside, mut outside) = (0, Vec::new());
    for path in sources_in(&root) {
        let text = fs::read_to_string(&path).unwrap();
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| names_a_cpu(line)) {
            match path.starts_with(root.join("cpu")) {
                true => inside += 1,
                false => outside.push(format!("{}:{number}: {line}", path.display())),
            }
        }
    }
    assert!(inside > 0, "the search finds no name even where there are some");
    assert!(outside.is_empty(), "{outside:#?}");
}

#[test]
fn names_are_found_in_code_and_not_in_comments() {
    for line in ["Arch::X86_64 => 8,", "if is_aarch64 {", "struct OnArm;", "const I386_WORD: u8"] {
        assert!(names_a_cpu(line), "{line}");
    }
    for line in ["/// As on x86.", "let warm = 0x86; // Arch::X86"] {
        assert!(!names_a_cpu(line), "{line}");
    }
}
