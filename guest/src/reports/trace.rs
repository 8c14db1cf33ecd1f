//! W3C's `traceparent`: a version, the trace's id, the id of the sender's span, and flags.

use crate::io::Io;

const LENGTH: usize = 55;

/// The part that version 0 has, if it is valid.
pub(super) fn parse(text: &str) -> Option<&str> {
    let known = text.get(..LENGTH).filter(|_| text.len() == LENGTH || !text.starts_with("00"))?;
    let is_hex = |part: &str| part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let is_sound = |(part, length): (&str, usize)| {
        part.len() == length && is_hex(part) && (length == 2 || part.bytes().any(|it| it != b'0'))
    };
    (known.split('-').zip([2, 32, 16, 2]).all(is_sound) && !known.starts_with("ff")).then_some(known)
}

/// That of a new span, in the parent's trace or else in a new one.
pub(super) fn child(io: &mut Io, parent: Option<&str>, sample_rate: f64) -> String {
    let span = io.random_u64().max(1);
    let mut text = String::with_capacity(LENGTH);
    text.push_str("00-");
    let flags = match parent {
        Some(parent) => {
            text.push_str(&parent[3..35]);
            &parent[52..]
        }
        None => {
            let low = io.random_u64().max(1);
            [io.random_u64(), low].into_iter().for_each(|half| push_hex(&mut text, half));
            if low as f64 <= sample_rate * u64::MAX as f64 { "-01" } else { "-00" }
        }
    };
    text.push('-');
    push_hex(&mut text, span);
    text + flags
}

/// `format!` takes several times as long, on every call.
fn push_hex(text: &mut String, number: u64) {
    let digits: [u8; 16] = std::array::from_fn(|place| b"0123456789abcdef"[(number >> (60 - 4 * place)) as usize & 15]);
    text.push_str(str::from_utf8(&digits).unwrap_or_default());
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_valid_parent_is_continued() {
        let valid = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
        assert_eq!(super::parse(valid), Some(valid));
        assert!(super::parse(&format!("01{}-more", &valid[2..])).is_some());
        for (from, to) in [
            ("00-", "ff-"),
            ("b7ad6b7169203331", "0000000000000000"),
            ("0af7", "0AF7"),
            ("-01", "-01-more"),
            ("-01", "-é"),
            ("c-b", "cb-"),
        ] {
            assert_eq!(super::parse(&valid.replace(from, to)), None, "{to}");
        }
    }
}
