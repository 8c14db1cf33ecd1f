//! The connections that read streams: they come, fall behind, need keeping alive, and go.

use super::HttpFront;
use super::refusal::reply_empty;
use super::stream::{Purpose, Stream, StreamId};
use crate::io::{Channel, Io};
use crate::machine::Action;
use crate::upstream::Upstreams;
use crate::wire::mcp;

impl HttpFront {
    /// Lets `channel` read a stream, in the place of any earlier reader, from after event `seen`.
    pub(super) fn attach(&mut self, io: &mut Io, id: StreamId, channel: Channel, seen: Option<u64>) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        let is_over = stream.due.is_empty() && matches!(stream.purpose, Purpose::Reply { .. });
        // An empty stream would tell the client to come back.
        if is_over && seen.is_some_and(|seen| stream.backlog.ends_with(seen)) {
            return reply_empty(io, channel, 204);
        }
        if let Some(earlier) = stream.channel.replace(channel) {
            self.readers.remove(&earlier);
            io.act(if stream.gathered.is_some() { Action::Close(earlier) } else { Action::Finish(earlier) });
        }
        stream.is_congested = false;
        stream.send_head(io, Vec::new());
        match seen {
            Some(seen) => stream.backlog.replay(io, channel, id, seen),
            None if stream.purpose == Purpose::Standalone => self.prime(io, id),
            None => {}
        }
        let Some(stream) = self.streams.get_mut(&id) else { return };
        stream.flush(io, id);
        if is_over {
            return stream.end(io, id, Vec::new());
        }
        self.readers.insert(channel, id);
        self.alarm.set(io, stream.nudge_at);
    }

    pub(super) fn handle_disconnect(&mut self, io: &mut Io, upstreams: &mut Upstreams, channel: Channel) {
        let id = self.readers.remove(&channel).unwrap_or(channel);
        let Some(stream) = self.streams.get_mut(&id).filter(|stream| stream.channel == Some(channel)) else { return };
        stream.channel = None;
        let client = stream.client;
        self.sessions.await_reader(io, client.id);
        if stream.purpose == Purpose::OldSse || stream.opens_session {
            self.end_session(io, upstreams, client.id, "its client has gone");
        } else if stream.is_modern() {
            self.abort_stream(io, id, crate::front::farewell);
            self.params.withdraw(client.upstream, id);
            upstreams.leave(io, client);
        }
    }

    pub(super) fn set_congested(&mut self, io: &mut Io, channel: Channel, is_congested: bool) {
        let id = self.readers.get(&channel).copied().unwrap_or(channel);
        if let Some(stream) = self.streams.get_mut(&id).filter(|stream| stream.channel == Some(channel)) {
            stream.is_congested = is_congested;
            if !is_congested {
                stream.flush(io, id);
            }
        }
    }

    /// Starts the streams of slow calls, and keeps quiet ones alive.
    pub(super) fn tend_streams(&mut self, io: &mut Io) {
        let mut is_due = |stream: &Stream| {
            stream.is_attached() && stream.carries_events(io) && self.alarm.is_due(io, stream.nudge_at)
        };
        let due: Vec<StreamId> = self.streams.iter().filter(|(_, stream)| is_due(stream)).map(|(id, _)| *id).collect();
        for id in due {
            let Some(stream) = self.streams.get_mut(&id) else { continue };
            stream.nudge_at = self.alarm.after(io, io.config.keep_alive);
            stream.backlog.forget_old(io);
            if stream.gathered.is_some() {
                stream.send_head(io, Vec::new());
                self.prime(io, id);
            } else if let Some(channel) = stream.channel.filter(|_| !stream.is_congested) {
                io.write(channel, b": keep-alive\n\n");
            }
        }
    }

    fn prime(&mut self, io: &mut Io, id: StreamId) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        let knows_priming = self.sessions.revision(stream.client.id) >= Some(mcp::LATEST_LEGACY);
        if let Some(channel) = stream.channel {
            stream.backlog.prime(io, channel, stream.resumable(io, id).filter(|_| knows_priming));
        }
        stream.flush(io, id);
    }
}
