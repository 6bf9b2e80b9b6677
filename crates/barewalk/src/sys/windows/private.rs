//! Access to a report for its user alone.

use std::{io, ptr};

use windows_sys::Wdk::Storage::FileSystem::{
    NtQueryInformationToken, RtlAddAccessAllowedAce, RtlCreateAcl,
};
use windows_sys::Win32::Security::{
    ACL_REVISION, SE_DACL_PRESENT, SE_DACL_PROTECTED, SECURITY_DESCRIPTOR, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::FILE_ALL_ACCESS;

use super::nt;

/// `GetCurrentProcessToken()`
const PROCESS_TOKEN: isize = -4;
const SECURITY_DESCRIPTOR_REVISION: u8 = 1;
/// A SID has at most 68 bytes.
type RoomForOneSid = [u64; 16];

/// An access control list with one entry.
#[derive(Clone)]
pub(super) struct OwnerOnly(RoomForOneSid);

impl OwnerOnly {
    /// Runs at install. It names the user, since an elevated program's files are owned by a group.
    pub(super) fn new() -> io::Result<Self> {
        let (mut user, mut list) = (RoomForOneSid::default(), RoomForOneSid::default());
        let bytes = size_of::<RoomForOneSid>() as u32;
        // SAFETY: the sizes are those of the buffers, and the first call fills in the user.
        unsafe {
            let (user, list) = (user.as_mut_ptr().cast::<TOKEN_USER>(), list.as_mut_ptr().cast());
            nt::checked(NtQueryInformationToken(
                PROCESS_TOKEN as _,
                TokenUser,
                user.cast(),
                bytes,
                &mut 0,
            ))?;
            nt::checked(RtlCreateAcl(list, bytes, ACL_REVISION))?;
            nt::checked(RtlAddAccessAllowedAce(
                list,
                ACL_REVISION,
                FILE_ALL_ACCESS,
                (*user).User.Sid,
            ))?;
        }
        Ok(Self(list))
    }

    /// It points into `self`, and inherits nothing from the folder above.
    pub(super) fn descriptor(&self) -> SECURITY_DESCRIPTOR {
        SECURITY_DESCRIPTOR {
            Revision: SECURITY_DESCRIPTOR_REVISION,
            Control: SE_DACL_PRESENT | SE_DACL_PROTECTED,
            Dacl: ptr::from_ref(&self.0).cast_mut().cast(),
            ..SECURITY_DESCRIPTOR::default()
        }
    }
}
