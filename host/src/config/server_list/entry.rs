//! One server of a list. Editors have different names for one thing, and all are taken in any file.

use mcp_bridge_common::config::Isolation;
use mcp_bridge_process::{read_env_file, split_command};

use super::editor::Editor;
use super::server::{Endpoint, EntrySandbox, EntryState, EntryTransport, ListedServer, Program};
use super::tools::{self, ToolFilter};
use super::variables::Variables;
use super::{credentials, login, sandbox};
use crate::config::document::{LineError, Node, Value};

const URL_KEYS: [&str; 3] = ["httpUrl", "url", "serverUrl"];
const TYPE_KEYS: [&str; 3] = ["type", "transportType", "transport"];
const ENV_KEYS: [&str; 2] = ["env", "environment"];
const HEADER_KEYS: [&str; 2] = ["headers", "http_headers"];
const OTHER_KEYS: &str = "command args envFile env_vars cwd prefix isolate credentials sandbox sandboxEnabled env_http_headers bearer_token_env_var disabled enabled";
/// They concern the editor alone, so nobody need be told that they have no effect here.
const EDITOR_KEYS: &str = "alwaysAllow autoApprove default_tools_approval_mode description dev gallery name remote \
    required settings source startup_timeout_ms startup_timeout_sec supports_parallel_tool_calls timeout \
    tool_timeout_sec trust version";

/// `tools` is what the editor's other settings leave on.
pub(super) fn read(
    node: &Node,
    mut variables: Variables,
    tools: &ToolFilter,
    warnings: &mut Vec<LineError>,
) -> Result<EntryState, LineError> {
    let keys = fields(node)?;
    let flag = |key| node.read(key, Node::flag);
    if flag("disabled")? == Some(true) || flag("enabled")? == Some(false) {
        return Ok(EntryState::Off("its entry says so".into()));
    }
    if matches!(node.key.as_str(), "" | "." | "..") {
        return Err(node.error("this name cannot be part of a URL"));
    }
    let mut known = [&URL_KEYS[..], &TYPE_KEYS, &ENV_KEYS, &HEADER_KEYS, &login::KEYS, &tools::KEYS].concat();
    known.extend([OTHER_KEYS, EDITOR_KEYS].into_iter().flat_map(str::split_whitespace));
    let unknown = keys.iter().filter(|field| !known.iter().any(|key| field.key.eq_ignore_ascii_case(key)));
    warnings.extend(unknown.map(|field| field.error(format!("`{}` has no effect here", field.key))));

    // Zed once kept the program's path, arguments and variables in an object of their own.
    let nested = node.get("command")?.filter(|command| command.is_object());
    let (holder, command) = (nested.unwrap_or(node), nested.map_or(node.get("command"), |it| it.get("path"))?);
    let unset = define_variables(holder, &mut variables)?;
    let kind = node.first(&TYPE_KEYS)?;
    let spelling = kind.map(Node::text).transpose()?.map(|kind| kind.trim().to_lowercase().replace(['-', '_'], ""));
    let is_given = |value: &&Node| !value.text().is_ok_and(|text| text.trim().is_empty());
    let (command, url) = (command.filter(is_given), node.first(&URL_KEYS)?.filter(is_given));
    let transport = match (spelling.as_deref(), command, url) {
        (Some("stdio" | "local"), Some(command), _) | (None, Some(command), None) => {
            let sandbox = sandbox::read(node, &variables)?.into();
            Ok(EntryTransport::Program(program(holder, command, variables, unset, sandbox)?))
        }
        (Some("http" | "streamablehttp" | "remote" | "sse"), _, Some(url)) | (None, None, Some(url)) => {
            let login = login::read(node, &variables, warnings)?;
            let (headers, is_sse) = (headers(node, &variables)?, spelling.as_deref() == Some("sse"));
            Ok(EntryTransport::Endpoint(Box::new(Endpoint { url: variables.value(url)?, headers, is_sse, login })))
        }
        (None, None, None) if variables.editor == Editor::Zed => {
            return Ok(EntryState::Skipped(
                "it has no `command` or `url`, so only its Zed extension can start it".into(),
            ));
        }
        (None, Some(_), Some(_)) => Err("it has both a `command` and a `url`: set `type` to choose one"),
        (None, None, None) => Err("it needs a `command` or a `url`"),
        (Some("stdio" | "local"), ..) => Err("its type needs a `command`"),
        (Some("http" | "streamablehttp" | "remote" | "sse"), ..) => Err("its type needs a `url`"),
        (Some(_), ..) => Err("its type must be stdio, http or sse"),
    };
    let transport = transport.map_err(|cause| kind.unwrap_or(node).error(cause))?;
    let prefix = node.read("prefix", Node::text)?.map(|prefix| prefix.trim().to_owned());
    let (isolate, tools) = (node.read("isolate", isolation)?, ToolFilter::of_entry(node)?.and(tools));
    let credentials = credentials::read(node, &transport)?;
    Ok(EntryState::On(Box::new(ListedServer { transport, credentials, prefix, isolate, tools })))
}

