//! A view of a JSON value that has already been checked.

use std::borrow::Cow;

use super::plain_run;

/// The exact text of one valid JSON value, with no white space around it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    /// `text` must have come from a checked value, or from our own code.
    pub(crate) const fn trusted(text: &'a str) -> Self {
        Self(text)
    }

    pub(crate) fn text(self) -> &'a str {
        self.0
    }

    pub(crate) fn is_object(self) -> bool {
        self.first() == b'{'
    }

    pub(crate) fn is_array(self) -> bool {
        self.first() == b'['
    }

    pub(crate) fn is_string(self) -> bool {
        self.first() == b'"'
    }

    pub(crate) fn is_number(self) -> bool {
        matches!(self.first(), b'-' | b'0'..=b'9')
    }

    pub(crate) fn is_null(self) -> bool {
        self.first() == b'n'
    }

    pub(crate) fn is_true(self) -> bool {
        self.first() == b't'
    }

    /// Whether this is the string `expected`, however it was escaped.
    #[inline]
    pub(crate) fn is(self, expected: &str) -> bool {
        let Some(inner) = self.inner() else { return false };
        match inner.len().cmp(&expected.len()) {
            std::cmp::Ordering::Less => false,
            std::cmp::Ordering::Equal => {
                inner.bytes().zip(expected.bytes()).all(|(it, wanted)| it == wanted && it != b'\\')
            }
            std::cmp::Ordering::Greater => has_escapes(inner) && unescape(inner) == expected,
        }
    }

    pub(crate) fn as_str(self) -> Option<Cow<'a, str>> {
        self.inner().map(|inner| if has_escapes(inner) { unescape(inner).into() } else { inner.into() })
    }

    pub(crate) fn as_f64(self) -> Option<f64> {
        // Most are ids, and an integer is read much faster.
        self.as_i64().map(|integer| integer as f64).or_else(|| self.0.parse().ok())
    }

    pub(crate) fn as_i64(self) -> Option<i64> {
        self.0.parse().ok()
    }

    /// Where a key repeats, the last one counts, as in most JSON libraries.
    pub(crate) fn get(self, key: &str) -> Option<Self> {
        self.members().filter(|(name, _)| name.is(key)).last().map(|(_, value)| value)
    }

    pub(crate) fn at(self, path: &[&str]) -> Option<Self> {
        path.iter().try_fold(self, |value, key| value.get(key))
    }

    /// An object's keys and values; nothing for any other value.
    pub(crate) fn members(self) -> impl Iterator<Item = (Self, Self)> {
        let mut parts = Parts(self.0.strip_prefix('{').unwrap_or(""));
        std::iter::from_fn(move || Some((parts.next()?, parts.next()?)))
    }

    /// An array's items; nothing for any other value.
    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
        Parts(self.0.strip_prefix('[').unwrap_or(""))
    }

    /// In a checked value, it tells the type.
    #[inline(always)]
    fn first(self) -> u8 {
        *self.0.as_bytes().first().unwrap_or(&0)
    }

    #[inline(always)]
    fn inner(self) -> Option<&'a str> {
        if let [b'"', .., b'"'] = self.0.as_bytes() { self.0.get(1..self.0.len() - 1) } else { None }
    }
}

/// The values, keys included, up to the end of a container.
struct Parts<'a>(&'a str);

impl<'a> Iterator for Parts<'a> {
    type Item = Json<'a>;

    fn next(&mut self) -> Option<Json<'a>> {
        let start = self.0.bytes().position(|byte| byte > b' ' && byte != b',' && byte != b':')?;
        let rest = &self.0[start..];
        let (value, rest) = rest.split_at(value_length(rest.as_bytes()));
        self.0 = rest;
        (!value.is_empty()).then_some(Json(value))
    }
}

fn value_length(bytes: &[u8]) -> usize {
    match bytes[0] {
        b'"' => string_end(bytes, 0),
        b'{' | b'[' => {
            let (mut at, mut depth) = (1, 1usize);
            while depth > 0 {
                match bytes[at] {
                    b'"' => at = string_end(bytes, at) - 1,
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' => depth -= 1,
                    _ => {}
                }
                at += 1;
            }
            at
        }
        _ => bytes.iter().take_while(|&&byte| byte > b' ' && !matches!(byte, b',' | b'}' | b']')).count(),
    }
}

fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    loop {
        at += plain_run(&bytes[at..]);
        if bytes[at] == b'"' {
            return at + 1;
        }
        at += 2;
    }
}

fn has_escapes(inner: &str) -> bool {
    plain_run(inner.as_bytes()) < inner.len()
}

#[cold]
fn unescape(inner: &str) -> String {
    let mut text = String::with_capacity(inner.len());
    let mut rest = inner;
    while let Some((plain, escape)) = rest.split_once('\\') {
        text.push_str(plain);
        rest = &rest[plain.len()..];
        // Surrogate pairs span two escapes, so take a whole run of them.
        let mut units = Vec::new();
        while let Some(digits) = rest.strip_prefix("\\u") {
            units.extend(u16::from_str_radix(&digits[..4], 16));
            rest = &digits[4..];
        }
        if units.is_empty() {
            text.push(match escape.as_bytes()[0] {
                b'b' => '\x08',
                b'f' => '\x0c',
                b'n' => '\n',
                b'r' => '\r',
                b't' => '\t',
                literal => char::from(literal),
            });
            rest = &escape[1..];
        } else {
            text.push_str(&String::from_utf16_lossy(&units));
        }
    }
    text + rest
}
