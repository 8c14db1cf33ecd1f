//! Turns a mocks file into the line of JSON that the core takes.

use anyhow::Result;
use regex_lite::RegexBuilder;

use crate::config::document::{self, LineError, Node, Value, array, object, quote};
use crate::config::source::Source;
use crate::wasm::machine::Grant;

const PLACEHOLDER: &str = "@stdin.";
/// The file's keys, each with the core's.
const PATTERNS: [(&str, &str); 5] = [
    ("bodyFragment", "fragment"),
    ("bodyRegex", "regex"),
    ("method", "method"),
    ("tool", "tool"),
    ("toolName", "tool"),
];
const OUTPUTS: [&str; 2] = ["stdout", "stderr"];

type Fields = Vec<(&'static str, String)>;

/// `grant_output` is called for each file that a mock names as its output.
pub(crate) fn read_mocks(
    source: &Source,
    grant_output: &dyn Fn(Source) -> Grant,
    warnings: &mut Vec<String>,
) -> Result<String> {
    document::read(source, warnings, |root, warnings| {
        let mocks = root.read("mocks", Node::items)?.ok_or_else(|| root.error("the file has no list of `mocks`"))?;
        let mut reader = MockReader { source, grant_output, warnings };
        let mocks = mocks.iter().map(|mock| reader.mock(mock)).collect::<Result<Vec<_>, _>>()?;
        Ok(object([("mocks", array(mocks))]) + "\n")
    })
}

struct MockReader<'a> {
    source: &'a Source,
    grant_output: &'a dyn Fn(Source) -> Grant,
    warnings: &'a mut Vec<LineError>,
}

impl MockReader<'_> {
    fn mock(&mut self, mock: &Node) -> Result<String, LineError> {
        self.warn_of_other_keys(mock, &["request", "response", "description", "comment", "name"])?;
        let request = mock.read("request", |request| self.request(request))?.unwrap_or_default();
        let response = mock.read("response", |response| self.response(response))?.unwrap_or_default();
        Ok(object(request.into_iter().chain(response)))
    }

    fn request(&mut self, request: &Node) -> Result<Fields, LineError> {
        self.warn_of_other_keys(request, &[&PATTERNS.map(|(key, _)| key)[..], &["nth"]].concat())?;
        let mut fields = Fields::new();
        for (key, name) in PATTERNS {
            let Some(pattern) = request.get(key)? else { continue };
            if fields.iter().any(|(taken, _)| *taken == name) {
                return Err(pattern.error(format!("`{key}` and `{name}` mean the same; keep one")));
            }
            if name == "regex" {
                check_regex(pattern)?;
            }
            fields.extend(Some(pattern.text()?).filter(|text| !text.is_empty()).map(|text| (name, quote(text))));
        }
        fields.extend(request.read("nth", |nth| nth.count(1))?.map(|nth| ("nth", nth.to_string())));
        Ok(fields)
    }

    fn response(&mut self, response: &Node) -> Result<Fields, LineError> {
        self.warn_of_other_keys(response, &OUTPUTS)?;
        let mut fields = Fields::new();
        for key in OUTPUTS {
            fields.extend(response.read(key, |output| self.output(output))?.map(|output| (key, output)));
        }
        Ok(fields)
    }

    fn output(&self, output: &Node) -> Result<String, LineError> {
        let Value::Text(text) = &output.value else { return Ok(object([("json", output.to_json())])) };
        match text.strip_prefix('@').filter(|_| !text.starts_with(PLACEHOLDER)) {
            None => Ok(object([("text", quote(text))])),
            Some(path) if path.contains(PLACEHOLDER) => {
                Err(output.error("the name of a file cannot hold a placeholder; write a mock for each file"))
            }
            Some(path) => {
                let file = self.source.refer(path.trim_end()).map_err(|error| output.error(error))?;
                Ok(object([("grant", (self.grant_output)(file).to_string())]))
            }
        }
    }

    /// A misspelt pattern would otherwise turn its mock into a start-up one without a word.
    fn warn_of_other_keys(&mut self, node: &Node, known: &[&str]) -> Result<(), LineError> {
        let is_known = |field: &&Node| known.iter().any(|key| key.eq_ignore_ascii_case(&field.key));
        let others = node.fields()?.iter().filter(|field| !is_known(field));
        self.warnings
            .extend(others.map(|field| field.error(format!("`{}` is unknown here, and is ignored", field.key))));
        Ok(())
    }
}

/// Compiles it as the core will.
fn check_regex(pattern: &Node) -> Result<(), LineError> {
    let Err(error) = RegexBuilder::new(pattern.text()?).case_insensitive(true).build() else { return Ok(()) };
    let cause = error.to_string();
    let needs_backtracking = ["look-around", "backreference"].iter().any(|feature| cause.contains(feature));
    let why = if needs_backtracking { ", since matching must take linear time" } else { "" };
    Err(pattern.error(format!("`{}` is not a valid regex: {cause}{why}", pattern.key)))
}
