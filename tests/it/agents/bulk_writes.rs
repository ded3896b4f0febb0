//! `update_many` and `delete_many` take two steps.

use bson::doc;
use serde_json::{Value, json};

use super::*;
use crate::support::Protocol;

fn stock() -> TestAppBuilder {
    let site = |number| if number <= 3 { "north" } else { "south" };
    shop(opted_in(), numbered(6, |number| json!({"_id": number, "site": site(number), "quantity": 0})))
}

fn restock() -> Value {
    json!({"filter": {"site": "north"}, "body": {"$inc": {"quantity": 1}}})
}

async fn token(agent: &Agent, action: &str, args: &Value) -> Value {
    json!({"confirm": agent.call(ITEMS, action, args.clone()).await.unwrap()["confirm"].as_str().unwrap()})
}

async fn quantities(app: &TestApp) -> Value {
    stored(app).await.iter().map(|item| item["quantity"].clone()).collect()
}

#[tokio::test]
async fn a_filtered_write_needs_a_filter_and_stops_at_max_affected() {
    let app = stock().config("limits: {max_affected: 3}").start().await;
    let (agent, before) = (app.admin().agent().await, stored(&app).await);
    for (action, rest) in [("delete_many", json!({})), ("update_many", json!({"body": {"quantity": 9}}))] {
        for filter in [json!({}), json!(null), json!("{}"), json!(""), json!([])] {
            refused(
                confirmed(&agent, action, &joined(json!({"filter": filter}), rest.clone())).await,
                "invalid_argument",
            );
        }
        for filter in [json!({"$and": [{}]}), json!({"$or": [{"_id": 1}, {}]}), json!({"$comment": "all"})] {
            refused(
                confirmed(&agent, action, &joined(json!({"filter": filter}), rest.clone())).await,
                "invalid_argument",
            );
        }
        refused(
            confirmed(&agent, action, &joined(json!({"filter": {"_id": {"$lte": 4}}}), rest)).await,
            "limit_exceeded",
        );
    }
    assert_eq!(stored(&app).await, before);
    let deleted = confirmed(&agent, "delete_many", &json!({"filter": {"site": "south"}})).await.unwrap();
    assert_eq!(deleted, json!({"status": 200, "body": {"deleted": 3}}));
    assert_eq!(stored(&app).await, before[..3]);
}

