//! An idempotency key is bound to what the caller sent, and outlives an upgrade.

use docent::{Function, Transaction};
use serde_json::{Value, json};

use super::*;
use crate::support::embed;

/// Makes a call under `key`, and confirms it if it is previewed.
async fn keyed(agent: &Agent, action: &str, args: &Value, key: &str) -> Result<Value, ToolError> {
    let first = call_with(agent, action, args, json!({"idempotency_key": key})).await?;
    match first.get("confirm") {
        Some(confirm) => {
            call_with(agent, action, args, json!({"idempotency_key": key, "confirm": confirm})).await
        }
        None => Ok(first),
    }
}

#[track_caller]
fn assert_replay(again: &Value, first: &Value) {
    assert_eq!((&again["status"], &again["body"]), (&first["status"], &first["body"]));
    assert_hint(again, "was seen before");
}

#[tokio::test]
async fn a_call_replays_on_a_node_that_would_repair_it_differently() {
    let item = json!({"_id": 42, "added": {"$date": "2025-01-31T00:00:00Z"}});
    let app = shop(opted_in(), item).start().await;
    let calls = [
        ("update_many", json!({"filter": {"added": {"$gt": "2025-01-01"}}, "body": {"quantity": 1}})),
        ("update", json!({"id": "42", "body": {"quantity": 2}})),
        ("delete", json!({"id": "42"})),
    ];
    let (agent, mut results) = (app.admin().agent().await, Vec::new());
    for (action, args) in &calls {
        results.push(keyed(&agent, action, args, action).await.unwrap());
    }
    assert_eq!(results[2]["body"], json!({"deleted": 1}));

    // The collection is now empty, so this node cannot learn the types of its fields.
    let node = app.another_node("{}").await;
    let agent = node.admin().agent().await;
    for ((action, args), first) in calls.iter().zip(results).rev() {
        assert_replay(&keyed(&agent, action, args, action).await.expect(action), &first);
    }
}

fn stocked() -> TestAppBuilder {
    let item = |id| json!({"_id": id, "site": "north", "quantity": id, "size": {"w": 1, "h": 2}});
    shop(opted_in(), numbered(3, item))
}

#[tokio::test]
async fn the_order_of_keys_does_not_matter_where_it_means_nothing() {
    let app = stocked().start().await;
    let (agent, mut conflicts) = (app.admin().agent().await, Vec::new());
    let calls = [
        ("update", json!({"id": 1, "body": {"quantity": 5}}), json!({"body": {"quantity": 5}, "id": 1})),
        (
            "update",
            json!({"id": 1, "body": {"$pull": {"codes": {"$gt": "a", "$lt": "b"}}}}),
            json!({"id": 1, "body": {"$pull": {"codes": {"$lt": "b", "$gt": "a"}}}}),
        ),
        (
            "create",
            json!({"body": {"site": "west", "quantity": 1}}),
            json!({"body": {"quantity": 1, "site": "west"}}),
        ),
        (
            "create",
            json!({"body": [{"_id": 8, "quantity": 1}]}),
            json!({"body": [{"quantity": 1, "_id": 8}]}),
        ),
        (
            "update",
            json!({"id": 1, "body": {"site": "east", "quantity": 6}}),
            json!({"id": 1, "body": {"quantity": 6, "site": "east"}}),
        ),
        (
            "update",
            json!({"id": 1, "body": {"$inc": {"quantity": 1, "size.w": 1}, "$set": {"site": "south"}}}),
            json!({"id": 1, "body": {"$set": {"site": "south"}, "$inc": {"size.w": 1, "quantity": 1}}}),
        ),
        (
            "update_many",
            json!({"filter": {"site": "north", "quantity": 2}, "body": {"size.h": 3}}),
            json!({"body": {"size.h": 3}, "filter": {"quantity": 2, "site": "north"}}),
        ),
        (
            "delete_many",
            json!({"filter": {"site": "north", "_id": 3}}),
            json!({"filter": {"_id": 3, "site": "north"}}),
        ),
    ];
    for (action, args, reordered) in calls {
        let key = args.to_string();
        let first = keyed(&agent, action, &args, &key).await.unwrap();
        match keyed(&agent, action, &reordered, &key).await {
            Ok(again) => assert_replay(&again, &first),
            Err(error) => conflicts.push(format!("{action} {reordered}: {}", error.code)),
        }
    }
    assert!(conflicts.is_empty(), "{}", conflicts.join("\n"));
}

