//! Runs the servers in turn on the same workloads, and prints their ratios.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use http::Method;

use crate::load::median;
use crate::load::{Figures, Protocol, Template, drive};
use crate::peers::{self, Contender};
use crate::process::Server;
use crate::warehouse::{WORKLOADS, Workload};
use crate::{docent, verdict, verdict_heading};

const CONNECTIONS: usize = 16;
const WARM_UP: Duration = Duration::from_secs(2);
const MEASURED: Duration = Duration::from_secs(3);
const MEASURED_ALONE: Duration = Duration::from_secs(1);
const PROTOCOLS: [Protocol; 2] = [Protocol::Y2025, Protocol::Y2026];

/// Each round's figures at 16 connections, and at one.
#[derive(Default)]
struct Rounds(Vec<(Figures, Figures)>);

impl Rounds {
    async fn add(&mut self, server: &Server, template: &Template, workload: &Workload) -> Result<()> {
        let check = workload.checker()?;
        drive(server, template, CONNECTIONS, WARM_UP, &check).await?;
        let loaded = drive(server, template, CONNECTIONS, MEASURED, &check).await?;
        self.0.push((loaded, drive(server, template, 1, MEASURED_ALONE, &check).await?));
        Ok(())
    }

    fn rate(&self) -> f64 {
        median(self.0.iter().map(|(loaded, _)| loaded.calls_per_second))
    }

    fn cpu(&self) -> f64 {
        median(self.0.iter().map(|(loaded, _)| loaded.cpu_ms_per_call))
    }

    fn cells(&self) -> String {
        let (loaded, alone) = (
            median(self.0.iter().map(|(loaded, _)| loaded.median_ms)),
            median(self.0.iter().map(|(_, alone)| alone.median_ms)),
        );
        format!("{:.0} | {:.3} | {loaded:.2} | {alone:.2}", self.rate(), self.cpu())
    }
}

fn table_heading() {
    println!(
        "\n| Server | Documents | Calls/s | CPU ms per call | Median ms | Median ms, 1 connection |\n|---|---|---|---|---|---|"
    );
}

pub async fn tool_calls(uri: &str, rounds: usize) -> Result<()> {
    peers::install()?;
    let key = docent::create_key(uri, "reader")?;
    let mut results: BTreeMap<(usize, Protocol, Contender), Rounds> = BTreeMap::new();
    let mut memory: BTreeMap<Contender, Vec<(f64, f64)>> = BTreeMap::new();
    for round in 1..=rounds {
        for contender in Contender::ALL {
            eprintln!("round {round} of {rounds}: {contender:?}");
            let server = contender.start(uri).await?;
            tokio::time::sleep(Duration::from_millis(500)).await;
            let idle = server.resident_mib()?;
            for protocol in PROTOCOLS {
                let session =
                    Template::mcp(server.port, (contender == Contender::Docent).then_some(&key), protocol)
                        .await?;
                for workload in &WORKLOADS {
                    let (tool, arguments) = contender.call(workload);
                    results
                        .entry((workload.size(), protocol, contender))
                        .or_default()
                        .add(&server, &session.tool(tool, &arguments)?, workload)
                        .await?;
                }
            }
            memory.entry(contender).or_default().push((idle, server.peak_mib()?));
        }
    }

    table_heading();
    results.iter().for_each(|((size, protocol, contender), rounds)| {
        println!("| {contender:?}, {} | {size} | {} |", protocol.version(), rounds.cells())
    });
    let mib = |contender| {
        (
            median(memory[&contender].iter().map(|(idle, _)| *idle)),
            median(memory[&contender].iter().map(|(_, peak)| *peak)),
        )
    };
    println!("\n| Server | Idle MiB | Peak MiB |\n|---|---|---|");
    Contender::ALL.into_iter().for_each(|contender| {
        println!("| {contender:?} | {:.0} | {:.0} |", mib(contender).0, mib(contender).1)
    });
    verdict_heading();
    for (size, of_toolbox, times_faster) in [(1, 0.5, 1.3), (100, 0.1, 5.0)] {
        for protocol in PROTOCOLS {
            let [ours, toolbox, official] =
                Contender::ALL.map(|contender| &results[&(size, protocol, contender)]);
            let case = format!("pages of {size}, {}", protocol.version());
            verdict(
                &format!("CPU per call / Toolbox's, {case}"),
                ours.cpu() / toolbox.cpu(),
                0.0..=of_toolbox,
            );
            verdict(
                &format!("CPU per call / the official server's, {case}"),
                ours.cpu() / official.cpu(),
                0.0..=0.1,
            );
            verdict(
                &format!("calls per second / the faster peer's, {case}"),
                ours.rate() / toolbox.rate().max(official.rate()),
                times_faster..=f64::INFINITY,
            );
        }
    }
    verdict("idle memory, MiB", mib(Contender::Docent).0, 0.0..=30.0);
    verdict("peak memory, MiB", mib(Contender::Docent).1, 0.0..=60.0);
    Ok(())
}

pub async fn http_reads(uri: &str, rounds: usize) -> Result<()> {
    let key = docent::create_key(uri, "reader")?;
    let floor = |port: u16| {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--floor", &port.to_string(), uri]);
        Ok(command)
    };
    let mut results: BTreeMap<(usize, &str), Rounds> = BTreeMap::new();
    for round in 1..=rounds {
        for name in ["Docent", "Floor"] {
            eprintln!("round {round} of {rounds}: {name}");
            let server =
                if name == "Docent" { docent::start(uri, &[]).await? } else { Server::start(floor).await? };
            for workload in &WORKLOADS {
                let mut query = form_urlencoded::Serializer::new(String::new());
                query
                    .append_pair("filter", &workload.filter().to_string())
                    .append_pair("pagesize", &workload.size().to_string());
                let template = Template::new(
                    Method::GET,
                    &format!("/warehouse/inventory?{}", query.finish()),
                    server.port,
                    Some(&key),
                )?;
                results.entry((workload.size(), name)).or_default().add(&server, &template, workload).await?;
            }
        }
    }
    table_heading();
    results
        .iter()
        .for_each(|((size, name), rounds)| println!("| {name}, HTTP | {size} | {} |", rounds.cells()));
    verdict_heading();
    for size in WORKLOADS.map(|workload| workload.size()) {
        verdict(
            &format!("GETs per second / the floor's, pages of {size}"),
            results[&(size, "Docent")].rate() / results[&(size, "Floor")].rate(),
            0.8..=f64::INFINITY,
        );
    }
    Ok(())
}
