//! A message with holes where a call's id stands.

use memchr::memmem;

pub struct Template {
    head: Vec<u8>,
    /// What follows each hole.
    tails: Vec<Vec<u8>>,
}

impl Template {
    /// `id` must be too long to be in the message by chance.
    pub fn new(message: &[u8], id: u64) -> Self {
        let digits = id.to_string();
        let mut start = 0;
        let mut pieces = memmem::find_iter(message, &digits)
            .chain([message.len()])
            .map(|end| message[std::mem::replace(&mut start, end + digits.len())..end].to_vec());
        Self { head: pieces.next().unwrap_or_default(), tails: pieces.collect() }
    }

    pub fn write(&self, id: u64, out: &mut Vec<u8>) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(id).as_bytes();
        out.extend_from_slice(&self.head);
        for tail in &self.tails {
            out.extend_from_slice(digits);
            out.extend_from_slice(tail);
        }
    }

    /// The id for which `write` gives exactly this message, if there is one.
    pub fn id_of(&self, message: &[u8]) -> Option<u64> {
        let mut rest = message.strip_prefix(&*self.head)?;
        let mut digits = rest.iter().map_while(|&byte| char::from(byte).to_digit(10));
        let id = digits.try_fold(0u64, |id, digit| id.checked_mul(10)?.checked_add(digit.into()))?;
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(id).as_bytes();
        for tail in &self.tails {
            rest = rest.strip_prefix(digits)?.strip_prefix(&**tail)?;
        }
        (rest.is_empty() && !self.tails.is_empty()).then_some(id)
    }
}