#[tokio::test]
async fn the_first_call_only_previews_whatever_the_client_can_do() {
    let app = stock().start().await;
    let input = json!({"resource": ITEMS, "action": "update_many", "args": restock()});
    for protocol in Protocol::ALL {
        let preview =
            app.admin().agent_speaking(protocol).await.tool("call_api", input.clone()).await.unwrap();
        assert_eq!(
            (&preview["dry_run"], &preview["body"]),
            (&json!(true), &json!({"matched": 3, "sample_ids": [1, 2, 3]}))
        );
        assert!(preview["confirm"].is_string());
    }
    let agent = app.admin().agent_speaking(Protocol::STATELESS).await;
    let capable = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}}});
    let answer = agent
        .rpc("tools/call", json!({"name": "call_api", "arguments": input, "_meta": capable}))
        .await
        .unwrap();
    assert!(answer["content"][0]["text"].as_str().unwrap().contains(r#""dry_run":true"#), "{answer}");
    for guess in [json!(true), json!("yes"), json!(1)] {
        call_with(&agent, "update_many", &restock(), json!({"confirm": guess})).await.unwrap_err();
    }
    assert_eq!(quantities(&app).await, json!([0, 0, 0, 0, 0, 0]));
}

#[tokio::test]
async fn a_confirmation_is_bound_to_its_user_and_arguments() {
    let app = stock().user("operator", &["admin"]).start().await;
    let (agent, other) = (app.admin().agent().await, app.user("operator").agent().await);
    let confirm = token(&agent, "update_many", &restock()).await;
    let misuses = [
        (&other, "update_many", restock()),
        (&agent, "update_many", joined(restock(), json!({"body": {"quantity": 9}}))),
        (&agent, "update_many", joined(restock(), json!({"filter": {"_id": {"$lte": 3}}}))),
        (&agent, "delete_many", json!({"filter": {"site": "north"}})),
    ];
    for (agent, action, args) in misuses {
        refused(call_with(agent, action, &args, confirm.clone()).await, "confirmation_invalid");
    }
    assert_eq!(quantities(&app).await, json!([0, 0, 0, 0, 0, 0]));
    let written = call_with(&agent, "update_many", &restock(), confirm).await.unwrap();
    assert_eq!(written["body"], json!({"matched": 3, "modified": 3}));
}

#[tokio::test]
async fn a_confirmation_works_once_on_any_node() {
    let app = stock().start().await;
    let node = app.another_node("{}").await;
    let (here, there) = (app.admin().agent().await, node.admin().agent().await);
    let confirm = token(&here, "update_many", &restock()).await;
    call_with(&there, "update_many", &restock(), confirm).await.unwrap();
    assert_eq!(quantities(&app).await, json!([1, 1, 1, 0, 0, 0]));

    // This changes no row, so only its having been used can stop the token.
    let idle = json!({"filter": {"site": "south"}, "body": {"$max": {"quantity": -1}}});
    let confirm = token(&here, "update_many", &idle).await;
    let racing =
        [&here, &there, &here, &there].map(|agent| call_with(agent, "update_many", &idle, confirm.clone()));
    let (written, stopped): (Vec<_>, Vec<_>) =
        futures::future::join_all(racing).await.into_iter().partition(Result::is_ok);
    assert_eq!(written.len(), 1);
    for result in stopped {
        refused(result, "confirmation_invalid");
    }
}

#[tokio::test]
async fn nothing_is_written_if_the_rows_have_changed() {
    let app = stock().start().await;
    let (agent, args) = (app.admin().agent().await, json!({"filter": {"site": "north"}}));
    let changes = [
        doc! { "insert": "items", "documents": [{ "_id": 7, "site": "north" }] },
        doc! { "update": "items", "updates": [{ "q": { "_id": 1 }, "u": { "$set": { "quantity": 50 } } }] },
        doc! { "delete": "items", "deletes": [{ "q": { "_id": 2 }, "limit": 1 }] },
    ];
    for change in changes {
        let confirm = token(&agent, "delete_many", &args).await;
        app.mongo.client.database("shop").run_command(change).await.unwrap();
        let before = stored(&app).await;
        refused(call_with(&agent, "delete_many", &args, confirm).await, "confirmation_invalid");
        assert_eq!(stored(&app).await, before);
    }
    let confirm = token(&agent, "delete_many", &args).await;
    app.mongo.insert(STORED, json!({"_id": 8, "site": "south"})).await;
    assert_eq!(call_with(&agent, "delete_many", &args, confirm).await.unwrap()["body"]["deleted"], 3);
}

#[tokio::test]
async fn a_preview_and_its_write_obey_the_read_rules_and_the_bulk_flags() {
    let rules = json!({"readFilter": {"site": "@user.site"}, "writeFilter": {"_id": {"_$gt": 1}}, "allowBulkPatch": true});
    let app = with_clerk(stock(), "GET, PATCH, DELETE", rules).start().await;
    let clerk = app.user("clerk").agent().await;
    let args = json!({"filter": {"quantity": 0}, "body": {"quantity": 5}});
    assert_eq!(
        clerk.call(ITEMS, "update_many", args.clone()).await.unwrap()["body"],
        json!({"matched": 2, "sample_ids": [2, 3]})
    );
    confirmed(&clerk, "update_many", &args).await.unwrap();
    refused(confirmed(&clerk, "delete_many", &json!({"filter": {"quantity": 0}})).await, "forbidden");
    assert_eq!(quantities(&app).await, json!([0, 5, 5, 0, 0, 0]));
}
