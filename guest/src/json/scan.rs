//! Checks JSON against RFC 8259 in one pass, without recursion, and notes where its members lie.

use std::fmt;
use std::ops::Range;

use super::index::{INDEXED_DEPTH, Index, Member, Tag};
use super::plain_run;

pub(super) struct Scanned {
    pub(super) index: Index,
    pub(super) has_line_breaks: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum SyntaxError {
    NotUtf8,
    Truncated,
    Unexpected { at: usize },
    TooDeep { limit: usize },
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotUtf8 => write!(f, "invalid UTF-8"),
            Self::Truncated => write!(f, "invalid JSON: it ends too early"),
            Self::Unexpected { at } => write!(f, "invalid JSON: unexpected character at byte {at}"),
            Self::TooDeep { limit } => write!(f, "JSON nesting is deeper than {limit} levels (--max-depth)"),
        }
    }
}

/// `above` is how many objects lie around the text.
pub(super) fn scan(bytes: &[u8], above: usize, max_depth: usize) -> Result<Scanned, SyntaxError> {
    let mut cursor = Cursor { bytes, at: 0, has_line_breaks: false };
    let mut index = Index::new();
    let mut closers: Vec<u8> = Vec::with_capacity(16);
    // The member whose value is being read, at each indexed depth.
    let mut unfinished = [None; INDEXED_DEPTH + 1];
    loop {
        let depth = closers.len();
        if closers.last() == Some(&b'}') {
            let (key, has_escapes) = cursor.key()?;
            if above + depth <= INDEXED_DEPTH && closers[0] == b'}' {
                let tag = match has_escapes {
                    true => Tag::of_escaped(above + depth, &bytes[key.clone()]),
                    false => Tag::new(above + depth, &bytes[key.start + 1..key.end - 1]),
                };
                if index.admits(tag) {
                    cursor.token()?;
                    unfinished[depth] = Some(index.members.len());
                    index.push(Member { tag, has_escapes, key, value: cursor.at..cursor.at });
                }
            }
        }
        match cursor.token()? {
            opener @ (b'{' | b'[') => {
                if depth >= max_depth {
                    return Err(SyntaxError::TooDeep { limit: max_depth });
                }
                let closer = if opener == b'{' { b'}' } else { b']' };
                cursor.at += 1;
                if cursor.token()? != closer {
                    closers.push(closer);
                    continue;
                }
                cursor.at += 1;
            }
            b'"' => _ = cursor.string()?,
            b't' => cursor.literal(b"true")?,
            b'f' => cursor.literal(b"false")?,
            b'n' => cursor.literal(b"null")?,
            _ => cursor.number()?,
        }
        // A value has ended, and with it perhaps those around it.
        loop {
            if let Some(place) = unfinished.get_mut(closers.len()).and_then(Option::take) {
                index.members[place].value.end = cursor.at;
            }
            let Some(&closer) = closers.last() else {
                return match cursor.token() {
                    Ok(_) => Err(cursor.error()),
                    Err(_) => Ok(Scanned { index, has_line_breaks: cursor.has_line_breaks }),
                };
            };
            let token = cursor.token()?;
            if token != b',' && token != closer {
                return Err(cursor.error());
            }
            cursor.at += 1;
            if token == b',' {
                break;
            }
            closers.pop();
        }
    }
}

struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
    has_line_breaks: bool,
}

// Inlined, since each call would pay for an epoch check and a stack check.
impl Cursor<'_> {
    #[inline(always)]
    fn peek(&self) -> Option<u8> {
        self.bytes.get(self.at).copied()
    }

    #[inline(always)]
    fn error(&self) -> SyntaxError {
        if self.at < self.bytes.len() { SyntaxError::Unexpected { at: self.at } } else { SyntaxError::Truncated }
    }

    /// Moves to the next byte that is not white space.
    #[inline(always)]
    fn token(&mut self) -> Result<u8, SyntaxError> {
        if let Some(byte @ b'!'..) = self.peek() {
            return Ok(byte);
        }
        loop {
            match self.peek().ok_or(SyntaxError::Truncated)? {
                b' ' | b'\t' => {}
                b'\n' | b'\r' => self.has_line_breaks = true,
                byte => return Ok(byte),
            }
            self.at += 1;
        }
    }

    /// Where it lies, and whether it has escapes.
    #[inline(always)]
    fn key(&mut self) -> Result<(Range<usize>, bool), SyntaxError> {
        if self.token()? != b'"' {
            return Err(self.error());
        }
        let start = self.at;
        let has_escapes = self.string()?;
        let key = start..self.at;
        if self.token()? != b':' {
            return Err(self.error());
        }
        self.at += 1;
        Ok((key, has_escapes))
    }

    /// Returns whether it has escapes.
    #[inline(always)]
    fn string(&mut self) -> Result<bool, SyntaxError> {
        let mut has_escapes = false;
        self.at += 1;
        loop {
            self.at += plain_run(&self.bytes[self.at..]);
            self.at += match &self.bytes[self.at..] {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()) => 6,
                _ => return Err(self.error()),
            };
            has_escapes = true;
        }
        self.at += 1;
        Ok(has_escapes)
    }

    #[inline(always)]
    fn literal(&mut self, word: &[u8]) -> Result<(), SyntaxError> {
        if !self.bytes[self.at..].starts_with(word) {
            return Err(self.error());
        }
        self.at += word.len();
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self) -> Result<(), SyntaxError> {
        self.skip(b'-');
        if !self.skip(b'0') {
            self.digits()?;
        }
        if self.skip(b'.') {
            self.digits()?;
        }
        if self.skip(b'e') || self.skip(b'E') {
            _ = self.skip(b'+') || self.skip(b'-');
            self.digits()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn skip(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), SyntaxError> {
        let start = self.at;
        while let Some(b'0'..=b'9') = self.peek() {
            self.at += 1;
        }
        if self.at == start { Err(self.error()) } else { Ok(()) }
    }
}
