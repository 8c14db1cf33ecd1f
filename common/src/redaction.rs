//! Takes secrets out of text.

use std::borrow::Cow;
use std::ops::Range;

/// Shorter secrets would match ordinary words.
pub const SHORTEST_SECRET: usize = 6;
pub const MASK: &str = "***";
/// Ends a peer's text where we have cut it short, perhaps in the middle of a secret.
pub const ELLIPSIS: &str = "…";
/// The value of any other may be a credential.
const HARMLESS_HEADERS: [&str; 5] = ["accept", "accept-language", "content-type", "mcp-protocol-version", "user-agent"];

/// The secrets in the headers and the query that the user gave for a server. Names are in lower case.
pub fn credentials<'a>(
    headers: impl IntoIterator<Item = (&'a str, &'a str)>,
    query: &'a str,
) -> impl Iterator<Item = &'a str> {
    let values = headers.into_iter().filter(|(name, _)| !HARMLESS_HEADERS.contains(name));
    // The token in "Bearer TOKEN" may be repeated without its scheme.
    let tokens = values.filter_map(|(_, value)| value.rsplit(' ').next());
    tokens.chain(crate::url::pairs(query).filter_map(|pair| pair.splitn(2, '=').last()))
}

pub fn redact<'a, 's>(text: &'a str, secrets: impl IntoIterator<Item = &'s str>) -> Cow<'a, str> {
    let places = find(text.as_bytes(), secrets);
    if places.is_empty() {
        text.into()
    } else {
        String::from_utf8_lossy(&mask(text.as_bytes(), &places)).into_owned().into()
    }
}

/// Where the secrets are, in order. Those that overlap are one place, so that no part of either is left.
pub fn find<'s>(text: &[u8], secrets: impl IntoIterator<Item = &'s str>) -> Vec<Range<usize>> {
    let mut places = Vec::new();
    for secret in secrets.into_iter().map(str::as_bytes).filter(|secret| secret.len() >= SHORTEST_SECRET) {
        let mut from = 0;
        while let Some(start) = memchr::memmem::find(&text[from..], &secret[..SHORTEST_SECRET]).map(|at| from + at) {
            let length = text[start..].iter().zip(secret).take_while(|(one, other)| one == other).count();
            if length == secret.len() || text[start + length..].starts_with(ELLIPSIS.as_bytes()) {
                places.push((start, start + length));
            }
            from = start + 1;
        }
    }
    let mut places = Vec::from_iter(crate::in_order(places).map(|(start, end)| start..end));
    places.dedup_by(|next, earlier| {
        let overlaps = next.start < earlier.end;
        earlier.end = earlier.end.max(if overlaps { next.end } else { 0 });
        overlaps
    });
    places
}

/// `places` are what [`find`] gave.
pub fn mask(text: &[u8], places: &[Range<usize>]) -> Vec<u8> {
    let (mut masked, mut from) = (Vec::with_capacity(text.len()), 0);
    for place in places {
        masked.extend_from_slice(&text[from..place.start]);
        masked.extend_from_slice(MASK.as_bytes());
        from = place.end;
    }
    masked.extend_from_slice(&text[from..]);
    masked
}
