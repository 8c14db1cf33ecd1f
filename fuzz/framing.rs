//! Lines, SSE, links, messages and mirrored headers. Where the bytes are split must make no difference.
//! The line that `--lazy` stores is here too.

#![no_main]

#[path = "../guest/src/transport/lazy/catalog.rs"]
mod catalog;
#[path = "../guest/src/heap.rs"]
mod heap;
#[path = "../guest/src/json/mod.rs"]
mod json;
#[path = "../guest/src/map.rs"]
mod map;
#[path = "../guest/src/wire/mod.rs"]
mod wire;

use mcp_bridge_common::config::Limits;
use mcp_bridge_guest::machine;
use wire::mirrored::{self, Catalog};
use wire::{Collected, Frame, Id, Key, Kind, LineReader, Message, Method, link, sse};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [limit, piece, bytes @ ..] = input else { return };
    let (limit, piece) = (usize::from(*limit) * 4, usize::from(*piece).max(1));
    assert_eq!(lines(bytes, limit, piece), lines(bytes, limit, usize::MAX));
    assert_eq!(events(bytes, limit, piece), events(bytes, limit, usize::MAX));
    assert_eq!(linked(bytes, piece), linked(bytes, usize::MAX));
    stored(bytes);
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

/// Each message also comes through another link as it is, with the call that it belongs to.
fn linked(bytes: &[u8], piece: usize) -> Vec<(String, Option<Key>)> {
    let mut reader = link::Reader::new(Limits::default());
    let forward = |link::Received { message, origin }| {
        let (id, text) = (message.id().unwrap_or(Id::number(1)), message.text().to_owned());
        let expected = (message.kind() != Kind::Response).then(|| id.key());
        let line = [link::line(message, Some(&id)), b"\n".into()].concat();
        let [again] = &link::Reader::new(Limits::default()).push(&line)[..] else { panic!("not one line: {text}") };
        assert_eq!((again.message.text(), &again.origin), (&*text, &expected));
        (text, origin)
    };
    bytes.chunks(piece).flat_map(|piece| reader.push(piece)).map(forward).collect()
}

/// A catalog is stored as one line, which reads back as the same.
fn stored(bytes: &[u8]) {
    let rewritten = |bytes: &[u8]| {
        let mut catalog = catalog::Catalog::read(bytes.into(), 16);
        _ = catalog.offers(Method::ListTools, false);
        // Only a change makes it write.
        catalog.insert("new".into(), Message::result(&Id::number(0), &bytes.len().to_string()));
        catalog.insert("new".into(), Message::result(&Id::number(0), "{}"));
        catalog.take_unsaved().unwrap()
    };
    let line = rewritten(bytes);
    assert!(!line.contains('\n'));
    assert_eq!(rewritten(line.as_bytes()), line);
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
