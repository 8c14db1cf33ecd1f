//! All streams, the requests that are open on them, and the connections that read them.

use std::collections::BTreeMap;

use super::backlog::StreamId;
use super::metrics::Metrics;
use super::refusal::reply_empty;
use super::stream::{DueAnswer, Purpose, Stream};
use crate::ids::UpstreamId;
use crate::io::{Channel, Io};
use crate::machine::{Action, Headers};
use crate::upstream::{Content, Delivery};
use crate::wire::{Id, Malformed, Message, Method};

pub(super) struct StreamTable {
    all: BTreeMap<StreamId, Box<Stream>>,
    /// The stream that each GET is reading.
    readers: BTreeMap<Channel, StreamId>,
    open_requests: OpenRequests,
    metrics: Option<Metrics>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct OpenRequests {
    pub(super) calls: usize,
    /// These stay open for good, so they have a limit of their own.
    pub(super) listens: usize,
}

impl OpenRequests {
    fn of(&mut self, method: Method) -> &mut usize {
        if method == Method::Listen { &mut self.listens } else { &mut self.calls }
    }
}

impl StreamTable {
    pub(super) fn new(has_metrics: bool) -> Self {
        let (all, readers, open_requests) = Default::default();
        Self { all, readers, open_requests, metrics: has_metrics.then(Metrics::default) }
    }

    pub(super) fn insert(&mut self, mut stream: Box<Stream>) {
        stream.is_too_quiet();
        self.all.insert(stream.id, stream);
    }

    /// For one that has ended.
    pub(super) fn remove(&mut self, id: StreamId) {
        self.all.remove(&id);
    }

    pub(super) fn get(&self, id: StreamId) -> Option<&Stream> {
        self.all.get(&id).map(Box::as_ref)
    }

    pub(super) fn get_mut(&mut self, id: StreamId) -> Option<&mut Stream> {
        self.all.get_mut(&id).map(Box::as_mut)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Stream> {
        self.all.values().map(Box::as_ref)
    }

    pub(super) fn open_requests(&self) -> OpenRequests {
        self.open_requests
    }

    /// Notes the requests among `entries`, and answers those that are malformed.
    pub(super) fn expect_answers(
        &mut self,
        io: &mut Io,
        id: StreamId,
        entries: &[Result<Message, Box<Malformed>>],
        revision: Option<&str>,
    ) {
        let Some(stream) = self.all.get_mut(&id) else { return };
        for entry in entries {
            match entry.as_ref().map(|message| (message.request_id(), message.method())) {
                Ok((Some(id), method)) => {
                    *self.open_requests.of(method) += 1;
                    stream.due.insert((id, io.serial()), DueAnswer { method, since: io.now });
                }
                Ok((None, _)) => {}
                Err(malformed) => stream.send(io, Message::refusal(malformed.id.as_ref(), &malformed.fault, revision)),
            }
        }
    }

    /// Ends a request that is open on a stream, with its answer or, if it was cancelled, without.
    pub(super) fn close_request(
        &mut self,
        io: &Io,
        id: StreamId,
        request: Id,
        answer: Option<&Message>,
    ) -> Option<(&mut Stream, Method)> {
        let stream = self.all.get_mut(&id)?;
        let (_, due) = stream.due.extract_if((request.clone(), 0)..=(request, u64::MAX), |_, _| true).next()?;
        *self.open_requests.of(due.method) -= 1;
        if let Some(metrics) = &mut self.metrics {
            metrics.record(due.method, io.now - due.since, answer.is_some_and(|answer| answer.fault().is_some()));
        }
        Some((stream, due.method))
    }

    /// Ends the response. The stream is kept only if it has sent events, and then this returns it.
    pub(super) fn end(&mut self, io: &mut Io, id: StreamId, fields: Headers) -> Option<&Stream> {
        let mut stream = self.all.remove(&id)?;
        stream.channel.inspect(|channel| _ = self.readers.remove(channel));
        stream.end(io, fields);
        stream.backlog.has_events().then(|| &**self.all.entry(id).or_insert(stream))
    }

    /// Ends a stream now, with `last_word` as the answer to each request that is still open.
    pub(super) fn abort(&mut self, io: &mut Io, id: StreamId, last_word: impl Fn(&Id, Method) -> Message) {
        let Some(stream) = self.all.get_mut(&id) else { return };
        for ((request, _), DueAnswer { method, .. }) in std::mem::take(&mut stream.due) {
            *self.open_requests.of(method) -= 1;
            stream.send(io, last_word(&request, method));
        }
        self.end(io, id, Vec::new());
        self.remove(id);
    }

    /// Lets `channel` read a stream, in the place of any earlier reader, from after event `seen`.
    pub(super) fn attach(
        &mut self,
        io: &mut Io,
        id: StreamId,
        channel: Channel,
        seen: Option<u64>,
        knows_priming: bool,
    ) {
        let Some(stream) = self.all.get_mut(&id) else { return };
        // An empty stream would tell the client to come back.
        if stream.is_answered() && seen.is_some_and(|seen| stream.backlog.ends_with(seen)) {
            return reply_empty(io, channel, 204);
        }
        if let Some(earlier) = stream.channel.replace(channel) {
            self.readers.remove(&earlier);
            io.act(if stream.answers.is_some() { Action::Close(earlier) } else { Action::Finish(earlier) });
        }
        stream.is_congested = false;
        stream.send_head(io, Vec::new());
        match seen {
            Some(seen) => stream.backlog.replay(io, channel, id, seen),
            None if stream.purpose == Purpose::Standalone => stream.prime(io, knows_priming),
            None => {}
        }
        stream.flush(io);
        if stream.is_answered() {
            return stream.end(io, Vec::new());
        }
        self.readers.insert(channel, id);
    }

    /// The stream that the channel was reading.
    pub(super) fn detach(&mut self, channel: Channel) -> Option<&Stream> {
        let id = self.readers.remove(&channel).unwrap_or(channel);
        let stream = self.all.get_mut(&id)?;
        stream.channel.take_if(|attached| *attached == channel).map(|_| &**stream)
    }

    pub(super) fn take_unbegun(&mut self) -> Vec<Channel> {
        self.all
            .values_mut()
            .filter(|stream| stream.answers.is_some())
            .filter_map(|stream| stream.channel.take())
            .collect()
    }

    pub(super) fn set_congested(&mut self, io: &mut Io, channel: Channel, is_congested: bool) {
        let id = self.readers.get(&channel).copied().unwrap_or(channel);
        if let Some(stream) = self.all.get_mut(&id).filter(|stream| stream.channel == Some(channel)) {
            stream.is_congested = is_congested;
            if !is_congested {
                stream.flush(io);
            }
        }
    }

    /// If that is what a delivery holds for a modern client, with the connection that it came by.
    pub(super) fn tool_list<'a>(&self, delivery: &'a Delivery) -> Option<(UpstreamId, &'a Message)> {
        let Content::Message(list) = &delivery.content else { return None };
        let stream = self.get(delivery.ticket?).filter(|stream| stream.is_modern())?;
        list.get(&["result", "tools"]).map(|_| (stream.client.upstream, list))
    }

    pub(super) fn reply_with_metrics(&self, io: &mut Io, channel: Channel, sessions: usize) {
        self.metrics.iter().for_each(|metrics| metrics.reply(io, channel, sessions, self.open_requests.calls));
    }
}
