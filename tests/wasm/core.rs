//! A core that obeys each line of its input, or each request's path, and says all that it hears.

mod mischief;
mod prying;

use exports::mcp_bridge::core::guards;
use exports::mcp_bridge::core::machine::{self, Action, Chunk, Event, Fetch, Opening, Outcome, Reply};
use wasip2::http::types::{
    Fields, IncomingRequest, OutgoingBody, OutgoingRequest, OutgoingResponse, ResponseOutparam, Scheme,
};

wit_bindgen::generate!({
    path: "../../wit",
    inline: "package test:unruly;
        world unruly { include mcp-bridge:core/core@1.0.0; include mcp-bridge:core/claims@1.0.0; }",
    generate_all,
});

struct Core;
struct Bridge(String);

export!(Core);
wasip2::http::proxy::export!(Core);

impl machine::Guest for Core {
    type Bridge = Bridge;
}

impl guards::Guest for Core {
    fn enforced() -> Vec<String> {
        vec!["tool-pins".into(), "a-guard-of-a-later-host".into()]
    }
}

impl machine::GuestBridge for Bridge {
    fn create(config: String, _: Vec<u8>) -> Result<machine::Bridge, String> {
        Ok(machine::Bridge::new(Self(config)))
    }

    fn step(&self, _: u64, events: Vec<Event>) -> Outcome {
        let actions = events.into_iter().flat_map(|event| match event {
            Event::Data(Chunk { channel: 0, bytes }) => {
                str::from_utf8(&bytes).unwrap().lines().flat_map(|line| self.obey(line)).collect()
            }
            Event::Data(chunk) => vec![say(&String::from_utf8_lossy(&chunk.bytes))],
            Event::Response(response) => vec![say(&format!("response {} {:?}", response.status, response.headers))],
            Event::Failed(failure) if failure.channel % 2 == 1 => vec![say(&format!("failed {}", failure.reason))],
            Event::Request(request) if request.target == "/stream" => {
                let headers = vec![("content-type".into(), "text/event-stream".into())];
                vec![Action::Reply(Reply { channel: request.channel, status: 200, headers, body: None })]
            }
            Event::Request(request) => {
                mischief::commit(&request.target[1..]);
                let (status, body) = (request.target[1..].parse().unwrap_or(200), format!("{:?}", request.headers));
                vec![Action::Reply(Reply {
                    channel: request.channel,
                    status,
                    headers: Vec::new(),
                    body: Some(body.into()),
                })]
            }
            Event::End(0) | Event::Shutdown => vec![Action::Exit(0)],
            _ => Vec::new(),
        });
        Outcome { actions: actions.collect(), deadline: None }
    }
}

impl Bridge {
    fn obey(&self, line: &str) -> Vec<Action> {
        prying::commit(line);
        let open = |channel, grant| Action::Open(Opening { channel, grant });
        let write = |channel, bytes| Action::Write(Chunk { channel, bytes });
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["config"] => vec![say(&self.0)],
            ["open", channel, grant] => vec![open(channel.parse().unwrap(), grant.parse().unwrap())],
            ["opens", count] => (0..count.parse().unwrap()).map(|place: u64| open(101 + 2 * place, 0)).collect(),
            ["writes", channel, megabytes] => (0..megabytes.parse().unwrap())
                .map(|_: u32| write(channel.parse().unwrap(), vec![b'x'; 1 << 20]))
                .collect(),
            ["fetch", channel, method, target, ref header @ ..] => vec![Action::Fetch(Fetch {
                channel: channel.parse().unwrap(),
                grant: 0,
                method: method.into(),
                target: Some(target.into()),
                headers: header.chunks(2).map(|pair| (pair[0].into(), pair[1].into())).collect(),
                body: Some(Vec::new()),
            })],
            ["nonsense"] => {
                let reply = Reply { channel: 0, status: 0, headers: Vec::new(), body: None };
                let ends =
                    [Action::Finish, Action::Close, Action::Pause, Action::Resume].map(|action| action(u64::MAX));
                [open(0, 0), open(4, 0), Action::Reply(reply), write(99, vec![1])].into_iter().chain(ends).collect()
            }
            _ => vec![say(line)],
        }
    }
}

fn say(text: &str) -> Action {
    Action::Write(Chunk { channel: 0, bytes: format!("{}\n", serde_json::json!({ "said": text })).into() })
}

/// `/reach/HOST:PORT` fetches from there. Any other path shows all that the component was given.
impl wasip2::exports::http::incoming_handler::Guest for Core {
    fn handle(request: IncomingRequest, outlet: ResponseOutparam) {
        let path = request.path_with_query().unwrap();
        mischief::commit(&path[1..]);
        let text = path.strip_prefix("/reach/").map_or_else(|| belongings(&request), reach);
        let response = OutgoingResponse::new(Fields::new());
        let body = response.body().unwrap();
        ResponseOutparam::set(outlet, Ok(response));
        body.write().unwrap().blocking_write_and_flush(text.as_bytes()).unwrap();
        OutgoingBody::finish(body, None).unwrap();
    }
}

fn belongings(request: &IncomingRequest) -> String {
    let headers =
        request.headers().entries().into_iter().map(|(name, value)| (name, String::from_utf8(value).unwrap()));
    let folders = wasip2::filesystem::preopens::get_directories().len();
    format!("{:?} {:?} folders={folders}", wasip2::cli::environment::get_environment(), headers.collect::<Vec<_>>())
}

fn reach(authority: &str) -> String {
    let request = OutgoingRequest::new(Fields::new());
    request
        .set_scheme(Some(&Scheme::Http))
        .and(request.set_authority(Some(authority)))
        .and(request.set_path_with_query(Some("/")))
        .unwrap();
    let pending = wasip2::http::outgoing_handler::handle(request, None).unwrap();
    pending.subscribe().block();
    pending.get().unwrap().unwrap().map_or_else(|code| code.to_string(), |response| response.status().to_string())
}
