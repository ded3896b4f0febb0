//! An agent can answer any question: joins, values, hints, plans and exports.

mod dead_ends;
mod exports;
mod hidden_data;
mod indexes;
mod joins;
mod refusals;
mod repair;
mod stored_joins;
mod tables;
mod values;

use std::fmt::Debug;

use serde_json::{Value, json};

use crate::support::definitions::may_read;
use crate::support::{Agent, TestApp, TestAppBuilder, ToolError};

const ORDERS: &str = "/shop/orders";
const BUYERS: &str = "/shop/buyers";

/// Metadata that opts in with `aggregate`, with `more` added to its block.
pub(crate) fn open_with(more: Value) -> Value {
    let mut block = json!({"enabled": true, "description": "Some rows.", "aggregate": true});
    block.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({"mcp": block})
}

pub(crate) fn open() -> Value {
    open_with(json!({}))
}

/// A server whose hints do not run out of time on a busy machine.
pub(crate) fn patient() -> TestAppBuilder {
    TestApp::builder().config("limits: {max_hint_ms: 20000, timeout_ms: 30000, calls_per_second: 0}")
}

/// Orders and their buyers. `clerk` reads every order, and of the buyers only the northern ones, without `credit`.
fn shop() -> TestAppBuilder {
    let day = |day: u32| json!({"$date": format!("2025-01-{day:02}T00:00:00Z")});
    let orders = json!([
        {"_id": 1, "buyer": 1, "code": "1", "status": "Paid", "total": 10, "at": day(5), "day": "05/01/2025", "lines": [{"sku": "bolt", "qty": 2}]},
        {"_id": 2, "buyer": 2, "code": "2", "status": "Paid", "total": 20, "at": day(10), "day": "13/01/2025", "lines": [{"sku": "bolt", "qty": 1}, {"sku": "Nut", "qty": 5}]},
        {"_id": 3, "buyer": 3, "code": "3", "status": "Open", "total": 40, "at": day(15), "day": "15/01/2025", "lines": []},
    ]);
    let buyers = json!([
        {"_id": 1, "name": "Alpha", "city": "Los Angeles", "site": "north", "credit": 100, "parent": 2, "since": day(1)},
        {"_id": 2, "name": "Beta", "city": "São Paulo", "site": "north", "credit": 200, "parent": 3, "since": day(20)},
        {"_id": 3, "name": "Gamma", "city": "Oslo", "site": "south", "credit": 300, "parent": 4, "since": day(2)},
        {"_id": 4, "name": "Delta", "city": "Lima", "site": "north", "credit": 400, "since": day(3)},
    ]);
    patient()
        .collection("shop.orders", open())
        .documents("shop.orders", orders)
        .collection("shop.buyers", open())
        .documents("shop.buyers", buyers)
        .user("clerk", &["clerk"])
        .permission(may_read("clerk", ORDERS))
        .permission(confined(
            BUYERS,
            json!({"readFilter": {"site": "north"}, "projectResponse": {"credit": 0}}),
        ))
}

/// Lets `clerk` read under `path`, within `rules`.
fn confined(path: &str, rules: Value) -> Value {
    let mut permission = may_read("clerk", path);
    permission["mongo"] = rules;
    permission
}

fn join_buyers() -> Value {
    json!({"$lookup": {"from": "buyers", "localField": "buyer", "foreignField": "_id", "as": "by"}})
}

pub(crate) async fn aggregate(agent: &Agent, resource: &str, pipeline: &Value) -> Result<Value, ToolError> {
    agent.read(resource, "aggregate", json!({"pipeline": pipeline})).await
}

async fn rows(agent: &Agent, resource: &str, pipeline: Value) -> Value {
    aggregate(agent, resource, &pipeline).await.unwrap_or_else(|error| panic!("{pipeline}: {error:?}"))["body"].take()
}

#[track_caller]
pub(crate) fn refused<T: Debug>(result: Result<T, ToolError>, code: &str) -> ToolError {
    let error = result.expect_err(code);
    assert_eq!(error.code, code, "{error:?}");
    error
}

/// A result's hints, as one text.
pub(crate) fn hints(result: &Value) -> String {
    Vec::from_iter(result["hints"].as_array().into_iter().flatten().filter_map(Value::as_str)).join("\n")
}

/// How many documents MongoDB examines for the database `shop` during `work`, as its profiler records it.
async fn examined_during(app: &TestApp, work: impl Future) -> i64 {
    let shop = app.mongo.client.database("shop");
    shop.run_command(bson::doc! { "profile": 2 }).await.unwrap();
    work.await;
    shop.run_command(bson::doc! { "profile": 0 }).await.unwrap();
    let entries = app.mongo.find("shop.system.profile", json!({})).await;
    app.mongo.collection("shop.system.profile").drop().await.unwrap();
    entries.iter().filter_map(|entry| entry["docsExamined"].as_i64()).sum()
}

pub(crate) async fn create_index(app: &TestApp, collection: &str, keys: Value) {
    let index = mongodb::IndexModel::builder().keys(crate::support::document(keys)).build();
    app.mongo.collection(collection).create_index(index).await.unwrap();
}
