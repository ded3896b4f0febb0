//! Agents get right answers, and cannot do damage by accident.

mod aggregate;
mod arguments;
mod boundaries;
mod bulk_writes;
mod embedding;
mod expand;
#[cfg(target_os = "linux")]
mod expand_memory;
mod fields;
mod hook_coverage;
mod notes;
mod oversight;
mod paging;
mod repair;
mod repeated_calls;
mod retries;
mod search;
mod writes;

use std::fmt::Debug;

use serde_json::{Value, json};

use crate::support::{Agent, TestApp, TestAppBuilder, ToolError};

/// The resource that most tests call, and its collection.
const ITEMS: &str = "/shop/items";
const STORED: &str = "shop.items";

const SUPPLIER: &str = "64b7f0c2a1d3e4f5a6b7c801";
const OTHER_SUPPLIER: &str = "64b7f0c2a1d3e4f5a6b7c802";

/// Metadata that opts in, with `block` added to its `mcp` block.
fn opted_in_with(block: Value) -> Value {
    json!({"mcp": joined(json!({"enabled": true, "description": "Things in stock."}), block)})
}

fn opted_in() -> Value {
    opted_in_with(json!({}))
}

/// Metadata that opts in, with an inline schema of these properties.
fn with_properties(properties: Value) -> Value {
    joined(opted_in(), json!({"jsonSchema": {"type": "object", "properties": properties}}))
}

/// The keys of both objects.
fn joined(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// A server whose `shop.items` has this metadata and these documents.
fn shop(metadata: Value, documents: Value) -> TestAppBuilder {
    TestApp::builder().collection(STORED, metadata).documents(STORED, documents)
}

/// Adds the user `clerk`, who may use `methods` on `shop.items` under the permission's `mongo` block `rules`.
fn with_clerk(builder: TestAppBuilder, methods: &str, rules: Value) -> TestAppBuilder {
    builder.user_document(json!({"_id": "clerk", "roles": ["clerk"], "site": "north"})).permission(json!({
        "roles": ["clerk"],
        "predicate": format!("path-prefix('{ITEMS}') and method({methods})"),
        "mongo": rules,
    }))
}

/// A document for each number from 1 to `count`.
fn numbered(count: i64, document: impl FnMut(i64) -> Value) -> Value {
    (1..=count).map(document).collect()
}

async fn stored(app: &TestApp) -> Vec<Value> {
    app.mongo.find(STORED, json!({})).await
}

/// The `_id` of each document in a result.
fn ids(result: &Value) -> Value {
    result["body"].as_array().unwrap().iter().map(|document| document["_id"].clone()).collect()
}

/// The items that `filter` matches, in `_id` order.
async fn query(agent: &Agent, filter: &Value) -> Value {
    let result = agent.read(ITEMS, "query", json!({"filter": filter, "sort": "_id"})).await;
    result.unwrap_or_else(|error| panic!("{filter}: {error:?}"))
}

/// `call_api` on the items, with further input such as `dry_run`.
async fn call_with(agent: &Agent, action: &str, args: &Value, more: Value) -> Result<Value, ToolError> {
    agent.tool("call_api", joined(json!({"resource": ITEMS, "action": action, "args": args}), more)).await
}

/// Both steps of a filtered write.
async fn confirmed(agent: &Agent, action: &str, args: &Value) -> Result<Value, ToolError> {
    let preview = agent.call(ITEMS, action, args.clone()).await?;
    call_with(agent, action, args, json!({"confirm": preview["confirm"]})).await
}

#[track_caller]
fn refused<T: Debug>(result: Result<T, ToolError>, code: &str) -> ToolError {
    let error = result.expect_err(code);
    assert_eq!(error.code, code, "{error:?}");
    error
}

#[track_caller]
fn assert_hint(result: &Value, text: &str) {
    let mut hints = result["hints"].as_array().into_iter().flatten().filter_map(Value::as_str);
    assert!(hints.any(|hint| hint.contains(text)), "no hint has {text:?} in {result}");
}

/// The commands on `namespace` that MongoDB runs during `work`, as its profiler records them.
async fn commands_during(app: &TestApp, namespace: &str, work: impl Future) -> Vec<Value> {
    let shop = app.mongo.client.database("shop");
    shop.run_command(bson::doc! { "profile": 2 }).await.unwrap();
    work.await;
    shop.run_command(bson::doc! { "profile": 0 }).await.unwrap();
    let entries = app.mongo.find("shop.system.profile", json!({"ns": namespace})).await;
    app.mongo.collection("shop.system.profile").drop().await.unwrap();
    entries.into_iter().map(|entry| entry["command"].clone()).collect()
}
