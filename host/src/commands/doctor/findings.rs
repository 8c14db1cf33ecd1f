//! What a probe shows, and what to try about it.

use std::time::Duration;

use mcp_bridge_common::code::{TIMED_OUT, UNAUTHORIZED, UNREACHABLE};
use serde_json::Value;

use super::probe::Probe;
use super::report::Report;
use crate::config::target::Target;
use crate::oauth::{LOGIN_FAILED, TokenSource};

pub(super) fn may_be_other_transport(probe: &Probe) -> bool {
    probe.server.as_ref().is_err_and(|error| error["code"] != UNAUTHORIZED && error["code"] != TIMED_OUT)
}

pub(super) fn of_remote(target: &Target, probe: &Probe, is_old_sse: bool, report: &mut Report) {
    let mut errors =
        probe.server.as_ref().err().into_iter().chain(probe.tools.iter().filter_map(|tools| tools.as_ref().err()));
    if let Some(error) = errors.find(|error| error["code"] == UNAUTHORIZED) {
        let advice = match target.has_authorization() {
            true => "check the key, and that its scheme comes first, as in --auth 'Bearer KEY'",
            false => "run `mcp-bridge-host login` with this URL, or give a key with --auth 'Bearer KEY' or --header",
        };
        return report.fail("authorization", message(error), advice);
    }
    let server = match &probe.server {
        Ok(server) => server,
        Err(error) => {
            let advice = match error["code"].as_i64() {
                Some(TIMED_OUT) => "look for a proxy that buffers replies, or wait longer with --timeout",
                Some(UNREACHABLE) if message(error).contains(LOGIN_FAILED) => {
                    "the authorization server is down; try later"
                }
                _ => {
                    "check the URL's path, which most often ends in /mcp or /sse; if it is right, see the server's log"
                }
            };
            return report.fail("transport", message(error), advice);
        }
    };
    let has_token = || target.oauth().is_some_and(|options| TokenSource::new(target, options).token().is_some());
    let authorization = match target.has_credentials() {
        true => "your credentials are accepted",
        false if has_token() => "the stored login is accepted",
        false => "none is needed",
    };
    report.pass("authorization", authorization);
    report.pass("transport", if is_old_sse { "HTTP+SSE, of 2024-11-05" } else { "Streamable HTTP" });
    of_server(server, probe, report);
}

pub(super) fn of_command(probe: &Probe, is_confined: bool, report: &mut Report) {
    let output = &probe.output;
    match &probe.server {
        Ok(server) => {
            report.pass("transport", "stdio");
            of_server(server, probe, report);
            report.quote(&output.stderr);
        }
        Err(error) => {
            let advice = match error["code"] == TIMED_OUT {
                true => {
                    "check that the command serves MCP on stdio and flushes each line, or wait longer with --timeout"
                }
                false if is_confined => "it may lack a grant under --sandbox, or a variable that --env can give",
                false => "run the command by itself; it may lack an argument, or a variable that --env can give",
            };
            report.fail("transport", message(error), advice);
            report.quote(&output.stderr);
        }
    }
    match output.stray_lines {
        0 if probe.server.is_err() => {}
        0 => report.pass("stdout", "nothing but messages"),
        count => report.fail(
            "stdout",
            format!("{count} stray {}, from: {}", if count == 1 { "line" } else { "lines" }, output.first_stray_line),
            "make the server log to stderr, or run it behind `mcp-bridge-host stdio --translate`, which moves such lines there",
        ),
    }
}

fn of_server(server: &Value, probe: &Probe, report: &mut Report) {
    let info = &server["_meta"]["io.modelcontextprotocol/serverInfo"];
    if let Some(name) = info["name"].as_str() {
        report.pass("server", format!("{name} {}", info["version"].as_str().unwrap_or_default()).trim_end());
    }
    let versions = server["supportedVersions"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let modern = || format!("modern, {}", Vec::from_iter(versions).join(", "));
    report.pass("era", probe.output.legacy.as_ref().map_or_else(modern, |revision| format!("legacy, {revision}")));
    let capabilities =
        Vec::from_iter(server["capabilities"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()));
    report.pass("capabilities", if capabilities.is_empty() { "none".into() } else { capabilities.join(", ") });
    let mut latency = format!("{} to the first answer", milliseconds(probe.start_time));
    match &probe.tools {
        None => {
            report.tools = Some(0);
            report.pass("tools", "none are offered");
        }
        Some(Ok((count, time))) => {
            report.tools = Some(*count);
            report.pass("tools", count.to_string());
            latency += &format!(", {} for a list", milliseconds(*time));
        }
        Some(Err(error)) => report.fail(
            "tools",
            message(error),
            "see the server's own log, or the traffic with --trace under connect or stdio",
        ),
    }
    report.pass("latency", latency);
}

fn message(error: &Value) -> &str {
    error["message"].as_str().unwrap_or("an error with no message")
}

fn milliseconds(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}
