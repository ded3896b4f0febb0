//! Clusters that are down, standalone, or that give Docent few rights.

use std::time::{Duration, Instant};

use bson::doc;
use serde_json::json;

use crate::support::definitions::{keys_of, may_read, opted_in};
use crate::support::{LIST_CHANGED, TestApp, TestAppBuilder, eventually};

const ORDERS: &str = "/shop/orders";

fn shop() -> TestAppBuilder {
    TestApp::builder()
        .collection("shop.orders", opted_in("Orders."))
        .documents("shop.orders", json!({"_id": "first"}))
        .user("analyst", &["reader"])
        .permission(may_read("reader", ORDERS))
}

/// Changes metadata, a permission and a user straight in MongoDB, and waits for each to take effect.
async fn follows_direct_changes(app: &TestApp) {
    let analyst = app.user("analyst");
    let agent = analyst.agent().await;
    let mut notifications = agent.notifications().await;
    app.mongo.set_metadata("shop.orders", opted_in("Changed.")).await;
    notifications.expect(LIST_CHANGED).await;
    assert_eq!(agent.context(ORDERS).await.unwrap()["description"], "Changed.");

    app.mongo.set_metadata("later.items", opted_in("In a new database.")).await;
    app.mongo.insert("restheart.acl", may_read("reader", "/later")).await;
    agent.expect_paths(&["/later/items", ORDERS]).await;
    app.mongo.client.database("later").drop().await.unwrap();
    agent.expect_paths(&[ORDERS]).await;

    app.mongo.collection("restheart.users").delete_one(doc! { "_id": "analyst" }).await.unwrap();
    eventually("the user is refused", async || analyst.get(ORDERS).await.status == 401).await;
}

#[tokio::test]
async fn a_standalone_mongod_is_polled() {
    let app = shop().standalone().start().await;
    app.expect_log(&["polled"]).await;
    app.admin().agent().await.call(ORDERS, "create", json!({"body": {"_id": "second"}})).await.unwrap();
    follows_direct_changes(&app).await;
}

#[tokio::test]
async fn a_user_who_may_not_watch_the_cluster_watches_each_database() {
    let roles = ["shop", "later", "restheart", "docent"].map(|db| ("readWrite", db));
    let app = shop().collection("foreign.items", opted_in("Out of reach.")).mongo_roles(&roles).start().await;
    app.expect_log(&["each database is watched"]).await;
    assert_eq!(app.admin().agent().await.paths().await, [ORDERS]);
    follows_direct_changes(&app).await;
}

#[tokio::test]
async fn a_user_who_may_only_read_serves_reads_and_says_what_is_off() {
    let app = shop().mongo_roles(&[("readAnyDatabase", "admin")]).start().await;
    app.expect_log(&["WARN", "read"]).await;
    let agent = app.admin().agent().await;
    assert_eq!(agent.read(ORDERS, "size", json!({})).await.unwrap()["body"], json!({"_size": 1}));
    assert_eq!(
        keys_of(&agent.context(ORDERS).await.unwrap()["actions"]),
        ["explain", "export", "get", "query", "size", "values"]
    );
    assert_eq!(agent.call(ORDERS, "delete", json!({"id": "first"})).await.unwrap_err().code, "forbidden");
    app.admin().post(ORDERS, json!({})).await.expect(403);
    assert!(!app.run(&["key", "create", "--user", "admin"]).await.status.success());
    follows_direct_changes(&app).await;
}

#[tokio::test]
async fn an_outage_is_a_clear_error_and_the_server_recovers_by_itself() {
    let mut app = shop().start().await;
    let impatient = app.another_node("limits: {max_stale_seconds: 3}").await;
    let (admin, anyone) = (app.admin(), app.anonymous());
    let agent = admin.agent().await;
    app.mongo.stop().await;

    let asked = Instant::now();
    let (read, reply) = tokio::join!(agent.read(ORDERS, "query", json!({})), admin.get(ORDERS).into_future());
    assert!(asked.elapsed() < Duration::from_secs(5), "the errors took {:?}", asked.elapsed());
    let error = read.unwrap_err();
    assert!(
        error.code == "unavailable" && error.mentions("MongoDB") && !error.mentions("127.0.0.1"),
        "{error:?}"
    );
    reply.expect(503);
    anyone.get("/ping").await.expect(200);
    assert_eq!(agent.paths().await, [ORDERS], "discovery needs no round trip");
    eventually("the stale node is not ready", async || {
        impatient.anonymous().get("/ready").await.status == 503
    })
    .await;
    impatient.admin().get(ORDERS).await.expect(503);

    app.mongo.restart().await;
    app.mongo.set_metadata("shop.refunds", opted_in("Stored as the outage ends.")).await;
    agent.expect_paths(&[ORDERS, "/shop/refunds"]).await;
    assert_eq!(agent.read(ORDERS, "size", json!({})).await.unwrap()["body"], json!({"_size": 1}));
    eventually("the stale node is ready", async || impatient.anonymous().get("/ready").await.status == 200)
        .await;
    follows_direct_changes(&app).await;
}
