//! Permissions are the boundary, whichever tool is used.

use serde_json::{Value, json};

use super::*;
use crate::support::Protocol;

fn sites() -> TestAppBuilder {
    shop(opted_in(), json!([{"_id": 1, "site": "north"}, {"_id": 2, "site": "south"}]))
}

fn own_site() -> Value {
    let site = json!({"site": "@user.site"});
    json!({"readFilter": site, "writeFilter": site, "mergeRequest": site})
}

#[tokio::test]
async fn permissions_bind_every_write_action_of_every_tool() {
    let app =
        with_clerk(sites(), "GET", json!({"allowBulkPatch": true, "allowBulkDelete": true})).start().await;
    let (clerk, before) = (app.user("clerk").agent().await, stored(&app).await);
    let writes = [
        ("create", json!({"body": {}})),
        ("update", json!({"id": 1, "body": {"site": "east"}})),
        ("delete", json!({"id": 1})),
        ("update_many", json!({"filter": {"_id": 1}, "body": {"site": "east"}})),
        ("delete_many", json!({"filter": {"_id": 1}})),
    ];
    let admin = app.admin().agent().await;
    for (action, args) in writes {
        refused(clerk.call(ITEMS, action, args.clone()).await, "forbidden");
        refused(clerk.how_to_call(ITEMS, action, args.clone()).await, "forbidden");
        assert!(admin.read(ITEMS, action, args).await.unwrap_err().mentions("call_api"));
    }
    assert_eq!(stored(&app).await, before);
}

#[tokio::test]
async fn create_needs_a_permission_of_its_own() {
    let app = with_clerk(sites(), "GET, PATCH, DELETE", json!({})).start().await;
    let clerk = app.user("clerk").agent().await;
    refused(clerk.call(ITEMS, "create", json!({"body": [{"_id": 3}]})).await, "forbidden");
    refused(clerk.call(ITEMS, "update", json!({"id": 3, "body": {"site": "north"}})).await, "not_found");
    assert_eq!(stored(&app).await.len(), 2);
}

#[tokio::test]
async fn update_needs_a_signed_in_caller_and_a_permission_of_its_own() {
    let app = with_clerk(sites(), "GET, POST, DELETE", json!({})).start().await;
    let (clerk, before) = (app.user("clerk").agent().await, stored(&app).await);
    let args = json!({"id": 1, "body": {"site": "east"}});
    let call =
        json!({"name": "call_api", "arguments": {"resource": ITEMS, "action": "update", "args": args}});
    Agent::unconnected(app.anonymous(), Protocol::STATELESS, None)
        .request("tools/call", call)
        .await
        .expect(401);
    refused(clerk.call(ITEMS, "update", args).await, "forbidden");
    refused(clerk.call(ITEMS, "create", json!({"body": {"_id": 1, "site": "east"}})).await, "conflict");
    assert_eq!(stored(&app).await, before);
}

#[tokio::test]
async fn row_filters_bind_updates_and_deletes_by_id() {
    let app = with_clerk(sites(), "GET, PATCH, DELETE", own_site()).start().await;
    let clerk = app.user("clerk").agent().await;
    for (action, rest) in [("update", json!({"body": {"name": "bolt"}})), ("delete", json!({}))] {
        refused(clerk.call(ITEMS, action, joined(json!({"id": 2}), rest.clone())).await, "not_found");
        clerk.call(ITEMS, action, joined(json!({"id": 1}), rest)).await.unwrap();
    }
    assert_eq!(stored(&app).await, [json!({"_id": 2, "site": "south"})]);
}

#[tokio::test]
async fn a_hidden_row_and_an_absent_one_get_the_same_answer() {
    let app = with_clerk(sites(), "GET, PATCH, DELETE", own_site()).start().await;
    let clerk = app.user("clerk").agent().await;
    for (action, rest) in
        [("get", json!({})), ("update", json!({"body": {"name": "bolt"}})), ("delete", json!({}))]
    {
        for dry_run in [false, true] {
            let answer = async |id: i32| {
                call_with(
                    &clerk,
                    action,
                    &joined(json!({"id": id}), rest.clone()),
                    json!({"dry_run": dry_run}),
                )
                .await
            };
            assert_eq!(refused(answer(2).await, "not_found"), refused(answer(9).await, "not_found"));
        }
    }
}

#[tokio::test]
async fn request_headers_never_change_the_urls_that_agents_are_given() {
    let app = sites().start().await;
    let agent = app.admin().agent().await;
    let call = json!({"name": "how_to_call", "arguments": {"resource": ITEMS, "action": "size"}});
    let forwarded = agent.request("tools/call", call.clone()).header("host", "localhost:1");
    let reply = forwarded
        .header("x-forwarded-host", "other.invalid")
        .header("x-forwarded-proto", "https")
        .await
        .expect(200);
    assert!(reply.text.contains(&format!("{}{ITEMS}/_size", app.url)), "{}", reply.text);
    agent.request("tools/call", call).header("host", "other.invalid").await.expect(403);
}

#[tokio::test]
async fn a_key_confined_to_mcp_cannot_get_around_the_guardrails() {
    let app = sites().start().await;
    let key = app.create_key("admin", &["--mcp-only"]).await;
    let confined = app.bearer(key["key"].as_str().unwrap());
    let (agent, args) = (confined.agent().await, json!({"filter": {"site": "north"}}));
    let descriptor = agent.how_to_call(ITEMS, "delete_many", args.clone()).await.unwrap();
    confined.send_descriptor(&descriptor).await.expect(403);
    assert_eq!(agent.call(ITEMS, "delete_many", args).await.unwrap()["dry_run"], true);
    assert_eq!(stored(&app).await.len(), 2);

    app.admin().send_descriptor(&descriptor).await.expect(200);
    assert_eq!(stored(&app).await.len(), 1, "over HTTP there is no second step");
}
