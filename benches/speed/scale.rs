//! A large catalog against one a tenth of its size. One caller holds every permission and sees every resource.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bson::{Document, doc};
use futures::{StreamExt, TryStreamExt};
use http::Method;
use http_body_util::BodyExt;
use mongodb::Client;
use serde_json::{Value, json};

use crate::load::median;
use crate::load::{Connection, Protocol, Template};
use crate::mongod::{Mongod, Options};
use crate::process::Server;
use crate::{docent, verdict, verdict_heading};

/// Each collection has three aggregations, and so is four resources.
const RESOURCES_PER_COLLECTION: usize = 4;
const COLLECTIONS_PER_DATABASE: usize = 50;
const CALLS: usize = 200;
const WRITES: usize = 21;
const TOPICS: [&str; 12] = [
    "invoices",
    "shipments",
    "returns",
    "suppliers",
    "customers",
    "contracts",
    "sensors",
    "tickets",
    "payments",
    "vehicles",
    "inspections",
    "quotes",
];

/// Each figure's name, and its target at the full size.
const FIGURES: [(&str, f64); 6] = [
    ("ready, s", 3.0),
    ("peak memory, MiB", 200.0),
    ("a discovery page, median ms", 5.0),
    ("a search, median ms", 5.0),
    ("a context, median ms", 5.0),
    ("a metadata write until list_changed on another node, median ms", 100.0),
];

pub async fn run(rounds: usize) -> Result<()> {
    let (tenth, full) = (medians(1000, rounds).await?, medians(10_000, rounds).await?);
    println!("\n| Figure | 1,000 resources | 10,000 resources |\n|---|---|---|");
    FIGURES
        .iter()
        .zip(tenth.iter().zip(full))
        .for_each(|((name, _), (tenth, full))| println!("| {name} | {tenth:.2} | {full:.2} |"));
    verdict_heading();
    FIGURES.iter().zip(full).for_each(|((name, target), figure)| verdict(name, figure, 0.0..=*target));
    verdict(
        "the largest ratio of the full size to the tenth",
        full.iter().zip(tenth).map(|(full, tenth)| full / tenth).fold(0.0, f64::max),
        0.0..=12.0,
    );
    Ok(())
}

fn names(collection: usize) -> (String, String) {
    (
        format!("unit{}", collection / COLLECTIONS_PER_DATABASE),
        format!("{}{collection}", TOPICS[collection % TOPICS.len()]),
    )
}

fn path(collection: usize) -> String {
    let (db, name) = names(collection);
    format!("/{db}/{name}")
}

fn metadata(collection: usize) -> Document {
    let (topic, other) = (TOPICS[collection % TOPICS.len()], TOPICS[collection / 7 % TOPICS.len()]);
    let aggregation = |field: &str| {
        let params = doc! { "least": { "type": "number" } };
        doc! {
            "uri": format!("by-{field}"),
            "stages": [{ "_$match": { "amount": { "_$gte": { "_$var": ["least", 0] } } } }, { "_$group": { "_id": format!("${field}"), "total": { "_$sum": "$amount" } } }],
            "mcp": { "enabled": true, "description": format!("The total amount of {topic} for each {field}."), "params": params },
        }
    };
    let text = doc! { "type": "string" };
    let properties = doc! { "site": &text, "status": &text, "owner": &text, format!("{other}Ref"): &text, "amount": { "type": "number" }, "opened": { "bsonType": "date" } };
    let example = doc! { "description": "The open ones", "args": { "filter": { "status": "open" } } };
    doc! {
        "_id": format!("_properties.{}", names(collection).1),
        "mcp": { "enabled": true, "description": format!("The {topic} of team {collection}, linked to their {other}."), "examples": [example] },
        "jsonSchema": { "type": "object", "required": ["site"], "properties": properties },
        "aggrs": Vec::from(["site", "status", "owner"].map(aggregation)),
    }
}

async fn load(client: &Client, resources: usize) -> Result<()> {
    let (collections, permissions) = (resources / RESOURCES_PER_COLLECTION, resources / 10);
    let create = async |collection| {
        let (db, name) = names(collection);
        client
            .database(&db)
            .collection(&name)
            .insert_one(doc! { "site": "north", "status": "open", "amount": 12.5 })
            .await?;
        client.database(&db).collection("_properties").insert_one(metadata(collection)).await.map(drop)
    };
    futures::stream::iter(0..collections).map(create).buffer_unordered(8).try_collect::<()>().await?;
    let permission = |number: usize| {
        let paths: Vec<String> = (number..collections)
            .step_by(permissions)
            .map(|collection| format!("'{}'", path(collection)))
            .collect();
        let rules = if number.is_multiple_of(2) {
            doc! { "readFilter": { "site": "@user.site" } }
        } else {
            doc! {}
        };
        doc! { "roles": ["reader"], "predicate": format!("method(GET, POST, PATCH) and path-prefix({})", paths.join(", ")), "mongo": rules }
    };
    docent::add_accounts(client, (0..permissions).map(permission).collect()).await
}

