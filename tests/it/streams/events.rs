//! What a connected client receives.

use futures::StreamExt;
use serde_json::{Value, json};

use super::{ALL, BELOW, BY_TEAM, ITEMS, delete, items_metadata, listen, open_cursors, shop, update};
use crate::support::{PATIENCE, Subscriber, document, eventually, open_socket};

#[tokio::test]
async fn events_have_the_restheart_shape_on_both_transports() {
    let app = shop().start().await;
    let token = app.user("analyst").token().await;
    let mut subscribers = Subscriber::both(&app, &token, ALL).await;
    let canonical = Subscriber::both(&app, &token, &format!("{ALL}?jsonMode=extended")).await;
    let mut expect = async |event: Value| {
        for subscriber in &mut subscribers {
            assert_eq!(subscriber.event().await.to_string(), event.to_string());
        }
    };
    let key = json!({"_id": 1});

    let item =
        json!({"_id": 1, "quantity": 3, "note": "two\n\nlines", "seen": {"$date": {"$numberLong": "5"}}});
    app.mongo.insert(ITEMS, item).await;
    let item = json!({"_id": 1, "quantity": 3, "note": "two\n\nlines", "seen": {"$date": 5}});
    expect(json!({"fullDocument": item, "documentKey": key, "operationType": "insert"})).await;

    update(&app, 1, json!({"$set": {"quantity": 4}, "$unset": {"note": 1, "seen": 1}})).await;
    expect(json!({
        "fullDocument": {"_id": 1, "quantity": 4},
        "documentKey": key,
        "updateDescription": {"updatedFields": {"quantity": 4}, "removedFields": ["note", "seen"]},
        "operationType": "update",
    }))
    .await;

    app.mongo
        .collection(ITEMS)
        .replace_one(document(key.clone()), document(json!({"a": true})))
        .await
        .unwrap();
    expect(json!({"fullDocument": {"_id": 1, "a": true}, "documentKey": key, "operationType": "replace"}))
        .await;

    delete(&app, 1).await;
    expect(json!({"documentKey": key, "operationType": "delete"})).await;

    for mut subscriber in canonical {
        assert_eq!(subscriber.event().await["fullDocument"]["quantity"], json!({"$numberInt": "3"}));
    }
}

#[tokio::test]
async fn a_request_that_cannot_open_a_stream_gets_its_status() {
    let mut metadata = items_metadata();
    metadata["streams"].as_array_mut().unwrap().push(json!({"uri": "broken"}));
    let app = shop().collection(ITEMS, metadata).user("guest", &["guest"]).start().await;
    let (analyst, guest) = (app.user("analyst"), app.user("guest"));
    for (caller, path, status) in [
        (&analyst, "/shop/items/_streams/absent", 404),
        (&analyst, BELOW, 400),
        (&analyst, "/shop/items/_streams/below?avars=%7B", 400),
        (&analyst, "/shop/items/_streams/broken", 500),
        (&guest, ALL, 403),
        (&app.bearer("docent_no_such"), ALL, 401),
    ] {
        caller.get(path).header("accept", "text/event-stream").await.expect(status);
        let url = format!("{}{path}", app.url.replace("http:", "ws:"));
        assert_eq!(open_socket(&url, &caller.token().await).await.err(), Some(status), "{path}");
    }
    analyst.get(ALL).await.expect(400);
    analyst.get(ALL).header("upgrade", "websocket").await.expect(400);
    eventually("no refusal has left a cursor", async || open_cursors(&app).await == 0).await;
}

#[tokio::test]
async fn notify_when_picks_each_subscribers_events_from_one_cursor() {
    let app = shop().start().await;
    let token = app.user("analyst").token().await;
    let mut subscribers = Vec::new();
    for (query, expected) in
        [("?team=red", json!([1, 3])), ("?team=blue", json!([2, 3])), ("", json!([1, 2, 4, 3]))]
    {
        subscribers.push((Subscriber::both(&app, &token, &format!("{BY_TEAM}{query}")).await, expected));
    }
    let items = json!([{"_id": 1, "team": "red"}, {"_id": 2, "team": "blue"}, {"_id": 4}, {"_id": 3, "team": ["blue", "red"]}]);
    app.mongo.insert(ITEMS, items).await;
    for (pair, expected) in &mut subscribers {
        for subscriber in pair {
            assert_eq!(subscriber.ids(expected.as_array().unwrap().len()).await, *expected);
        }
    }
    eventually("all share one cursor", async || open_cursors(&app).await == 1).await;
}

