//! A Windows exception record as a crash.

use crate::Crash;

const GUARD_PAGE: u32 = 0x8000_0001;
const ACCESS_VIOLATION: u32 = 0xc000_0005;
const IN_PAGE_ERROR: u32 = 0xc000_0006;

/// The values that came with a Windows exception, as a slice. A record holds at most 15.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parameters {
    values: [u64; 15],
    count: usize,
}

impl FromIterator<u64> for Parameters {
    fn from_iter<Values: IntoIterator<Item = u64>>(values: Values) -> Self {
        let mut all = Self::default();
        for (slot, value) in all.values.iter_mut().zip(values) {
            (*slot, all.count) = (value, all.count + 1);
        }
        all
    }
}

impl core::ops::Deref for Parameters {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        self.values.get(..self.count).unwrap_or_default()
    }
}

impl Crash<'_> {
    /// From the fields of an `EXCEPTION_RECORD`. `parameters` are those that it counts as valid.
    #[doc(hidden)]
    pub fn of_exception(
        code: u32,
        address: u64,
        parameters: impl Iterator<Item = u64>,
        thread: u64,
    ) -> Self {
        let parameters: Parameters = parameters.collect();
        let subcode = parameters.first().map(|&first| first as i32);
        let is_access = matches!(code, GUARD_PAGE | ACCESS_VIOLATION | IN_PAGE_ERROR);
        let fault_address = parameters.get(1).copied().filter(|_| is_access);
        Self { code, subcode, address, fault_address, parameters, thread, ..Self::default() }
    }
}
