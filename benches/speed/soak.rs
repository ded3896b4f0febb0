//! Five minutes of good calls beside clients that hang up or stall. Nothing may be left behind.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bson::{Document, doc};
use futures::TryStreamExt;
use http::Method;
use http_body_util::BodyExt;
use mongodb::Client;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::load::{Connection, Protocol, Template, drive};
use crate::peers::Contender;
use crate::process::Server;
use crate::warehouse::{WORKLOADS, id_of};
use crate::{docent, verdict, verdict_heading};

const PERIODS: u32 = 10;
const PERIOD: Duration = Duration::from_secs(30);
/// Longer than any time limit below, and than an idle change stream's read.
const SETTLING: Duration = Duration::from_secs(15);

pub async fn run(uri: &str) -> Result<()> {
    let key = docent::create_key(uri, "admin")?;
    let server = docent::start(uri, &[("DOCENT_LIMITS_CLIENT_TIMEOUT_MS", "1000")]).await?;
    let session = Template::mcp(server.port, Some(&key), Protocol::Y2026).await?;
    let on_inventory = |tool, action, args| {
        session.tool(tool, &json!({ "resource": "/warehouse/inventory", "action": action, "args": args }))
    };
    let (tool, arguments) = Contender::Docent.call(&WORKLOADS[1]);
    let good = session.tool(tool, &arguments)?;
    let abandoned = [
        good.clone(),
        Template::mcp(server.port, Some(&key), Protocol::Y2025).await?.tool(tool, &arguments)?,
        on_inventory(
            "call_api",
            "update",
            json!({ "id": id_of(5000), "body": { "$inc": { "quantity": 1 } } }),
        )?,
        on_inventory(
            "call_api",
            "update_many",
            json!({ "filter": { "_id": { "$in": [id_of(6000), id_of(6001)] } }, "body": { "active": true } }),
        )?,
        Template::new(Method::GET, "/warehouse/inventory?pagesize=1000", server.port, Some(&key))?,
        Template::new(Method::GET, "/warehouse/inventory/_streams/all", server.port, Some(&key))?,
        Template::new(Method::GET, "/warehouse/inventory/_streams/all?poll=1", server.port, Some(&key))?,
    ];
    for template in &abandoned {
        let mut connection = Connection::open(server.port).await?;
        let reply = connection.begin(template).await?.into_body();
        if template.method == Method::POST {
            let reply = String::from_utf8(reply.collect().await?.to_bytes().to_vec())?;
            ensure!(reply.contains(r#""isError":false"#), "a call to abandon is refused: {reply}");
        }
    }
    tokio::time::sleep(SETTLING).await;
    let tasks_before = tasks(&server, &key).await?;

    println!(
        "\n| Seconds | Good calls | Abandoned calls | Resident MiB | Open files |\n|---|---|---|---|---|"
    );
    let (check, mut resident) = (WORKLOADS[1].checker()?, Vec::new());
    for period in 1..=PERIODS {
        let (figures, hung_up, stalled) = tokio::try_join!(
            drive(&server, &good, 1, PERIOD, &check),
            hang_up(server.port, &abandoned),
            stall(server.port, &good)
        )?;
        resident.push(server.resident_mib()?);
        let (seconds, calls) = ((PERIOD * period).as_secs(), figures.calls_per_second * PERIOD.as_secs_f64());
        println!(
            "| {seconds} | {calls:.0} | {} | {:.1} | {} |",
            hung_up + stalled,
            server.resident_mib()?,
            server.open_files()?
        );
    }
    tokio::time::sleep(SETTLING).await;
    let admin = Client::with_uri_str(uri).await?.database("admin");
    let left = doc! { "$or": [{ "transaction": { "$exists": true } }, { "cursor": { "$exists": true }, "ns": "warehouse.inventory" }] };
    let pipeline = [
        doc! { "$currentOp": { "allUsers": true, "idleCursors": true, "idleSessions": true } },
        doc! { "$match": left },
    ];
    let left: Vec<Document> = admin.aggregate(pipeline).await?.try_collect().await?;
    ensure!(left.is_empty(), "cursors or transactions are left: {left:?}");
    println!("\nNo cursor or transaction is left, and {} files are open.", server.open_files()?);
    verdict_heading();
    verdict("tasks at the end", tasks(&server, &key).await?, 0.0..=tasks_before);
    verdict("memory at the end / after one minute", resident[resident.len() - 1] / resident[1], 0.0..=1.1);
    Ok(())
}

async fn tasks(server: &Server, key: &str) -> Result<f64> {
    let scrape = Template::new(Method::GET, "/metrics", server.port, Some(key))?;
    let scraped = String::from_utf8(Connection::open(server.port).await?.send(&scrape).await?.to_vec())?;
    Ok(scraped.lines().find_map(|line| line.strip_prefix("docent_tasks ")).context("no gauge")?.parse()?)
}

/// Sends whole requests, and closes each connection within a few milliseconds.
async fn hang_up(port: u16, templates: &[Template]) -> Result<usize> {
    let (started, mut sent) = (Instant::now(), 0);
    while started.elapsed() < PERIOD {
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        socket.write_all(templates[sent % templates.len()].wire().as_bytes()).await?;
        tokio::time::sleep(Duration::from_millis(sent as u64 % 5)).await;
        drop(socket);
        tokio::time::sleep(Duration::from_millis(10)).await;
        sent += 1;
    }
    Ok(sent)
}

/// Sends parts of requests, cut in the head or in the body, and waits past the server's patience.
async fn stall(port: u16, template: &Template) -> Result<usize> {
    let (started, mut sent) = (Instant::now(), 0);
    while started.elapsed() < PERIOD {
        let mut sockets = Vec::new();
        for twentieths in 0..20 {
            let (mut socket, wire) =
                (TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?, template.wire());
            socket.write_all(&wire.as_bytes()[..wire.len() * twentieths / 20]).await?;
            sockets.push(socket);
        }
        sent += sockets.len();
        tokio::time::sleep(Duration::from_millis(1500)).await;
    }
    Ok(sent)
}
