//! Redacts responses, to keep from somebody else's core the credentials that a server repeats, as error pages often do.
//!
//! A credential may straddle two chunks, so the end of a chunk is held back. How much never depends
//! on the credentials, or a core could learn them byte by byte from where the chunks end.

use std::collections::HashMap;

use futures_util::stream::try_unfold;
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use hyper::header::{CONTENT_LENGTH, HeaderValue};
use mcp_bridge_common::redaction;

use crate::telemetry::redaction::{redact, redact_bytes, secrets_in};
use crate::wasm::machine::{Channel, Chunk, Event};

/// Of a long line. No server takes a credential that is longer.
const HELD_BACK: usize = 16 * 1024;

pub(crate) struct ResponseRedactor {
    is_on: bool,
    /// For each reply that is under way, the end of its unfinished line.
    tails: HashMap<Channel, Vec<u8>>,
}

impl ResponseRedactor {
    pub(super) fn new(is_on: bool) -> Self {
        Self { is_on, tails: HashMap::new() }
    }

    /// Adds to `events` what the core may see of `event`.
    pub(crate) fn redact(&mut self, mut event: Event, events: &mut Vec<Event>) {
        match &mut event {
            _ if !self.is_on => {}
            Event::Response(response) => {
                // A cookie may be a credential.
                response.headers.retain(|(name, _)| name != "set-cookie");
                for (_, value) in &mut response.headers {
                    *value = redact(value).into_owned();
                }
                self.tails.insert(response.channel, Vec::new());
            }
            Event::Data(Chunk { channel, bytes }) => {
                if let Some(tail) = self.tails.get_mut(channel) {
                    *bytes = release(tail, bytes);
                }
            }
            Event::End(channel) => {
                let tail = self.tails.remove(channel).filter(|tail| !tail.is_empty());
                events.extend(tail.map(|tail| Event::Data(Chunk { channel: *channel, bytes: redact_bytes(&tail) })));
            }
            Event::Failed(failure) => self.forget(failure.channel),
            _ => {}
        }
        events.push(event);
    }

    pub(crate) fn forget(&mut self, channel: Channel) {
        if self.is_on {
            self.tails.remove(&channel);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.tails.clear();
    }
}

/// The same for a component that makes its requests through WASI.
pub(crate) fn redact_response(response: reqwest::Response) -> reqwest::Response {
    let mut head = hyper::Response::new(());
    *head.status_mut() = response.status();
    for (name, value) in response.headers().iter().filter(|(name, _)| *name != CONTENT_LENGTH) {
        head.headers_mut()
            .extend(HeaderValue::try_from(redact_bytes(value.as_bytes())).map(|value| (name.clone(), value)));
    }
    let frames = try_unfold(Some((response, Vec::new())), async |state| -> reqwest::Result<_> {
        let Some((mut response, mut tail)) = state else { return Ok(None) };
        let (bytes, state) = match response.chunk().await? {
            Some(bytes) => (release(&mut tail, &bytes), Some((response, tail))),
            None => (redact_bytes(&tail), None),
        };
        Ok(Some((Frame::data(Bytes::from(bytes)), state)))
    });
    head.map(|()| reqwest::Body::wrap(StreamBody::new(frames))).into()
}

/// No credential has a line break in it.
fn release(tail: &mut Vec<u8>, bytes: &[u8]) -> Vec<u8> {
    tail.extend_from_slice(bytes);
    let earliest = tail.len().saturating_sub(HELD_BACK);
    let last_break = tail[earliest..].iter().rposition(|byte| matches!(byte, b'\n' | b'\r'));
    let mut end = earliest + last_break.map_or(0, |index| index + 1);
    // The tail stays as it came, since a short credential in it may be the start of a longer one.
    let mut matches = secrets_in(tail);
    matches.retain(|found| found.start < end);
    if let Some(straddling) = matches.pop_if(|found| found.end > end && found.len() <= HELD_BACK) {
        end = straddling.start;
    }
    end = end.max(matches.last().map_or(0, |found| found.end));
    let ready = redaction::mask(&tail[..end], &matches);
    tail.drain(..end);
    ready
}
