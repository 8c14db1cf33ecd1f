//! Who is measured, and with which command line. Another rival is another row.
//!
//! A command line is split at spaces, and then its placeholders are filled:
//!
//! | Placeholder | Value |
//! | --- | --- |
//! | `{bridge}` | the binary under test |
//! | `{benches}` | this crate's folder |
//! | `{scratch}` | a folder for files that a suite makes |
//! | `{wasm}` | the folder that `just wasm` fills |
//! | `{rivals}` | the folder that `install-rivals.sh` fills |
//! | `{port}` | a free port; the client then speaks HTTP to it, and otherwise stdio |
//! | `{url}` | an HTTP echo server that is already running |
//! | `{echo}` | the stdio echo server's command, as several words |
//! | `{echo-script}` | the same as one word, for a shell that it replaces |
//! | `{echo-program}` | its first word |
//! | `{era}` | the era that the echo server is to speak |
//! | `{file}` | a file that holds what follows `<<` |

use clap::ValueEnum;

use self::Direction::{Connect, Serve};
use crate::era::Era;
use crate::load::Address;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Ours,
    /// No bridge: the client talks to the HTTP echo server.
    Bare,
    /// A rival on Node or Python.
    Script,
    Native,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Direction {
    /// An HTTP client reaches a stdio server.
    Serve,
    /// A stdio client reaches an HTTP server.
    Connect,
}

pub struct Contender {
    pub name: &'static str,
    pub kind: Kind,
    pub address: Address,
    /// Each with the eras in which it carries a client to a server of the same era.
    commands: &'static [(Direction, &'static [Era], &'static str)],
}

const LEGACY: &[Era] = &[Era::Legacy];
const MODERN: &[Era] = &[Era::Modern];
const BOTH_ERAS: &[Era] = &Era::BOTH;

const OUR_SERVE: &str = "{bridge} serve --log-level none --port {port} -- {echo}";
const OUR_CONNECT: &str = "{bridge} connect --log-level none {url}";
pub const OUR_STDIO: &str = "{bridge} stdio --log-level none {echo}";
pub const BARE_PIPE: &str = "{echo}";
pub const BARE_HTTP: &str = "{echo} --port {port}";

pub const CRATE_MCP_PROXY: Address = Address { path: "/", namespace: "e/", bearer: None, tls: None };

pub const CONTENDERS: &[Contender] = &[
    Contender {
        name: "mcp-bridge",
        kind: Kind::Ours,
        address: Address::USUAL,
        commands: &[(Serve, BOTH_ERAS, OUR_SERVE), (Connect, BOTH_ERAS, OUR_CONNECT)],
    },
    Contender {
        name: "supergateway",
        kind: Kind::Script,
        address: Address::USUAL,
        commands: &[
            // Without --stateful it starts a server for every legacy request, as it does for every modern one.
            (
                Serve,
                BOTH_ERAS,
                "node --require {benches}/loopback.cjs {benches}/node_modules/supergateway/dist/index.js \
                 --stdio {echo-script} --outputTransport streamableHttp --stateful --port {port} --logLevel none",
            ),
            (
                Connect,
                LEGACY,
                "node {benches}/node_modules/supergateway/dist/index.js --streamableHttp {url} --logLevel none",
            ),
        ],
    },
    Contender {
        name: "mcp-remote",
        kind: Kind::Script,
        address: Address::USUAL,
        commands: &[
            (
                Connect,
                LEGACY,
                "node {benches}/node_modules/mcp-remote/dist/proxy.js {url} --transport http-only \
                 --allow-http --disable-cookies --silent",
            ),
            (
                Connect,
                MODERN,
                "node {benches}/node_modules/mcp-remote/dist/proxy.js {url} --transport http-only \
                 --allow-http --disable-cookies --silent --protocol auto",
            ),
        ],
    },
    Contender {
        name: "mcp-proxy (npm)",
        kind: Kind::Script,
        address: Address::USUAL,
        commands: &[
            (
                Serve,
                LEGACY,
                "node {benches}/node_modules/mcp-proxy/dist/bin/mcp-proxy.mjs --host 127.0.0.1 --port {port} \
                 --server stream --no-eventStore --no-modern -- {echo}",
            ),
            (
                Serve,
                MODERN,
                "node {benches}/node_modules/mcp-proxy/dist/bin/mcp-proxy.mjs --host 127.0.0.1 --port {port} \
                 --server stream --no-eventStore --upstreamProtocol modern -- {echo}",
            ),
        ],
    },
    Contender {
        name: "mcp-proxy (PyPI)",
        kind: Kind::Script,
        address: Address::USUAL,
        commands: &[
            (Serve, LEGACY, "{rivals}/python/bin/mcp-proxy --log-level ERROR --port {port} -- {echo}"),
            (Connect, LEGACY, "{rivals}/python/bin/mcp-proxy --log-level ERROR --transport streamablehttp {url}"),
        ],
    },
    Contender {
        name: "mcp-proxy (crate)",
        kind: Kind::Native,
        address: CRATE_MCP_PROXY,
        commands: &[(
            Serve,
            LEGACY,
            r#"{rivals}/mcp-proxy/bin/mcp-proxy --config {file}.toml <<
            proxy = { name = "bench", listen = { host = "127.0.0.1", port = {port} } }
            backends = [{ name = "e", transport = "stdio", command = "{echo-program}", args = ["echo", "--era={era}"] }]
            observability = { log_level = "off" }"#,
        )],
    },
    Contender {
        name: "stdio2http",
        kind: Kind::Native,
        address: Address::USUAL,
        commands: &[(
            Serve,
            LEGACY,
            "{rivals}/stdio2http/bin/stdio2http --command {echo-program} --arg echo --arg=--era={era} \
             --host 127.0.0.1 --port {port} --log-level error",
        )],
    },
    Contender {
        name: "mcp-stdio-proxy",
        kind: Kind::Native,
        address: Address::USUAL,
        commands: &[
            (
                Serve,
                LEGACY,
                r#"{rivals}/mcp-stdio-proxy/bin/mcp-proxy proxy --quiet --port {port} --config-file {file}.json <<
            {"mcpServers": {"echo": {"command": "{echo-program}", "args": ["echo", "--era={era}"]}}}"#,
            ),
            (
                Connect,
                LEGACY,
                "{rivals}/mcp-stdio-proxy/bin/mcp-proxy convert --quiet --protocol stream --ping-interval 0 {url}",
            ),
        ],
    },
    Contender {
        name: "bare server",
        kind: Kind::Bare,
        address: Address::USUAL,
        commands: &[(Serve, BOTH_ERAS, BARE_HTTP), (Connect, BOTH_ERAS, BARE_HTTP)],
    },
];

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Serve, Self::Connect];

    pub fn verb(self) -> &'static str {
        match self {
            Self::Serve => "serve",
            Self::Connect => "connect",
        }
    }

    pub fn our_command(self) -> &'static str {
        match self {
            Self::Serve => OUR_SERVE,
            Self::Connect => OUR_CONNECT,
        }
    }

    pub fn relay_command(self) -> &'static str {
        match self {
            Self::Serve => "{echo-program} be-relay serve {port} -- {echo}",
            Self::Connect => "{echo-program} be-relay connect {url}",
        }
    }
}

impl Contender {
    pub fn command(&self, direction: Direction, era: Era) -> Option<&'static str> {
        let found = self.commands.iter().find(|(own, eras, _)| *own == direction && eras.contains(&era));
        found.map(|&(.., command)| command)
    }
}
