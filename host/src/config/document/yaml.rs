//! YAML 1.2, with anchors and `<<`.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::LineError;
use super::node::{Node, Value, number};

const MAX_DEPTH: usize = 128;
/// Aliases of aliases can make a small file enormous.
const MAX_COPIED_BYTES: usize = 2 << 20;

pub(super) fn parse(text: &str) -> Result<Option<Node>, LineError> {
    let mut reader = YamlReader { events: Parser::new_from_str(text), anchors: HashMap::new(), copied_bytes: 0 };
    let mut documents = reader.nodes(0)?.into_iter().filter(|document| !matches!(document.value, Value::Null));
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(second.error("the file has a second document")),
        (first, None) => Ok(first),
    }
}

struct YamlReader<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    copied_bytes: usize,
}

impl YamlReader<'_> {
    /// Reads to the end of the open list, object or file.
    fn nodes(&mut self, depth: usize) -> Result<Vec<Node>, LineError> {
        let mut nodes = Vec::new();
        while let Some(event) = self.events.next() {
            let (event, span) = event.map_err(|error| {
                let advice = if error.info().contains("anchor") {
                    "; put quotes around a text that begins with * or &"
                } else {
                    ""
                };
                LineError::new(error.marker().line(), format!("invalid YAML: {}{advice}", error.info()))
            })?;
            let line = span.start.line();
            let (anchor, value) = match event {
                Event::SequenceEnd | Event::MappingEnd => break,
                _ if depth > MAX_DEPTH => return Err(LineError::new(line, "this is nested too deeply")),
                Event::SequenceStart(anchor, _) => (anchor, Value::List(self.nodes(depth + 1)?)),
                Event::MappingStart(anchor, _) => (anchor, object(self.nodes(depth + 1)?)?),
                Event::Scalar(text, style, anchor, tag) => {
                    let is_text = style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str");
                    (anchor, if is_text { Value::Text(text.into()) } else { plain(&text) })
                }
                Event::Alias(anchor) => (0, self.copy(anchor, line)?),
                _ => continue,
            };
            if anchor != 0 {
                self.anchors.insert(anchor, value.clone());
            }
            nodes.push(Node::new(line, value));
        }
        Ok(nodes)
    }

    fn copy(&mut self, anchor: usize, line: usize) -> Result<Value, LineError> {
        let value =
            self.anchors.get(&anchor).ok_or_else(|| LineError::new(line, "an alias lies inside its own anchor"))?;
        let copy = Node::new(line, value.clone());
        self.copied_bytes += copy.to_json().len();
        if self.copied_bytes > MAX_COPIED_BYTES {
            return Err(copy.error(format!("the aliases expand to more than {MAX_COPIED_BYTES} bytes")));
        }
        Ok(copy.value)
    }
}

fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => Value::Bool(true),
        "false" | "False" | "FALSE" => Value::Bool(false),
        _ if number(text).is_some() => Value::Number(text.into()),
        _ => Value::Text(text.into()),
    }
}

/// From keys and values in turn.
fn object(nodes: Vec<Node>) -> Result<Value, LineError> {
    let (mut nodes, mut fields, mut merged) = (nodes.into_iter(), Vec::new(), Vec::new());
    while let (Some(key), Some(node)) = (nodes.next(), nodes.next()) {
        match (key.text()?, node.value) {
            ("<<", Value::List(bases)) => merged.extend(bases),
            ("<<", base) => merged.push(Node::new(key.line, base)),
            (name, value) => fields.push(Node { line: key.line, key: name.into(), value }),
        }
    }
    let mut keys: HashSet<_> = fields.iter().map(|field| field.key.clone()).collect();
    for base in &merged {
        fields.extend(base.fields()?.iter().filter(|field| keys.insert(field.key.clone())).cloned());
    }
    Ok(Value::Object(fields))
}
