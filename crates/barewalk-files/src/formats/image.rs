//! What ELF and PE files say of themselves and of their debug files.

use barewalk_unwind::{CodeId, DebugId};
use object::{
    Object, ObjectSection, ObjectSegment, SectionKind,
    read::pe::{ImageNtHeaders, ImageOptionalHeader, PeFile},
};

use super::Result;
use crate::{Format, Identity};

pub(super) fn identify(bytes: &[u8]) -> Result<Identity> {
    let file = object::File::parse(bytes)
        .map_err(|error| format!("it is damaged or cut short ({error})"))?;
    let has_code = code(&file).next().is_some();
    let identity = match &file {
        object::File::Pe32(pe) => identify_pe(pe),
        object::File::Pe64(pe) => identify_pe(pe),
        _ => identify_elf(&file, bytes)?,
    };
    // Without section headers, which only debuggers need, a file is an executable.
    let has_code = has_code || file.sections().next().is_none();
    let mut stored = file.sections().filter_map(|section| section.file_range());
    if stored.any(|(start, size)| size > 0 && start.saturating_add(size) > bytes.len() as u64) {
        return Err("it is cut short".into());
    }
    Ok(Identity { has_code, ..identity })
}

fn identify_elf(file: &object::File<'_>, bytes: &[u8]) -> Result<Identity> {
    let build_id =
        file.build_id()?.or_else(|| Some(debug_sup(file).filter(|sup| sup.is_own)?.checksum));
    let ends = file.segments().map(|load| load.address().saturating_add(load.size()));
    Ok(Identity {
        code_id: build_id.and_then(CodeId::elf).map(|id| id.to_string()),
        debug_id: build_id.map(|id| DebugId::of_build_id(id).to_string()),
        text_hash: text_hash(file, bytes).map(|hash| DebugId::of_build_id(&hash).to_string()),
        stripped_size: ends.max().unwrap_or(0).saturating_sub(linked_base(file)),
        ..Identity::new(Format::Elf)
    })
}

/// What Breakpad records in place of a missing build id: the first page of code, folded.
fn text_hash(file: &object::File<'_>, bytes: &[u8]) -> Option<[u8; 16]> {
    let (start, size) = file.section_by_name(".text")?.file_range()?;
    let text = bytes.get(usize::try_from(start).ok()?..)?;
    let mut hash = [0; 16];
    // Breakpad reads whole blocks, even past the end of the section.
    for (index, byte) in text.iter().take(size.min(4096).next_multiple_of(16) as usize).enumerate()
    {
        hash[index % 16] ^= byte;
    }
    Some(hash)
}

fn identify_pe<Pe: ImageNtHeaders>(pe: &PeFile<'_, Pe>) -> Identity {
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
    let exports = pe.export_table().ok().flatten();
    let own_name = exports.and_then(|table| {
        table.name_from_pointer(table.directory().name.get(object::LittleEndian)).ok()
    });
    Identity {
        code_id: Some(code_id.to_string()),
        debug_id: debug_id.map(|id| id.to_string()),
        own_name: own_name.map(|name| String::from_utf8_lossy(name).into()),
        stripped_size: size.checked_next_multiple_of(alignment).unwrap_or(size),
        ..Identity::new(Format::Pe)
    }
}

/// The address that the file gives to what is the module's base in memory.
pub fn linked_base(file: &object::File<'_>) -> u64 {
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
pub fn same_code(one: &[u8], other: &[u8]) -> bool {
    match (object::File::parse(one), object::File::parse(other)) {
        (Ok(one), Ok(other)) => code(&one).next().is_some() && code(&one).eq(code(&other)),
        _ => false,
    }
}

/// The path and the build id of the file in which `dwz` put what several modules share.
pub fn supplement(bytes: &[u8]) -> Option<(String, String)> {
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

/// The name and the CRC of the file that `objcopy --add-gnu-debuglink` pointed to.
pub fn debuglink(bytes: &[u8]) -> Option<(String, u32)> {
    let section =
        object::File::parse(bytes).ok()?.section_by_name(".gnu_debuglink")?.data().ok()?;
    let name = section.split(|&byte| byte == 0).next()?;
    let crc = section.get((name.len() + 1).next_multiple_of(4)..)?.first_chunk()?;
    Some((str::from_utf8(name).ok()?.into(), u32::from_le_bytes(*crc)))
}

/// The path of the PDB, as the linker recorded it.
pub fn pdb_path(bytes: &[u8]) -> Option<String> {
    let file = object::File::parse(bytes).ok()?;
    Some(String::from_utf8_lossy(file.pdb_info().ok()??.path()).into_owned())
}
