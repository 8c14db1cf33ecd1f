//! However the input is cut into pieces, the output is the same.

use serde_json::json;

use crate::support::messages::call;
use crate::support::{Channel, EVENT_STREAM, Host, JSON, Random, STDIO};

const LIMIT: usize = 300;

/// Runs `run` with `input` whole, then in pieces. Returns the one output.
fn whatever_the_split(input: &[u8], run: impl Fn(&dyn Fn(&mut Host, Channel)) -> Vec<String>) -> Vec<String> {
    let whole = run(&|host, channel| host.feed(channel, input));
    for seed in 0..40 {
        let feed =
            |host: &mut Host, channel| Random(seed).split(input).iter().for_each(|piece| host.feed(channel, piece));
        assert_eq!(run(&feed), whole, "seed {seed}");
    }
    whole
}

fn oversized(members: &str, id: u64) -> String {
    format!(r#"{{"jsonrpc":"2.0",{members}:{{"id":99,"text":"\\\"{}"}},"id":{id}}}"#, "é".repeat(LIMIT))
}

fn lines(host: &mut Host, channel: Channel) -> Vec<String> {
    host.read_frames(channel, &mut None)
}

#[test]
fn lines_from_a_client() {
    let (first, last) = (call(1, "é😀").to_string(), call(4, "last").to_string());
    let large = oversized(r#""method":"ping","params""#, 3);
    let text = format!("\u{feff}{first}\r\n\n \r\n{{\"id\":2,\"method\":\n{large}\n");
    let output = whatever_the_split(&[text.as_bytes(), b"\xff\n", last.as_bytes()].concat(), |feed| {
        let mut host = Host::connect(json!({"maxMessage": LIMIT}));
        feed(&mut host, STDIO);
        host.end(STDIO);
        let refusals =
            host.messages(STDIO).into_iter().map(|error| format!("{} {}", error["id"], error["error"]["code"]));
        refusals.chain(host.opened.iter().map(|post| host.fetch_body(*post).into())).collect()
    });
    assert_eq!(output, ["2 -32700", "3 -31004", "null -32700", &first, &last]);
}

#[test]
fn lines_from_a_child() {
    let answer = r#"{"jsonrpc":"2.0","id":1,"result":{"text":"é😀"}}"#;
    let text = format!("Starting…\r\n\n{}\nReady: {answer}\r\n", oversized(r#""result""#, 2));
    let output = whatever_the_split(text.as_bytes(), |feed| {
        let mut host = Host::new(&json!({"back": "process", "maxMessage": LIMIT}));
        let child = host.forward(format!("{}\n{}", call(1, "echo"), call(2, "echo")));
        feed(&mut host, child);
        lines(&mut host, STDIO)
    });
    assert!(output[0].starts_with(r#"{"jsonrpc":"2.0","id":2,"error":{"code":-31004"#), "{output:?}");
    assert_eq!(output[1..], [answer]);
}

#[test]
fn an_event_stream_with_any_line_endings() {
    let stream = "\u{feff}data:{\"method\":\"é😀\"}\n\n: a comment\n\nid: 1\ndata:\n\nevent: other\ndata: {\"method\":\"no\"}\n\n\
                  event: message\nunknown: field\ndata: {\"id\":1,\n:\ndata\ndata:  \"result\":{}}\n\ndata: {\"method\":\"cut off\"}\n";
    for ending in ["\n", "\r", "\r\n"] {
        let output = whatever_the_split(stream.replace('\n', ending).as_bytes(), |feed| {
            let mut host = Host::connect(json!({}));
            let post = host.forward(call(1, "echo"));
            host.respond(post, 200, &[EVENT_STREAM]);
            feed(&mut host, post);
            host.end(post);
            lines(&mut host, STDIO)
        });
        assert_eq!(output, [r#"{"method":"é😀"}"#, r#"{"id":1,   "result":{}}"#]);
    }
}

#[test]
fn a_body_from_a_server() {
    let output = whatever_the_split("\u{feff}{\r\n\"id\": 1,\n\"result\": \"é😀\"\n}\n".as_bytes(), |feed| {
        let mut host = Host::connect(json!({}));
        let post = host.forward(call(1, "echo"));
        host.respond(post, 200, &[("content-type", "Application/JSON; charset=utf-8")]);
        feed(&mut host, post);
        host.end(post);
        lines(&mut host, STDIO)
    });
    assert_eq!(output, [r#"{  "id": 1, "result": "é😀" }"#]);
}

#[test]
fn a_body_from_a_client() {
    let posted = |body: String| {
        whatever_the_split(body.as_bytes(), |feed| {
            let (mut host, child) = Host::serve(json!({"stateless": true, "maxMessage": LIMIT}));
            let post = host.begin_request("POST", "/mcp", &[JSON]);
            feed(&mut host, post);
            host.end(post);
            [lines(&mut host, child), lines(&mut host, post)].concat()
        })
    };
    assert!(posted(format!("{:#}", call(1, "é😀")))[0].contains(r#""name": "é😀""#));
    let refusal = posted(oversized(r#""method":"ping","params""#, 123)).concat();
    assert!(refusal.starts_with(r#"{"jsonrpc":"2.0","id":123,"error":{"code":-31004"#), "{refusal}");
}
