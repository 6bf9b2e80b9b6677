//! Room for a stack of any depth, in storage of a fixed size.

use crate::Frame;

/// The most frames that a report keeps of one stack.
pub const MAX_FRAMES: usize = 1024;

/// Collects frames in the caller's storage. Of a stack that does not fit it keeps both ends, and
/// the frame after the gap counts those left out.
///
/// ```
/// use barewalk_report::{Frame, FrameBuffer, Method};
///
/// let mut storage = [Frame::EMPTY; 4];
/// let mut buffer = FrameBuffer::new(&mut storage);
/// buffer.extend((1..=10).map(|pc| Frame::new(pc, Method::Table)));
/// let kept: Vec<_> = buffer.frames().iter().map(|frame| (frame.pc, frame.omitted)).collect();
/// assert_eq!(kept, [(1, 0), (2, 0), (9, 6), (10, 0)]);
/// ```
#[derive(Debug)]
pub struct FrameBuffer<'a> {
    /// Once it is full, its second half is a ring.
    storage: &'a mut [Frame],
    filled: usize,
    /// The ring's innermost frame, which is the next to be dropped.
    oldest: usize,
}

impl<'a> FrameBuffer<'a> {
    /// An empty buffer, which uses at most [`MAX_FRAMES`] of `storage`.
    pub fn new(storage: &'a mut [Frame]) -> Self {
        let (storage, _) = storage.split_at_mut(storage.len().min(MAX_FRAMES));
        Self { storage, filled: 0, oldest: 0 }
    }

    /// Adds the caller of the last frame.
    pub fn push(&mut self, frame: impl Into<Frame>) {
        let frame = frame.into();
        if let Some(slot) = self.storage.get_mut(self.filled) {
            *slot = frame;
            self.filled += 1;
            return;
        }
        let ring = Self::ring(self.storage);
        let Some(slot) = ring.get_mut(self.oldest) else { return };
        let dropped = core::mem::replace(slot, frame);
        self.oldest = (self.oldest + 1) % ring.len();
        if let Some(next) = ring.get_mut(self.oldest) {
            next.omitted = next.omitted.saturating_add(dropped.omitted).saturating_add(1);
        }
    }

    /// The frames so far, innermost first. More may be pushed afterwards.
    pub fn frames(&mut self) -> &[Frame] {
        Self::ring(self.storage).rotate_left(core::mem::take(&mut self.oldest));
        self.storage.get(..self.filled).unwrap_or_default()
    }

    /// The frames, innermost first, for as long as the storage lives.
    pub fn into_frames(mut self) -> &'a [Frame] {
        let filled = self.frames().len();
        self.storage.get(..filled).unwrap_or_default()
    }

    fn ring(storage: &mut [Frame]) -> &mut [Frame] {
        storage.split_at_mut(storage.len() / 2).1
    }
}

impl<F: Into<Frame>> Extend<F> for FrameBuffer<'_> {
    fn extend<I: IntoIterator<Item = F>>(&mut self, frames: I) {
        frames.into_iter().for_each(|frame| self.push(frame));
    }
}