fn isolation(node: &Node) -> Result<Isolation, LineError> {
    serde_json::from_value(node.text()?.trim().to_lowercase().into())
        .map_err(|_| node.must_be("none, caller or session"))
}

/// Adds the entry's own, which its other values may then name. Returns those that it takes away.
fn define_variables(node: &Node, variables: &mut Variables) -> Result<Vec<String>, LineError> {
    for item in node.read("env_vars", Node::items)?.unwrap_or_default() {
        let name = if item.is_object() { item.get("name")?.unwrap_or(item) } else { item }.text()?;
        let passed_on = variables.get(name).map(|value| (name.to_owned(), value));
        variables.own.extend(passed_on);
    }
    if let Some(file) = node.get("envFile")? {
        let from_file = read_env_file(&variables.path(file)?).map_err(|error| file.error(error))?;
        variables.own.extend(from_file);
    }
    let (mut set, mut unset) = (Vec::new(), Vec::new());
    for field in fields_at(node, &ENV_KEYS)? {
        match field.value {
            _ if field.key.is_empty() || field.key.contains(['=', '\0']) => {
                return Err(field.error("this is not a valid name for a variable"));
            }
            Value::Null => unset.push(field.key.clone()),
            _ => set.push((field.key.clone(), variables.value(field)?)),
        }
    }
    variables.own.extend(set);
    variables.own.retain(|(name, _)| !unset.contains(name));
    Ok(unset)
}

fn program(
    node: &Node,
    command: &Node,
    variables: Variables,
    unset: Vec<String>,
    sandbox: Box<EntrySandbox>,
) -> Result<Program, LineError> {
    let cwd = node.read("cwd", |cwd| variables.path(cwd))?.unwrap_or_else(|| variables.workspace.into());
    let args = node.read("args", |args| args.items().map_err(|_| args.error("`args` must be a list")))?;
    let args = args.unwrap_or_default();
    let word = |node: &Node| variables.word(node, node.text()?);
    let start: Result<Vec<String>, LineError> = match (&command.value, command.text().unwrap_or_default()) {
        (Value::List(words), _) => words.iter().map(word).collect(),
        // Cursor takes a whole command line here.
        (_, line) if args.is_empty() && line.contains(' ') && !cwd.join(word(command)?).exists() => {
            let words = split_command(line).map_err(|error| command.error(error))?;
            words.iter().map(|word| variables.word(command, word)).collect()
        }
        _ => word(command).map(|word| vec![word]),
    };
    let words = start?.into_iter().map(Ok).chain(args.iter().map(word)).collect::<Result<_, _>>()?;
    Ok(Program { command: words, env: variables.own, unset, cwd, sandbox })
}

fn headers(node: &Node, variables: &Variables) -> Result<Vec<(String, String)>, LineError> {
    let given = fields_at(node, &HEADER_KEYS)?.iter().filter(|field| !matches!(field.value, Value::Null));
    let mut headers: Vec<_> =
        given.map(|field| Ok((field.key.clone(), variables.value(field)?))).collect::<Result<_, _>>()?;
    let mut set = |name: &str, value| {
        headers.retain(|(earlier, _): &(String, String)| !earlier.eq_ignore_ascii_case(name));
        headers.push((name.into(), value));
    };
    // As in Codex, such a header is left out while its variable is not set.
    for field in fields_at(node, &["env_http_headers"])? {
        if let Some(value) = variables.get(field.text()?).filter(|value| !value.trim().is_empty()) {
            set(&field.key, value);
        }
    }
    if let Some(field) = node.get("bearer_token_env_var")? {
        // People put the token itself here, so the message cannot name the variable.
        let unset = || field.error("the variable that `bearer_token_env_var` names is not set");
        let token = variables.get(field.text()?).filter(|token| !token.is_empty()).ok_or_else(unset)?;
        set("authorization", format!("Bearer {token}"));
    }
    Ok(headers)
}

/// As `Node::fields`, whose message would repeat the value.
fn fields(node: &Node) -> Result<&[Node], LineError> {
    node.fields().map_err(|_| node.error(format!("`{}` must be an object", node.key)))
}

fn fields_at<'a>(node: &'a Node, keys: &[&str]) -> Result<&'a [Node], LineError> {
    node.first(keys)?.map_or(Ok(&[]), fields)
}
