//! `--lenient-json`: makes JSON of what some servers write, at the price of changing it.

use super::Collected;
use crate::heap;

/// Python writes these for what is no finite number.
const NOT_NUMBERS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// Bytes that are not UTF-8 become U+FFFD, and those words become `null`.
pub(crate) fn repair(collected: Collected) -> Collected {
    let bytes = collected?;
    if !heap::has_room(bytes.len().saturating_mul(10)) {
        return Ok(bytes);
    }
    let text = String::from_utf8_lossy(&bytes);
    let (mut repaired, mut rest, mut is_in_string) = (Vec::with_capacity(text.len()), text.as_bytes(), false);
    while let [first, ..] = *rest {
        let word = NOT_NUMBERS.iter().find(|word| !is_in_string && rest.starts_with(word.as_bytes()));
        let length = word.map_or(if is_in_string && first == b'\\' { rest.len().min(2) } else { 1 }, |word| word.len());
        repaired.extend_from_slice(if word.is_some() { b"null" } else { &rest[..length] });
        is_in_string ^= first == b'"';
        rest = &rest[length..];
    }
    Ok(repaired)
}
