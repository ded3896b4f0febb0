//! Only a stream's poll may wait past `limits.timeout_ms`.

use bson::doc;
use serde_json::json;

use super::shop;

#[tokio::test]
async fn poll_lengthens_the_deadline_of_nothing_but_a_poll() {
    let metadata = json!({
        "mcp": {"enabled": true, "description": "Items.", "aggregate": true},
        "aggrs": [{"uri": "all", "stages": [{"$match": {}}]}],
        "streams": [{"uri": "all", "stages": []}],
    });
    let app = shop().collection("shop.items", metadata).config("limits: {timeout_ms: 3000}").start().await;
    let (admin, database) = (app.admin(), app.mongo.client.database("shop"));
    let reads = ["?", "/a?", "/_size?filter={qty:2}&", "/_aggrs/all?", "?pipeline=[{$limit:1}]&"];
    database.run_command(doc! { "profile": 2 }).await.unwrap();
    for read in reads {
        admin.get(&format!("/shop/items{read}poll=60")).await.expect(200);
    }
    database.run_command(doc! { "profile": 0 }).await.unwrap();
    let limited = json!({"ns": "shop.items", "command.maxTimeMS": {"$exists": true}});
    let commands = app.mongo.find("shop.system.profile", limited).await;
    let limits: Vec<i64> =
        commands.iter().map(|entry| entry["command"]["maxTimeMS"].as_i64().unwrap()).collect();
    assert!(
        limits.len() >= reads.len() && limits.iter().all(|limit| *limit <= 3000),
        "maxTimeMS: {limits:?}"
    );

    let start = admin.get("/shop/items/_streams/all?poll=0").await.expect(200);
    let waited =
        admin.get("/shop/items/_streams/all?poll=4").query("cursor", start.header("x-next-cursor").unwrap());
    assert_eq!(waited.await.expect(200).json(), json!([]));
}
