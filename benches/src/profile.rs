//! One bridge under one load, for as long as a profiler needs.

use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;

use crate::contenders::{CONTENDERS, Direction};
use crate::era::Era;
use crate::load::Call;
use crate::report::{Table, Unit};
use crate::rig::{IN_FLIGHT, Peers, Rig};

const WARM_UP: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct Options {
    verb: Direction,
    /// The era of the client and of the server
    #[arg(long, value_enum, default_value_t)]
    era: Era,
    /// How many calls are open at once
    #[arg(long, default_value_t = NonZeroUsize::new(IN_FLIGHT).expect("it is not zero"))]
    in_flight: NonZeroUsize,
    /// How long the load lasts
    #[arg(long, default_value = "10")]
    seconds: NonZeroU64,
    /// The bridge to run, by its name in the tables
    #[arg(long, default_value = "mcp-bridge")]
    bridge: String,
    /// More flags for mcp-bridge
    #[arg(last = true, conflicts_with = "bridge")]
    flags: Vec<String>,
}

pub async fn run(options: Options) -> Result<()> {
    let Options { verb, era, in_flight, seconds, bridge, flags } = options;
    let contender = CONTENDERS.iter().find(|one| one.name == bridge).context("no bridge has that name")?;
    // Falling back shows why a rival is left out of the modern tables.
    let command = contender.command(verb, era).or(contender.command(verb, Era::Legacy));
    let command = command.with_context(|| format!("{bridge} has nothing like `{}`", verb.verb()))?;
    let command = command.replace(" --log-level", &format!(" {} --log-level", flags.join(" ")));
    let mut rig = Rig::start_at(&command, Peers::of(era), contender.address.clone()).await?;
    println!("Process id: {}\n", rig.pid());

    rig.calls_a_second(in_flight.get(), WARM_UP).await?;
    let (run, cpu) = rig.run_with_cpu_time(&Call::small(), in_flight.get(), Duration::from_secs(seconds.get())).await?;
    let mut table = Table::new(&format!("`{}`, {}, {in_flight} in flight", verb.verb(), era.name()), [bridge]);
    table.figures("Calls a second", Unit::Count, &[run.calls_a_second()]);
    table.figures("Median call", Unit::Seconds, &[run.median_seconds()]);
    table.figures("CPU time per call", Unit::Seconds, &[cpu.bridge]);
    table.figures("The main thread's part of it", Unit::Seconds, &[cpu.main_thread]);
    table.figures("The load generator's CPU time per call", Unit::Seconds, &[cpu.load_generator]);
    table.figures("The echo server's CPU time per call", Unit::Seconds, &[cpu.echo_server]);
    table.figures("Memory", Unit::Bytes, &[rig.resident_bytes()?]);
    table.print();
    Ok(())
}
