//! The flags and variables of other bridges that we lack. Each is met with what to do in its place.

use clap::Command;
use clap::error::{ContextKind, Error, ErrorKind};

use super::listener::PING;
use super::usage_errors::raw;
use super::variables::variable;
use crate::config::plan::{BackPlan, Mode, Plan};

const ADVICE: &[(&[&str], &str)] = &[
    // supergateway
    (&["--protocolVersion"], "the revision is negotiated; --server-era skips the detection of the era"),
    (&["--header", "--oauth2Bearer"], "it is for connect; to guard an endpoint, use --api-key"),
    (&["--sse", "--streamableHttp"], "it is for connect, as in: connect URL"),
    // mcp-remote
    (&["--connect-timeout", "--headers-timeout", "--body-timeout"], "use --timeout, in seconds"),
    (&["--protocol", "--upstreamProtocol"], "the era is detected; --server-era sets it"),
    (&["--ipv4"], "leave it out, since IPv4 is tried too when IPv6 is slow to connect"),
    // mcp-proxy
    (&["--server"], "leave it out, since both transports are always served"),
    (&["--endpoint", "--streamEndpoint", "--sseEndpoint"], "use --path and --sse-path"),
    (&["--modern", "--no-modern"], "leave it out, since both eras are always served"),
    (&["--connectionTimeout"], "use --init-timeout, in seconds"),
    (&["--requestTimeout"], "use --timeout, in seconds"),
    (&["--gracefulShutdownTimeout"], "use --drain-timeout, in seconds"),
    (&["--sessionIdleTimeout"], "use --session-timeout, in seconds"),
    (&["--keepAliveTimeout"], "leave it out; an idle connection is kept for two minutes, and a session outlasts it"),
    (&["--eventStore", "--no-eventStore", "--eventStoreMaxEvents"], "use --resume-buffer, in bytes"),
    (&["--maxBodySize"], "use --max-message"),
    (&["--shell"], "start the shell yourself, as in: -- sh -c 'COMMAND'"),
    (&["--sslCert", "--sslKey", "--sslCa"], "use --tls-cert and --tls-key"),
    (&["--tunnel", "--tunnelSubdomain"], "run a tunnel beside the bridge, and name it with --public-host"),
    (&["--corsAddAllowedHeader"], "leave it out, since an allowed origin may send any header"),
    (&["--expose-header"], "leave it out, since an allowed origin may read MCP's headers, and no others are passed on"),
    (
        &["--client-id", "--client-secret", "--token-url"],
        "use connect --client-credentials --token-endpoint URL \
         --static-oauth-client-info '{\"client_id\":\"ID\",\"client_secret\":\"${SECRET}\"}'",
    ),
    (&["--username", "--password"], "put them in the URL, as in: connect https://USER:PASSWORD@example.com/mcp"),
    (&["--digest"], "use Basic authentication, as in: connect https://USER:PASSWORD@example.com/mcp"),
    (&["--sse-port", "--sse-host"], "use --port and --host"),
    (&["--headers"], "use connect --header 'Name: value'"),
    (&["-e"], "use --env NAME=VALUE"),
    (&["--no-pass-environment"], "the server always inherits the environment; start the bridge with env -i"),
    (&["--no-stateless", "--no-debug"], "leave it out, since that is the default"),
    (&["--verify-ssl", "--no-verify-ssl"], "certificates are always checked; trust one with --ca-file"),
];

/// A better message, if `error` is about one of them, or about a flag of another verb.
pub(super) fn advise(error: &Error, definition: &Command) -> Option<Error> {
    let argument = error.get(ContextKind::InvalidArg)?.to_string();
    let value = error.get(ContextKind::InvalidValue).map(ToString::to_string);
    let (what, advice) = match error.kind() {
        ErrorKind::UnknownArgument => {
            let listed = ADVICE.iter().find(|(flags, _)| flags.contains(&argument.as_str()));
            let advice = listed.map(|(_, advice)| advice.to_string()).or_else(|| verbs_with(&argument, definition))?;
            (argument, advice)
        }
        ErrorKind::InvalidValue if argument.starts_with("--outputTransport") && value? == "ws" => {
            ("--outputTransport ws".to_owned(), "MCP has no WebSocket transport; use sse or streamableHttp".to_owned())
        }
        _ => return None,
    };
    Some(raw(error.kind(), &format!("{what} is not supported here: {advice}")))
}

/// Under `connect`, mcp-remote's `--keep-alive` has no value.
pub(super) fn adapt(command: Command) -> Command {
    match command.get_name() {
        "connect" => command.mut_arg("keep_alive", |flag| flag.num_args(0..=1).default_missing_value(PING)),
        _ => command,
    }
}

/// These are only warned of, since they may be set for another program.
pub(super) fn variable_warnings(plan: &Plan) -> Vec<String> {
    let target = match &plan.mode {
        Mode::Stdio { server, .. } | Mode::Http { server, .. } => match &server.back {
            BackPlan::Remote(target) => target,
            _ => return Vec::new(),
        },
        Mode::Edge { edge, .. } if edge.merged.is_none() => &edge.targets[0],
        Mode::Edge { .. } | Mode::ServerSet(_) => return Vec::new(),
    };
    let warnings = [
        ("API_ACCESS_TOKEN", true, "is not used: to send it to this server, add --auth 'Bearer ${API_ACCESS_TOKEN}'"),
        (
            "MCP_REMOTE_CONFIG_DIR",
            target.oauth().is_some() && variable("MCP_BRIDGE_TOKEN_DIR").is_none(),
            "is set, so the bridge keeps new logins in its subfolder mcp-bridge, and does not read mcp-remote's; \
             to choose another folder, set MCP_BRIDGE_TOKEN_DIR",
        ),
    ];
    let due = warnings
        .into_iter()
        .filter(|(name, matters, _)| *matters && !target.has_authorization() && variable(name).is_some());
    due.map(|(name, _, warning)| format!("the variable {name} {warning}")).collect()
}

fn verbs_with(flag: &str, definition: &Command) -> Option<String> {
    let name = flag.strip_prefix("--")?;
    let is_named =
        |arg: &clap::Arg| arg.get_long() == Some(name) || arg.get_all_aliases().is_some_and(|all| all.contains(&name));
    let mut definition = definition.clone();
    definition.build();
    // The edge refuses most of the flags that it parses.
    let verbs =
        definition.get_subcommands().filter(|verb| verb.get_name() != "edge" && verb.get_arguments().any(is_named));
    let verbs = Vec::from_iter(verbs.map(Command::get_name));
    let place = if verbs.contains(&"install") { " (under install, it goes before the --)" } else { "" };
    (!verbs.is_empty()).then(|| format!("put it after one of these verbs: {}{place}", verbs.join(", ")))
}
