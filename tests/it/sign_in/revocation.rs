//! Changes made straight in MongoDB reach every credential on every node.

use bson::doc;
use rustix::process::Signal;
use serde_json::json;

use super::flow::Client;
use super::{mcp_reply, shop, text, token_of, visible_items};
use crate::support::{Caller, TestApp, eventually};

async fn until_refused(callers: &[Caller]) {
    for caller in callers {
        eventually("the credential is refused", async || mcp_reply(caller.clone()).await.status == 401).await;
    }
}

async fn changes_reach_every_credential(app: TestApp) {
    let other = app.another_node("{}").await;
    let users = app.mongo.collection("restheart.users");
    let set = async |fields: bson::Document| {
        users.update_one(doc! { "_id": "clerk" }, doc! { "$set": fields }).await.unwrap()
    };
    let client = Client::register(&app).await;
    let granted = client.sign_in(&app, json!({}), json!({})).await;
    let key = app.create_key("clerk", &[]).await;
    let by_password = [
        other.user("clerk"),
        other.bearer(&token_of(&app.user("clerk")).await),
        other.bearer(&granted.access),
    ];
    let by_key =
        [other.bearer(&text(&key["key"])), other.bearer(&token_of(&app.bearer(&text(&key["key"]))).await)];
    let all = || by_password.iter().chain(&by_key);
    for caller in all() {
        assert_eq!(visible_items(caller.clone()).await, ["n"]);
    }

    set(doc! { "site": "south" }).await;
    for caller in all() {
        eventually("@user is the new document", async || visible_items(caller.clone()).await == ["s"]).await;
    }
    set(doc! { "roles": ["visitor"] }).await;
    for caller in all() {
        eventually("the role is gone", async || caller.agent().await.paths().await.is_empty()).await;
    }

    let mut open = by_password[2].agent().await.notifications().await;
    set(doc! { "password": bcrypt::hash("another password", 4).unwrap() }).await;
    until_refused(&by_password).await;
    open.expect_end().await;
    assert_eq!(client.refresh(&other, &granted, json!({})).await.json()["error"], "invalid_grant");

    mcp_reply(by_key[1].clone()).await.expect(200);
    assert!(app.run(&["key", "revoke", &text(&key["id"])]).await.status.success());
    until_refused(&by_key).await;

    let changed = other.basic("clerk", "another password");
    let last = [
        other.bearer(&token_of(&changed).await),
        other.bearer(&text(&app.create_key("clerk", &[]).await["key"])),
        changed,
    ];
    users.delete_one(doc! { "_id": "clerk" }).await.unwrap();
    until_refused(&last).await;
    eventually("the keys are revoked", async || app.mongo.find("docent.keys", json!({})).await.is_empty())
        .await;
}

#[tokio::test]
async fn changes_reach_every_credential_on_a_replica_set() {
    changes_reach_every_credential(shop().start().await).await;
}

#[tokio::test]
async fn changes_reach_every_credential_under_polling() {
    changes_reach_every_credential(shop().standalone().start().await).await;
}

#[tokio::test]
async fn nothing_of_a_deleted_user_works_for_a_later_namesake() {
    let mut app = shop().user("analyst", &["clerk"]).start().await;
    let users = app.mongo.collection("restheart.users");
    let client = Client::register(&app).await;
    let granted = client.sign_in(&app, json!({}), json!({})).await;
    let key = text(&app.create_key("clerk", &[]).await["key"]);
    let earlier = [&key, &granted.access, &token_of(&app.user("clerk")).await].map(|token| app.bearer(token));

    // The node is held still, so that it never sees the name vacant.
    app.signal(Signal::STOP);
    users.delete_one(doc! { "_id": "clerk" }).await.unwrap();
    app.mongo.insert_user(json!({"_id": "clerk", "roles": ["admin"]})).await;
    let later_key = text(&app.create_key("clerk", &[]).await["key"]);
    app.signal(Signal::CONT);
    until_refused(&earlier).await;
    client.refresh(&app, &granted, json!({})).await.expect(400);
    mcp_reply(app.bearer(&later_key)).await.expect(200);

    let key = text(&app.create_key("analyst", &[]).await["key"]);
    app.signal(Signal::TERM);
    app.exit_status().await;
    users.delete_one(doc! { "_id": "analyst" }).await.unwrap();
    drop(app.another_node("auth: {users: restheart.mistyped}").await);
    let restarted = app.another_node("{}").await;
    app.mongo.insert_user(json!({"_id": "analyst", "roles": ["admin"]})).await;
    mcp_reply(restarted.bearer(&key)).await.expect(401);
    mcp_reply(restarted.bearer(&later_key)).await.expect(200);
}
