//! Joins under a row filter, deep pages and exports, on large collections.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bson::{DateTime, Document, doc};
use http::Method;
use http_body_util::BodyExt;
use mongodb::{Client, IndexModel};
use serde_json::{Value, json};

use crate::load::{Connection, Protocol, Template, median};
use crate::mongod::{Mongod, Options};
use crate::{docent, verdict, verdict_heading};

const EVENTS: i32 = 1_000_000;
const BUYERS: i32 = 50_000;
/// How many events each join starts from.
const JOINED: i32 = 5000;
const JOIN_REPEATS: usize = 5;

async fn fill(client: &Client) -> Result<()> {
    let shop = client.database("shop");
    let event = |id: i32| {
        let at = DateTime::from_millis(1_735_689_600_000 + i64::from(id / 3) * 1000);
        doc! { "_id": id, "t": at, "buyer": id * 7 % BUYERS, "total": f64::from(id % 9000) / 100.0, "line": { "sku": format!("SKU-{id:07}"), "qty": id % 9 } }
    };
    for first in (0..EVENTS).step_by(50_000) {
        shop.collection("events").insert_many((first..first + 50_000).map(event)).await?;
    }
    shop.collection::<Document>("events")
        .create_index(IndexModel::builder().keys(doc! { "t": 1 }).build())
        .await?;
    let buyer = |id: i32| doc! { "_id": id, "site": if id % 2 == 0 { "north" } else { "south" }, "tier": id % 5, "credit": id };
    shop.collection("buyers").insert_many((0..BUYERS).map(buyer)).await?;
    let block = doc! { "enabled": true, "description": "Rows.", "aggregate": true };
    let metadata =
        ["events", "buyers"].map(|name| doc! { "_id": format!("_properties.{name}"), "mcp": &block });
    shop.collection("_properties").insert_many(metadata).await?;
    let rules = doc! { "readFilter": { "site": "north" }, "projectResponse": { "credit": 0 } };
    let permissions = vec![
        doc! { "roles": ["reader"], "predicate": "method(GET) and path-prefix('/shop/events')" },
        doc! { "roles": ["reader"], "predicate": "method(GET) and path-prefix('/shop/buyers')", "mongo": rules },
    ];
    docent::add_accounts(client, permissions).await
}

/// The result of `read_api` on the events, and the seconds that it took.
async fn read(connection: &mut Connection, caller: &Template, mut call: Value) -> Result<(Value, f64)> {
    call["resource"] = "/shop/events".into();
    let started = Instant::now();
    let reply: Value = serde_json::from_slice(&connection.send(&caller.tool("read_api", &call)?).await?)?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(reply["result"]["isError"] != true, "{call} gave {reply}");
    Ok((serde_json::from_str(reply["result"]["content"][0]["text"].as_str().context("no text")?)?, seconds))
}

/// The time of a join that Docent confines, to that of the same with the reader's rules written in by hand.
async fn join_ratio(
    connection: &mut Connection,
    [reader, root]: &[Template; 2],
    join: Value,
    rounds: usize,
) -> Result<f64> {
    let mut by_hand = join.clone();
    let mut stages = by_hand["pipeline"].as_array().cloned().unwrap_or_default();
    stages.extend([json!({ "$match": { "site": "north" } }), json!({ "$project": { "credit": 0 } })]);
    by_hand["pipeline"] = stages.into();
    let call = |join: &Value| {
        let pipeline = json!([
            { "$match": { "_id": { "$lt": JOINED } } }, { "$lookup": join }, { "$unwind": "$by" },
            { "$group": { "_id": "$by.tier", "rows": { "$sum": 1 } } },
        ]);
        json!({ "action": "aggregate", "args": { "pipeline": pipeline } })
    };
    let mut ratios = Vec::new();
    for _ in 0..rounds * JOIN_REPEATS {
        let (confined, seconds) = read(connection, reader, call(&join)).await?;
        let (written, seconds_by_hand) = read(connection, root, call(&by_hand)).await?;
        ensure!(confined == written, "the two joins differ: {confined} and {written}");
        ratios.push(seconds / seconds_by_hand);
    }
    Ok(median(ratios))
}

/// The time of the 200th page by `-t`, to that of the second.
async fn page_ratio(connection: &mut Connection, reader: &Template) -> Result<f64> {
    let (mut call, mut times) = (json!({ "action": "query", "args": { "sort": "-t" } }), Vec::new());
    for _ in 0..220 {
        let (page, seconds) = read(connection, reader, call.clone()).await?;
        call["cursor"] = page["next_cursor"].clone();
        times.push(seconds);
    }
    let (early, late) = (median(times[1..21].iter().copied()), median(times[200..].iter().copied()));
    println!("A page of 50 by `-t` takes {:.1} ms", early * 1000.0);
    Ok(late / early)
}

/// How many MiB a fresh server's peak memory grows by while it exports every event.
async fn export_growth(uri: &str, key: &str, format: &str) -> Result<f64> {
    let server = docent::start(uri, &[]).await?;
    let request =
        Template::new(Method::GET, &format!("/shop/events?export={format}"), server.port, Some(key))?;
    let (before, started, mut lines) = (server.resident_mib()?, Instant::now(), 0);
    let mut body = Connection::open(server.port).await?.begin(&request).await?.into_body();
    while let Some(frame) = body.frame().await {
        lines += frame?.data_ref().map_or(0, |bytes| bytes.iter().filter(|byte| **byte == b'\n').count());
    }
    ensure!(lines == EVENTS as usize + usize::from(format == "csv"), "the export has {lines} lines");
    println!(
        "A million rows as {format} take {:.1} s, and the peak is {:.0} MiB",
        started.elapsed().as_secs_f64(),
        server.peak_mib()?
    );
    Ok(server.peak_mib()? - before)
}

pub async fn run(rounds: usize) -> Result<()> {
    let mongod = Mongod::start(Options::default()).await?;
    let uri = &mongod.uri();
    fill(&Client::with_uri_str(uri).await?).await?;
    let (key, root_key) = (docent::create_key(uri, "reader")?, docent::create_key(uri, "admin")?);
    let server = docent::start(uri, &[]).await?;
    let callers = [
        Template::mcp(server.port, Some(&key), Protocol::Y2026).await?,
        Template::mcp(server.port, Some(&root_key), Protocol::Y2026).await?,
    ];
    let connection = &mut Connection::open(server.port).await?;
    let on_fields = json!({ "from": "buyers", "localField": "buyer", "foreignField": "_id", "as": "by" });
    let condition = json!({ "$match": { "$expr": { "$eq": ["$_id", "$$buyer"] } } });
    let through_let =
        json!({ "from": "buyers", "let": { "buyer": "$buyer" }, "pipeline": [condition], "as": "by" });
    let figures = [
        (
            "Join on two fields: time to the hand-written one's",
            join_ratio(connection, &callers, on_fields, rounds).await?,
            1.2,
        ),
        (
            "Join through `let`: time to the hand-written one's",
            join_ratio(connection, &callers, through_let, rounds).await?,
            1.2,
        ),
        ("Page 200 of a million rows: time to page 2's", page_ratio(connection, &callers[0]).await?, 2.0),
        ("Export of a million rows as CSV: MiB more", export_growth(uri, &key, "csv").await?, 64.0),
        ("Export of a million rows as JSON lines: MiB more", export_growth(uri, &key, "jsonl").await?, 64.0),
    ];
    verdict_heading();
    for (figure, measured, most) in figures {
        verdict(figure, measured, 0.0..=most);
    }
    Ok(())
}
