//! An entry's own OAuth client.

use std::num::NonZeroU16;

use super::editor::Editor;
use super::variables::Variables;
use crate::config::document::{LineError, Node, Value};
use crate::config::oauth::Preset;

/// In the entry itself. Codex has the last two beside its `oauth`.
pub(super) const KEYS: [&str; 4] = ["oauth", "auth", "scopes", "oauth_resource"];

/// None if the entry switches OAuth off.
pub(super) fn read(
    entry: &Node,
    variables: &Variables,
    warnings: &mut Vec<LineError>,
) -> Result<Option<Preset>, LineError> {
    let text = |node: &Node| Ok(Some(variables.value(node)?.trim().to_owned()).filter(|text| !text.is_empty()));
    let texts = |node: &Node| -> Result<Vec<String>, LineError> {
        node.items().unwrap_or(std::slice::from_ref(node)).iter().map(|item| variables.value(item)).collect()
    };
    let mut preset = Preset {
        scopes: entry.read("scopes", texts)?.unwrap_or_default(),
        resource: entry.read("oauth_resource", text)?.flatten(),
        callback_port: variables.settings.read("mcp_oauth_callback_port", port)?,
        ..Preset::default()
    };
    let section = entry.first(&KEYS[..2])?;
    let fields = match section.map(|section| (section, &section.value)) {
        Some((_, Value::Object(fields))) => &fields[..],
        Some((_, Value::Bool(false))) => return Ok(None),
        Some((_, Value::Bool(true))) | None => &[],
        Some((section, _)) => {
            warnings.push(section.error(format!("`{}` has no effect here, since it is not an object", section.key)));
            &[]
        }
    };
    for field in fields.iter().filter(|field| !matches!(field.value, Value::Null)) {
        match field.key.to_ascii_lowercase().replace('_', "").as_str() {
            "clientid" => preset.client_id = text(field)?,
            "clientsecret" => preset.client_secret = text(field)?,
            "scope" | "scopes" => preset.scopes = texts(field)?,
            "callbackport" => preset.callback_port = Some(port(field)?),
            "redirecturi" => preset.redirect_uri = text(field)?,
            "authservermetadataurl" => preset.metadata_url = text(field)?,
            "authorizationurl" => preset.authorization_url = text(field)?,
            "tokenurl" => preset.token_url = text(field)?,
            "audiences" => preset.authorize_params.push(("audience".into(), texts(field)?.join(" "))),
            // Gemini logs in when a server asks, whatever this says.
            "enabled" => {}
            _ => warnings.push(field.error(format!("`{}` has no effect here", field.key))),
        }
    }
    if preset.redirect_uri.is_none() && (preset.client_id.is_some() || preset.callback_port.is_some()) {
        let is_cursors = section.is_some_and(|section| section.key.eq_ignore_ascii_case("auth"));
        preset.redirect_uri = Some(usual_redirect(variables.editor, is_cursors).into());
    }
    Ok(Some(preset))
}

/// The client was registered with the editor's redirect URI. One with no port takes any.
fn usual_redirect(editor: Editor, is_cursors: bool) -> &'static str {
    match editor {
        _ if is_cursors => "http://localhost:8787/callback",
        Editor::Other => "http://localhost/callback",
        Editor::Gemini => "http://localhost:7777/oauth/callback",
        Editor::VsCode => "http://127.0.0.1:33418/",
        Editor::Opencode => "http://127.0.0.1:19876/mcp/oauth/callback",
        Editor::Zed | Editor::Codex => "http://127.0.0.1/callback",
    }
}

fn port(node: &Node) -> Result<NonZeroU16, LineError> {
    let port = node.count(1).ok().and_then(|port| NonZeroU16::new(port.try_into().ok()?));
    port.ok_or_else(|| node.must_be("a port, from 1 to 65535"))
}
