//! `docent key`.

use serde_json::json;

use crate::support::definitions::{keys_of, may_write, opted_in};
use crate::support::{Agent, Protocol, TestApp, eventually};

const ORDERS: &str = "/shop/orders";

async fn shop() -> TestApp {
    TestApp::builder()
        .collection("shop.orders", opted_in("Orders."))
        .collection("shop.salaries", opted_in("Salaries."))
        .user("clerk", &["writer"])
        .permission(may_write("writer", ORDERS))
        .start()
        .await
}

#[tokio::test]
async fn a_key_acts_as_its_user_is_shown_once_and_can_be_revoked() {
    let app = shop().await;
    let created = app.create_key("clerk", &[]).await;
    let (id, key) = (created["id"].as_str().unwrap(), created["key"].as_str().unwrap());
    let caller = app.bearer(key);
    caller.post(ORDERS, json!({})).await.expect(201);
    caller.get("/shop/salaries").await.expect(403);
    app.bearer(&key[..key.len() - 1]).get(ORDERS).await.expect(401);

    let secret = &key[key.len() - 20..];
    let listed = app.run(&["key", "list"]).await.stdout;
    let stored = json!(app.mongo.find("docent.keys", json!({})).await).to_string();
    for text in [listed, stored] {
        assert!(text.contains(id) && text.contains("clerk") && !text.contains(secret), "{text}");
    }
    assert!(!app.logs().contains(secret));
    app.admin().get("/docent/keys").await.expect(403);

    let mut notifications = caller.agent().await.notifications().await;
    assert!(app.run(&["key", "revoke", id]).await.status.success());
    notifications.expect_end().await;
    caller.get(ORDERS).await.expect(401);

    for (arguments, named) in
        [(&["key", "revoke", id][..], "no such key"), (&["key", "create", "--user", "nobody"], "nobody")]
    {
        let output = app.run(arguments).await;
        assert!(!output.status.success() && output.stderr.contains(named), "{output:?}");
    }
}

#[tokio::test]
async fn a_key_can_be_read_only_for_mcp_only_or_short_lived() {
    let app = shop().await;
    let holder =
        async |flags: &[&str]| app.bearer(app.create_key("admin", flags).await["key"].as_str().unwrap());
    let order = json!({"body": {"total": 1}});

    let read_only = holder(&["--read-only"]).await;
    read_only.get(ORDERS).await.expect(200);
    read_only.post(ORDERS, json!({})).await.expect(403);
    read_only.patch(ORDERS, json!({"mcp.enabled": false})).await.expect(403);
    let agent = read_only.agent().await;
    assert_eq!(
        keys_of(&agent.context(ORDERS).await.unwrap()["actions"]),
        ["explain", "export", "get", "query", "size", "values"]
    );
    assert_eq!(agent.call(ORDERS, "create", order.clone()).await.unwrap_err().code, "forbidden");

    let mcp_only = holder(&["--mcp-only"]).await;
    mcp_only.get(ORDERS).await.expect(403);
    mcp_only.agent().await.call(ORDERS, "create", order).await.unwrap();
    assert_eq!(app.mongo.find("shop.orders", json!({})).await.len(), 1);

    holder(&["--expires", "1h"]).await.get(ORDERS).await.expect(200);
    let brief = holder(&["--expires", "1s"]).await;
    eventually("the key expires", async || brief.get(ORDERS).await.status == 401).await;
    Agent::unconnected(brief, Protocol::SESSION, None).initialize().await.expect(401);
}

#[tokio::test]
async fn limits_that_are_not_sent_as_a_form_give_no_token() {
    let app = TestApp::builder().start().await;
    let refusal = app.admin().post("/token", json!({"scope": "read"})).await.expect(400);
    assert_eq!(refusal.json()["error"], "invalid_request");
    app.admin().post("/token", json!({})).await.expect(200);
}
