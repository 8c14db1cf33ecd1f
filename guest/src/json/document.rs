//! One JSON text on one line, with an index, so that finding or changing a field near the top
//! never walks over a large payload.

use std::ops::Range;

use super::index::{INDEXED_DEPTH, Index, Member, Tag};
use super::scan::{SyntaxError, scan};
use super::{Json, quote};

#[derive(Clone, Debug)]
pub(crate) struct Document {
    text: String,
    index: Index,
}

impl Document {
    /// Drops a BOM and the white space around the value, and turns line breaks, which can only be
    /// white space, into spaces. An error comes with the bytes, for a look at what is left.
    pub(crate) fn parse(mut bytes: Vec<u8>, max_depth: usize) -> Result<Self, (SyntaxError, Vec<u8>)> {
        bytes.truncate(bytes.trim_ascii_end().len());
        let value = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_start();
        if value.len() < bytes.len() {
            bytes.drain(..bytes.len() - value.len());
        }
        if simdutf8::basic::from_utf8(&bytes).is_err() {
            return Err((SyntaxError::NotUtf8, bytes));
        }
        let scanned = match scan(&bytes, 0, max_depth) {
            Ok(scanned) => scanned,
            Err(error) => return Err((error, bytes)),
        };
        if scanned.has_line_breaks {
            bytes.iter_mut().for_each(|byte| *byte = if matches!(byte, b'\n' | b'\r') { b' ' } else { *byte });
        }
        // SAFETY: checked above, with SIMD, and since then only ASCII has replaced ASCII.
        #[allow(unsafe_code)]
        let text = unsafe { String::from_utf8_unchecked(bytes) };
        Ok(Self { text, index: scanned.index })
    }

    /// `text` must be JSON on one line: a checked value, or something that we built.
    pub(crate) fn trusted(text: impl Into<String>) -> Self {
        let text = text.into();
        let index = scan(text.as_bytes(), 0, usize::MAX).expect("we build valid JSON").index;
        Self { text, index }
    }

    pub(crate) fn object_or_empty(value: Option<Json>) -> Self {
        Self::trusted(value.filter(|value| value.is_object()).map_or("{}", Json::text))
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn index_bytes(&self) -> usize {
        self.index.bytes()
    }

    pub(crate) fn into_text(self) -> String {
        self.text
    }

    pub(crate) fn root(&self) -> Json<'_> {
        Json::trusted(&self.text)
    }

