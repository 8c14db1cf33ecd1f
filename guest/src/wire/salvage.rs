//! Finds the id in a message that is too large or too broken to parse, in constant memory.

use super::{Fault, Id, Malformed};
use crate::json::{Document, plain_run};

/// Longer keys and ids are not looked at.
const MAX_TOKEN: usize = 1024;

#[derive(Default)]
pub(super) struct Salvage {
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The top-level key or value being read.
    token: Vec<u8>,
    reading_id: bool,
    id: Option<Id>,
    has_method: bool,
    has_outcome: bool,
}

impl Salvage {
    pub(super) fn push(&mut self, mut bytes: &[u8]) {
        loop {
            if self.in_string && !self.escaped {
                let (plain, rest) = bytes.split_at(plain_run(bytes));
                self.note(plain);
                bytes = rest;
            }
            let Some((&byte, rest)) = bytes.split_first() else { return };
            bytes = rest;
            match byte {
                _ if self.in_string => {
                    self.in_string = self.escaped || byte != b'"';
                    self.escaped = !self.escaped && byte == b'\\';
                    self.note(&[byte]);
                }
                b'{' | b'[' if self.depth > 0 || byte == b'{' => self.depth += 1,
                _ if self.depth == 0 => {}
                b':' if self.depth == 1 => self.end_key(),
                b',' if self.depth == 1 => self.end_value(),
                b'}' | b']' => {
                    self.depth -= 1;
                    if self.depth == 0 {
                        self.end_value();
                    }
                }
                _ => {
                    self.in_string = byte == b'"';
                    self.note(&[byte]);
                }
            }
        }
    }

    pub(super) fn has_id(&self) -> bool {
        self.id.is_some()
    }

    pub(super) fn into_malformed(mut self, fault: Fault, excerpt: String) -> Box<Malformed> {
        // A number at the very end may have lost digits, and so name another request.
        if self.token.trim_ascii_end().ends_with(b"\"") {
            self.end_value();
        }
        Box::new(Malformed {
            fault,
            id: self.id,
            is_answer: self.has_outcome && !self.has_method,
            has_method: self.has_method,
            excerpt,
        })
    }

    fn note(&mut self, bytes: &[u8]) {
        if self.depth == 1 {
            let room = MAX_TOKEN - self.token.len();
            self.token.extend_from_slice(&bytes[..bytes.len().min(room)]);
        }
    }

    fn end_key(&mut self) {
        let key = self.token.trim_ascii();
        self.reading_id = key == b"\"id\"";
        self.has_method |= key == b"\"method\"";
        self.has_outcome |= key == b"\"result\"" || key == b"\"error\"";
        self.token.clear();
    }

    fn end_value(&mut self) {
        if std::mem::take(&mut self.reading_id) && self.token.len() < MAX_TOKEN {
            self.id = Document::parse(self.token.clone(), 1).ok().and_then(|value| Id::of(value.root()));
        }
        self.token.clear();
    }
}
