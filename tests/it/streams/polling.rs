//! The `poll` action.

use bson::doc;
use serde_json::{Value, json};

use super::{ALL, BELOW, BY_TEAM, ITEMS, ids, items_metadata, listen, open_cursors, poll, shop, update};
use crate::support::{Cluster, Protocol, Topology, eventually};

#[tokio::test]
async fn a_poll_waits_for_events_and_always_gives_a_cursor() {
    let app = shop().documents(ITEMS, json!({"_id": "before", "quantity": 0})).start().await;
    let agent = app.user("analyst").agent().await;
    let start = poll(&agent, BELOW, json!({"limit": 5, "wait_seconds": 0}), &Value::Null).await.unwrap();
    assert_eq!((&start["status"], &start["body"]), (&json!(200), &json!([])));
    let quiet =
        poll(&agent, BELOW, json!({"limit": 5, "wait_seconds": 1}), &start["next_cursor"]).await.unwrap();
    assert_eq!(quiet["body"], json!([]));
    eventually("polls leave no cursor", async || open_cursors(&app).await == 0).await;

    let writing = async {
        eventually("the poll waits", async || open_cursors(&app).await == 1).await;
        let seen = json!({"$date": "2024-05-01T00:00:00Z"});
        app.mongo
            .insert(
                ITEMS,
                json!([{"_id": "many", "quantity": 9}, {"_id": "few", "quantity": 1, "seen": seen}]),
            )
            .await;
    };
    let waiting = poll(&agent, BELOW, json!({"limit": 5, "wait_seconds": 25}), &quiet["next_cursor"]);
    let woken = tokio::join!(waiting, writing).0.unwrap();
    assert_eq!(ids(&woken["body"]), json!(["few"]));
    assert!(woken["body"][0]["fullDocument"]["seen"]["$date"].as_str().unwrap().starts_with("2024-05-01T"));
    let again = poll(&agent, BELOW, json!({"limit": 5}), &start["next_cursor"]).await.unwrap();
    assert_eq!(again["body"], woken["body"], "a lost answer can be asked for again");

    let cursor = &woken["next_cursor"];
    for (agent, stream, args, cursor) in [
        (&agent, BELOW, json!({"limit": 5, "wait_seconds": 26}), cursor),
        (&agent, BELOW, json!({"limit": 5, "wait_seconds": -1}), cursor),
        (&agent, BELOW, json!({"limit": 5, "max_events": 0}), cursor),
        (&agent, BELOW, json!({"limit": 6}), cursor),
        (&agent, ALL, json!({}), cursor),
        (&agent, BELOW, json!({"limit": 5}), &json!("forged")),
        (&app.admin().agent().await, BELOW, json!({"limit": 5}), cursor),
    ] {
        assert_eq!(
            poll(agent, stream, args.clone(), cursor).await.unwrap_err().code,
            "invalid_argument",
            "{args}"
        );
    }
}

#[tokio::test]
async fn the_printed_poll_works_over_http() {
    let app = shop().start().await;
    let analyst = app.user("analyst");
    let printed = analyst.agent().await.how_to_call(BY_TEAM, "poll", json!({"team": "red"})).await.unwrap();
    let start = analyst.send_descriptor(&printed).await.expect(200);
    assert_eq!(start.json(), json!([]));
    app.mongo.insert(ITEMS, json!([{"_id": 1, "team": "blue"}, {"_id": 2, "team": "red"}])).await;
    let next = analyst.get(BY_TEAM).query("team", "red").query("poll", 25);
    let next = next.query("cursor", start.header("x-next-cursor").unwrap()).await.expect(200);
    assert_eq!(ids(&next.json()), json!([2]));
}

