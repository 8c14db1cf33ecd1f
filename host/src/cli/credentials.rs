//! Flags whose values are secrets, which may come from a variable or a file. No error here repeats one.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Result, ensure};
use clap::builder::{StringValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, Command, Error};

use super::home;
use crate::config::source::Source;
use crate::config::usage;

const MAX_FILE: usize = 1 << 20;

/// A flag's value, in which `${NAME}` and `@FILE` stand for secrets, or a variable's, which is the secret itself.
#[derive(Clone)]
pub(super) struct Credential {
    pub(super) secrets: Vec<String>,
    pub(super) is_from_flag: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CredentialParser {
    /// A file has one on each line.
    Keys,
    /// A file has just one.
    Single,
}

impl TypedValueParser for CredentialParser {
    type Value = Credential;

    fn parse_ref(&self, command: &Command, flag: Option<&Arg>, value: &OsStr) -> Result<Credential, Error> {
        self.parse_ref_(command, flag, value, ValueSource::CommandLine)
    }

    fn parse_ref_(
        &self,
        command: &Command,
        flag: Option<&Arg>,
        value: &OsStr,
        source: ValueSource,
    ) -> Result<Credential, Error> {
        let text = StringValueParser::new().parse_ref(command, flag, value)?;
        let is_from_flag = source == ValueSource::CommandLine;
        let flag = format!("--{}", flag.and_then(Arg::get_long).unwrap_or_default());
        let secrets = if is_from_flag { self.resolve(&text, &flag) } else { Ok(vec![text]) };
        let secrets = secrets.map_err(|error| Error::raw(ErrorKind::ValueValidation, format!("{error:#}\n")))?;
        Ok(Credential { secrets, is_from_flag })
    }
}

impl CredentialParser {
    fn resolve(self, text: &str, flag: &str) -> Result<Vec<String>> {
        let name = match text.strip_prefix('@') {
            Some(rest) if !rest.starts_with('@') => rest,
            escaped => return Ok(vec![expand(escaped.unwrap_or(text), flag)?]),
        };
        let lines = read_lines(&home::expand(expand(name, flag)?), flag)
            .map_err(|error| usage(format!("{error}; for a value that begins with @, write @@")))?;
        ensure!(!lines.is_empty(), "{flag}: {name} is empty, apart from blank lines and comments");
        ensure!(self == Self::Keys || lines.len() == 1, "{flag}: {name} must have one line, and has {}", lines.len());
        // A label or a comment beside a key would become a part of it.
        let spaced = lines.iter().find(|(_, line)| self == Self::Keys && line.contains(char::is_whitespace));
        if let Some((number, _)) = spaced {
            return Err(usage(format!("{flag}: {name}, line {number}: a line holds one key, and nothing else")));
        }
        Ok(lines.into_iter().map(|(_, line)| line).collect())
    }
}

/// The lines that are neither blank nor a `#` comment, with their numbers.
pub(super) fn read_lines(path: &Path, flag: &str) -> Result<Vec<(usize, String)>> {
    let bytes = Source::trusted(path).read(MAX_FILE).map_err(|error| {
        // What was taken for a file may be the secret itself.
        let name = if looks_like_path(path) { path.display().to_string() } else { "its file".to_owned() };
        let cause = error.downcast_ref::<std::io::Error>().map_or("it is over 1 MiB".to_owned(), ToString::to_string);
        usage(format!("{flag}: cannot read {name}: {cause}"))
    })?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(usage(format!("{} is not valid text; save the file as UTF-8", path.display())));
    }
    let text = text.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r']).map(|line| line.trim().to_owned()));
    Ok(lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).collect())
}

fn looks_like_path(path: &Path) -> bool {
    let has_folder = path.has_root() || path.parent().is_some_and(Path::is_dir);
    let has_extension = path.extension().is_some_and(|extension| extension.len() <= 4);
    has_folder || (has_extension && !path.to_string_lossy().contains(": "))
}

/// Editors start us with no shell, so a secret can stay out of their config files only this way.
pub(super) fn expand(mut text: &str, place: &str) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, (name, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        expanded += before;
        expanded += &std::env::var(name).map_err(|_| match is_variable_name(name) {
            true => usage(format!("the variable {name}, named in {place}, is not set")),
            false => usage(format!("{place} has a ${{…}} that is not of the form ${{NAME}}")),
        })?;
        text = after;
    }
    Ok(expanded + text)
}

/// Whether a shell or an editor should have replaced this, and did not.
pub(super) fn is_placeholder(text: &str) -> bool {
    let name = text.strip_prefix(['$', '%']).map(|rest| rest.trim_matches(['{', '}', '%']));
    name.is_some_and(|name| is_variable_name(name) && !name.contains(char::is_lowercase))
}

pub(super) fn is_variable_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
