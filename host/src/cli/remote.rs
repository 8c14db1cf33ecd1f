//! A remote server's URL and headers. No error here repeats its input, which may hold a credential.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};

use super::credentials::{Credential, CredentialParser, expand, read_lines};
use crate::config::target::Target;
use crate::config::usage;
use crate::net::urls::web_url;

/// A name and a value.
type Header = (String, String);

#[derive(Args, Default)]
pub(super) struct RemoteFlags {
    /// The Authorization header for the server, such as 'Bearer ${NAME}', or @FILE
    #[arg(long, alias = "auth-header", value_name = "VALUE", value_parser = CredentialParser::Single)]
    auth: Option<Credential>,
    /// supergateway's way to give --auth with a bearer token
    #[arg(long = "oauth2Bearer", conflicts_with = "auth", value_parser = CredentialParser::Single, hide = true)]
    bearer: Option<Credential>,
    /// Send the server this header; ${NAME} is read from the environment; repeatable
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Send the server the headers in this file, one on each line; repeatable
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    header_file: Vec<PathBuf>,
    /// Also trust the PEM certificates in this file; repeatable
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    ca_file: Vec<PathBuf>,
    /// Do not send the server's cookies back to it
    #[arg(long, overrides_with = "disable_cookies", hide_short_help = true)]
    disable_cookies: bool,
    /// Accepted for mcp-remote's sake; the bridge always reads the proxy variables
    #[arg(long = "enable-proxy", action = clap::ArgAction::Count, hide = true)]
    _always_so: u8,
}

impl RemoteFlags {
    /// `defaults` count unless a flag gives a header of the same name.
    pub(super) fn target(&self, url: &str, defaults: Vec<Header>) -> Result<Target> {
        let url = web_url(url).ok_or_else(|| usage("the URL is invalid: it must look like https://example.com/mcp"))?;
        let mut layers = vec![defaults];
        for file in &self.header_file {
            layers.push(read_header_file(file)?);
        }
        layers.push(self.header.iter().map(|line| parse_header(line)).collect::<Result<_>>()?);
        let auth = self.auth.as_ref().map(|auth| auth.secrets.concat());
        let auth = auth.or_else(|| Some(format!("Bearer {}", self.bearer.as_ref()?.secrets.concat())));
        layers.push(Vec::from_iter(auth.map(|value| ("authorization".into(), value))));
        let mut all = HeaderMap::new();
        for layer in layers {
            all.extend(headers(&layer)?);
        }
        Ok(Target {
            headers: all,
            ca_files: self.ca_file.clone(),
            keeps_cookies: !self.disable_cookies,
            ..Target::new(url)
        })
    }

    /// The lines of `--header-file` and `--header`, with no variable expanded.
    pub(super) fn typed_headers(&self) -> Vec<String> {
        let lines = self.header_file.iter().flat_map(|path| read_lines(path, "--header-file")).flatten();
        lines.map(|(_, line)| line).chain(self.header.clone()).collect()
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
    let parse = |(number, line): (usize, String)| {
        parse_header(&line).with_context(|| format!("{}, line {number}", path.display()))
    };
    read_lines(path, "--header-file")?.into_iter().map(parse).collect()
}