#[tokio::test]
async fn another_value_or_an_order_that_means_something_is_a_conflict() {
    let app = stocked().collection("shop.others", opted_in()).start().await;
    let agent = app.admin().agent().await;
    let (wide, high) = (json!({"w": 1, "h": 2}), json!({"h": 2, "w": 1}));
    let change = |filter| json!({"filter": filter, "body": {"quantity": 9}});
    let sorted_push = |sort| json!({"id": 1, "body": {"$push": {"parts": {"$each": [], "$sort": sort}}}});
    let calls = [
        ("update", json!({"id": 1, "body": {"quantity": 5}}), json!({"id": 1, "body": {"quantity": 6}})),
        ("update", json!({"id": 2, "body": {"quantity": 5}}), json!({"id": 3, "body": {"quantity": 5}})),
        ("update", json!({"id": 1, "body": {"tags": [1, 2]}}), json!({"id": 1, "body": {"tags": [2, 1]}})),
        ("update", sorted_push(json!({"w": 1, "h": 1})), sorted_push(json!({"h": 1, "w": 1}))),
        ("update_many", change(json!({"size": wide})), change(json!({"size": high}))),
        ("update_many", change(json!({"size": {"$in": [wide]}})), change(json!({"size": {"$in": [high]}}))),
        ("update_many", change(json!({"$or": [{"size": wide}]})), change(json!({"$or": [{"size": high}]}))),
        ("create", json!({"body": {"_id": wide}}), json!({"body": {"_id": high}})),
        (
            "create",
            json!({"body": [{"_id": {"a": 1, "b": 2}}]}),
            json!({"body": [{"_id": {"b": 2, "a": 1}}]}),
        ),
        ("delete_many", json!({"filter": {"_id": wide}}), json!({"filter": {"_id": high}})),
    ];
    for (action, args, other) in calls {
        let key = args.to_string();
        keyed(&agent, action, &args, &key).await.unwrap();
        let error = keyed(&agent, action, &other, &key).await.expect_err(&key);
        assert!(error.code == "conflict" && error.mentions("idempotency_key"), "{other}: {error:?}");
    }

    let args = json!({"filter": {"_id": 3}});
    keyed(&agent, "delete_many", &args, "once").await.unwrap();
    let elsewhere = json!({"resource": "/shop/others", "idempotency_key": "once"});
    refused(call_with(&agent, "delete_many", &args, elsewhere).await, "conflict");
}

/// Each line has a call, the result that version 0.1.0 gave, and the receipt that it stored with a later expiry.
const STORED_BY_0_1_0: &str = include_str!("receipts_of_0_1_0.jsonl");

#[tokio::test]
async fn receipts_of_the_first_release_still_replay() {
    let restock = async |transaction: Transaction, args: Value| {
        transaction.update(STORED, &args["id"], json!({"$inc": {"quantity": args["by"]}})).await?;
        Ok(json!({"restocked": args["id"]}))
    };
    let function = Function::new("restock", "Adds stock.", json!({"type": "object"}), restock);
    let app =
        embed(stocked().config("mcp: {annotations: true}"), |docent| docent.with_function(function)).await;
    let (agent, before) = (app.admin().agent().await, stored(&app).await);
    for line in STORED_BY_0_1_0.lines() {
        let recorded: Value = serde_json::from_str(line).unwrap();
        app.mongo.insert("docent.receipts", recorded["receipt"].clone()).await;
        let again = agent.tool("call_api", recorded["call"].clone()).await.expect(line);
        assert_replay(&again, &recorded["result"]);

        let other = joined(
            recorded["call"].clone(),
            json!({"resource": ITEMS, "action": "delete", "args": {"id": 9}, "confirm": null}),
        );
        refused(agent.tool("call_api", other).await, "conflict");
    }
    assert_eq!(stored(&app).await, before);
}
