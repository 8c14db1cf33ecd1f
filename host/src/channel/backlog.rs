//! What the core has written to a channel, until the channel's task takes it.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};

/// What a queued write costs besides its bytes.
const WRITE_OVERHEAD: usize = 64;
/// Writes that wait together are joined up to this size, so that they leave in one system call.
const MAX_JOINED: usize = 64 * 1024;

#[derive(Default)]
pub(super) struct Backlog {
    chunks: VecDeque<Vec<u8>>,
    /// The chunks' bytes, and their overhead.
    pub(super) unsent: usize,
    pub(super) is_congested: bool,
    pub(super) is_writable: bool,
    reader: Option<Waker>,
}

impl Backlog {
    pub(super) fn push(&mut self, bytes: Vec<u8>) {
        self.unsent += bytes.len() + WRITE_OVERHEAD;
        self.chunks.push_back(bytes);
        self.wake_reader();
    }

    /// What was written can still be read.
    pub(super) fn finish(&mut self) {
        self.is_writable = false;
        self.wake_reader();
    }

    /// For when the reader has gone.
    pub(super) fn discard(&mut self) {
        (self.is_writable, self.chunks, self.reader) = (false, VecDeque::new(), None);
    }

    pub(super) fn poll_next(&mut self, context: &Context<'_>) -> Poll<Option<Vec<u8>>> {
        let Some(mut bytes) = self.chunks.pop_front() else {
            if !self.is_writable {
                return Poll::Ready(None);
            }
            self.reader = Some(context.waker().clone());
            return Poll::Pending;
        };
        while let Some(next) = self.chunks.pop_front_if(|next| bytes.len() + next.len() <= MAX_JOINED) {
            bytes.extend_from_slice(&next);
            self.unsent -= WRITE_OVERHEAD;
        }
        self.unsent -= bytes.len() + WRITE_OVERHEAD;
        Poll::Ready(Some(bytes))
    }

    fn wake_reader(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_writes_leave_together_and_in_order_and_a_large_one_alone() {
        let (mut backlog, large) = (Backlog::default(), vec![b'x'; MAX_JOINED]);
        [b"a", b"b", &large[..], b"c", b"d"].into_iter().for_each(|bytes| backlog.push(bytes.into()));
        for expected in [Some(b"ab".into()), Some(large), Some(b"cd".into()), None] {
            assert_eq!(backlog.poll_next(&Context::from_waker(Waker::noop())), Poll::Ready(expected));
        }
        assert_eq!(backlog.unsent, 0);
    }
}
