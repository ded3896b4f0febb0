//! Bad definitions are refused on the way in, and left out if they got in another way.

use serde_json::{Value, json};

use crate::support::TestApp;
use crate::support::definitions::{block, may_read, opted_in};

/// Collection metadata, and the path of its fault.
fn bad_metadata() -> Vec<(Value, &'static str)> {
    let with =
        |key: &str, value: Value| json!({"mcp": {"enabled": true, "description": "Things.", key: value}});
    let aggregation =
        |stages: Value, mcp: Value| json!({"aggrs": [{"uri": "a", "stages": stages, "mcp": mcp}]});
    let typed = json!({"enabled": true, "description": "A.", "params": {"n": {"type": "int"}}});
    vec![
        (json!({"mcp": true}), "mcp"),
        (json!({"mcp": {"enabled": "true", "description": "Things."}}), "mcp.enabled"),
        (json!({"mcp": {"enabled": true}}), "mcp.description"),
        (with("hide_from_role", json!(["clerk"])), "mcp.hide_from_role"),
        (with("show_if", json!("equals(")), "mcp.show_if"),
        (with("actions", json!(["query", "explode"])), "mcp.actions"),
        (with("examples", json!([{"action": "query"}, {"action": "fly"}])), "mcp.examples[1].action"),
        (aggregation(json!("all"), block("A.")), "aggrs[0].stages"),
        (aggregation(json!([{"_$limit": 1}, {"match": {}}]), block("A.")), "aggrs[0].stages[1]"),
        (aggregation(json!([{"_$limit": {"_$var": 5}}]), block("A.")), "aggrs[0].stages[0]"),
        (aggregation(json!([{"_$limit": {"_$var": "n"}}]), typed), "aggrs[0].mcp.params.n.type"),
    ]
}

/// Permissions that would let `reader` read everything if their fault were overlooked, and its path.
fn bad_permissions() -> Vec<(Value, &'static str)> {
    let with = |mongo: Value| json!({"roles": ["reader"], "predicate": "method(GET)", "mongo": mongo});
    vec![
        (json!({"roles": "reader", "predicate": "method(GET)"}), "roles"),
        (json!({"roles": ["reader"]}), "predicate"),
        (json!({"roles": ["reader"], "predicate": "method(GET) and"}), "predicate"),
        (json!({"roles": ["reader"], "predicate": "method(GET) or is-friendly()"}), "predicate"),
        (with(json!({"readFilter": "north"})), "mongo.readFilter"),
        (with(json!({"readfilter": {"site": "north"}})), "mongo.readfilter"),
        (with(json!({"projectResponse": {"a": 1, "b": 0}})), "mongo.projectResponse"),
    ]
}

#[tokio::test]
async fn a_write_that_breaks_a_definition_names_the_path_and_stores_nothing() {
    let app = TestApp::builder()
        .collection("shop.orders", opted_in("Orders."))
        .collection("restheart.acl", json!({}))
        .start()
        .await;
    let admin = app.admin();
    let before = app.mongo.find("shop._properties", json!({})).await;

    let dotted =
        [(json!({"mcp.description": 7}), "mcp.description"), (json!({"mcp.enabled": 1}), "mcp.enabled")];
    for (metadata, path) in bad_metadata().into_iter().chain(dotted) {
        for request in
            [admin.patch("/shop/orders", metadata.clone()), admin.put("/shop/new", metadata.clone())]
        {
            let refusal = request.await.expect(400).json();
            assert!(
                refusal["message"].as_str().unwrap().contains(&format!("{path}:")),
                "{metadata}: {refusal}"
            );
        }
    }
    let database = admin.patch("/shop", json!({"mcp": {"enabled": true}})).await.expect(400);
    assert!(database.text.contains("mcp.description"), "{database:?}");
    assert_eq!(app.mongo.find("shop._properties", json!({})).await, before);
    admin.get("/shop/new").await.expect(404);

    for (permission, path) in bad_permissions() {
        let refusal = admin.post("/restheart/acl", permission.clone()).await.expect(400);
        assert!(refusal.text.contains(&format!("{path}:")), "{permission}: {refusal:?}");
    }
    assert!(app.mongo.find("restheart.acl", json!({})).await.is_empty());
}

#[tokio::test]
async fn a_broken_stored_definition_is_logged_and_the_rest_loads() {
    let mut builder =
        TestApp::builder().user("analyst", &["reader"]).permission(may_read("reader", "/shop/orders"));
    for (index, (metadata, _)) in bad_metadata().into_iter().enumerate() {
        builder = builder.collection(&format!("shop.bad-{index:02}"), metadata);
    }
    for (index, (mut permission, _)) in bad_permissions().into_iter().enumerate() {
        permission["_id"] = json!(format!("bad-permission-{index}"));
        builder = builder.permission(permission);
    }
    let aggregations = json!([{"uri": "broken", "mcp": block("Broken.")}, {"uri": "sound", "stages": [], "mcp": block("Sound.")}]);
    let app = builder
        .collection("shop.orders", json!({"mcp": block("Orders."), "aggrs": aggregations}))
        .collection("shop.salaries", opted_in("Salaries."))
        .start()
        .await;

    let sound = ["/shop/orders", "/shop/orders/_aggrs/sound", "/shop/salaries"];
    assert_eq!(app.admin().agent().await.paths().await, sound);
    assert_eq!(app.user("analyst").agent().await.paths().await, sound[..2]);
    app.user("analyst").get("/shop/salaries").await.expect(403);
    for (index, (_, path)) in bad_metadata().into_iter().enumerate() {
        app.expect_log(&[&format!("shop.bad-{index:02}"), path]).await;
    }
    for (index, (_, path)) in bad_permissions().into_iter().enumerate() {
        app.expect_log(&[&format!("bad-permission-{index}"), path]).await;
    }

    app.admin().patch("/shop/bad-02", json!({"mcp.description": "Mended."})).await.expect(200);
    assert_eq!(app.admin().agent().await.context("/shop/bad-02").await.unwrap()["description"], "Mended.");
}
