//! Error codes.

// JSON-RPC's.
pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;

// MCP's.
pub const RESOURCE_NOT_FOUND: i64 = -32002;
pub const HEADER_MISMATCH: i64 = -32020;
pub const MISSING_CAPABILITY: i64 = -32021;
pub const UNSUPPORTED_VERSION: i64 = -32022;
pub const URL_ELICITATION_REQUIRED: i64 = -32042;

// Ours, outside the reserved range. Users rely on them: see docs/errors.md.
pub const UNREACHABLE: i64 = -31000;
pub const CONNECTION_LOST: i64 = -31001;
pub const TIMED_OUT: i64 = -31002;
pub const BAD_REPLY: i64 = -31003;
pub const TOO_LARGE: i64 = -31004;
pub const OVERLOADED: i64 = -31005;
pub const UNAUTHORIZED: i64 = -31006;
pub const UNDELIVERABLE: i64 = -31007;
pub const REFUSED: i64 = -31008;
pub const PLUGIN: i64 = -31009;

/// The guards that a refusal can name. Its text ends in the guard's flag, as in "(--max-in-flight)".
const GUARDS: &str = "access allow-tool deny-tool pin-tools block-unmocked audit rate-limit max-in-flight \
    max-sessions max-isolated max-message max-depth max-memory max-parked max-subscriptions max-connections turn-timeout";

pub fn guard_in(reason: &str) -> Option<&'static str> {
    let (_, flags) = reason.strip_suffix(')')?.rsplit_once("(--")?;
    GUARDS.split_ascii_whitespace().find(|guard| flags.split(',').next() == Some(guard))
}
