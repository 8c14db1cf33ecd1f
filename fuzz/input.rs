//! An input that reads well as a seed: a line that names what to try, and then parts with a line of `==` between them.

/// Parts that are missing are empty.
pub fn split<const N: usize>(input: &str) -> (&str, [&str; N]) {
    let (kind, rest) = input.split_once('\n').unwrap_or_default();
    let mut parts = rest.strip_suffix('\n').unwrap_or(rest).splitn(N, "\n==\n");
    (kind, std::array::from_fn(|_| parts.next().unwrap_or_default()))
}

pub fn lines<const N: usize>(text: &str) -> [&str; N] {
    let mut lines = text.splitn(N, '\n');
    std::array::from_fn(|_| lines.next().unwrap_or_default())
}

/// From lines of `NAME=value`.
pub fn variables(text: &str) -> Vec<(String, String)> {
    text.split('\n').filter_map(|line| line.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect()
}

/// An ASCII `text` with a piece replaced. The first two bytes of `change` pick the piece, and the rest takes its place.
pub fn changed(text: &str, change: &str) -> String {
    let [place, length, new @ ..] = change.as_bytes() else { return change.into() };
    let start = text.len() * usize::from(*place % 128) / 127;
    let end = text.len().min(start + usize::from(*length % 8));
    format!("{}{}{}", &text[..start], String::from_utf8_lossy(new), &text[end..])
}
