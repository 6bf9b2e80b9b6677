//! Seeded damage to real dumps and binaries: the answer is a report or an error, never a panic.

use std::{env, fs, path::Path, sync::LazyLock};

use barewalk_inspect::Inspector;
use barewalk_tests::{Target, scratch};

use crate::support::*;

/// `BAREWALK_TEST_ROUNDS` asks for a longer run.
static ROUNDS: LazyLock<usize> =
    LazyLock::new(|| env::var("BAREWALK_TEST_ROUNDS").map_or(80, |count| count.parse().unwrap()));

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }

    /// Headers and tables lie near the two ends, and break at extreme values.
    fn damage(&mut self, original: &[u8]) -> Vec<u8> {
        let mut bytes = original.to_vec();
        for _ in 0..=self.below(24) {
            let reach = [512, 4096, 20_000, usize::MAX][self.below(4)].min(bytes.len() - 16);
            let distance = self.below(reach);
            let at = if self.below(4) == 0 { bytes.len() - 16 - distance } else { distance } & !3;
            let value = [0, 1, 0x7fff_ffff, u64::MAX, u64::MAX - 4000, self.below(1 << 16) as u64];
            let width = [1, 4, 8][self.below(3)];
            bytes[at..][..width].copy_from_slice(&value[self.below(6)].to_le_bytes()[..width]);
        }
        if self.below(8) == 0 {
            bytes.truncate(self.below(bytes.len()));
        }
        bytes
    }
}

fn damage_dump(dump: &Path, libraries: &Path) {
    let (original, mut random) = (fs::read(dump).unwrap(), Random(1));
    let inspector = Inspector::new().binaries(libraries);
    let reports = (0..*ROUNDS).filter(|_| inspector.dump_bytes(&random.damage(&original)).is_ok());
    assert!(
        (*ROUNDS / 4..*ROUNDS).contains(&reports.count()),
        "some must be read, and some refused"
    );
}

fn damage_binary(dump: &Path, binary: &Path) {
    let (original, folder, mut random) = (fs::read(binary).unwrap(), scratch(), Random(2));
    let copy = folder.path().join(binary.file_name().unwrap());
    let used = (0..*ROUNDS / 2).filter(|_| {
        fs::write(&copy, random.damage(&original)).unwrap();
        let found = Inspector::new().binaries(folder.path()).dump(dump).unwrap();
        found.files.iter().any(|(_, file)| *file == copy)
    });
    assert!(used.count() > *ROUNDS / 20, "damaged files must reach the walker");
}

#[test]
fn damaged_minidumps_and_pe_files_do_no_harm() {
    let target = Target::WINDOWS_32;
    let (program, folder) = (recipe("self_dump", target).tables(false).build(), scratch());
    let minidump = minidump_of(&program, "stacks", folder.path());
    damage_dump(&minidump, wine_libraries(target));
    damage_binary(&minidump, &program.path);
}

#[test]
fn damaged_cores_and_elf_files_do_no_harm() {
    for target in [Target::LINUX_64, Target::LINUX_32, Target::LINUX_ARM_64] {
        let recipe = recipe("parked", target).tables(target == Target::LINUX_ARM_64);
        let (program, folder) = (recipe.build(), scratch());
        let core = core_of(&program.path, target, folder.path());
        damage_dump(&core, Path::new("/usr/aarch64-linux-gnu/lib"));
        if target != Target::LINUX_ARM_64 {
            damage_binary(&core, &program.path);
        }
    }
}