    pub(crate) fn get(&self, path: &[&str]) -> Option<Json<'_>> {
        if path.last().is_some_and(|key| self.index.lacks(Tag::new(path.len(), key.as_bytes()))) {
            return None;
        }
        let mut span = 0..self.text.len();
        for (key, depth) in path.iter().zip(1..) {
            let tag = Tag::new(depth, key.as_bytes());
            span = if depth <= INDEXED_DEPTH && self.index.covers(tag) {
                let is_it = |member: &&Member| {
                    member.tag == tag && span.contains(&member.key.start) && self.has_key(member, key)
                };
                self.index.members.iter().rfind(is_it)?.value.clone()
            } else {
                self.span(self.json(&span).get(key)?)
            };
        }
        Some(self.json(&span))
    }

    /// The keys and values of the object at `path`.
    pub(crate) fn members<'a>(&'a self, path: &[&str]) -> impl Iterator<Item = (Json<'a>, Json<'a>)> + use<'a> {
        let (object, depth) = (self.get(path).filter(|object| object.is_object()), path.len() + 1);
        let is_indexed = depth <= INDEXED_DEPTH && self.index.is_complete();
        let span = object.map_or(0..0, |object| self.span(object));
        let mut indexed = if is_indexed && object.is_some() { self.index.members.iter() } else { [].iter() };
        let mut walked = object.filter(|_| !is_indexed).unwrap_or(Json::trusted("")).members();
        std::iter::from_fn(move || match is_indexed {
            true => indexed
                .find(|member| member.tag.depth() == depth && span.contains(&member.key.start))
                .map(|member| (self.json(&member.key), self.json(&member.value))),
            false => walked.next(),
        })
    }

    /// Replaces or adds the value at `path`, and the objects above it if they are missing.
    pub(crate) fn set(&mut self, path: &[&str], value: &str) {
        let start = if let Some(old) = self.get(path).map(|old| self.span(old)) {
            self.splice(old.clone(), value);
            old.start
        } else if let Some((key, above)) = path.split_last() {
            let Some(parent) = self.get(above).filter(|parent| parent.is_object()) else {
                return self.set(above, &super::object([(key, value)]));
            };
            let at = self.span(parent).end - 1;
            let comma = if self.text[..at].trim_ascii_end().ends_with('{') { "" } else { "," };
            let (tag, length, key) = (Tag::new(path.len(), key.as_bytes()), key.len(), quote(key));
            let has_escapes = key.len() > length + 2;
            self.splice(at..at, &[comma, &key, ":", value].concat());
            let key = at + comma.len()..at + comma.len() + key.len();
            let start = key.end + 1;
            if path.len() <= INDEXED_DEPTH {
                self.index.push(Member { tag, has_escapes, key, value: start..start + value.len() });
            }
            start
        } else {
            return;
        };
        if path.len() < INDEXED_DEPTH && value.starts_with('{') {
            self.index_inside(start..start + value.len(), path.len());
        }
    }

    /// Removes the members of the object at `path` whose keys are `unwanted`.
    pub(crate) fn remove(&mut self, path: &[&str], unwanted: &[&str]) {
        let is_there = |name: &&str| self.get(&[path, &[name]].concat()).is_some();
        if !self.index.is_complete() && !unwanted.iter().any(is_there) {
            return;
        }
        let cuts = self.cuts(path, unwanted);
        if cuts.len() <= unwanted.len() {
            return cuts.into_iter().rev().for_each(|cut| self.splice(cut, ""));
        }
        // Only repeated keys need more cuts, and cutting them one by one would take quadratic time.
        let (mut kept, mut from) = (String::with_capacity(self.text.len()), 0);
        for cut in cuts {
            kept += &self.text[std::mem::replace(&mut from, cut.end)..cut.start];
        }
        *self = Self::trusted(kept + &self.text[from..]);
    }

    fn cuts(&self, path: &[&str], unwanted: &[&str]) -> Vec<Range<usize>> {
        let mut members = self.members(path).peekable();
        let mut cuts: Vec<Range<usize>> = Vec::new();
        let (mut keeps_any, mut previous_end) = (false, 0);
        while let Some((key, value)) = members.next() {
            let (start, end) = (self.span(key).start, self.span(value).end);
            let after_previous = std::mem::replace(&mut previous_end, end);
            if !unwanted.iter().any(|name| key.is(name)) {
                keeps_any = true;
                continue;
            }
            // Each takes one comma with it: the one before, or else the one after.
            let cut = match members.peek() {
                _ if keeps_any => after_previous..end,
                Some(&(next, _)) => start..self.span(next).start,
                None => start..end,
            };
            match cuts.last_mut() {
                Some(last) if last.end == cut.start => last.end = cut.end,
                _ => cuts.push(cut),
            }
        }
        cuts
    }

    /// Adds the members of an object that has just been written, below `above` others.
    fn index_inside(&mut self, object: Range<usize>, above: usize) {
        let inner = scan(self.text[object.clone()].as_bytes(), above, usize::MAX).expect("we build valid JSON").index;
        if !inner.is_complete() {
            return *self = Self::trusted(std::mem::take(&mut self.text));
        }
        let moved = |span: Range<usize>| span.start + object.start..span.end + object.start;
        for member in inner.members {
            self.index.push(Member { key: moved(member.key), value: moved(member.value), ..member });
        }
    }

    #[inline(always)]
    fn has_key(&self, member: &Member, key: &str) -> bool {
        match member.has_escapes {
            true => self.json(&member.key).is(key),
            false => are_equal(&self.text.as_bytes()[member.key.start + 1..member.key.end - 1], key.as_bytes()),
        }
    }

    #[inline(always)]
    fn json(&self, span: &Range<usize>) -> Json<'_> {
        Json::trusted(&self.text[span.clone()])
    }

    fn span(&self, value: Json) -> Range<usize> {
        let start = value.text().as_ptr() as usize - self.text.as_ptr() as usize;
        start..start + value.text().len()
    }

    fn splice(&mut self, old: Range<usize>, new: &str) {
        let growth = new.len().saturating_sub(old.len());
        if self.text.capacity() - self.text.len() < growth {
            // Room for the next few edits, where `reserve` would double a large message.
            self.text.reserve_exact(growth + 256);
        }
        self.text.replace_range(old.clone(), new);
        let moved = |at: usize| at + new.len() - old.len();
        self.index.members.retain(|member| !old.contains(&member.key.start));
        for Member { key, value, .. } in &mut self.index.members {
            if key.start >= old.end {
                *key = moved(key.start)..moved(key.end);
                *value = moved(value.start)..moved(value.end);
            } else if value.end > old.start {
                value.end = moved(value.end);
            }
        }
    }
}

/// Word by word, where `==` would call a `memcmp` that goes byte by byte in wasm.
#[inline(always)]
fn are_equal(one: &[u8], other: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> Option<(&[u8; N], &[u8; N])> {
        bytes.first_chunk().zip(bytes.last_chunk())
    }
    let words = |bytes| <[u8]>::as_chunks::<8>(bytes).0.iter();
    one.len() == other.len()
        && match one.len() {
            0..2 => one.first() == other.first(),
            2..4 => ends::<2>(one) == ends(other),
            4..8 => ends::<4>(one) == ends(other),
            _ => ends::<8>(one) == ends(other) && words(one).eq(words(other)),
        }
}
