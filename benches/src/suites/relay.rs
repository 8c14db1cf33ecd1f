//! How near a call through the bridge comes to one through a relay that only copies bytes.

use anyhow::Result;

use crate::contenders::Direction;
use crate::era::Era;
use crate::load::Call;
use crate::report::{Goal, Scorecard, Table, Unit, print_heading};
use crate::rig::{Peers, Rig};
use crate::sampling::Effort;

pub async fn run(effort: Effort) -> Result<()> {
    let mut table =
        Table::new("One call at a time", ["Median call", "The relay's", "CPU time per call", "The relay's"]);
    let mut card = Scorecard::new();
    let call = Call::small();
    for direction in Direction::BOTH {
        for era in Era::BOTH {
            let mut rigs = Vec::new();
            for command in [direction.our_command(), direction.relay_command()] {
                rigs.push(Rig::start(command, Peers::of(era)).await?);
            }
            let sample = async |rig: &mut Rig| {
                let (run, cpu) = rig.run_with_cpu_time(&call, 1, effort.slice).await?;
                Ok([run.median_seconds(), cpu.bridge])
            };
            let [medians, cpu] = effort.interleave_several(&mut rigs, sample).await?;
            let label = format!("`{}`, {}", direction.verb(), era.name());
            table.figures(&label, Unit::Seconds, &[medians[0], medians[1], cpu[0], cpu[1]]);
            let label = format!("{label}: median call against the relay's");
            card.add(&label, Unit::Ratio, medians[0] / medians[1], Goal::AtMost(1.25));
        }
    }
    print_heading("Against a relay that only copies bytes");
    table.print();
    card.print();
    Ok(())
}
