use std::{
    ffi::{OsStr, OsString},
    time::Duration,
};

use crate::{Error, snapshot::Snapshot};

pub(crate) fn snapshot(_pid: u32) -> Result<(Snapshot<'static>, Duration), Error> {
    Err(Error::Unsupported("live processes cannot be read on this system".into()))
}

pub(crate) fn run(
    _program: &OsStr,
    _arguments: &[OsString],
    _on_crash: &mut dyn FnMut(Snapshot<'_>),
) -> Result<i32, Error> {
    Err(Error::Unsupported("programs cannot be watched on this system".into()))
}
