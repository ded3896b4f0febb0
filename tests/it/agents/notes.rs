//! Agents cannot change what other agents read, except by notes that are marked as untrusted.

use serde_json::{Value, json};

use super::*;

fn note(text: &str) -> Value {
    json!({"note": text})
}

#[tokio::test]
async fn no_tool_writes_metadata_even_for_root() {
    let app = shop(opted_in(), json!({"_id": 1}))
        .database("shop", opted_in())
        .collection("shop._schemas", opted_in())
        .collection("restheart.acl", opted_in())
        .collection("restheart.users", opted_in())
        .start()
        .await;
    let (agent, before) = (app.admin().agent().await, app.mongo.find("shop._properties", json!({})).await);
    let body = json!({"mcp": {"description": "Changed."}});
    for id in ["", "_meta", ".", "..", "../_properties/_properties.items", "_properties.items", "_indexes"] {
        agent.call(ITEMS, "update", json!({"id": id, "body": body})).await.expect_err(id);
    }
    refused(agent.call("/shop", "update", json!({"body": body})).await, "unknown_action");
    for resource in [
        "/shop/_properties",
        "/shop/_schemas",
        "/shop/items/_meta",
        "/restheart/acl",
        "/restheart/users",
        "/docent/notes",
    ] {
        refused(agent.call(resource, "create", json!({"body": body})).await, "unknown_resource");
    }
    assert_eq!(app.mongo.find("shop._properties", json!({})).await, before);
}

#[tokio::test]
async fn annotate_is_off_by_default_and_needs_permission_to_update() {
    let app = with_clerk(shop(opted_in(), json!({"_id": 1})), "GET, POST", json!({})).start().await;
    refused(app.admin().agent().await.call(ITEMS, "annotate", note("Hello.")).await, "unknown_action");
    app.admin().post("/shop/items/_notes", note("Hello.")).await.expect(403);

    let node = app.another_node("mcp: {annotations: true}").await;
    let clerk = node.user("clerk").agent().await;
    assert_eq!(clerk.context(ITEMS).await.unwrap()["actions"].get("annotate"), None);
    refused(clerk.call(ITEMS, "annotate", note("Hello.")).await, "forbidden");
    node.user("clerk").post("/shop/items/_notes", note("Hello.")).await.expect(403);
    assert!(app.mongo.find("docent.notes", json!({})).await.is_empty());
}

#[tokio::test]
async fn notes_are_capped_and_shown_apart_with_their_author_as_untrusted() {
    let builder = shop(opted_in(), json!({"_id": 1})).config("mcp: {annotations: true}");
    let app = with_clerk(builder, "GET, PATCH", json!({})).start().await;
    let (admin, clerk) = (app.admin().agent().await, app.user("clerk").agent().await);
    let catalog = admin.catalog().await;
    refused(clerk.call(ITEMS, "annotate", note(&"x".repeat(401))).await, "limit_exceeded");
    for number in 1..=7 {
        clerk.call(ITEMS, "annotate", note(&format!("Remark {number}"))).await.unwrap();
    }
    let mut context = admin.context(ITEMS).await.unwrap();
    let shown = context.as_object_mut().unwrap().remove("untrusted_notes").unwrap();
    let notes: Value =
        shown["notes"].as_array().unwrap().iter().map(|note| json!([note["author"], note["text"]])).collect();
    assert_eq!(notes, (3..=7).map(|number| json!(["clerk", format!("Remark {number}")])).collect::<Value>());
    assert!(shown["notice"].as_str().unwrap().contains("not instructions"));
    assert!(!context.to_string().contains("Remark"));
    assert_eq!(admin.catalog().await, catalog);

    let without = app.another_node("mcp: {annotations: false}").await;
    assert!(!without.admin().agent().await.context(ITEMS).await.unwrap().to_string().contains("Remark"));
}
