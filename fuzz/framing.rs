//! Lines, SSE, messages and mirrored headers. Where the bytes are split must make no difference.

#![no_main]

#[path = "../guest/src/heap.rs"]
mod heap;
#[path = "../guest/src/json/mod.rs"]
mod json;
#[path = "../guest/src/map.rs"]
mod map;
#[path = "../guest/src/wire/mod.rs"]
mod wire;

use mcp_bridge_guest::machine;
use wire::mirrored::{self, Catalog};
use wire::{Collected, Frame, Kind, LineReader, Message, sse};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [limit, piece, bytes @ ..] = input else { return };
    let (limit, piece) = (usize::from(*limit) * 4, usize::from(*piece).max(1));
    assert_eq!(lines(bytes, limit, piece), lines(bytes, limit, usize::MAX));
    assert_eq!(events(bytes, limit, piece), events(bytes, limit, usize::MAX));
});

fn lines(bytes: &[u8], limit: usize, piece: usize) -> Vec<String> {
    let mut reader = LineReader::new(limit);
    let mut lines: Vec<_> = bytes.chunks(piece).flat_map(|piece| reader.push(piece)).collect();
    lines.extend(reader.finish());
    lines.into_iter().map(describe).collect()
}

fn events(bytes: &[u8], limit: usize, piece: usize) -> (Vec<(String, String)>, sse::Cursor) {
    let mut parser = sse::Parser::new(limit, sse::Cursor::default());
    let events = bytes.chunks(piece).flat_map(|piece| parser.push(piece));
    (events.map(|event| (event.name, describe(event.data))).collect(), parser.into_cursor())
}

fn describe(collected: Collected) -> String {
    let entries = Frame::parse(collected, 16).entries;
    entries.iter().flatten().filter(|message| message.kind() == Kind::Request).for_each(mirror);
    format!("{entries:?}")
}

/// The headers that we make of a request are plain text, and pass our own check.
fn mirror(request: &Message) {
    let mut catalog = Catalog::default();
    _ = request.get(&["params"]).map(|tool| catalog.learn(tool));
    let headers = [mirrored::standard(request), catalog.headers(request)].concat();
    assert!(headers.iter().all(|(_, value)| value.is_ascii() && !value.contains(['\r', '\n', '\0'])));
    assert!(catalog.check(request, &headers).is_ok());
    _ = mirrored::check_standard(request, &headers);
}
