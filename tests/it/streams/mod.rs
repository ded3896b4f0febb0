//! Change streams: over a socket, by polling, and as MCP subscriptions.

mod collation;
mod descriptors;
mod endings;
mod events;
mod limits;
mod permissions;
mod polling;
mod resources;
mod subscriptions;

use bson::doc;
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::support::definitions::block;
use crate::support::{Agent, Caller, EventStream, TestApp, TestAppBuilder, ToolError, document};

const ITEMS: &str = "shop.items";
const ALL: &str = "/shop/items/_streams/all";
const BELOW: &str = "/shop/items/_streams/below";
const BY_TEAM: &str = "/shop/items/_streams/by-team";

/// The metadata of `shop.items`, as it is stored.
fn items_metadata() -> Value {
    json!({
        "mcp": block("Items."),
        "aggrs": [
            {"uri": "total", "stages": [{"_$count": "items"}], "mcp": block("How many items.")},
            {"uri": "at", "stages": [{"_$match": {"site": {"_$var": "site"}}}], "mcp": block("One site's items.")},
        ],
        "streams": [
            {"uri": "all", "stages": [], "mcp": block("Every change.")},
            {
                "uri": "below",
                "stages": [{"_$match": {"fullDocument::quantity": {"_$lt": {"_$var": "limit"}}}}],
                "mcp": {"enabled": true, "description": "Scarce items.", "params": {"limit": {"type": "integer"}}},
            },
            {
                "uri": "by-team",
                "stages": [],
                "notify_when": {"fullDocument::team": {"$var": "team"}},
                "mcp": block("One team's changes."),
            },
        ],
    })
}

fn reads_shop(role: &str, rules: Value) -> Value {
    json!({"_id": role, "roles": [role], "predicate": "path-prefix('/shop') and method(GET)", "mongo": rules})
}

/// `shop.items` with its streams. The analyst reads all of it, and the clerk the north's rows without their costs.
fn shop() -> TestAppBuilder {
    let rules =
        json!({"readFilter": {"site": "@user.site"}, "projectResponse": {"cost": 0, "parts.cost": 0}});
    TestApp::builder()
        .database("shop", json!({}))
        .collection(ITEMS, items_metadata())
        .user("analyst", &["analyst"])
        .user_document(json!({"_id": "clerk", "roles": ["clerk"], "site": "north"}))
        .permission(json!([reads_shop("analyst", json!({})), reads_shop("clerk", rules)]))
}

async fn listen(caller: &Caller, path: &str) -> EventStream {
    caller.get(path).header("accept", "text/event-stream").events().await
}

async fn update(app: &TestApp, id: impl Into<Value>, change: Value) {
    let filter = document(json!({"_id": id.into()}));
    app.mongo.collection(ITEMS).update_one(filter, document(change)).await.unwrap();
}

async fn delete(app: &TestApp, id: impl Into<Value>) {
    app.mongo.collection(ITEMS).delete_one(document(json!({"_id": id.into()}))).await.unwrap();
}

async fn poll(agent: &Agent, stream: &str, args: Value, cursor: &Value) -> Result<Value, ToolError> {
    let mut input = json!({"resource": stream, "action": "poll", "args": args});
    if !cursor.is_null() {
        input["cursor"] = cursor.clone();
    }
    agent.tool("read_api", input).await
}

/// The `_id`s of the documents in an array of events.
fn ids(events: &Value) -> Value {
    events.as_array().unwrap().iter().map(|event| event["documentKey"]["_id"].clone()).collect()
}

/// How many cursors MongoDB holds on `shop.items`, whether or not one is being read.
async fn open_cursors(app: &TestApp) -> usize {
    let stages = [
        doc! { "$currentOp": { "allUsers": true, "idleCursors": true } },
        doc! { "$match": { "ns": ITEMS, "cursor.tailable": true } },
        doc! { "$group": { "_id": "$cursor.cursorId" } },
    ];
    let cursors = app.mongo.client.database("admin").aggregate(stages).await.unwrap();
    cursors.try_collect::<Vec<_>>().await.unwrap().len()
}
