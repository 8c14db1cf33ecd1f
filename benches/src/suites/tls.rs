//! Large results over TLS: what a second worker adds, and how much of the work stays on the core's thread.

use std::fs;
use std::sync::Arc;

use anyhow::Result;
use rustls::{ClientConfig, RootCertStore};

use crate::contenders::Direction;
use crate::load::{Address, Call};
use crate::payload::{MB, Shape};
use crate::process::scratch;
use crate::report::{Goal, Scorecard, Unit, print_heading};
use crate::rig::{Peers, Rig};
use crate::sampling::Effort;

const CONNECTIONS: usize = 4;
const WORKERS: [usize; 2] = [1, 2];

pub async fn run(effort: Effort) -> Result<()> {
    let address = Address { tls: Some(make_certificate()?), ..Address::USUAL };
    let mut rigs = Vec::new();
    for workers in WORKERS {
        let flags = format!(" --workers {workers} --tls-cert {{scratch}}/cert.pem --tls-key {{scratch}}/key.pem -- ");
        let command = Direction::Serve.our_command().replace(" -- ", &flags);
        rigs.push(Rig::start_at(&command, Peers::default(), address.clone()).await?);
    }
    let bytes = effort.scale(MB);
    let call = Call::fill(Shape::Text, bytes);
    let sample = async |rig: &mut Rig| {
        let (run, cpu) = rig.run_with_cpu_time(&call, CONNECTIONS, effort.slice * 2).await?;
        Ok([
            run.calls_a_second() * bytes as f64,
            cpu.bridge,
            cpu.load_generator + cpu.echo_server,
            cpu.main_thread / cpu.bridge,
        ])
    };
    let [speeds, bridge, peers, shares] = effort.interleave_several(&mut rigs, sample).await?;

    let mut card = Scorecard::new();
    for (index, workers) in WORKERS.into_iter().enumerate() {
        let label = |measure| format!("`--workers {workers}`: {measure}");
        card.add(&label("throughput"), Unit::BytesASecond, speeds[index], Goal::None);
        card.add(&label("CPU time per call"), Unit::Seconds, bridge[index], Goal::None);
        card.add(&label("the client's and the server's"), Unit::Seconds, peers[index], Goal::None);
        card.add(&label("share of the core's thread"), Unit::Ratio, shares[index], Goal::AtMost(1.0 / 3.0));
    }
    print_heading(&format!("{} results over TLS, on {CONNECTIONS} connections", Unit::Bytes.show(bytes as f64)));
    card.print();
    Ok(())
}

/// Writes a certificate and its key, and gives a client's config that trusts it alone.
fn make_certificate() -> Result<Arc<ClientConfig>> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::create_dir_all(scratch())?;
    fs::write(scratch() + "/cert.pem", made.cert.pem())?;
    fs::write(scratch() + "/key.pem", made.signing_key.serialize_pem())?;
    let mut roots = RootCertStore::empty();
    roots.add(made.cert.der().clone())?;
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, and neither has the bridge")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(Arc::new(provider));
    Ok(Arc::new(config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth()))
}
