//! Exports: their links, their files, and their failures.

use bson::doc;

use super::*;
use crate::support::{Protocol, eventually};

/// The blocks of an export's answer.
async fn blocks(agent: &Agent, resource: &str, args: &Value) -> Vec<Value> {
    let call =
        json!({"name": "read_api", "arguments": {"resource": resource, "action": "export", "args": args}});
    agent.rpc("tools/call", call).await.unwrap()["content"].as_array().unwrap().clone()
}

/// The result in the text block.
pub(super) async fn export(agent: &Agent, resource: &str, args: &Value) -> Value {
    serde_json::from_str(blocks(agent, resource, args).await[0]["text"].as_str().unwrap()).unwrap()
}

pub(super) fn path_of(result: &Value) -> String {
    url::Url::parse(result["body"]["url"].as_str().unwrap_or_else(|| panic!("{result}")))
        .unwrap()
        .path()
        .to_owned()
}

async fn download(agent: &Agent, resource: &str, args: Value) -> String {
    agent.caller.get(&path_of(&export(agent, resource, &args).await)).await.expect(200).text
}

#[tokio::test]
async fn a_link_gives_the_callers_rows_to_the_same_user_on_any_node() {
    let app = shop().start().await;
    let args = json!({"format": "jsonl", "filter": {"since": {"$lt": "2025-01-10"}}, "keys": ["name", "credit"], "sort": "name"});
    for protocol in Protocol::ALL {
        let blocks = blocks(&app.user("clerk").agent_speaking(protocol).await, BUYERS, &args).await;
        let result: Value = serde_json::from_str(blocks[0]["text"].as_str().unwrap()).unwrap();
        let link = json!({"type": "resource_link", "uri": result["body"]["url"], "name": "buyers.jsonl", "mimeType": "application/x-ndjson"});
        assert_eq!(blocks.get(1), Some(&link).filter(|_| protocol.0 >= "2025-06-18"), "{protocol:?}");
    }
    let clerk = app.user("clerk").agent().await;
    let result = export(&clerk, BUYERS, &args).await;
    let (path, expected) =
        (path_of(&result), "{\"_id\":1,\"name\":\"Alpha\"}\n{\"_id\":4,\"name\":\"Delta\"}\n");
    let expires = bson::DateTime::parse_rfc3339_str(result["body"]["expires_at"].as_str().unwrap()).unwrap();
    assert!(
        (50..=60)
            .contains(&((expires.timestamp_millis() - bson::DateTime::now().timestamp_millis()) / 60_000))
    );
    assert!(path.starts_with("/mcp/exports/"));
    assert_eq!(app.another_node("{}").await.user("clerk").get(&path).await.expect(200).text, expected);
    let key = app.create_key("clerk", &["--mcp-only"]).await;
    assert_eq!(app.bearer(key["key"].as_str().unwrap()).get(&path).await.expect(200).text, expected);
    assert_eq!(clerk.describe_and_send(BUYERS, "export", args).await.expect(200).text, expected);
    app.anonymous().get(&path).await.expect(401);
    app.admin().get(&path).await.expect(404);
    app.user("clerk").get(&path[..path.len() - 2]).await.expect(404);

    let joined = json!({"format": "jsonl", "pipeline": [join_buyers(), {"$unwind": "$by"}, {"$project": {"by.credit": 1}}]});
    assert_eq!(download(&clerk, ORDERS, joined).await, "{\"_id\":1,\"by\":{}}\n{\"_id\":2,\"by\":{}}\n");
    assert!(
        hints(&export(&clerk, ORDERS, &json!({"filter": {"status": "paid"}})).await).contains("\"Paid\"")
    );
    assert_eq!(
        export(&clerk, ORDERS, &json!({"pipeline": [{"$unwind": "lines"}]})).await["error"]["code"],
        "invalid_argument"
    );
}

#[tokio::test]
async fn a_link_obeys_the_permissions_and_the_block_of_the_moment() {
    let app = shop().start().await;
    let clerk = app.user("clerk").agent().await;
    let [buyers, orders] =
        [export(&clerk, BUYERS, &json!({})).await, export(&clerk, ORDERS, &json!({})).await]
            .map(|result| path_of(&result));
    let acl = app.mongo.collection("restheart.acl");
    acl.update_many(
        doc! { "mongo": { "$exists": true } },
        doc! { "$set": { "mongo.readFilter": { "_id": 4 } } },
    )
    .await
    .unwrap();
    eventually("it has fewer rows", async || clerk.caller.get(&buyers).await.text.lines().count() == 2).await;
    acl.delete_many(doc! { "mongo": { "$exists": true } }).await.unwrap();
    eventually("it is refused", async || clerk.caller.get(&buyers).await.status == 403).await;
    app.mongo.set_metadata("shop.orders", open_with(json!({"actions": ["query"]}))).await;
    eventually("it is no longer offered", async || clerk.caller.get(&orders).await.status == 404).await;
}

