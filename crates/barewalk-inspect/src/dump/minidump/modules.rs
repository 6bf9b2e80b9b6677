use barewalk_unwind::{Arch, CodeId, DebugId, FileVersion, Os};

use super::{Stream, Streams, address};
use crate::{
    bytes::{Fields, MAX_STRING_BYTES},
    snapshot::{LoadedModule, MAX_MODULES, pdb_path},
};

const MODULE_BYTES: u64 = 108;
/// Breakpad's CodeView record for an ELF build id.
const BUILD_ID_SIGNATURE: &[u8] = b"LEpB";

pub(super) fn read(streams: &Streams<'_>, os: Os, arch: Arch) -> Vec<LoadedModule> {
    let module = |record: &[u8]| {
        let size = record.u32_at(8)?;
        let codeview = streams.located(record, 76).up_to(0, MAX_STRING_BYTES);
        let mut module = LoadedModule {
            path: streams.string(record.size_at(20)?).unwrap_or_default(),
            base: address(record, 0, arch)?,
            size: size.into(),
            debug_id: DebugId::of_codeview(codeview),
            version: version(record),
            ..LoadedModule::default()
        };
        if let Some(build_id) = codeview.strip_prefix(BUILD_ID_SIGNATURE) {
            // Zeros stand for an id that the writer could not read.
            module.code_id = CodeId::elf(build_id).filter(|_| build_id.iter().any(|&b| b != 0));
            module.debug_id = module.code_id.map(|_| DebugId::of_build_id(build_id));
        } else if os == Os::Windows {
            module.code_id = Some(CodeId::pe(record.u32_at(16)?, size));
            module.debug_file = pdb_path(codeview).filter(|path| streams.spend(path.len()));
        }
        Some(module)
    };
    joined(
        streams
            .list(Stream::Modules, MODULE_BYTES)
            .take(MAX_MODULES + 1)
            .filter_map(module)
            .collect(),
    )
}

/// Where a gap lies between a file's segments, Breakpad lists the parts as modules of their own. Only
/// the first has headers, and so an identity.
fn joined(mut modules: Vec<LoadedModule>) -> Vec<LoadedModule> {
    let mut by_base = Vec::from_iter(0..modules.len());
    by_base.sort_by_key(|&index| modules[index].base);
    let (mut is_part, mut head) = (vec![false; modules.len()], None::<usize>);
    for index in by_base {
        let own = &modules[index];
        let continues = |&head: &usize| {
            own.debug_id.is_none() && own.code_id.is_none() && modules[head].path == own.path
        };
        let Some(mut whole) = head.filter(continues) else {
            head = own.debug_id.map(|_| index);
            continue;
        };
        let size = own.addresses().end - modules[whole].base;
        modules[whole].size = modules[whole].size.max(size);
        // The program must stay first, whichever of its parts was.
        is_part[whole.max(index)] = true;
        if index < whole {
            modules.swap(index, whole);
            whole = index;
        }
        head = Some(whole);
    }
    modules
        .into_iter()
        .zip(is_part)
        .filter_map(|(module, is_part)| (!is_part).then_some(module))
        .collect()
}

/// The file version in the first module's `VS_FIXEDFILEINFO`.
pub(super) fn program_version(streams: &Streams<'_>) -> Option<String> {
    version(streams.list(Stream::Modules, MODULE_BYTES).next()?).map(|it| it.to_string())
}

fn version(record: &[u8]) -> Option<FileVersion> {
    FileVersion::of(record.rest(24).first_chunk()?)
}
