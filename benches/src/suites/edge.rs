//! The exported component: its size, and its rate under `wasmtime serve` beside a component that only copies bytes.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::era::Era;
use crate::report::{Goal, Scorecard, Unit, print_heading};
use crate::rig::{Peers, Rig, bridge_binary, rates, wasm_folder};
use crate::sampling::Effort;

const WASMTIME: &str = "wasmtime serve -S cli --addr 127.0.0.1:{port}";
const OURS: &str = "--env TARGET_URL={url} --env MCP_BRIDGE_SECRET=the-sealing-key-of-this-benchmark \
                    --env LOG_LEVEL=none {wasm}/bridge.wasm";
const PASSTHROUGH: &str = "--env TARGET_URL={url} {wasm}/passthrough-http.wasm";

pub async fn run(effort: Effort) -> Result<()> {
    let path = format!("{}/bridge.wasm", wasm_folder());
    output_of(Command::new(bridge_binary()).args(["export", &path]))?;
    let gzipped = output_of(Command::new("gzip").args(["--stdout", &path]))?;
    let mut card = Scorecard::new();
    card.add("`bridge.wasm`", Unit::Bytes, std::fs::metadata(&path)?.len() as f64, Goal::AtMost(1.5e6));
    card.add("`bridge.wasm`, gzipped", Unit::Bytes, gzipped.len() as f64, Goal::AtMost(600e3));

    for era in Era::BOTH {
        let peers = Peers::of(era);
        let (mut rigs, era) = (Vec::new(), era.name());
        for component in [PASSTHROUGH, OURS, &format!("--env MCP_BRIDGE_SERVER_ERA={era} {OURS}")] {
            rigs.push(Rig::start(&format!("{WASMTIME} {component}"), peers).await?);
        }
        let rates = rates(&mut rigs, effort).await?;
        card.add(&format!("Calls a second, {era}: the pass-through"), Unit::Count, rates[0], Goal::None);
        for (how, rate) in ["detected", "set"].into_iter().zip(&rates[1..]) {
            card.add(
                &format!("Our share, {era}, with the era {how}"),
                Unit::Ratio,
                rate / rates[0],
                Goal::AtLeast(0.5),
            );
        }
    }
    print_heading("Under `wasmtime serve`");
    card.print();
    Ok(())
}

fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}
