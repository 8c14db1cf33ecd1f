//! The requests that the load generator sends, and the answers that it accepts.

use std::io::Write;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::era::Era;
use crate::payload::{self, Shape};

pub const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
const CLIENT_INFO: &str = r#"{"name":"mcp-bridge-bench","version":"1"}"#;

#[derive(Clone)]
pub enum Call {
    /// `initialize` or `server/discover`.
    Greeting,
    /// It passes if it has at least so many.
    List {
        tools: usize,
    },
    /// The text begins with the call's id, so that an answer to another call does not pass.
    Echo {
        padding: Rc<str>,
    },
    Fill {
        shape: Shape,
        bytes: usize,
        expected: Rc<str>,
    },
}

/// A response. It keeps the message for errors.
pub struct Answer<'a> {
    pub id: u64,
    result: Content<'a>,
    message: &'a [u8],
}

#[derive(Deserialize)]
struct Envelope<'a> {
    id: Option<u64>,
    method: Option<&'a str>,
    #[serde(borrow)]
    result: Option<Content<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Content<'a> {
    result_type: Option<&'a str>,
    protocol_version: Option<&'a str>,
    #[serde(default)]
    supported_versions: Vec<&'a str>,
    #[serde(default)]
    content: Vec<Block<'a>>,
    #[serde(default)]
    tools: Vec<IgnoredAny>,
    structured_content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

impl Call {
    pub fn small() -> Self {
        Self::echo(16)
    }

    pub fn echo(bytes: usize) -> Self {
        Self::Echo { padding: payload::text(bytes).into() }
    }

    pub fn fill(shape: Shape, bytes: usize) -> Self {
        Self::Fill { shape, bytes, expected: shape.json(bytes).into() }
    }

    pub fn method(&self, era: Era) -> &'static str {
        match (self, era) {
            (Self::Greeting, Era::Legacy) => "initialize",
            (Self::Greeting, Era::Modern) => "server/discover",
            (Self::List { .. }, _) => "tools/list",
            _ => "tools/call",
        }
    }

    pub fn tool(&self) -> Option<&'static str> {
        match self {
            Self::Greeting | Self::List { .. } => None,
            Self::Echo { .. } => Some("echo"),
            Self::Fill { .. } => Some("fill"),
        }
    }

    pub fn write(&self, era: Era, namespace: &str, id: u64, out: &mut Vec<u8>) -> Result<()> {
        let (method, revision) = (self.method(era), era.revision());
        write!(out, r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{"#)?;
        if let Some(tool) = self.tool() {
            write!(out, r#""name":"{namespace}{tool}","arguments":"#)?;
        }
        match self {
            Self::List { .. } => {}
            Self::Greeting if era == Era::Modern => {}
            Self::Greeting => {
                write!(out, r#""protocolVersion":"{revision}","capabilities":{{}},"clientInfo":{CLIENT_INFO}"#)?
            }
            Self::Echo { padding } => write!(out, r#"{{"text":"{id}:{padding}"}}"#)?,
            Self::Fill { shape, bytes, .. } => write!(out, r#"{{"shape":"{shape:?}","bytes":{bytes}}}"#)?,
        }
        if era == Era::Modern {
            const MCP: &str = "io.modelcontextprotocol";
            let comma = if self.tool().is_some() { "," } else { "" };
            write!(out, r#"{comma}"_meta":{{"{MCP}/protocolVersion":"{revision}","#)?;
            write!(out, r#""{MCP}/clientInfo":{CLIENT_INFO},"{MCP}/clientCapabilities":{{}}}}"#)?;
        }
        Ok(write!(out, "}}}}")?)
    }

    /// Fails unless `answer` is the right one, in the right era's form, for the call with its id.
    pub fn check(&self, era: Era, answer: &Answer) -> Result<()> {
        let (id, result) = (answer.id, &answer.result);
        let text = result.content.first().map(|block| block.text.get());
        let has_content = match self {
            Self::Greeting => match era {
                Era::Legacy => result.protocol_version == Some(era.revision()),
                Era::Modern => result.supported_versions.contains(&era.revision()),
            },
            Self::List { tools } => result.tools.len() >= *tools,
            Self::Echo { padding } => text
                .and_then(|text| text.strip_prefix('"')?.strip_suffix('"')?.split_once(':'))
                .is_some_and(|(tag, rest)| tag.parse() == Ok(id) && rest == &**padding),
            Self::Fill { shape: Shape::Text, expected, .. } => text == Some(expected),
            Self::Fill { shape: Shape::Rows, expected, .. } => {
                result.structured_content.map(RawValue::get) == Some(expected)
            }
        };
        let has_form = result.result_type == (era == Era::Modern).then_some("complete");
        ensure!(has_content && has_form, "wrong answer to {} call {id}: {}", era.name(), excerpt(answer.message));
        Ok(())
    }
}

impl<'a> Answer<'a> {
    /// A notification gives `None`. An error response, or anything else, fails.
    pub fn parse(message: &'a [u8]) -> Result<Option<Self>> {
        let complain = || format!("not a result: {}", excerpt(message));
        match serde_json::from_slice(message).with_context(complain)? {
            Envelope { id: Some(id), result: Some(result), .. } => Ok(Some(Self { id, result, message })),
            Envelope { id: None, method: Some(_), .. } => Ok(None),
            _ => Err(anyhow::Error::msg(complain())),
        }
    }
}

pub fn excerpt(message: &[u8]) -> String {
    String::from_utf8_lossy(message[..message.len().min(400)].trim_ascii()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(call: &Call, era: Era, message: &str) -> bool {
        matches!(Answer::parse(message.as_bytes()), Ok(Some(answer)) if call.check(era, &answer).is_ok())
    }

    #[test]
    fn only_the_calls_own_answer_passes() {
        let call = Call::echo(4);
        let right = r#"{"id":7,"result":{"content":[{"type":"text","text":"7:0/AB"}]}}"#;
        assert!(accepts(&call, Era::Legacy, right));
        for (from, to) in [(":7,", ":8,"), ("7:0", "8:0"), ("AB", "A"), ("result", "error")] {
            assert!(!accepts(&call, Era::Legacy, &right.replace(from, to)), "{to}");
        }
    }

    #[test]
    fn an_untranslated_answer_fails() {
        let call = Call::fill(Shape::Text, 4);
        let legacy = r#"{"id":7,"result":{"content":[{"text":"0/AB"}]}}"#;
        let modern = r#"{"id":7,"result":{"resultType":"complete","content":[{"text":"0/AB"}]}}"#;
        assert!(accepts(&call, Era::Legacy, legacy) && accepts(&call, Era::Modern, modern));
        assert!(!accepts(&call, Era::Legacy, modern) && !accepts(&call, Era::Modern, legacy));
    }

    #[test]
    fn one_changed_value_in_a_large_result_fails() {
        let call = Call::fill(Shape::Rows, 10_000);
        let rows = Shape::Rows.json(10_000);
        let right = format!(r#"{{"id":7,"result":{{"structuredContent":{rows}}}}}"#);
        assert!(accepts(&call, Era::Legacy, &right));
        assert!(!accepts(&call, Era::Legacy, &right.replace(":99,", ":98,")));
    }
}
