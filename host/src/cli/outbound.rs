//! A remote server's URL and headers. No error here repeats its input, which may hold a credential.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};

use super::usage;
use crate::backs::Target;
use crate::files::Source;
use crate::urls::web_url;

const MAX_HEADER_FILE: usize = 1 << 20;

/// A name and a value.
type Header = (String, String);

#[derive(Args, Default)]
pub(super) struct Outbound {
    /// The value of the Authorization header, such as 'Bearer KEY'
    #[arg(long, alias = "auth-header", value_name = "VALUE")]
    auth: Option<String>,
    #[arg(long = "oauth2Bearer", conflicts_with = "auth", hide = true)]
    bearer: Option<String>,
    /// Send a header; ${NAME} is taken from the environment; repeatable
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Send the headers in a file, one on each line; repeatable
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    header_file: Vec<PathBuf>,
    /// Also trust the PEM certificates in this file; repeatable
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    ca_file: Vec<PathBuf>,
    /// Other bridges need these for what this one always does.
    #[arg(long = "enable-proxy", alias = "disable-cookies", action = clap::ArgAction::Count, hide = true)]
    _always_so: u8,
}

impl Outbound {
    /// `defaults` count unless a flag gives a header of the same name.
    pub(super) fn target(&self, url: &str, defaults: Vec<Header>) -> Result<Target> {
        let url = web_url(url).ok_or_else(|| usage("the URL is invalid: it must look like https://example.com/mcp"))?;
        let mut layers = vec![defaults];
        for file in &self.header_file {
            layers.push(read_header_file(file)?);
        }
        layers.push(self.header.iter().map(|line| parse_header(line)).collect::<Result<_>>()?);
        let auth = self.auth.clone().or_else(|| Some(format!("Bearer {}", self.bearer.as_ref()?)));
        layers.push(Vec::from_iter(auth.map(|value| ("authorization".into(), value))));
        let mut all = HeaderMap::new();
        for layer in layers {
            all.extend(headers(&layer)?);
        }
        Ok(Target { headers: all, ca_files: self.ca_file.clone(), ..Target::new(url) })
    }

    pub(super) fn is_used(&self) -> bool {
        self.auth.is_some() || self.bearer.is_some() || !self.header.is_empty() || !self.header_file.is_empty()
    }
}

fn headers(fields: &[Header]) -> Result<HeaderMap> {
    if fields.len() > 256 {
        return Err(usage("there are more than 256 headers"));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in fields {
        let name = HeaderName::try_from(name.trim()).map_err(|_| usage("a header has an invalid name"))?;
        let mut value = HeaderValue::try_from(value.trim())
            .map_err(|_| usage(format!("the value of the {name} header has a control character")))?;
        value.set_sensitive(true);
        headers.append(name, value);
    }
    Ok(headers)
}

/// `Name: value`, with `${NAME}` taken from the environment.
fn parse_header(line: &str) -> Result<Header> {
    let (name, value) = line.split_once(':').filter(|(name, _)| HeaderName::try_from(name.trim()).is_ok()).unzip();
    let name = name.ok_or_else(|| usage("a header must look like 'Name: value'"))?;
    Ok((name.into(), expand(value.unwrap_or_default(), "a header")?))
}

/// A header on each line that is neither blank nor a `#` comment.
fn read_header_file(path: &Path) -> Result<Vec<Header>> {
    let bytes = Source::trusted(path).read(MAX_HEADER_FILE).map_err(|error| usage(format!("{error:#}")))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(usage(format!("{} is not valid text; save the file as UTF-8", path.display())));
    }
    let text = text.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r']).map(str::trim));
    lines
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| parse_header(line).with_context(|| format!("{}, line {number}", path.display())))
        .collect()
}

/// Editors start us with no shell, so a secret can stay out of their config files only this way.
pub(super) fn expand(mut text: &str, place: &str) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, (name, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        expanded += before;
        expanded +=
            &std::env::var(name).map_err(|_| usage(format!("the variable {name}, named in {place}, is not set")))?;
        text = after;
    }
    Ok(expanded + text)
}
