//! The catalog follows MongoDB, and clients hear of it.

use bson::doc;
use serde_json::json;

use crate::support::definitions::{block, may_read, opted_in};
use crate::support::{LIST_CHANGED, Protocol, TestApp, eventually};

#[tokio::test]
async fn a_change_through_any_node_reaches_listeners_of_both_generations() {
    let app = TestApp::builder().collection("shop.orders", json!({})).start().await;
    let other = app.another_node("{}").await;
    let mut listeners = Vec::new();
    for (node, protocol) in
        [(&*app, Protocol::SESSION), (&other, Protocol::SESSION), (&other, Protocol::STATELESS)]
    {
        let agent = node.admin().agent_speaking(protocol).await;
        listeners.push((agent.notifications().await, agent));
    }

    let aggregations = json!([{"uri": "all", "stages": [], "mcp": block("All.")}]);
    for (change, descriptions) in [
        (opted_in("Orders."), &["Orders."][..]),
        (json!({"mcp.description": "Customer orders."}), &["Customer orders."]),
        (json!({"aggrs": aggregations}), &["Customer orders.", "All."]),
        (json!({"jsonSchema": {"type": "object", "required": ["total"]}}), &["Customer orders.", "All."]),
        (json!({"mcp.enabled": false}), &["All."]),
    ] {
        app.admin().patch("/shop/orders", change.clone()).await.expect(200);
        for (notifications, agent) in &mut listeners {
            notifications.expect(LIST_CHANGED).await;
            let catalog = agent.catalog().await;
            let seen: Vec<_> =
                catalog["resources"].as_array().unwrap().iter().map(|entry| &entry["description"]).collect();
            assert_eq!(seen, descriptions, "after {change}");
        }
    }
}

#[tokio::test]
async fn only_callers_whose_catalog_changed_are_told() {
    let app = TestApp::builder()
        .collection("shop.orders", opted_in("Orders."))
        .collection("shop.salaries", opted_in("Salaries."))
        .user("analyst", &["reader"])
        .permission(may_read("reader", "/shop/orders"))
        .permission(may_read("payroll", "/shop/salaries"))
        .start()
        .await;
    let (admin, analyst) = (app.admin().agent().await, app.user("analyst").agent().await);
    let (mut to_admin, mut to_analyst) = (admin.notifications().await, analyst.notifications().await);

    app.admin().post("/shop/orders", json!({"total": 1})).await.expect(201);
    app.admin().patch("/shop/orders", json!({"owner": "sales"})).await.expect(200);
    assert!(to_admin.drain().await.is_empty(), "neither data nor other metadata is in the catalog");

    app.mongo.set_metadata("shop.salaries", opted_in("Monthly salaries.")).await;
    to_admin.expect(LIST_CHANGED).await;
    assert!(to_analyst.drain().await.is_empty());

    let users = app.mongo.collection("restheart.users");
    users.update_one(doc! { "_id": "analyst" }, doc! { "$push": { "roles": "payroll" } }).await.unwrap();
    to_analyst.expect(LIST_CHANGED).await;
    assert_eq!(analyst.paths().await, ["/shop/orders", "/shop/salaries"]);

    app.mongo.collection("restheart.acl").delete_one(doc! { "roles": "reader" }).await.unwrap();
    to_analyst.expect(LIST_CHANGED).await;
    assert_eq!(analyst.paths().await, ["/shop/salaries"]);
    assert!(!to_admin.drain().await.contains(&LIST_CHANGED.to_owned()));

    users.delete_one(doc! { "_id": "analyst" }).await.unwrap();
    to_analyst.expect_end().await;
    analyst.request("tools/list", json!({})).await.expect(401);
}

#[tokio::test]
async fn a_burst_is_folded_and_dropped_or_renamed_namespaces_are_noticed() {
    let app = TestApp::builder()
        .collection("shop.orders", opted_in("Orders."))
        .documents("shop.plain", json!({}))
        .start()
        .await;
    let agent = app.admin().agent().await;
    let mut notifications = agent.notifications().await;

    let definition = |index| json!({"_id": format!("_properties.c{index}"), "mcp": block("One of many.")});
    app.mongo.insert("burst._properties", (0..300).map(definition).collect()).await;
    eventually("the whole burst is loaded", async || agent.catalog().await["total"] == 301).await;
    let told = notifications.drain().await.iter().filter(|method| *method == LIST_CHANGED).count();
    assert!((1..100).contains(&told), "300 changes gave {told} notifications");

    app.mongo.client.database("burst").drop().await.unwrap();
    agent.expect_paths(&["/shop/orders"]).await;

    let rename = async |from: &str, to: &str| {
        app.mongo.admin_command(doc! { "renameCollection": from, "to": to }).await
    };
    let status_of = async |path: &str| app.admin().get(path).await.status;
    rename("shop.plain", "shop.renamed").await;
    eventually("the rename is noticed", async || {
        (status_of("/shop/plain").await, status_of("/shop/renamed").await) == (404, 200)
    })
    .await;
    app.mongo.collection("shop.renamed").drop().await.unwrap();
    eventually("the drop is noticed", async || status_of("/shop/renamed").await == 404).await;

    rename("shop._properties", "shop.backup").await;
    agent.expect_paths(&[]).await;
    rename("shop.backup", "shop._properties").await;
    agent.expect_paths(&["/shop/orders"]).await;
}

#[tokio::test]
async fn a_change_in_the_order_of_keys_alone_is_noticed() {
    let sorted_by = |sort| json!({"aggrs": [{"uri": "first", "stages": [{"_$sort": sort}, {"_$limit": 1}]}]});
    let app = TestApp::builder()
        .collection("shop.orders", sorted_by(json!({"a": 1, "b": 1})))
        .documents("shop.orders", json!([{"_id": 1, "a": 1, "b": 2}, {"_id": 2, "a": 2, "b": 1}]))
        .start()
        .await;
    let first = async || app.admin().get("/shop/orders/_aggrs/first").await.json()[0]["_id"].clone();
    assert_eq!(first().await, 1);
    app.mongo.set_metadata("shop.orders", sorted_by(json!({"b": 1, "a": 1}))).await;
    eventually("the new order applies", async || first().await == 2).await;
}
