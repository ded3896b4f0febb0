//! Shared cursors, caps and slow readers.

use serde_json::{Value, json};

use super::{ALL, BELOW, ITEMS, listen, open_cursors, poll, shop};
use crate::support::{Caller, Reply, Subscriber, eventually, open_socket};

fn below(limit: u32) -> String {
    format!("{BELOW}?avars=%7B%22limit%22:{limit}%7D")
}

async fn refused(caller: &Caller, path: &str) -> Reply {
    caller.get(path).header("accept", "text/event-stream").await
}

#[tokio::test]
async fn subscribers_with_the_same_pipeline_and_row_filter_share_a_cursor() {
    let app = shop()
        .user_document(json!({"_id": "colleague", "roles": ["clerk"], "site": "north"}))
        .user_document(json!({"_id": "southerner", "roles": ["clerk"], "site": "south"}))
        .start()
        .await;
    let mut open = Vec::new();
    for (user, path, cursors) in [
        ("analyst", ALL, 1),
        ("admin", ALL, 1),
        ("clerk", ALL, 2),
        ("colleague", ALL, 2),
        ("southerner", ALL, 3),
        ("analyst", &below(5), 4),
        ("admin", &below(5), 4),
        ("analyst", &below(6), 5),
    ] {
        open.push(listen(&app.user(user), path).await);
        eventually(&format!("{user} on {path} makes {cursors}"), async || {
            open_cursors(&app).await == cursors
        })
        .await;
    }
    open.clear();
    eventually("the last to leave closes the cursor", async || open_cursors(&app).await == 0).await;
}

#[tokio::test]
async fn idle_streams_take_no_connection_from_requests() {
    let app = shop().start().await;
    let narrow = app.another_node(&format!("mongo_uri: '{}&maxPoolSize=1'", app.mongo.uri)).await;
    let analyst = narrow.user("analyst");
    let mut open = Vec::new();
    for limit in 1..=12 {
        open.push(Subscriber::from(listen(&analyst, &below(limit)).await));
    }
    narrow.admin().post("/shop/items", json!({"_id": "a", "quantity": 0})).await.expect(201);
    analyst.get("/shop/items/a").await.expect(200);
    for subscriber in &mut open {
        assert_eq!(subscriber.ids(1).await, json!(["a"]));
    }
}

#[tokio::test]
async fn past_a_cap_the_answer_names_it() {
    let limits =
        "limits: {max_cursors: 3, max_cursors_per_user: 2, max_subscribers: 5, max_subscribers_per_user: 3}";
    let app = shop().config(limits).start().await;
    let (analyst, admin) = (app.user("analyst"), app.admin());
    let names =
        |reply: Reply, status, setting| assert!(reply.expect(status).text.contains(setting), "{setting}");

    let mut open = vec![listen(&analyst, &below(1)).await, listen(&analyst, &below(2)).await];
    names(refused(&analyst, &below(3)).await, 429, "limits.max_cursors_per_user");
    let error = poll(&analyst.agent().await, ALL, json!({}), &Value::Null).await.unwrap_err();
    assert!(error.code == "limit_exceeded" && error.mentions("max_cursors_per_user"), "{error:?}");
    open.push(listen(&admin, &below(3)).await);
    names(refused(&admin, &below(4)).await, 503, "limits.max_cursors)");

    open.push(listen(&analyst, &below(1)).await);
    names(refused(&analyst, &below(1)).await, 429, "limits.max_subscribers_per_user");
    let url = format!("{}{}", app.url.replace("http:", "ws:"), below(1));
    assert_eq!(open_socket(&url, &analyst.token().await).await.err(), Some(429));
    open.push(listen(&admin, &below(3)).await);
    names(refused(&admin, &below(3)).await, 503, "limits.max_subscribers)");

    open.clear();
    let opens =
        async || analyst.get(&below(9)).header("accept", "text/event-stream").open().await.status() == 200;
    eventually("the places are free again", opens).await;
}

#[tokio::test]
async fn a_slow_reader_is_dropped_holds_up_nobody_and_resumes() {
    // Far more than the sockets' own buffers hold.
    const EVENTS: usize = 120;
    let app =
        shop().config("limits: {max_stream_buffer_bytes: 1000000, client_timeout_ms: 120000}").start().await;
    let analyst = app.user("analyst");
    let token = analyst.token().await;
    let socket_after = async |id: &str| {
        let url = url::Url::parse_with_params(
            &format!("{}{ALL}", app.url.replace("http:", "ws:")),
            [("last_event_id", id)],
        );
        Subscriber::from(open_socket(url.unwrap().as_str(), &token).await.unwrap())
    };
    let (mut slow_socket, mut slow_events) = (socket_after("").await, listen(&analyst, ALL).await);
    let mut prompt = Subscriber::from(listen(&analyst, ALL).await);
    for id in 0..EVENTS {
        app.mongo.insert(ITEMS, json!({"_id": id, "padding": "x".repeat(128 * 1024)})).await;
        assert_eq!(prompt.ids(1).await, json!([id]));
    }

    let (mut seen, mut last_id) = (0, String::new());
    let reason = loop {
        let event = slow_events.next().await.unwrap();
        let Some(id) = event.id.clone().filter(|_| event.name.as_deref() == Some("change")) else {
            break event.json();
        };
        assert_eq!(event.json()["documentKey"]["_id"], seen);
        (seen, last_id) = (seen + 1, id);
    };
    assert_eq!(reason["code"], "too_slow");
    let resumed = analyst.get(ALL).header("accept", "text/event-stream").header("last-event-id", &last_id);
    assert_eq!(
        Subscriber::from(resumed.events().await).ids(EVENTS - seen).await,
        Value::from_iter(seen..EVENTS)
    );

    let (mut seen, mut last_id) = (0, String::new());
    let reason = loop {
        match slow_socket.next().await {
            Ok(event) => {
                assert_eq!(event["documentKey"]["_id"], seen);
                (seen, last_id) = (seen + 1, event["_id"].to_string());
            }
            Err(reason) => break reason,
        }
    };
    assert_eq!(reason, "too_slow");
    assert_eq!(socket_after(&last_id).await.ids(EVENTS - seen).await, Value::from_iter(seen..EVENTS));
}

#[tokio::test]
async fn on_a_standalone_mongod_every_way_in_names_the_fix() {
    let app = shop().standalone().start().await;
    let (analyst, agent) = (app.user("analyst"), app.user("analyst").agent().await);
    for text in [
        refused(&analyst, ALL).await.expect(405).text,
        format!("{:?}", poll(&agent, ALL, json!({}), &Value::Null).await.unwrap_err()),
        agent
            .rpc("resources/subscribe", json!({"uri": format!("{}/shop/items", app.url)}))
            .await
            .unwrap_err()
            .to_string(),
        agent.context(ALL).await.unwrap()["warnings"].to_string(),
    ] {
        assert!(text.contains("--replSet"), "{text}");
    }
}
