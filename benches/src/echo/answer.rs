//! What the echo server says. It refuses the other era, so a bridge that fails to translate shows.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::pattern::Pattern;
use crate::era::Era;
use crate::payload::Shape;

const ENVELOPE: &[u8] = br#"{"jsonrpc":"2.0","id":"#;
const COMPLETE: &str = r#""resultType":"complete","#;
const SERVER_INFO: &str = r#"{"name":"echo","version":"1"}"#;
const CAPABILITIES: &str = r#""capabilities":{"tools":{}}"#;
const TOOLS: &str =
    r#"{"name":"echo","inputSchema":{"type":"object"}},{"name":"fill","inputSchema":{"type":"object"}}"#;
/// Makes a tool as large as a usual one.
const DESCRIPTION_BYTES: usize = 500;

pub struct Answerer {
    pub era: Era,
    /// The items of its list.
    tools: String,
    payloads: HashMap<(Shape, usize), String>,
    /// That of the first call of `echo`.
    pattern: Option<Pattern>,
}

pub enum Outcome {
    /// A notification or a response: nothing was written.
    Silent,
    Answered,
    Initialized,
    /// A `subscriptions/listen` was acknowledged, and stays open.
    Listening,
    UnknownMethod,
    Refused,
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<&'a str>,
    #[serde(default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params<'a> {
    name: &'a str,
    arguments: Arguments<'a>,
    #[serde(rename = "protocolVersion")]
    revision: &'a str,
    #[serde(rename = "_meta")]
    meta: Meta<'a>,
}

#[derive(Default, Deserialize)]
struct Arguments<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    shape: Option<Shape>,
    bytes: Option<usize>,
}

#[derive(Default, Deserialize)]
struct Meta<'a> {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    revision: Option<&'a str>,
}

impl Answerer {
    pub fn new(era: Era) -> Self {
        Self { era, tools: TOOLS.into(), payloads: HashMap::new(), pattern: None }
    }

