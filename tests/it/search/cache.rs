//! The vectors in memory, and what happens without room for them.

use bson::doc;
use serde_json::json;

use super::*;

fn vectors_only() -> TestAppBuilder {
    desk(json!({"mcp": block(), "vectorSearch": [{"embeddingField": "vec"}]}))
}

#[tokio::test]
async fn a_search_sees_every_write_before_it_without_reading_the_vectors_again() {
    let mut app = vectors_only().start().await;
    let (admin, collection) = (app.admin().agent().await, app.mongo.collection(NAMESPACE));
    let best = async || found(&admin, json!({"vector": [0, 0, 0, 0, 0, -1], "limit": 1})).await;
    assert_eq!(best().await, [5]);
    let database = app.mongo.client.database("desk");
    database.run_command(doc! { "profile": 2 }).await.unwrap();
    for id in 10..30 {
        collection.insert_one(doc! { "_id": id, "vec": [1, 0, 0, 0, 0, -id] }).await.unwrap();
        assert_eq!(best().await, [i64::from(id)]);
    }
    for (change, expected) in [
        (doc! { "$set": { "vec.5": 3 } }, 28),
        (doc! { "$set": { "vec": [0, 0, 0, 0, 0, -1] } }, 29),
        (doc! { "$set": { "site": "east" } }, 29),
        (doc! { "$rename": { "vec": "old" } }, 28),
        (doc! { "$rename": { "old": "vec" } }, 29),
        (doc! { "$pop": { "vec": 1 } }, 28),
    ] {
        collection.update_one(doc! { "_id": 29 }, change.clone()).await.unwrap();
        assert_eq!(best().await, [expected], "{change}");
    }
    collection.delete_one(doc! { "_id": 28 }).await.unwrap();
    assert_eq!(best().await, [27]);
    let scans = json!({"command.find": "tickets", "command.projection.vec": 1});
    assert_eq!(app.mongo.find("desk.system.profile", scans).await, [] as [Value; 0]);

    app.mongo.stop().await;
    app.mongo.restart().await;
    let collection = app.mongo.collection(NAMESPACE);
    let search =
        async || admin.read(TICKETS, "search", json!({"vector": [0, 0, 0, 0, 0, -1], "limit": 1})).await;
    eventually("MongoDB takes a write", async || collection.delete_one(doc! { "_id": 27 }).await.is_ok())
        .await;
    eventually("Docent is back", async || search().await.is_ok()).await;
    assert_eq!(best().await, [26]);
    collection.drop().await.unwrap();
    collection.insert_one(doc! { "_id": 77, "vec": [1, 1, 1, 1, 1, 1] }).await.unwrap();
    assert_eq!(best().await, [77]);
}

#[tokio::test]
async fn past_the_cap_and_the_deadline_the_error_asks_for_an_index() {
    let app = vectors_only().config("limits: {max_vector_bytes: 300}").start().await;
    let admin = app.admin().agent().await;
    assert_eq!(found(&admin, json!({"vector": vector_of("login"), "limit": 1})).await, [6]);
    app.expect_log(&["limits.max_vector_bytes"]).await;
    let data = doc! { "failCommands": ["find"], "errorCode": 50, "namespace": NAMESPACE };
    app.mongo
        .admin_command(doc! { "configureFailPoint": "failCommand", "mode": "alwaysOn", "data": data })
        .await;
    let late = admin.read(TICKETS, "search", json!({"vector": vector_of("login")})).await.unwrap_err();
    assert!(
        late.code == "timeout" && late.mentions("an index is needed") && late.mentions("max_vector_bytes"),
        "{late:?}"
    );
}

#[tokio::test]
async fn paths_without_vectors_take_no_room_from_those_with_some() {
    let app = vectors_only().start().await;
    let clerk = app.user("clerk").agent().await;
    for number in 0..70 {
        let scan = json!([{"$vectorScan": {"path": format!("none{number}"), "queryVector": [1]}}]);
        app.user("clerk").get(TICKETS).query("pipeline", scan).await.expect(400);
    }
    let best = async || found(&clerk, json!({"vector": vector_of("router"), "limit": 1})).await;
    assert_eq!(best().await, [4]);
    app.mongo.client.database("desk").run_command(doc! { "profile": 2 }).await.unwrap();
    assert_eq!(best().await, [4]);
    let scans = json!({"command.find": "tickets", "command.projection.vec": 1});
    assert_eq!(app.mongo.find("desk.system.profile", scans).await, [] as [Value; 0]);
}
