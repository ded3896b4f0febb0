//! A write that MongoDB did not confirm is never reported as one that changed nothing.

use bson::{Document, doc};
use http::Method;
use serde_json::{Value, json};

use super::{ITEMS, RESOURCE};
use crate::support::definitions::{block, opted_in};
use crate::support::{TestApp, TestAppBuilder, eventually};

const COPY: &str = "/shop/items/_aggrs/copy";
const MAX_TIME_EXPIRED: i32 = 50;

const INTERRUPTED: i32 = 11601;

fn faults() -> [Document; 2] {
    [doc! { "errorCode": MAX_TIME_EXPIRED }, doc! { "closeConnection": true }]
}

/// Runs `work` while each of the server's commands with this name meets `fault`.
async fn failing<T>(app: &TestApp, command: &str, fault: &Document, work: impl IntoFuture<Output = T>) -> T {
    let mut data = doc! { "failCommands": [command], "appName": "docent" };
    data.extend(fault.clone());
    app.mongo
        .admin_command(doc! { "configureFailPoint": "failCommand", "mode": "alwaysOn", "data": data })
        .await;
    let outcome = work.await;
    app.mongo.admin_command(doc! { "configureFailPoint": "failCommand", "mode": "off" }).await;
    eventually("the server reads again", async || app.admin().get(RESOURCE).await.status == 200).await;
    outcome
}

/// A thousand items, a stored pipeline that ends in `last_stage`, and one that only reads.
fn copying(last_stage: Value) -> TestAppBuilder {
    let aggrs = json!([
        {"uri": "copy", "stages": [{"$sort": {"_id": 1}}, last_stage], "mcp": block("Copies the items.")},
        {"uri": "count", "stages": [{"$count": "items"}]},
    ]);
    TestApp::builder()
        .config("aggregation: {stage_blacklist: []}")
        .collection(ITEMS, json!({"aggrs": aggrs}))
        .documents(ITEMS, (0..1000).map(|id| json!({"_id": id})).collect())
}

async fn audited_errors(app: &TestApp) -> Vec<Value> {
    app.mongo.find("docent.audit", json!({})).await.iter().map(|record| record["error"].clone()).collect()
}

#[tokio::test]
async fn a_merge_that_times_out_after_writing_has_an_unknown_outcome() {
    // The first item is new, and is stored at once. Each of the others matches a copy, which is slow.
    let slow = json!({"$reduce": {"input": {"$range": [0, {"$add": ["$_id", 300_000]}]}, "initialValue": 0,
        "in": {"$add": ["$$value", 1]}}});
    let app = copying(json!({"$merge": {"into": "copies", "whenMatched": [{"$set": {"n": slow}}]}}))
        .config("limits: {timeout_ms: 2000}")
        .documents("shop.copies", (1..1000).map(|id| json!({"_id": id})).collect())
        .start()
        .await;
    let status = app.admin().get(COPY).await.status;
    let error = app.admin().agent().await.call(COPY, "execute", json!({})).await.unwrap_err();
    assert_eq!(app.mongo.find("shop.copies", json!({"_id": 0})).await.len(), 1, "it wrote");
    eventually("the call is audited", async || !audited_errors(&app).await.is_empty()).await;
    let told = (status, error.code.as_str(), audited_errors(&app).await);
    assert_eq!(told, (504, "outcome_unknown", vec![json!("outcome_unknown")]));
}

#[tokio::test]
async fn a_pipeline_that_is_cut_off_has_an_unknown_outcome_only_if_it_writes() {
    let app = copying(json!({"$out": "copies"})).start().await;
    let (admin, agent) = (app.admin(), app.admin().agent().await);
    agent.context(COPY).await.unwrap();
    let mut told = Vec::new();
    for mut fault in faults() {
        fault.insert("namespace", ITEMS);
        let read = failing(&app, "aggregate", &fault, admin.get("/shop/items/_aggrs/count")).await;
        let write = failing(&app, "aggregate", &fault, admin.get(COPY)).await;
        let call = failing(&app, "aggregate", &fault, agent.call(COPY, "execute", json!({}))).await;
        told.push(json!([read.status, write.status, call.unwrap_err().code]));
    }
    assert_eq!(told, [json!([408, 504, "outcome_unknown"]), json!([503, 504, "outcome_unknown"])]);
    eventually("both calls are audited", async || audited_errors(&app).await.len() == 2).await;
    assert_eq!(audited_errors(&app).await, ["outcome_unknown"; 2]);
}

#[tokio::test]
async fn a_management_request_that_is_cut_off_has_an_unknown_outcome() {
    let app = super::shop()
        .config("mongo: {database_etag_policy: OPTIONAL, collection_etag_policy: OPTIONAL}")
        .collection("shop.old", opted_in("Old items."))
        .database("attic", json!({}))
        .start()
        .await;
    app.script("PUT /shop/items/_indexes/m {keys: {m: 1}} => 201").await;
    let mut wrong = Vec::new();
    for (command, method, path, body) in [
        ("createIndexes", Method::PUT, "/shop/items/_indexes/n", json!({"keys": {"n": 1}})),
        ("dropIndexes", Method::DELETE, "/shop/items/_indexes/m", Value::Null),
        ("update", Method::PUT, "/shop/old", json!({"owner": "ann"})),
        ("update", Method::PATCH, "/shop/old", json!({"owner": "ann"})),
        ("update", Method::PATCH, "/shop", json!({"owner": "ann"})),
        ("create", Method::PUT, "/shop/new", json!({})),
        ("insert", Method::PUT, "/cellar", json!({})),
        ("drop", Method::DELETE, "/shop/old", Value::Null),
        ("delete", Method::DELETE, "/shop/old", Value::Null),
        ("dropDatabase", Method::DELETE, "/attic", Value::Null),
    ] {
        for fault in faults() {
            let request = app.admin().request(method.clone(), path);
            let request = if body.is_null() { request } else { request.json(&body) };
            let status = failing(&app, command, &fault, request).await.status;
            if status != 504 {
                wrong.push(format!("{method} {path}, whose {command} met {fault}: {status}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));

    let [timeout, _] = faults();
    failing(&app, "listIndexes", &timeout, app.admin().get("/shop/items/_indexes")).await.expect(408);
}

#[tokio::test]
async fn a_merge_that_is_killed_has_an_unknown_outcome() {
    let app = copying(json!({"$merge": "copies"})).start().await;
    let killed = doc! { "errorCode": INTERRUPTED, "namespace": ITEMS };
    failing(&app, "aggregate", &killed, app.admin().get(COPY)).await.expect(504);
}
