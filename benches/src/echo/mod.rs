//! The echo server: as little work as an MCP server can do, so that the bridge's share shows.

mod answer;
mod http;
mod pattern;
mod stdio;

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::Args;

use crate::era::Era;
use answer::Answerer;

#[derive(Args)]
pub struct Options {
    /// The only era that it speaks
    #[arg(long, value_enum, default_value_t)]
    era: Era,
    /// Serve Streamable HTTP on this loopback port, instead of stdio
    #[arg(long)]
    port: Option<u16>,
    /// Write each answer in pieces of this many bytes (over HTTP, as SSE)
    #[arg(long)]
    piece: Option<NonZeroUsize>,
    /// List this many tools; all but the first two are only for show
    #[arg(long, default_value_t = 2)]
    tools: usize,
}

pub async fn serve(options: Options) -> Result<()> {
    let answerer = Answerer::new(options.era).with_tools(options.tools);
    let piece = options.piece.map(NonZeroUsize::get);
    match options.port {
        Some(port) => http::serve(answerer, port, piece).await,
        None => stdio::serve(answerer, piece),
    }
}
