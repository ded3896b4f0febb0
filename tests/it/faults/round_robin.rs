//! Two nodes behind a balancer that sends each request to the next one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::{Body, Bytes};
use http::request::Parts;
use rustix::process::Signal;
use serde_json::json;
use tokio::net::TcpListener;

use super::{ITEMS, RESOURCE, STREAM, call_with, shop};
use crate::support::definitions::opted_in;
use crate::support::{Agent, LIST_CHANGED, Protocol, eventually};

/// Serves until the test ends. The counter gives the number of requests passed on.
fn balance(listener: TcpListener, nodes: [String; 2]) -> Arc<AtomicUsize> {
    let (turns, http) =
        (Arc::new(AtomicUsize::new(0)), reqwest::Client::builder().no_proxy().build().unwrap());
    let counted = turns.clone();
    let pass_on = async move |parts: Parts, body: Bytes| {
        let node = &nodes[turns.fetch_add(1, Ordering::Relaxed) % nodes.len()];
        let request =
            http.request(parts.method, format!("{node}{}", parts.uri)).headers(parts.headers).body(body);
        http::Response::from(request.send().await.unwrap()).map(Body::new)
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(pass_on)).into_future());
    counted
}

#[tokio::test]
async fn every_token_and_notification_works_without_stickiness() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let front = format!("http://{}", listener.local_addr().unwrap());
    let mut app = shop().config(&format!("public_url: {front}")).start().await;
    let second = app.another_node("{}").await;
    let turns = balance(listener, [std::mem::replace(&mut app.url, front.clone()), second.url.clone()]);

    for (round, protocol) in [Protocol::SESSION, Protocol::STATELESS].into_iter().enumerate() {
        let agent = app.admin().agent_speaking(protocol).await;
        // Each pair of calls in a row goes to both nodes.
        assert_eq!(agent.catalog().await, agent.catalog().await);
        let mut notifications = agent.notifications().await;
        let polled = agent.read(STREAM, "poll", json!({})).await.unwrap();
        let poll_again = json!({"resource": STREAM, "action": "poll", "args": {"wait_seconds": 25}, "cursor": polled["next_cursor"]});

        let (batch, key) =
            (json!({"body": [{"round": round}, {"round": round}, {"round": round}]}), json!(protocol.0));
        let created = call_with(&agent, "create", &batch, ("idempotency_key", &key)).await.unwrap();
        let repeated = call_with(&agent, "create", &batch, ("idempotency_key", &key)).await.unwrap();
        assert_eq!(created["body"], repeated["body"]);
        for _ in 0..2 {
            assert_eq!(
                agent.tool("read_api", poll_again.clone()).await.unwrap()["body"].as_array().unwrap().len(),
                3
            );
        }

        let filter = json!({"round": round});
        let mut query =
            json!({"resource": RESOURCE, "action": "query", "args": {"filter": filter, "pagesize": 2}});
        query["cursor"] = agent.tool("read_api", query.clone()).await.unwrap()["next_cursor"].take();
        assert_eq!(agent.tool("read_api", query).await.unwrap()["body"].as_array().unwrap().len(), 1);
        let size = agent.describe_and_send(RESOURCE, "size", json!({"filter": filter})).await.expect(200);
        assert!(size.url.starts_with(&front) && size.json()["_size"] == 3, "{size:?}");

        let args = json!({"filter": filter});
        let token = agent.call(RESOURCE, "delete_many", args.clone()).await.unwrap()["confirm"].take();
        assert_eq!(
            call_with(&agent, "delete_many", &args, ("confirm", &token)).await.unwrap()["body"]["deleted"],
            3
        );
        assert_eq!(
            call_with(&agent, "delete_many", &args, ("confirm", &token)).await.unwrap_err().code,
            "confirmation_invalid"
        );

        let mut writers = Vec::new();
        while writers.len() < 2 || writers.iter().all(|node| *node == writers[0]) {
            let path = format!("/shop/added-{round}-{}", writers.len());
            writers.push(turns.load(Ordering::Relaxed) % 2);
            app.admin().put(&path, opted_in("Added.")).await.expect(201);
            notifications.expect(LIST_CHANGED).await;
            let both_list_it =
                async || agent.paths().await.contains(&path) && agent.paths().await.contains(&path);
            eventually("both nodes list it", both_list_it).await;
        }
    }

    let agent = app.admin().agent_speaking(Protocol::STATELESS).await;
    let mut notifications =
        agent.listen(json!({"resourceSubscriptions": [format!("{front}{RESOURCE}")]})).await;
    app.mongo.insert(ITEMS, json!({})).await;
    notifications.expect("notifications/resources/updated").await;
}

#[tokio::test]
async fn a_client_carries_on_after_its_node_restarts() {
    let mut app = shop().documents(ITEMS, json!([{"_id": 1}, {"_id": 2}])).start().await;
    let mut query =
        json!({"resource": RESOURCE, "action": "query", "args": {"sort": {"_id": 1}, "pagesize": 1}});
    let before = app.admin().agent().await;
    query["cursor"] = before.tool("read_api", query.clone()).await.unwrap()["next_cursor"].take();
    let mut notifications = before.notifications().await;
    app.signal(Signal::KILL);
    app.exit_status().await;
    notifications.expect_end().await;

    let restarted = app.another_node(&format!("public_url: {}", app.url)).await;
    for (protocol, session) in [(Protocol::SESSION, before.session), (Protocol::STATELESS, None)] {
        let agent = Agent::unconnected(restarted.admin(), protocol, session);
        assert_eq!(agent.tool("read_api", query.clone()).await.unwrap()["body"], json!([{"_id": 2}]));
        let mut notifications = agent.notifications().await;
        app.mongo.set_metadata(ITEMS, opted_in(protocol.0)).await;
        notifications.expect(LIST_CHANGED).await;
    }
}
