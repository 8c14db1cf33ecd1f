//! A server at a URL, behind a network and a gateway that fail in every way that they can.

use std::collections::BTreeMap;

use mcp_bridge_guest::machine::FailureKind;
use serde_json::Value;

use super::env::{BackEnd, Env};
use super::server::Server;
use crate::support::{Channel, EVENT_STREAM, JSON, header, messages};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Dialect {
    #[default]
    Streamable,
    OldSse,
    Modern,
}

#[derive(Default)]
pub(super) struct Remote {
    pub(super) dialect: Dialect,
    /// Under the channel that opened each. A modern request is a session of its own.
    pub(super) sessions: BTreeMap<Channel, Session>,
}

pub(super) struct Session {
    server: Server,
    streams: BTreeMap<Channel, Stream>,
}

#[derive(Default)]
struct Stream {
    /// Null for the stream that belongs to no request.
    request: Value,
    reader: Option<Channel>,
    events: Vec<String>,
    sent: usize,
    is_complete: bool,
}

impl Remote {
    fn accept(&mut self, env: &mut Env, channel: Channel) {
        let host = &mut env.host;
        match if env.has_faults { env.random.below(40) } else { usize::MAX } {
            _ if host.wire(channel).is_closed => {}
            0 | 1 => host.fail(channel, FailureKind::Unsent),
            2 => host.fail(channel, FailureKind::Broken),
            3 => host.reply(channel, 429, &[("retry-after", "1")], ""),
            4 => host.reply(channel, 503, &[], "<html>Unavailable</html>"),
            // The request gets through, and the reply does not.
            5 => {
                host.fail(channel, FailureKind::Broken);
                self.serve(env, channel);
            }
            6 => {
                host.reply(channel, 504, &[], "<html>Gateway Timeout</html>");
                self.serve(env, channel);
            }
            _ => self.serve(env, channel),
        }
    }

    fn serve(&mut self, Env { host, history, .. }: &mut Env, channel: Channel) {
        let fetch = host.fetch(channel).clone();
        let message = messages::parse(Some(host.fetch_body(channel)).filter(|body| !body.is_empty()).unwrap_or("null"));
        let (message, is_old) = (&message[0], self.dialect == Dialect::OldSse);
        let named = header(&fetch.headers, "mcp-session-id").or(fetch.target.as_deref());
        let key = named.map_or(channel, |name| name.parse().unwrap());
        let may_open = match self.dialect {
            Dialect::Streamable => message["method"] == "initialize",
            Dialect::OldSse => fetch.method == "GET",
            Dialect::Modern => message["method"] != "initialize",
        };
        if named.is_none() && !may_open {
            let code = if self.dialect == Dialect::Modern { -32022 } else { -32000 };
            return host.reply(channel, 400, &[JSON], messages::error(&Value::Null, code));
        } else if named.is_none() {
            let server = Server::new(self.dialect == Dialect::Modern);
            self.sessions.insert(key, Session { server, streams: BTreeMap::new() });
        }
        let Some(session) = self.sessions.get_mut(&key) else { return host.reply(channel, 404, &[], "") };
        if fetch.method == "DELETE" {
            self.sessions.remove(&key);
            return host.reply(channel, 200, &[], "");
        } else if fetch.method == "POST" {
            session.server.receive(history, message);
            if is_old || message["id"].is_null() || message["method"].is_null() {
                return host.reply(channel, 202, &[], "");
            }
        }
        let resumed = header(&fetch.headers, "last-event-id").map(|id| id.split_once('-').unwrap());
        let (stream, sent) =
            resumed.map_or((channel, 0), |(stream, sent)| (stream.parse().unwrap(), sent.parse().unwrap()));
        let first = if is_old { format!("event: endpoint\ndata: {key}") } else { "data:".into() };
        let new = || Stream { request: message["id"].clone(), events: vec![first], ..Stream::default() };
        let stream = session.streams.entry(stream).or_insert_with(new);
        (stream.reader, stream.sent) = (Some(channel), sent);
        host.respond(channel, 200, &[EVENT_STREAM, ("mcp-session-id", &key.to_string())][..2 - usize::from(is_old)]);
    }

    /// Sends up to `limit` events on each stream. Returns whether anything happened.
    fn exchange(&mut self, env: &mut Env, limit: usize) -> bool {
        let mut is_busy = !env.host.opened.is_empty();
        for channel in std::mem::take(&mut env.host.opened) {
            self.accept(env, channel);
        }
        let Env { host, history, .. } = env;
        for Session { server, streams } in self.sessions.values_mut() {
            for (request, message) in server.said.drain(..) {
                let request = if self.dialect == Dialect::OldSse { Value::Null } else { request };
                if let Some(stream) = streams.values_mut().rfind(|stream| stream.request == request) {
                    stream.is_complete |= !request.is_null() && message["method"].is_null();
                    stream.events.push(format!("data: {message}"));
                }
            }
            for (name, stream) in streams.iter_mut() {
                if stream.reader.take_if(|reader| host.wire(*reader).is_closed).is_some()
                    && self.dialect == Dialect::Modern
                {
                    server.cancel(history, &stream.request);
                }
                let Some(reader) = stream.reader else { continue };
                for event in stream.events[stream.sent..].iter().take(limit) {
                    (stream.sent, is_busy) = (stream.sent + 1, true);
                    host.feed(reader, format!("id: {name}-{}\n{event}\n\n", stream.sent));
                }
                if stream.is_complete && stream.sent == stream.events.len() {
                    host.end(stream.reader.take().unwrap());
                }
            }
        }
        let is_read = |session: &Session| session.streams.values().any(|stream| stream.reader.is_some());
        self.sessions.retain(|_, session| self.dialect == Dialect::Streamable || is_read(session));
        is_busy
    }
}

impl BackEnd for Remote {
    fn servers(&mut self) -> Vec<&mut Server> {
        self.sessions.values_mut().map(|session| &mut session.server).collect()
    }

    fn deliver_some(&mut self, env: &mut Env) {
        self.exchange(env, 1);
    }

    fn flush(&mut self, env: &mut Env) {
        assert!((0..1000).any(|_| !self.exchange(env, usize::MAX)), "the core never stops fetching");
    }

    fn inject_fault(&mut self, Env { host, random, .. }: &mut Env) {
        let Some(key) = random.any(self.sessions.keys().copied()) else { return };
        if random.one_in(3) {
            let forgotten = self.sessions.remove(&key).unwrap();
            let readers = forgotten.streams.into_values().filter_map(|stream| stream.reader);
            return readers.for_each(|reader| host.fail(reader, FailureKind::Broken));
        }
        let streams = self.sessions.get_mut(&key).unwrap().streams.values_mut();
        let read = random.any(streams.filter(|stream| stream.reader.is_some()));
        let Some(reader) = read.and_then(|stream| stream.reader.take()) else { return };
        host.feed(reader, "id: 0-0\ndata: {\"jsonrpc\":");
        if random.one_in(2) { host.end(reader) } else { host.fail(reader, FailureKind::Broken) }
    }
}
