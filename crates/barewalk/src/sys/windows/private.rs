//! Access to a report for its user alone.

use std::{io, ptr};

use windows_sys::Wdk::Storage::FileSystem::{
    NtQueryInformationToken, RtlAddAccessAllowedAce, RtlCreateAcl,
};
use windows_sys::Win32::Security::{
    ACL_REVISION, PSID, SE_DACL_PRESENT, SE_DACL_PROTECTED, SECURITY_DESCRIPTOR,
    TOKEN_INFORMATION_CLASS, TokenAppContainerSid, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::FILE_ALL_ACCESS;

use super::nt;

/// `GetCurrentProcessToken()`
const PROCESS_TOKEN: isize = -4;
const SECURITY_DESCRIPTOR_REVISION: u8 = 1;
/// A SID has at most 68 bytes.
type RoomForTwoSids = [u64; 20];

/// An access control list for the user, and for the program's AppContainer if it is in one.
#[derive(Clone)]
pub(super) struct OwnerOnly(RoomForTwoSids);

impl OwnerOnly {
    /// Runs at install. It names the user, since an elevated program's files are owned by a group.
    pub(super) fn new() -> io::Result<Self> {
        let (mut user, mut container) = (RoomForTwoSids::default(), RoomForTwoSids::default());
        // A contained program gets only what both are granted.
        let container = sid(TokenAppContainerSid, &mut container).unwrap_or(ptr::null_mut());
        // SAFETY: each is null or points into its buffer above.
        unsafe { Self::allowing([sid(TokenUser, &mut user)?, container]) }
    }

    /// # Safety
    /// Each is null or a valid SID.
    unsafe fn allowing(sids: [PSID; 2]) -> io::Result<Self> {
        let mut room = RoomForTwoSids::default();
        let (bytes, list) = (size_of_val(&room) as u32, room.as_mut_ptr().cast());
        // SAFETY: the size is that of the buffer, and the rest is the caller's promise.
        unsafe {
            nt::checked(RtlCreateAcl(list, bytes, ACL_REVISION))?;
            for sid in sids.into_iter().filter(|sid| !sid.is_null()) {
                nt::checked(RtlAddAccessAllowedAce(list, ACL_REVISION, FILE_ALL_ACCESS, sid))?;
            }
        }
        Ok(Self(room))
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

/// For the classes whose answer begins with a pointer to a SID, which then lies in `room`.
fn sid(class: TOKEN_INFORMATION_CLASS, room: &mut RoomForTwoSids) -> io::Result<PSID> {
    let (bytes, answer) = (size_of_val(room) as u32, room.as_mut_ptr());
    // SAFETY: the size is that of the buffer, which is aligned for a pointer.
    unsafe {
        nt::checked(NtQueryInformationToken(
            PROCESS_TOKEN as _,
            class,
            answer.cast(),
            bytes,
            &mut 0,
        ))?;
        Ok(*answer.cast::<PSID>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_app_container_is_let_in_beside_its_user() {
        let count = |list: &OwnerOnly| list.0[0].to_le_bytes()[4];
        assert_eq!(count(&OwnerOnly::new().unwrap()), 1);
        // S-1-15-2-1-2-3-4-5-6-7, since Wine has no containers.
        let mut container = [0x0801_u32, 0x0f00_0000, 2, 1, 2, 3, 4, 5, 6, 7];
        let mut user = RoomForTwoSids::default();
        let sids = [sid(TokenUser, &mut user).unwrap(), container.as_mut_ptr().cast()];
        // SAFETY: both are valid.
        let list = unsafe { OwnerOnly::allowing(sids) }.unwrap();
        let (bytes, wanted) =
            (list.0.map(u64::to_le_bytes).concat(), container.map(u32::to_le_bytes).concat());
        assert!(count(&list) == 2 && bytes.windows(wanted.len()).any(|part| part == wanted));
    }
}