async fn medians(resources: usize, rounds: usize) -> Result<[f64; 6]> {
    eprintln!("loading {resources} resources");
    let mongod = Mongod::start(Options::default()).await?;
    load(&Client::with_uri_str(mongod.uri()).await?, resources).await?;
    let mut measured = Vec::new();
    for _ in 0..rounds {
        measured.push(measure(&mongod.uri(), resources).await?);
    }
    Ok(std::array::from_fn(|figure| median(measured.iter().map(|round| round[figure]))))
}

async fn measure(uri: &str, resources: usize) -> Result<[f64; 6]> {
    let (reader, admin) = (docent::create_key(uri, "reader")?, docent::create_key(uri, "admin")?);
    let started = Instant::now();
    // The log tells what was compiled.
    let node = docent::start(uri, &[("DOCENT_LOG_LEVEL", "debug")]).await?;
    let ready = started.elapsed().as_secs_f64();

    let session = Template::mcp(node.port, Some(&reader), Protocol::Y2025).await?;
    let collections = resources / RESOURCES_PER_COLLECTION;
    let page = time_discovery(
        &node,
        &session,
        |_, last| json!({ "cursor": last["next_cursor"] }),
        |_, answer| answer["total"] == resources && answer["resources"][0].is_object(),
    )
    .await?;
    let searches = [
        ("open invoices by site", "invoices"),
        ("shipmnts", "shipments"),
        ("supplierContracts", "contracts"),
        ("total amount of returns", "returns"),
    ];
    let search = time_discovery(
        &node,
        &session,
        |call, _| json!({ "query": searches[call % searches.len()].0 }),
        |call, answer| answer["resources"][0].to_string().contains(searches[call % searches.len()].1),
    )
    .await?;
    // Each is another collection, so each includes its first sample.
    let context = time_discovery(
        &node,
        &session,
        |call, _| json!({ "resource": path(call * 37 % collections) }),
        |_, answer| answer["fields"]["amount"].is_object(),
    )
    .await?;
    let notified = time_notices(&docent::start(uri, &[]).await?, &admin, &node, &session).await?;
    Ok([ready, node.peak_mib()?, page, search, context, notified])
}

/// `arguments` is given the call's number and the answer before it.
async fn time_discovery(
    node: &Server,
    session: &Template,
    arguments: impl Fn(usize, &Value) -> Value,
    is_right: impl Fn(usize, &Value) -> bool,
) -> Result<f64> {
    let (mut connection, mut latencies) = (Connection::open(node.port).await?, Vec::new());
    let mut answer = Value::Null;
    for call in 0..CALLS {
        let (template, sent) = (session.tool("mcp_discover", &arguments(call, &answer))?, Instant::now());
        let reply = connection.send(&template).await?;
        latencies.push(sent.elapsed().as_secs_f64() * 1000.0);
        answer = serde_json::from_str(
            serde_json::from_slice::<Value>(&reply)?["result"]["content"][0]["text"]
                .as_str()
                .context("a reply has no text")?,
        )?;
        ensure!(is_right(call, &answer), "a wrong answer: {answer}");
    }
    Ok(median(latencies))
}

/// From sending a PATCH to `writer` until `listener` has sent its notification.
async fn time_notices(writer: &Server, admin: &str, listener: &Server, session: &Template) -> Result<f64> {
    let mut listening = Connection::open(listener.port).await?;
    let mut notices = listening
        .begin(&Template { method: Method::GET, body: String::new(), ..session.clone() })
        .await?
        .into_body()
        .into_data_stream();
    let compilations = || anyhow::Ok(listener.log()?.matches(" compiled ").count());
    let (mut connection, mut latencies, before) =
        (Connection::open(writer.port).await?, Vec::new(), compilations()?);
    for write in 0..WRITES {
        let patch = Template {
            body: r#"{"mcp.description": "Revision {ID}."}"#.into(),
            ..Template::new(Method::PATCH, &path(write), writer.port, Some(admin))?
        };
        let sent = Instant::now();
        let hearing = async {
            while !String::from_utf8_lossy(&notices.try_next().await?.context("the stream ended")?)
                .contains("tools/list_changed")
            {}
            anyhow::Ok(sent.elapsed().as_secs_f64() * 1000.0)
        };
        let (_, latency) = tokio::time::timeout(Duration::from_secs(10), async {
            tokio::try_join!(connection.send(&patch), hearing)
        })
        .await??;
        latencies.push(latency);
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let compiled = compilations()? - before;
    ensure!(compiled == WRITES, "{WRITES} writes made the other node compile {compiled} collections");
    Ok(median(latencies))
}