    pub fn with_tools(mut self, total: usize) -> Self {
        let description = Shape::Text.json(DESCRIPTION_BYTES);
        let tool = |index| {
            format!(r#",{{"name":"tool{index}","description":{description},"inputSchema":{{"type":"object"}}}}"#)
        };
        self.tools.extend((2..total).map(tool));
        self
    }

    /// Appends the answer to `out`.
    pub fn answer(&mut self, message: &[u8], out: &mut Vec<u8>) -> Result<Outcome> {
        if let Some((id, text)) = self.pattern.as_ref().and_then(|pattern| pattern.id_and_text(message)) {
            append(&[ENVELOPE, id, b","], out);
            write_text(self.era, text, out);
            out.push(b'}');
            return Ok(Outcome::Answered);
        }
        let request: Request = serde_json::from_slice(message)?;
        let (Some(id), Some(method)) = (request.id, request.method) else {
            return Ok(Outcome::Silent);
        };
        if self.era == Era::Modern && method == "subscriptions/listen" {
            return acknowledge(id, out);
        }
        let id = id.get().as_bytes();
        append(&[ENVELOPE, id, b","], out);
        let outcome = self.write_outcome(method, &request.params, out)?;
        out.push(b'}');
        if let (None, Outcome::Answered, "tools/call", "echo", Some(text)) =
            (&self.pattern, &outcome, method, request.params.name, request.params.arguments.text)
        {
            self.pattern = Pattern::new(message, id, text.get().as_bytes());
        }
        Ok(outcome)
    }

    fn write_outcome(&mut self, method: &str, params: &Params, out: &mut Vec<u8>) -> Result<Outcome> {
        let (era, revision) = (self.era, self.era.revision());
        let (expected_meta, complete, uncached) = match self.era {
            Era::Legacy => (None, "", ""),
            Era::Modern => (Some(revision), COMPLETE, r#","ttlMs":0,"cacheScope":"private""#),
        };
        match (self.era, method) {
            (Era::Legacy, "server/discover") => return unknown_method(out),
            _ if params.meta.revision != expected_meta => return refuse("Wrong era", out),
            (Era::Legacy, "initialize") => {
                let agreed = params.revision.min(revision);
                write!(out, r#""result":{{"protocolVersion":"{agreed}",{CAPABILITIES},"#)?;
                write!(out, r#""serverInfo":{SERVER_INFO}}}"#)?;
                return Ok(Outcome::Initialized);
            }
            (Era::Legacy, "ping") => write!(out, r#""result":{{}}"#)?,
            (Era::Modern, "server/discover") => {
                write!(out, r#""result":{{{complete}"supportedVersions":["{revision}"],"#)?;
                write!(out, r#""_meta":{{"io.modelcontextprotocol/serverInfo":{SERVER_INFO}}},"#)?;
                write!(out, "{CAPABILITIES}{uncached}}}")?;
            }
            (_, "tools/list") => write!(out, r#""result":{{{complete}"tools":[{}]{uncached}}}"#, self.tools)?,
            (_, "tools/call") => match self.call(params) {
                Some((Shape::Text, text)) => write_text(era, text.as_bytes(), out),
                Some((Shape::Rows, rows)) => {
                    write!(out, r#""result":{{{complete}"content":[],"structuredContent":{rows}}}"#)?
                }
                None => return refuse("Unknown tool or missing argument", out),
            },
            _ => return unknown_method(out),
        }
        Ok(Outcome::Answered)
    }

    fn call<'a>(&'a mut self, params: &Params<'a>) -> Option<(Shape, &'a str)> {
        match params.name {
            "echo" => Some((Shape::Text, params.arguments.text?.get())),
            "fill" => {
                let (shape, bytes) = (params.arguments.shape?, params.arguments.bytes?);
                let json = self.payloads.entry((shape, bytes)).or_insert_with(|| shape.json(bytes));
                Some((shape, json))
            }
            _ => None,
        }
    }
}

fn write_text(era: Era, text: &[u8], out: &mut Vec<u8>) {
    let complete = if era == Era::Modern { COMPLETE } else { "" };
    append(&[br#""result":{"#, complete.as_bytes(), br#""content":[{"type":"text","text":"#, text, b"}]}"], out);
}

fn append(parts: &[&[u8]], out: &mut Vec<u8>) {
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

/// Nothing here ever changes. But a rival that is refused asks again for each call, which would slow it.
fn acknowledge(id: &RawValue, out: &mut Vec<u8>) -> Result<Outcome> {
    write!(out, r#"{{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":"#)?;
    write!(out, r#"{{"_meta":{{"io.modelcontextprotocol/subscriptionId":{id}}},"notifications":{{}}}}}}"#)?;
    Ok(Outcome::Listening)
}

fn unknown_method(out: &mut Vec<u8>) -> Result<Outcome> {
    write!(out, r#""error":{{"code":-32601,"message":"Method not found"}}"#)?;
    Ok(Outcome::UnknownMethod)
}

fn refuse(reason: &str, out: &mut Vec<u8>) -> Result<Outcome> {
    write!(out, r#""error":{{"code":-32602,"message":"{reason}"}}"#)?;
    Ok(Outcome::Refused)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: &str = r#""method":"tools/call","params":{"name":"echo","arguments":{"text":"a b"}}"#;

    fn answer(answerer: &mut Answerer, message: &[u8]) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        answerer.answer(message, &mut out).ok().map(|_| out)
    }

    #[test]
    fn a_call_like_an_earlier_one_gets_the_answer_that_parsing_gives() {
        for first in [format!(r#"{{"id":12,{CALL}}}"#), format!(r#"{{{CALL},"id":"x"}}"#)] {
            let mut answerer = Answerer::new(Era::Legacy);
            answer(&mut answerer, first.as_bytes()).unwrap();
            let other = first.replace("a b", "other");
            let (_, text) = answerer.pattern.as_ref().unwrap().id_and_text(other.as_bytes()).unwrap();
            assert_eq!(text, br#""other""#);
            for index in 0..first.len() {
                for byte in *b"07z\"\\\n\xff" {
                    let mut changed = first.clone().into_bytes();
                    changed[index] = byte;
                    let parsed = answer(&mut Answerer::new(Era::Legacy), &changed);
                    assert_eq!(answer(&mut answerer, &changed), parsed, "{}", changed.escape_ascii());
                }
            }
        }
    }

    #[test]
    fn a_call_of_the_other_era_is_refused_each_time() {
        let (mut answerer, call) = (Answerer::new(Era::Modern), format!(r#"{{"id":1,{CALL}}}"#));
        for _ in 0..2 {
            assert!(matches!(answerer.answer(call.as_bytes(), &mut Vec::new()), Ok(Outcome::Refused)));
        }
    }
}
