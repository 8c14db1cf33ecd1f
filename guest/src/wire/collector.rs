//! Gathers the bytes of one message, up to a limit. Past it, only the id is kept.

use super::salvage::Salvage;
use super::{Fault, Malformed, code};
use crate::heap;

/// A large message is gathered in parts of this size, and joined once. Wasm memory never shrinks,
/// and one buffer that kept growing would leave behind holes of several times its size.
const PART: usize = 256 * 1024;
/// Room for a new id or `_meta`, so that an edit need not move the message.
const SPARE: usize = 256;
/// No message is shorter, and a flood of such lines must not cost the spare room of each.
const SHORTEST_MESSAGE: usize = 24;
/// A message this small is taken however full the memory is.
const SMALL: usize = 4096;

pub(crate) type Collected = Result<Vec<u8>, Box<Malformed>>;

pub(crate) struct Collector {
    limit: usize,
    len: usize,
    full_parts: Vec<Vec<u8>>,
    last_part: Vec<u8>,
    overflow: Option<Box<Salvage>>,
    is_out_of_memory: bool,
}

impl Collector {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, len: 0, full_parts: Vec::new(), last_part: Vec::new(), overflow: None, is_out_of_memory: false }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let len = self.len + bytes.len();
        if len > self.limit {
            self.overflow();
        } else if len > SMALL && !self.has_overflowed() && !heap::has_room_for_message(len) {
            self.is_out_of_memory = true;
            self.overflow();
        }
        if let Some(salvage) = &mut self.overflow {
            return salvage.push(bytes);
        }
        if self.len == 0 {
            self.last_part.reserve_exact(len + if len < SHORTEST_MESSAGE { 0 } else { SPARE });
        } else if self.last_part.len() + bytes.len() > self.last_part.capacity() && self.len >= PART {
            self.full_parts.push(std::mem::replace(&mut self.last_part, Vec::with_capacity(PART.max(bytes.len()))));
        }
        self.last_part.extend_from_slice(bytes);
        self.len += bytes.len();
    }

    /// Stops keeping bytes, as when a declared length is over the limit.
    pub(crate) fn overflow(&mut self) {
        let salvage = self.overflow.get_or_insert_default();
        self.full_parts.drain(..).chain([std::mem::take(&mut self.last_part)]).for_each(|part| salvage.push(&part));
        self.len = 0;
    }

    pub(crate) fn has_overflowed(&self) -> bool {
        self.overflow.is_some()
    }

    /// Whether the message is too large, and the rest of it has nothing more to tell.
    pub(crate) fn is_hopeless(&self) -> bool {
        self.overflow.as_ref().is_some_and(|salvage| salvage.has_id())
    }

    /// How many bytes are being kept.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn take(&mut self) -> Collected {
        if let Some(salvage) = self.overflow.take() {
            let reason = match std::mem::take(&mut self.is_out_of_memory) {
                true => "the message is too large for the memory that is free (--max-memory)".into(),
                false => format!("the message is too large: over the limit of {} bytes (--max-message)", self.limit),
            };
            return Err(salvage.into_malformed(Fault::new(code::TOO_LARGE, reason), String::new()));
        }
        let (len, last_part) = (std::mem::take(&mut self.len), std::mem::take(&mut self.last_part));
        if self.full_parts.is_empty() {
            return Ok(last_part);
        }
        let mut whole = Vec::with_capacity(len + 4 * SPARE);
        std::mem::take(&mut self.full_parts)
            .into_iter()
            .chain([last_part])
            .for_each(|part| whole.extend_from_slice(&part));
        Ok(whole)
    }
}
