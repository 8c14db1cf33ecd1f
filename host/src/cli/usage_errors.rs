//! Usage errors that repeat no credential. clap quotes the word that it stumbles on, and that may be any word.

use std::ffi::OsString;

use clap::Subcommand;
use clap::error::{ContextKind, ContextValue, Error, ErrorKind};
use hyper::header::HeaderName;

use crate::cli;
use crate::net::urls::web_url;

const HEADER_FLAGS: [&str; 2] = ["--header", "-H"];
const SECRET_FLAGS: [&str; 5] = ["--auth", "--auth-header", "--oauth2Bearer", "--api-key", "--apiKey"];
const SCHEMES: [&str; 4] = ["bearer", "basic", "token", "apikey"];
const QUOTES: [char; 2] = ['"', '\''];
const LONGEST_NAME: usize = 40;

/// The arguments that are ours, and not a command's.
pub(super) struct OwnArguments(Vec<String>);

impl OwnArguments {
    pub(super) fn new(arguments: &[OsString]) -> Self {
        let words = arguments.iter().skip(1).map(|word| word.to_string_lossy().into_owned());
        Self(words.take_while(|word| word != "--").collect())
    }

    /// Some editors split an argument at its spaces. The rest of the value may then pass for a port or a command.
    pub(super) fn find_split_value(&self, has_failed: bool) -> Option<Error> {
        // Under `stdio`, a command's own flags need no `--`.
        let verb = self.0.iter().find(|word| cli::Verb::has_subcommand(word));
        if verb.is_some_and(|verb| verb == "stdio") && !has_failed {
            return None;
        }
        let message = (0..self.0.len()).find_map(|place| {
            let (flag, value, next) = match &self.0[place..] {
                [joined, next, ..] if joined.starts_with("--") && joined.contains('=') => {
                    joined.split_once('=').map(|(flag, value)| (flag, value, next))?
                }
                [flag, value, next, ..] => (flag.as_str(), value.as_str(), next),
                _ => return None,
            };
            let is_stray = !next.starts_with('-') && web_url(next).is_none();
            split_value(flag, value.trim_matches(QUOTES), is_stray, has_failed)
        })?;
        Some(raw(ErrorKind::UnknownArgument, &message))
    }

    pub(super) fn redact(&self, mut error: Error) -> Error {
        let text = |kind| error.get(kind).map(ToString::to_string);
        let stray = match error.kind() {
            ErrorKind::UnknownArgument => text(ContextKind::InvalidArg).filter(|word| !self.is_flag(word)),
            ErrorKind::InvalidSubcommand => text(ContextKind::InvalidSubcommand).filter(|word| !is_verb_like(word)),
            _ => None,
        };
        if let Some(word) = stray {
            return raw(error.kind(), &self.describe_stray(&word, error.kind()));
        }
        if text(ContextKind::InvalidArg).is_some_and(|argument| argument == "[CALLBACK_PORT]")
            && error.kind() == ErrorKind::ValueValidation
        {
            let message = "only a callback port may follow the URL; a value is one argument, as in -H 'Name: value'";
            return raw(error.kind(), message);
        }
        if let Some(value) = text(ContextKind::InvalidValue) {
            error.insert(ContextKind::InvalidValue, ContextValue::String(shown(&value)));
        }
        error
    }

    /// A key may begin with dashes too.
    fn is_flag(&self, word: &str) -> bool {
        let is_key = |pair: &[String]| SECRET_FLAGS.contains(&pair[0].as_str()) && pair[1].starts_with(word);
        is_flag_like(word) && !self.0.windows(2).any(is_key)
    }

    fn describe_stray(&self, word: &str, kind: ErrorKind) -> String {
        let place = self.0.iter().rposition(|own| own.starts_with(word));
        let argument = place.map_or("an argument".to_owned(), |place| format!("argument {}", place + 1));
        let previous = place.and_then(|place| self.0.get(place.checked_sub(1)?));
        match word.split_once(' ') {
            Some((first, _)) if is_flag_like(first) || is_verb_like(first) && kind == ErrorKind::InvalidSubcommand => {
                format!("{argument} joins {first} and what follows it; give each as an argument of its own")
            }
            _ if kind == ErrorKind::InvalidSubcommand => {
                format!("{argument} is not a verb; for a URL, use: connect URL")
            }
            _ if word.starts_with('-') && previous.is_some_and(|flag| SECRET_FLAGS.contains(&flag.as_str())) => {
                format!(
                    "{} needs a value; if the value begins with a dash, join it to the flag with =",
                    previous.unwrap_or(&argument)
                )
            }
            _ => format!("{argument} is not expected; a value with spaces must be one argument"),
        }
    }
}

/// A value that was refused, as an error may quote it.
pub(super) fn shown(value: &str) -> String {
    match web_url(value) {
        // Some servers have their key in the path.
        Some(url) if value.trim_end_matches('/') != url.origin().ascii_serialization() => {
            format!("{}/…", url.origin().ascii_serialization())
        }
        None if value.len() > LONGEST_NAME || value.contains([':', '@', '=']) => "…".to_owned(),
        _ => value.to_owned(),
    }
}

pub(super) fn raw(kind: ErrorKind, message: &str) -> Error {
    Error::raw(kind, format!("{message}\n"))
}

/// `is_stray` says that the word after the value is neither a flag nor a URL.
fn split_value(flag: &str, value: &str, is_stray: bool, has_failed: bool) -> Option<String> {
    let is_scheme = |text: &str| SCHEMES.contains(&text.trim().to_ascii_lowercase().as_str());
    if SECRET_FLAGS.contains(&flag) && is_stray && is_scheme(value) && value.starts_with(char::is_uppercase) {
        return Some(format!(
            "the value of {flag} was split at a space; give it as one argument, or as ${{NAME}} with the value in that variable"
        ));
    }
    let (name, rest) = value.split_once(':').filter(|_| HEADER_FLAGS.contains(&flag))?;
    let is_split = (is_stray || has_failed) && (rest.is_empty() || is_scheme(rest));
    (is_split && name.len() <= LONGEST_NAME && HeaderName::try_from(name).is_ok()).then(|| {
        format!(
            "the {name} header was split at a space; give it as one argument, \
             or write {name}:${{NAME}} with the value in that variable"
        )
    })
}

fn is_flag_like(word: &str) -> bool {
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_?".contains(&byte));
    word.len() <= LONGEST_NAME && word.strip_prefix('-').is_some_and(is_name)
}

fn is_verb_like(word: &str) -> bool {
    word.len() <= "completions".len() && word.bytes().all(|byte| byte.is_ascii_alphabetic())
}
