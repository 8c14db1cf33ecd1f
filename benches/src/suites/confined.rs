//! What `--sandbox` costs a native server, with a host granted and a memory limit, so that all of its parts run.

use anyhow::Result;

use crate::contenders::Direction;
use crate::report::{Goal, Scorecard, Unit, print_heading};
use crate::rig::{Peers, Rig, rates, start_seconds};
use crate::sampling::Effort;

pub async fn run(effort: Effort) -> Result<()> {
    let plain = Direction::Serve.our_command();
    let confined = plain.replace(" -- ", " --sandbox --allow-net example.com --max-server-memory 1GiB -- ");
    // The goal is near 1, which five samples cannot tell from the machine's noise.
    let effort = effort.with_rounds(5 * effort.rounds);
    let mut rigs = [Rig::start(plain, Peers::default()).await?, Rig::start(&confined, Peers::default()).await?];
    let rates = rates(&mut rigs, effort).await?;
    let starts = start_seconds(&[plain, &confined], effort).await?;

    let mut card = Scorecard::new();
    card.add("Calls a second, not confined", Unit::Count, rates[0], Goal::None);
    card.add("Confined", Unit::Ratio, rates[1] / rates[0], Goal::AtLeast(0.95));
    card.add("Start to first answer, not confined", Unit::Seconds, starts[0], Goal::None);
    card.add("Added by confinement", Unit::Seconds, starts[1] - starts[0], Goal::AtMost(20e-3));
    print_heading("A confined server");
    card.print();
    Ok(())
}
