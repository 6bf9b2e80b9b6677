//! Ways in for the fuzz targets. Only `--cfg fuzzing` builds them.

use std::path::Path;

use barewalk_unwind::{Arch, Memory, Os, Target};

use crate::{
    binary::{Binary, Format},
    search::Binaries,
    snapshot::{LoadedModule, Snapshot},
    stack_records::StackRecords,
    view::{Storage, View},
};

const READ_BYTES_OF_SEGMENT: usize = 2048;

/// Reads a file as a loader would have left it. The module is called `library`, and so may import
/// from itself.
pub fn load_module(path: &Path) {
    let Some(binary) = Binary::open(path) else { return };
    let (os, name) = match binary.format {
        Format::Elf(_) => (Os::Linux, "library.so"),
        Format::Pe(_) => (Os::Windows, "library.dll"),
    };
    let (arch, base) = (binary.layout.arch, 0x1230_0000);
    let mut snapshot = Snapshot::new(os, arch);
    snapshot.modules.push(LoadedModule {
        path: name.into(),
        base,
        size: binary.size,
        code_id: binary.code_id,
        local_paths: vec![path.into()],
        ..LoadedModule::default()
    });
    let (binaries, storage) = (Binaries::default(), Storage::new(&snapshot));
    let view = View::new(&snapshot, &binaries, &storage);
    for segment in &binary.layout.segments {
        // A read ends at a slot that cannot be filled.
        let (mut bytes, mut done) = ([0; READ_BYTES_OF_SEGMENT], 0);
        let length = (segment.offsets.end - segment.offsets.start).min(bytes.len() as u64) as usize;
        while let Some(rest @ [_, ..]) = bytes.get_mut(done..length) {
            let address = base.wrapping_add(segment.offsets.start).wrapping_add(done as u64);
            match view.read(address, rest) {
                0 => done += 4,
                read => done += read,
            }
        }
    }
    view.unindexed_eh_frame(base);
    view.debug_frame(base);
}

/// Works out a Breakpad file's rules at these offsets, for each CPU.
pub fn stack_rules(path: &Path, offsets: &mut dyn Iterator<Item = u64>) {
    let Some(records) = StackRecords::open(path) else { return };
    for (offset, arch) in offsets.zip(Arch::ALL.into_iter().cycle()) {
        std::hint::black_box(records.rule(
            (Os::Windows, arch),
            offset,
            records.argument_bytes(offset),
        ));
    }
}
