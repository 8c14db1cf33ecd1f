//! A debug line for each HTTP exchange with the server. It has no URL, header or body, since those hold secrets.

use super::{Channel, Instant, Io, log};
use crate::machine::{Action, Event, FailureKind};
use crate::map::Map;

#[derive(Default)]
pub(crate) struct ExchangeLog(Map<Channel, (String, Instant)>);

impl ExchangeLog {
    pub(crate) fn note_event(&mut self, io: &mut Io, event: &Event) {
        let (channel, outcome) = match event {
            Event::Response(response) => (response.channel, response.status.to_string()),
            Event::Failed(failure) if failure.kind == FailureKind::Broken => (failure.channel, "broken".into()),
            Event::Failed(failure) => (failure.channel, "not sent".into()),
            _ => return,
        };
        self.finish(io, channel, &outcome);
    }

    /// Call it once, at the end of a step.
    pub(crate) fn note_actions(&mut self, io: &mut Io) {
        for action in std::mem::take(&mut io.actions) {
            match &action {
                Action::Fetch(fetch) => _ = self.0.insert(fetch.channel, (fetch.method.clone(), io.now)),
                Action::Close(channel) => self.finish(io, *channel, "given up"),
                _ => {}
            }
            io.act(action);
        }
    }

    fn finish(&mut self, io: &mut Io, channel: Channel, outcome: &str) {
        if let Some((method, since)) = self.0.remove(&channel) {
            let millis = (io.now - since).as_millis();
            log!(io, Debug, "HTTP {method} to the server: {outcome} in {millis} ms");
        }
    }
}
