//! The files that users write, in JSON with comments, YAML or TOML, as values that know their line.

mod jsonc;
mod lines;
mod node;
mod toml;
mod yaml;

use std::fmt::Display;
use std::path::Path;

use anyhow::{Result, anyhow};
pub(crate) use node::{Node, Value, array, object, quote};

use crate::files::Source;

const MAX_FILE: usize = 64 << 20;

/// Something that is wrong on a line of a file.
pub(crate) struct Flaw {
    line: usize,
    cause: String,
}

impl Flaw {
    pub(crate) fn new(line: usize, cause: impl Display) -> Self {
        Self { line, cause: cause.to_string() }
    }

    pub(crate) fn describe(self, source: &Source) -> String {
        format!("{source}, line {}: {}", self.line, self.cause)
    }
}

/// A JSON object on one line, from a file. It may hold secrets, so no error repeats a value.
pub(crate) fn object_in_file(path: &Path) -> Result<String> {
    read(&Source::trusted(path), &mut Vec::new(), |root, _| root.to_json_object())
}

/// The same from a flag's value.
pub(crate) fn object_in_flag(text: &str) -> Result<String> {
    let root = jsonc::parse(text).and_then(|root| root.ok_or_else(|| Flaw::new(1, "it is empty")));
    root.and_then(|root| root.to_json_object()).map_err(|flaw| anyhow!(flaw.cause))
}

/// `interpret` adds what is only doubtful to the list that it is given, and these become warnings.
pub(crate) fn read<T>(
    source: &Source,
    warnings: &mut Vec<String>,
    interpret: impl FnOnce(&Node, &mut Vec<Flaw>) -> Result<T, Flaw>,
) -> Result<T> {
    let describe = |flaw: Flaw| flaw.describe(source);
    let mut doubts = Vec::new();
    let outcome = interpret(&load(source)?, &mut doubts);
    warnings.extend(doubts.into_iter().map(describe));
    outcome.map_err(|flaw| anyhow!(describe(flaw)))
}

pub(crate) fn load(source: &Source) -> Result<Node> {
    parse(source, &source.read(MAX_FILE)?).map_err(|flaw| anyhow!(flaw.describe(source)))
}

fn parse(source: &Source, bytes: &[u8]) -> Result<Node, Flaw> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        return Err(Flaw::new(line, format!("this is not valid {}; save the file as UTF-8", encoding.name())));
    }
    let extension = source.path().extension().unwrap_or_default().to_ascii_lowercase();
    let root = match extension.to_str() {
        Some("yaml" | "yml") => yaml::parse(&text),
        Some("toml") => toml::parse(&text),
        _ => jsonc::parse(&text),
    };
    root?.ok_or_else(|| Flaw::new(1, "the file is empty"))
}
