//! The flags whose values are JSON: a registered client, and the fields of a registration.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use crate::cli::{credentials, home};
use crate::config::document;
use crate::config::oauth::{OAuthClient, SigningKey};

pub(super) fn client(fields: Map<String, Value>) -> Result<OAuthClient> {
    let key = text(&fields, "private_key_pem")?.map(|pem| SigningKey::from_pem(&pem, text(&fields, "key_id")?));
    let uris = fields.get("redirect_uris").cloned().unwrap_or_default();
    Ok(OAuthClient {
        client_id: text(&fields, "client_id")?.context("`client_id` is missing")?,
        client_secret: text(&fields, "client_secret")?,
        token_endpoint_auth_method: text(&fields, "token_endpoint_auth_method")?,
        redirect_uris: serde_json::from_value(uris).ok().context("`redirect_uris` must be a list of strings")?,
        issuer: text(&fields, "issuer")?,
        key: key.transpose()?,
    })
}

pub(super) fn text(fields: &Map<String, Value>, name: &str) -> Result<Option<String>> {
    match fields.get(name) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
        Some(_) => bail!("`{name}` must be a string"),
    }
}

/// JSON, or `@` and a file of it. No error here repeats a value, which may be a secret.
pub(super) fn object(argument: &str) -> Result<Map<String, Value>> {
    let text = match argument.strip_prefix('@') {
        Some(file) => document::object_in_file(&home::expand(file))?,
        None => document::object_in_flag(argument)?,
    };
    let fields = serde_json::from_str::<Map<String, Value>>(&text)?.into_iter();
    // `${NAME}` is expanded after parsing, so that a quote in a secret stays a part of it.
    let expand = |(name, value): (String, Value)| match value {
        Value::String(text) => Ok((name.to_lowercase(), credentials::expand(&text, "it")?.into())),
        _ => Ok((name.to_lowercase(), value)),
    };
    fields.map(expand).collect()
}
