//! What named keys and roles cost a call, where there are many of both.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Map, json};

use crate::contenders::Direction;
use crate::load::Address;
use crate::process::scratch;
use crate::report::{Goal, Scorecard, Unit, print_heading};
use crate::rig::{Peers, Rig, bridge_binary, rates};
use crate::sampling::Effort;

pub async fn run(effort: Effort) -> Result<()> {
    let (callers, roles, effort) = (effort.scale(1_000), effort.scale(100), effort.with_rounds(5 * effort.rounds));
    let keys = write_files(callers, roles)?;
    let plain = Direction::Serve.our_command();
    let ruled = plain.replace(" -- ", " --keys {scratch}/keys.json --access {scratch}/access.json -- ");
    let address = |key: &String| Address { bearer: Some(key.clone()), ..Address::USUAL };
    let mut rigs =
        [Rig::start(plain, Peers::default()).await?, Rig::start_at(&ruled, Peers::default(), address(&keys[0])).await?];
    for key in &keys[1..] {
        rigs[1].visit(address(key)).await?;
    }
    let rates = rates(&mut rigs, effort).await?;

    let mut card = Scorecard::new();
    card.add("Calls a second, with no key", Unit::Count, rates[0], Goal::None);
    card.add(
        &format!("With {callers} callers and {roles} roles"),
        Unit::Ratio,
        rates[1] / rates[0],
        Goal::AtLeast(0.9),
    );
    print_heading("Keys and roles");
    card.print();
    Ok(())
}

/// Each caller has three roles, each with patterns that allow, one that denies, and limits. Returns the keys.
fn write_files(callers: usize, roles: usize) -> Result<Vec<String>> {
    let role = |index| {
        let allow = [format!("other{index}/*"), format!("*/read{index}_*"), "default/ec*".into()];
        (
            format!("r{index}"),
            json!({ "allow": allow, "deny": [format!("*/erase{index}*")], "rate": "100000000/min", "inFlight": 1000 }),
        )
    };
    let holder = |index| (format!("c{index}"), json!([0, 1, 2].map(|step| format!("r{}", (index + step) % roles))));
    let access =
        json!({ "roles": Map::from_iter((0..roles).map(role)), "callers": Map::from_iter((0..callers).map(holder)) });
    fs::create_dir_all(scratch())?;
    fs::write(scratch() + "/access.json", access.to_string())?;
    fs::write(scratch() + "/keys.json", "")?;
    let add = |index| {
        let output = Command::new(bridge_binary())
            .args(["keys", "add", &format!("c{index}")])
            .current_dir(scratch())
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    };
    (0..callers).map(add).collect()
}
