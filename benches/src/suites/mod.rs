//! The suites. Each starts its own processes and prints its own tables.

mod confined;
mod edge;
mod eras;
mod idle;
mod login;
mod merged;
mod neighbours;
mod observed;
mod relay;
mod rivals;
mod roles;
mod sandboxed;
mod scaling;
mod sessions;
mod stdio;
mod tls;
mod tokens;

use anyhow::Result;
use clap::ValueEnum;

use crate::report::Goal;
use crate::sampling::Effort;

/// The growth that still counts as none, allowing for the allocator.
const FLAT: Goal = Goal::AtMost(1.1);

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Suite {
    /// `serve` and `connect` beside other bridges and a bare server
    Rivals,
    /// A median call against a relay that only copies bytes
    Relay,
    /// How often `serve` wakes while its servers and sessions are quiet
    Idle,
    /// Large results over TLS, with one worker and with two
    Tls,
    /// The cost of idle, busy and abandoned sessions
    Sessions,
    /// A translated call against a same-era call
    Eras,
    /// The `stdio` verb against a bare pipe
    Stdio,
    /// Time and memory as messages and concurrency grow
    Scaling,
    /// Small calls to one server while another sends large results
    Neighbours,
    /// The component's size, and its rate under `wasmtime serve`
    Edge,
    /// The cost of a plugin, and the start of a wasm server
    Sandboxed,
    /// The cost of `--sandbox`
    Confined,
    /// The cost of `--merge`, for a call and for a member
    Merged,
    /// The cost of named keys and roles
    Roles,
    /// The cost of checking OAuth tokens, and of a stored login
    Tokens,
    /// The cost of the tokens of `--login`
    Login,
    /// The cost of the audit, metrics and spans
    Observed,
}

impl Suite {
    pub async fn run(self, effort: Effort) -> Result<()> {
        match self {
            Self::Rivals => rivals::run(effort).await,
            Self::Relay => relay::run(effort).await,
            Self::Idle => idle::run(effort).await,
            Self::Tls => tls::run(effort).await,
            Self::Sessions => sessions::run(effort).await,
            Self::Eras => eras::run(effort).await,
            Self::Stdio => stdio::run(effort).await,
            Self::Scaling => scaling::run(effort).await,
            Self::Neighbours => neighbours::run(effort).await,
            Self::Edge => edge::run(effort).await,
            Self::Sandboxed => sandboxed::run(effort).await,
            Self::Confined => confined::run(effort).await,
            Self::Merged => merged::run(effort).await,
            Self::Roles => roles::run(effort).await,
            Self::Login => login::run(effort).await,
            Self::Observed => observed::run(effort).await,
            Self::Tokens => tokens::run(effort).await,
        }
    }
}
