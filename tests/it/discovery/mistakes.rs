//! What an agent is told when it gets a call wrong.

use serde_json::json;

use crate::support::TestApp;
use crate::support::definitions::{may_read, opted_in};

const ORDERS: &str = "/shop/orders";

#[tokio::test]
async fn a_wrong_name_is_answered_with_the_nearest_visible_one() {
    let app = TestApp::builder()
        .collection("shop.orders", opted_in("Orders."))
        .collection("shop.salaries", opted_in("Salaries."))
        .user("analyst", &["reader"])
        .permission(may_read("reader", ORDERS))
        .start()
        .await;
    let (admin, analyst) = (app.admin().agent().await, app.user("analyst").agent().await);

    for (arguments, code, suggestion) in [
        (json!({"resource": "/shop/ordres", "action": "query"}), "unknown_resource", ORDERS),
        (json!({"resource": ORDERS, "action": "qeury"}), "unknown_action", "query"),
        (json!({"resource": ORDERS, "action": "count"}), "unknown_action", "`size`"),
        (
            json!({"resource": ORDERS, "action": "query", "args": {"fliter": {}}}),
            "invalid_argument",
            "filter",
        ),
        (json!({"resource": ORDERS, "action": "query", "arg": {}}), "invalid_argument", "args"),
        (json!({"resource": ORDERS, "action": "get"}), "invalid_argument", "id"),
        (json!({"resource": ORDERS}), "invalid_argument", "action"),
        (json!({"resource": [ORDERS], "action": "query"}), "invalid_argument", "resource"),
        (json!({"resource": ORDERS, "action": "query", "args": [1]}), "invalid_argument", "args"),
        (json!({"resource": ORDERS, "action": "query", "args": {"filter": 5}}), "invalid_argument", "filter"),
        (json!({"resource": ORDERS, "action": "query", "args": {"page": 0}}), "invalid_argument", "page"),
    ] {
        for tool in ["how_to_call", "read_api", "call_api"] {
            let error = analyst.tool(tool, arguments.clone()).await.unwrap_err();
            assert!(error.code == code && error.mentions(suggestion), "{tool} {arguments}: {error:?}");
        }
    }

    assert!(admin.context("/shop/salarys").await.unwrap_err().mentions("/shop/salaries"));
    assert!(!analyst.context("/shop/salarys").await.unwrap_err().mentions("salaries"));
    assert!(admin.call(ORDERS, "delte", json!({})).await.unwrap_err().mentions("delete"));
    assert!(!analyst.call(ORDERS, "delte", json!({})).await.unwrap_err().mentions("delete"));

    let write = admin.read(ORDERS, "create", json!({"body": {"_id": 1}})).await.unwrap_err();
    assert!(write.mentions("call_api"), "{write:?}");
    assert!(app.mongo.find("shop.orders", json!({})).await.is_empty());

    let by_socket = json!({"resource": ORDERS, "action": "query", "transport": "websocket"});
    let transport = admin.tool("how_to_call", by_socket).await.unwrap_err();
    assert!(transport.code == "invalid_argument" && transport.mentions("http"), "{transport:?}");
}

#[tokio::test]
async fn a_misspelt_stage_is_refused_and_an_overridden_field_earns_a_hint() {
    let app = TestApp::builder()
        .user("clerk", &["clerk"])
        .permission(json!({"roles": ["clerk"], "predicate": "path-prefix('/shop')", "mongo": {"mergeRequest": {"site": "north"}}}))
        .collection("shop.orders", json!({"mcp": {"enabled": true, "description": "Orders."}}))
        .documents("shop.orders", json!([{"_id": "a", "site": "north"}]))
        .start()
        .await;
    let misspelt = json!({"aggrs": [{"uri": "all", "stages": [{"$mtch": {}}]}]});
    let refusal = app.admin().patch(ORDERS, misspelt).await.expect(400).json();
    assert_eq!(refusal["message"], "aggrs[0].stages[0]: `$mtch` is not a stage. Did you mean `$match`?");

    let update =
        json!({"resource": ORDERS, "action": "update", "args": {"id": "a", "body": {"site": "south"}}});
    let result = app.user("clerk").agent().await.tool("call_api", update).await.unwrap();
    assert_eq!(result["hints"], json!(["The server sets `site`, so your value for it is not used."]));
}
