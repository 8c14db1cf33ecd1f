//! The files that users write, in JSON with comments, YAML or TOML, as values that know their line.

mod jsonc;
mod lines;
mod node;
mod toml;
mod yaml;

use std::fmt::Display;
use std::path::Path;

pub(crate) use self::toml::parse as parse_toml;
use anyhow::{Result, anyhow};
pub(crate) use jsonc::{parse as parse_json, without_lone_surrogates};
pub(crate) use node::{Node, Value, array, object, quote};

use super::source::Source;

pub(crate) const MAX_FILE: usize = 64 << 20;

/// Something that is wrong on a line of a file.
pub(crate) struct LineError {
    line: usize,
    cause: String,
}

impl LineError {
    pub(crate) fn new(line: usize, cause: impl Display) -> Self {
        Self { line, cause: cause.to_string() }
    }

    pub(crate) fn describe(self, source: &Source) -> String {
        format!("{source}, {self}")
    }
}

impl Display for LineError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "line {}: {}", self.line, self.cause)
    }
}

/// A JSON object on one line, from a file. It may hold secrets, so no error repeats a value.
pub(crate) fn object_in_file(path: &Path) -> Result<String> {
    read(&Source::trusted(path), &mut Vec::new(), |root, _| root.to_json_object())
}

/// The same from a flag's value.
pub(crate) fn object_in_flag(text: &str) -> Result<String> {
    let root = jsonc::parse(text).and_then(|root| root.ok_or_else(|| LineError::new(1, "it is empty")));
    root.and_then(|root| root.to_json_object()).map_err(|error| anyhow!(error.cause))
}

/// `interpret` adds to the list that it is given what is only worth a warning.
pub(crate) fn read<T>(
    source: &Source,
    warnings: &mut Vec<String>,
    interpret: impl FnOnce(&Node, &mut Vec<LineError>) -> Result<T, LineError>,
) -> Result<T> {
    let describe = |error: LineError| error.describe(source);
    let mut notes = Vec::new();
    let outcome = interpret(&load(source)?, &mut notes);
    warnings.extend(notes.into_iter().map(describe));
    outcome.map_err(|error| anyhow!(describe(error)))
}

pub(crate) fn load(source: &Source) -> Result<Node> {
    parse(source, &source.read(MAX_FILE)?).map_err(|error| anyhow!(error.describe(source)))
}

fn parse(source: &Source, bytes: &[u8]) -> Result<Node, LineError> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        return Err(LineError::new(line, format!("this is not valid {}; save the file as UTF-8", encoding.name())));
    }
    let extension = source.path().extension().unwrap_or_default().to_ascii_lowercase();
    let root = match extension.to_str() {
        Some("yaml" | "yml") => yaml::parse(&text),
        Some("toml") => toml::parse(&text),
        _ => jsonc::parse(&text),
    };
    root?.ok_or_else(|| LineError::new(1, "the file is empty"))
}