#[tokio::test]
async fn last_event_id_resumes_on_any_node_beside_an_open_cursor() {
    let app = shop().start().await;
    let other = app.another_node("{}").await;
    let mut first = listen(&app.user("analyst"), ALL).await;
    app.mongo.insert(ITEMS, json!([{"_id": 1}, {"_id": 2}, {"_id": 3}])).await;
    let id = first.next().await.unwrap().id.unwrap();
    assert!(serde_json::from_str::<Value>(&id).unwrap()["_data"].as_str().unwrap().starts_with("82"), "{id}");

    let mut resumed = Vec::new();
    for (node, id, expected) in [
        (&*app, id.as_str(), json!([2, 3, 4])),
        (&other, &id, json!([2, 3, 4])),
        (&app, "not a token", json!([4])),
    ] {
        let request = node.user("analyst").get(ALL).header("accept", "text/event-stream");
        resumed.push((Subscriber::from(request.header("last-event-id", id).events().await), expected));
    }
    app.mongo.insert(ITEMS, json!({"_id": 4})).await;
    for (subscriber, expected) in &mut resumed {
        assert_eq!(subscriber.ids(expected.as_array().unwrap().len()).await, *expected);
    }
    eventually("each node is back to one cursor", async || open_cursors(&app).await == 2).await;

    let damaged = app.user("analyst").get(ALL).header("accept", "text/event-stream");
    let refusal = damaged.header("last-event-id", r#"{"_data": "82FF"}"#).await.expect(400);
    assert!(refusal.text.contains("event id"), "{}", refusal.text);
}

#[tokio::test]
async fn resuming_during_writes_loses_and_repeats_nothing() {
    const WRITES: u32 = 200;
    let app = shop().start().await;
    let analyst = app.user("analyst");
    let mut events = listen(&analyst, ALL).await;
    let writing = async {
        for id in 0..WRITES {
            app.mongo.insert(ITEMS, json!({"_id": id})).await;
        }
    };
    let reading = async {
        for id in 0..WRITES {
            let event = events.next().await.unwrap();
            assert_eq!(event.json()["documentKey"]["_id"], id);
            if id % 20 == 0 {
                let request = analyst.get(ALL).header("accept", "text/event-stream");
                events = request.header("last-event-id", &event.id.unwrap()).events().await;
            }
        }
    };
    tokio::join!(writing, reading);
}

#[tokio::test]
async fn a_mongod_restart_loses_no_event() {
    let mut app = shop().start().await;
    let mut subscribers = Subscriber::both(&app, &app.user("analyst").token().await, ALL).await;
    app.mongo.insert(ITEMS, json!({"_id": 1})).await;
    app.mongo.stop().await;
    // Longer than the driver's own attempt to resume.
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    app.mongo.restart().await;
    app.mongo.insert(ITEMS, json!([{"_id": 2}, {"_id": 3}])).await;
    for subscriber in &mut subscribers {
        assert_eq!(subscriber.ids(3).await, json!([1, 2, 3]));
    }
}

#[tokio::test]
async fn a_quiet_stream_carries_keep_alives() {
    let app = shop().config("limits: {client_timeout_ms: 2000}").start().await;
    let analyst = app.user("analyst");
    let url = format!("{}{ALL}", app.url.replace("http:", "ws:"));
    let mut socket = open_socket(&url, &analyst.token().await).await.unwrap();
    let mut response = analyst.get(ALL).header("accept", "text/event-stream").open().await;
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    let both_heard = async {
        for _ in 0..2 {
            assert!(response.chunk().await.unwrap().unwrap().starts_with(b":"));
        }
        assert!(socket.next().await.unwrap().unwrap().is_ping());
    };
    tokio::time::timeout(PATIENCE, both_heard).await.expect("keep-alives");
}

#[tokio::test]
async fn a_stream_resumes_after_an_event_whose_row_no_longer_matches() {
    let mut app = shop().documents(ITEMS, json!({"_id": 1, "quantity": 9})).start().await;
    let (analyst, path) = (app.user("analyst"), format!("{BELOW}?avars=%7B%22limit%22:5%7D"));
    let mut connected = listen(&analyst, &path).await;
    update(&app, 1, json!({"$set": {"quantity": 1}})).await;
    let id = connected.next().await.unwrap().id.unwrap();
    update(&app, 1, json!({"$set": {"quantity": 9}})).await;
    app.mongo.stop().await;
    app.mongo.restart().await;
    app.mongo.insert(ITEMS, json!([{"_id": 2, "quantity": 0}, {"_id": 3, "quantity": 0}])).await;

    assert_eq!(Subscriber::from(connected).ids(2).await, json!([2, 3]));
    let resumed = analyst.get(&path).header("accept", "text/event-stream").header("last-event-id", &id);
    assert_eq!(Subscriber::from(resumed.events().await).ids(2).await, json!([2, 3]));
}

#[tokio::test]
async fn a_subscriber_who_got_no_event_can_resume() {
    let app = shop().start().await;
    for (user, missed) in [("analyst", 1), ("clerk", 2)] {
        let (caller, url) =
            (app.user(user), format!("{}{ALL}?last_event_id=", app.url.replace("http:", "ws:")));
        let mut response = caller.get(ALL).header("accept", "text/event-stream").open().await;
        let opening = String::from_utf8(response.chunk().await.unwrap().unwrap().into()).unwrap();
        let of_events = opening.lines().find_map(|line| line.strip_prefix("id:")).expect("an id").to_owned();
        let mut socket = open_socket(&url, &caller.token().await).await.unwrap();
        let first: Value =
            serde_json::from_slice(&socket.next().await.unwrap().unwrap().into_data()).unwrap();
        drop((response, socket));

        app.mongo.insert(ITEMS, json!({"_id": missed, "site": "north"})).await;
        for id in [of_events, first["_id"].to_string(), first["_id"]["_data"].as_str().unwrap().to_owned()] {
            let request = caller.get(ALL).header("accept", "text/event-stream").header("last-event-id", &id);
            assert_eq!(
                Subscriber::from(request.events().await).ids(1).await,
                json!([missed]),
                "{user}: {id}"
            );
        }
    }
}
