//! The bytes around the id and the text of a call that has been parsed, so that the next such call need not be.

/// A longer message is parsed, which is the faster way through a long string.
const LONGEST: usize = 1024;

pub struct Pattern {
    /// Before, between and after the two values.
    pieces: [Vec<u8>; 3],
    is_id_first: bool,
}

impl Pattern {
    /// `id` and `text` are slices of `message`.
    pub fn new(message: &[u8], id: &[u8], text: &[u8]) -> Option<Self> {
        if message.len() > LONGEST {
            return None;
        }
        let span = |value: &[u8]| message.element_offset(value.first()?).map(|start| start..start + value.len());
        let (id, text) = (span(id)?, span(text)?);
        let is_id_first = id.start < text.start;
        let (first, second) = if is_id_first { (id, text) } else { (text, id) };
        let pieces = [&message[..first.start], &message[first.end..second.start], &message[second.end..]];
        Some(Self { pieces: pieces.map(<[u8]>::to_vec), is_id_first })
    }

    /// The id and the text of a message that differs in nothing else.
    pub fn id_and_text<'a>(&self, message: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        if message.len() > LONGEST {
            return None;
        }
        let [before, between, after] = &self.pieces;
        let (first, rest) = split_plain_value(message.strip_prefix(&**before)?)?;
        let (second, rest) = split_plain_value(rest.strip_prefix(&**between)?)?;
        (rest == after).then_some(if self.is_id_first { (first, second) } else { (second, first) })
    }
}

/// Takes a positive integer, or a string of printable ASCII with no escape.
fn split_plain_value(json: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = match json.first()? {
        b'1'..=b'9' => json.iter().position(|byte| !byte.is_ascii_digit())?,
        b'"' => {
            let end = 1 + json[1..].iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ' | b'\x7f'..))?;
            (json[end] == b'"').then_some(end + 1)?
        }
        _ => return None,
    };
    Some(json.split_at(length))
}