#[tokio::test]
async fn a_csv_has_dotted_columns_and_no_formulas() {
    let odd = json!([
        {"_id": 1, "text": "=1+1", "at": {"$date": "2025-01-05T00:00:00Z"}, "size": {"w": -2.5}},
        {"_id": 2, "text": "say \"hi\",\nthen; é", "tags": ["a", "b"], "@late": " +1"},
    ]);
    let app = patient().collection("shop.odd", open()).documents("shop.odd", odd).start().await;
    let admin = app.admin().agent().await;
    let reply =
        admin.caller.get(&path_of(&export(&admin, "/shop/odd", &json!({"sort": "_id"})).await)).open().await;
    assert_eq!(reply.headers()["content-disposition"], "attachment; filename=\"odd.csv\"");
    let bytes = reply.bytes().await.unwrap();
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap());
    let cells: Vec<Vec<String>> = reader.deserialize().map(Result::unwrap).collect();
    assert_eq!(
        cells,
        [
            ["_id", "text", "at", "size.w", "tags", "'@late"],
            ["1", "'=1+1", "2025-01-05T00:00:00Z", "-2.5", "", ""],
            ["2", "say \"hi\",\nthen; é", "", "", "[\"a\",\"b\"]", "' +1"],
        ]
    );
}

fn many_rows(count: usize) -> TestAppBuilder {
    let rows = (0..count).map(|id| json!({"_id": id, "text": "x".repeat(2000)}));
    patient().collection("shop.many", open()).documents("shop.many", rows.collect())
}

#[tokio::test]
async fn an_export_past_its_limit_is_refused_before_a_byte_is_sent() {
    let app = many_rows(11).config("limits: {max_export_rows: 10}").start().await;
    assert!(app.admin().get("/shop/many?export=csv").await.expect(400).text.contains("max_export_rows"));
    assert_eq!(
        app.admin().get("/shop/many?export=jsonl&pagesize=10").await.expect(200).text.lines().count(),
        10
    );
    app.admin().get("/shop/many?export=xlsx").await.expect(400);
}

#[tokio::test]
async fn a_download_that_fails_midway_does_not_look_complete() {
    let app = many_rows(5000).start().await;
    // The first pass needs two further batches, and the second fails on its own second.
    let data = doc! { "failCommands": ["getMore"], "errorCode": 237, "namespace": "shop.many" };
    app.mongo
        .admin_command(doc! { "configureFailPoint": "failCommand", "mode": { "skip": 3 }, "data": data })
        .await;
    let reply = app.admin().get("/shop/many?export=csv").open().await;
    assert_eq!(reply.status(), 200);
    assert!(reply.bytes().await.is_err());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_export_is_streamed_and_each_user_has_only_a_few() {
    const MIB: usize = 1 << 20;
    let app = many_rows(1).config("limits: {max_exports_per_user: 1}").start().await;
    let copies = json!([{"$set": {"copy": {"$range": [0, 50_000]}}}, {"$unwind": "$copy"}]);
    let start = || app.admin().get("/shop/many?export=jsonl").query("pipeline", &copies);
    app.admin().get("/shop/many?export=csv").await.expect(200);
    let (before, mut reply, mut bytes) = (app.peak_memory(), start().open().await, 0);
    start().await.expect(429);
    while let Some(chunk) = reply.chunk().await.unwrap() {
        bytes += chunk.len();
    }
    let growth = (app.peak_memory() - before) / MIB;
    assert!(bytes > 95 * MIB && growth < 64, "{bytes} bytes took {growth} MiB");
    drop(start().open().await);
    eventually("a download that was dropped ends", async || {
        app.admin().get("/shop/many?export=csv").await.status == 200
    })
    .await;
}

#[tokio::test]
async fn a_stored_collection_keeps_the_path_of_the_links() {
    let app = shop().documents("mcp.exports", json!({"_id": "one"})).start().await;
    assert_eq!(app.admin().get("/mcp/exports/one").await.expect(200).json()["_id"], "one");
    assert!(download(&app.admin().agent().await, ORDERS, json!({})).await.contains("Paid"));
    app.admin().delete("/mcp/exports/one").await.expect(204);
}