#[tokio::test]
async fn across_polls_nodes_and_restarts_no_event_is_lost_or_repeated() {
    let mut app = shop().config("limits: {max_result_bytes: 2000}").start().await;
    let mut cursor =
        poll(&app.user("analyst").agent().await, ALL, json!({}), &Value::Null).await.unwrap()["next_cursor"]
            .take();
    let (mut written, mut seen) = (0, Vec::new());
    for round in 0..3 {
        // One event of each round is too large for a result by itself.
        let item = |id: usize| json!({"_id": id, "padding": "x".repeat(if id % 20 == 7 { 3000 } else { id % 4 * 200 })});
        app.mongo.insert(ITEMS, (written..written + 20).map(item).collect()).await;
        written += 20;
        if round == 1 {
            app.mongo.stop().await;
            app.mongo.restart().await;
            eventually("the server is back", async || app.admin().get("/shop/items").await.status == 200)
                .await;
        }
        let fresh = app.another_node("{}").await;
        let agents = [
            app.user("analyst").agent().await,
            fresh.user("analyst").agent_speaking(Protocol::STATELESS).await,
        ];
        for agent in agents.iter().cycle() {
            let mut result =
                poll(agent, ALL, json!({"wait_seconds": 25, "max_events": 4}), &cursor).await.unwrap();
            let events = ids(&result["body"]).as_array().unwrap().clone();
            assert!((1..=4).contains(&events.len()) && result["body"].to_string().len() <= 2000, "{result}");
            seen.extend(events);
            cursor = result["next_cursor"].take();
            if seen.len() >= written {
                break;
            }
        }
    }
    assert_eq!(json!(seen), Value::from_iter(0..written));
}

#[tokio::test]
async fn a_poll_says_that_the_collection_was_dropped_and_carries_on() {
    let app = shop().start().await;
    for (user, id) in [("analyst", 1), ("clerk", 2)] {
        let agent = app.user(user).agent().await;
        let mut result = poll(&agent, ALL, json!({}), &Value::Null).await.unwrap();
        app.mongo.collection(ITEMS).drop().await.unwrap();
        app.mongo.insert(ITEMS, json!({"_id": id, "site": "north"})).await;
        app.mongo.set_metadata(ITEMS, items_metadata()).await;
        let (mut hints, mut seen) = (String::new(), json!([]));
        eventually("the poll reaches the new collection", async || {
            if let Ok(next) = poll(&agent, ALL, json!({}), &result["next_cursor"]).await {
                hints += &next["hints"].to_string();
                (seen, result) = (ids(&next["body"]), next);
            }
            seen != json!([])
        })
        .await;
        assert_eq!(seen, json!([id]));
        assert!(hints.contains("dropped"), "{user}: {hints}");
    }
}

#[tokio::test]
async fn a_position_older_than_the_oplog_is_an_error_that_says_so() {
    let topology = Topology::short_oplog().await;
    let app = shop().start_on(Cluster::connect(&topology.uri).await).await;
    let (analyst, agent) = (app.user("analyst"), app.user("analyst").agent().await);
    let start = poll(&agent, ALL, json!({}), &Value::Null).await.unwrap();
    let mut events = listen(&analyst, ALL).await;
    app.mongo.insert(ITEMS, json!({"_id": 1})).await;
    let id = events.next().await.unwrap().id.unwrap();

    let oplog = app.mongo.collection("local.oplog.rs");
    eventually("the oplog has rolled over", async || {
        app.mongo.insert("scratch.filler", json!({"padding": "x".repeat(256 * 1024)})).await;
        oplog.count_documents(doc! { "ns": ITEMS }).await.is_ok_and(|entries| entries == 0)
    })
    .await;

    let error = poll(&agent, ALL, json!({}), &start["next_cursor"]).await.unwrap_err();
    assert!(error.code == "invalid_argument" && error.mentions("oplog"), "{error:?}");
    let resumed = analyst.get(ALL).header("accept", "text/event-stream").header("last-event-id", &id).await;
    assert!(resumed.expect(410).text.contains("oplog"));
}

#[tokio::test]
async fn an_update_too_large_for_one_event_does_not_end_the_stream() {
    let app = shop().documents(ITEMS, json!({"_id": 1})).start().await;
    let agent = app.user("analyst").agent().await;
    let mut cursor = poll(&agent, ALL, json!({}), &Value::Null).await.unwrap()["next_cursor"].take();
    let mut events = listen(&app.user("analyst"), ALL).await;
    update(&app, 1, json!({"$set": {"scan": "x".repeat(9_000_000)}})).await;
    let large = events.next().await.unwrap().json();
    assert!(large["fullDocument"]["scan"].is_string() && large.get("updateDescription").is_none());

    app.mongo.insert(ITEMS, json!({"_id": 2})).await;
    let mut polled = Vec::new();
    while polled.len() < 2 {
        let mut answer = poll(&agent, ALL, json!({"wait_seconds": 25}), &cursor).await.unwrap();
        polled.append(answer["body"].as_array_mut().unwrap());
        cursor = answer["next_cursor"].take();
    }
    assert_eq!(ids(&polled.into()), json!([1, 2]));
}
