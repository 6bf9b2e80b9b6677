//! What ELF and PE files say of themselves and of their debug files.

use std::io::Read;

use barewalk_unwind::{CodeId, DebugId};
use object::{
    Object, ObjectSection, ObjectSegment, SectionKind,
    read::pe::{ImageNtHeaders, ImageOptionalHeader, PeFile},
};

use super::Result;
use crate::identity::{Format, Identity};

pub(super) fn identify(bytes: &[u8], format: Format) -> Result<Identity> {
    let file = object::File::parse(bytes)
        .map_err(|error| format!("it is damaged or cut short ({error})"))?;
    let has_code = code(&file).next().is_some();
    let (code_id, debug_id, stripped_size) = match &file {
        object::File::Pe32(pe) => identify_pe(pe),
        object::File::Pe64(pe) => identify_pe(pe),
        _ => {
            let build_id = file
                .build_id()?
                .or_else(|| Some(debug_sup(&file).filter(|sup| sup.is_own)?.checksum));
            let ends = file.segments().map(|load| load.address().saturating_add(load.size()));
            let size = ends.max().unwrap_or(0).saturating_sub(linked_base(&file));
            (build_id.and_then(CodeId::elf), build_id.map(DebugId::of_build_id), size)
        }
    };
    // Without section headers, which only debuggers need, a file is an executable.
    let has_code = has_code || file.sections().next().is_none();
    let mut stored = file.sections().filter_map(|section| section.file_range());
    if stored.any(|(start, size)| size > 0 && start.saturating_add(size) > bytes.len() as u64) {
        return Err("it is cut short".into());
    }
    let (code_id, debug_id) = (code_id.map(|id| id.to_string()), debug_id.map(|id| id.to_string()));
    Ok(Identity { format, code_id, debug_id, stripped_size, has_code })
}

fn identify_pe<Pe: ImageNtHeaders>(pe: &PeFile<'_, Pe>) -> (Option<CodeId>, Option<DebugId>, u64) {
    let (file, optional) = (pe.nt_headers().file_header(), pe.nt_headers().optional_header());
    let code_id =
        CodeId::pe(file.time_date_stamp.get(object::LittleEndian), optional.size_of_image());
    let debug_id = pe.pdb_info().ok().flatten().and_then(|info| {
        DebugId::of_codeview(&[&b"RSDS"[..], &info.guid(), &info.age().to_le_bytes()].concat())
    });
    let is_debug =
        |name: &str| [".debug_", ".zdebug_", ".stab"].iter().any(|start| name.starts_with(start));
    let kept = pe.sections().filter(|section| !section.name().is_ok_and(is_debug));
    let end = kept.map(|section| section.address().saturating_add(section.size())).max();
    let size = end.unwrap_or(0).saturating_sub(pe.relative_address_base());
    let alignment = optional.section_alignment().into();
    (Some(code_id), debug_id, size.checked_next_multiple_of(alignment).unwrap_or(size))
}

/// The address that the file gives to what is the module's base in memory.
pub(super) fn linked_base(file: &object::File<'_>) -> u64 {
    match (file.format(), file.segments().next()) {
        (object::BinaryFormat::Elf, Some(first)) => {
            let (address, offset) = (first.address(), first.file_range().0);
            address.saturating_sub(offset)
        }
        _ => file.relative_address_base(),
    }
}

fn code<'a>(file: &object::File<'a>) -> impl Iterator<Item = &'a [u8]> {
    let sections = file.sections().filter(|section| section.kind() == SectionKind::Text);
    sections.filter_map(|section| section.data().ok()).filter(|data| !data.is_empty())
}

/// Whether two files hold the same machine code, byte for byte.
pub(crate) fn same_code(one: &[u8], other: &[u8]) -> bool {
    match (object::File::parse(one), object::File::parse(other)) {
        (Ok(one), Ok(other)) => code(&one).next().is_some() && code(&one).eq(code(&other)),
        _ => false,
    }
}

/// The name and the CRC of the file that `objcopy --add-gnu-debuglink` pointed to.
pub(crate) fn debuglink(bytes: &[u8]) -> Option<(String, u32)> {
    let section =
        object::File::parse(bytes).ok()?.section_by_name(".gnu_debuglink")?.data().ok()?;
    let name = section.split(|&byte| byte == 0).next()?;
    let crc = section.get((name.len() + 1).next_multiple_of(4)..)?.first_chunk()?;
    Some((str::from_utf8(name).ok()?.into(), u32::from_le_bytes(*crc)))
}

/// The path of the PDB, as the linker recorded it.
pub(crate) fn pdb_path(bytes: &[u8]) -> Option<String> {
    let file = object::File::parse(bytes).ok()?;
    Some(String::from_utf8_lossy(file.pdb_info().ok()??.path()).into_owned())
}

/// The path and the build id of the file in which `dwz` put what several modules share.
pub(crate) fn supplement(bytes: &[u8]) -> Option<(String, String)> {
    let file = object::File::parse(bytes).ok()?;
    let standard =
        || debug_sup(&file).filter(|sup| !sup.is_own).map(|sup| (sup.path, sup.checksum));
    let (path, build_id) = file.gnu_debugaltlink().ok()?.or_else(standard)?;
    Some((String::from_utf8_lossy(path).into_owned(), CodeId::elf(build_id)?.to_string()))
}

/// DWARF 5's way to name a supplementary file, whose checksum serves as its build id.
struct DebugSup<'a> {
    /// Whether this is that file.
    is_own: bool,
    path: &'a [u8],
    checksum: &'a [u8],
}

fn debug_sup<'a>(file: &object::File<'a>) -> Option<DebugSup<'a>> {
    let mut bytes = object::Bytes(file.section_by_name(".debug_sup")?.data().ok()?);
    let [_, _, is_own] = *bytes.read::<[u8; 3]>().ok()?;
    let (path, length) = (bytes.read_string().ok()?, bytes.read_uleb128().ok()?);
    Some(DebugSup {
        is_own: is_own != 0,
        path,
        checksum: bytes.read_slice(length.try_into().ok()?).ok()?,
    })
}

/// The ELF file of function names that Fedora and RHEL pack into a stripped binary. Empty if there is none.
pub(super) fn mini_debug_info(bytes: &[u8]) -> Vec<u8> {
    const MAX_UNPACKED_BYTES: u64 = 256 << 20;
    let unpack = || {
        let packed =
            object::File::parse(bytes).ok()?.section_by_name(".gnu_debugdata")?.data().ok()?;
        let mut unpacked = Vec::new();
        let mut reader =
            lzma_rust2::XzReader::new_mem_limit(packed, false, (MAX_UNPACKED_BYTES >> 10) as u32)
                .take(MAX_UNPACKED_BYTES);
        reader.read_to_end(&mut unpacked).ok().filter(|_| reader.limit() > 0).map(|_| unpacked)
    };
    unpack().unwrap_or_default()
}

/// Whether the file's addresses are those in memory. Its first page is then no sure guide, since
/// `patchelf` may move that in the program and not in its debug file.
pub(super) fn is_fixed(file: &object::File<'_>) -> bool {
    file.format() == object::BinaryFormat::Elf && file.kind() == object::ObjectKind::Executable
}
