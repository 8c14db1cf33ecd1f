//! A recording, sorted into what the server said in reply to each thing that it was told.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::json::{self, Document, Json};
use crate::machine::Direction;
use crate::map::Map;
use crate::wire::{Key, Kind, Line, Message, Method, mcp};

#[derive(Default)]
pub(super) struct Recording {
    /// What the server said for each thing that it was told. The first is what it said before any.
    scripts: Vec<Vec<Line>>,
    /// The scripts for each match key in their order, and how many have been played.
    by_key: Map<String, (Vec<usize>, usize)>,
    connections: Map<String, Connection>,
}

/// Where the lines of one recorded connection go, while the recording is being read.
#[derive(Default)]
struct Connection {
    /// The id, progress token and script of each request that has no answer yet, oldest first.
    open: Vec<(Key, Option<Key>, usize)>,
    latest: Option<usize>,
}

impl Recording {
    pub(super) fn add(&mut self, entry: &Document, max_depth: usize) -> Option<()> {
        let direction = match &*entry.get(&["direction"])?.as_str()? {
            "to-server" => Direction::ToServer,
            "from-server" => Direction::FromServer,
            _ => Direction::Diagnostics,
        };
        let text =
            entry.get(&["message"]).map(|message| message.text().into()).or_else(|| entry.get(&["text"])?.as_str());
        let bytes = text
            .map(|text| text.into_owned().into_bytes())
            .or_else(|| BASE64_STANDARD.decode(&*entry.get(&["base64"])?.as_str()?).ok())?;
        let line = Line::of_bytes(direction, [&bytes[..], b"\n"].concat(), max_depth);

        self.scripts.resize_with(self.scripts.len().max(1), Vec::new);
        let is_first = self.connections.is_empty();
        let connection = self.connections.entry(entry.get(&["connection"]).map_or("", Json::text).into()).or_default();
        connection.latest = connection.latest.or(is_first.then_some(0));
        let message = line.message.as_ref();
        if direction == Direction::ToServer {
            let script = self.scripts.len();
            if let Some(cancelled) = message.and_then(Message::cancelled) {
                connection.open.retain(|(id, ..)| *id != cancelled);
            }
            self.by_key.entry(match_key(&line)?).or_default().0.push(script);
            self.scripts.push(Vec::new());
            connection.open.extend(
                line.request_id()
                    .map(|id| (id.key(), message.and_then(|request| request.key(mcp::ASKED_PROGRESS)), script)),
            );
            connection.latest = Some(script);
            return Some(());
        }
        let named = message.and_then(|message| message.answered().or_else(|| message.key(mcp::NOTIFIED_SUBSCRIPTION)));
        let token = message.and_then(|message| message.key(mcp::REPORTED_PROGRESS));
        let cause = connection
            .open
            .iter()
            .position(|(id, own, _)| Some(id) == named.as_ref() || (token.is_some() && *own == token));
        let script = match cause {
            Some(index) if message.is_some_and(|message| message.kind() == Kind::Response) => {
                connection.open.remove(index).2
            }
            Some(index) => connection.open[index].2,
            None if named.is_some() || token.is_some() => return None,
            None => connection.latest?,
        };
        self.scripts[script].push(line);
        Some(())
    }

    pub(super) fn opening(&self) -> Vec<Line> {
        self.scripts.first().cloned().unwrap_or_default()
    }

    /// Equal requests get their replies in the recorded order, and then the last one again.
    pub(super) fn play(&mut self, line: &Line) -> Option<Vec<Line>> {
        let (scripts, played) = self.by_key.get_mut(&match_key(line)?)?;
        let script = scripts[(*played).min(scripts.len() - 1)];
        *played += 1;
        Some(self.scripts[script].clone())
    }
}

/// What makes two lines the same request: not their ids, their `_meta`, or the order of their keys.
fn match_key(line: &Line) -> Option<String> {
    let Some(message) = &line.message else { return Some(format!("text {}", String::from_utf8_lossy(line.text()))) };
    let mut params = Document::object_or_empty(message.get(&["params"]));
    // Any client may open the recorded conversation.
    if message.method() == Method::Initialize {
        params = Document::trusted("{}");
    }
    params.remove(
        &[],
        if params.get(&["arguments"]).is_some_and(|all| all.text() == "{}") {
            &["_meta", "arguments"]
        } else {
            &["_meta"]
        },
    );
    (message.kind() != Kind::Response)
        .then(|| format!("{:?} {} {}", message.kind(), message.method_name(), canonical(params.root())))
}

fn canonical(value: Json) -> String {
    if value.is_object() {
        let mut members = Map::new();
        members.extend(
            value.members().map(|(key, value)| (key.as_str().unwrap_or_default().into_owned(), canonical(value))),
        );
        json::object(members)
    } else if value.is_array() {
        json::array(value.items().map(canonical))
    } else if let Some(number) = value.as_f64().filter(|number| number.abs() < 2f64.powi(53)) {
        // One language writes 1.0 where another writes 1. Larger numbers would lose digits.
        format!("#{}", (number + 0.0).to_bits())
    } else {
        value.as_str().map_or_else(|| value.text().to_owned(), |text| json::quote(&text))
    }
}
