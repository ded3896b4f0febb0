//! Clients that hang up in the middle of a call, or send slowly.

use std::time::Duration;

use bson::doc;
use futures::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{ITEMS, RESOURCE, STREAM, in_mongodb, shop};
use crate::support::{PATIENCE, Protocol, Subscriber, TestApp, eventually};

/// Shutdown cancels streams, so they must be gone before it. It waits for requests, so none of those is stuck.
async fn expect_no_task_left(mut app: TestApp) {
    for name in ["docent_stream_subscribers", "docent_stream_cursors"] {
        let is_zero = async || app.admin().get("/metrics").await.expect(200).metric(name) == 0.0;
        eventually(&format!("{name} is 0"), is_zero).await;
    }
    app.signal(Signal::TERM);
    assert!(app.exit_status().await.success());
    assert!(
        !app.logs().contains(r#""level":"WARN""#) && !app.logs().contains(r#""level":"ERROR""#),
        "{}",
        app.logs()
    );
}

#[tokio::test]
async fn hanging_up_in_mid_call_leaves_no_cursor_transaction_or_task() {
    let app = shop().documents(ITEMS, (0..300).map(|n| json!({"n": n})).collect()).start().await;
    let (admin, token) = (app.admin(), app.admin().token().await);
    let stall = doc! { "failCommands": ["find", "aggregate", "insert"], "namespace": ITEMS, "blockConnection": true, "blockTimeMS": 2000 };
    for (round, protocol) in [Protocol::SESSION, Protocol::STATELESS].into_iter().enumerate() {
        let agent = admin.agent_speaking(protocol).await;
        agent.context(RESOURCE).await.unwrap();
        let subscribers = Subscriber::both(&app, &token, STREAM).await;
        app.mongo
            .admin_command(doc! { "configureFailPoint": "failCommand", "mode": "alwaysOn", "data": &stall })
            .await;
        let tool = |name: &str, resource: &str, action: &str, args: Value| {
            let arguments = json!({"resource": resource, "action": action, "args": args});
            agent.request("tools/call", json!({"name": name, "arguments": arguments}))
        };
        let calls = [
            admin.get(RESOURCE).query("pagesize", 250),
            admin.get(STREAM).query("jsonMode", "relaxed").header("accept", "text/event-stream"),
            tool("read_api", RESOURCE, "query", json!({"pagesize": 250})),
            tool("read_api", STREAM, "poll", json!({"wait_seconds": 3})),
            tool("call_api", RESOURCE, "create", json!({"body": [{"round": round}, {"round": round}]})),
            tool("call_api", RESOURCE, "delete_many", json!({"filter": {"n": {"$gte": 0}}})),
        ];
        let count = calls.len();
        let is_stalled = doc! { "$or": [{ "command.find": "items" }, { "command.aggregate": "items" }, { "command.insert": "items" }] };
        tokio::select! {
            _ = join_all(calls.map(IntoFuture::into_future)) => panic!("the calls were to be cut off"),
            () = eventually("every call is in MongoDB", async || in_mongodb(&app, is_stalled.clone()).await >= count) => {}
        }
        drop(subscribers);
        app.mongo.admin_command(doc! { "configureFailPoint": "failCommand", "mode": "off" }).await;

        let held = doc! { "$or": [is_stalled, { "ns": ITEMS }, { "transaction": { "$exists": true } }] };
        eventually("MongoDB holds nothing for them", async || in_mongodb(&app, held.clone()).await == 0)
            .await;
        assert!([0, 2].contains(&app.mongo.find(ITEMS, json!({"round": round})).await.len()));
        assert_eq!(app.mongo.find(ITEMS, json!({"n": {"$gte": 0}})).await.len(), 300);
    }
    expect_no_task_left(app).await;
}

#[tokio::test]
async fn slow_senders_are_cut_off_store_nothing_and_free_their_places() {
    let app = shop().config("limits: {client_timeout_ms: 1500, max_connections: 5}").start().await;
    let token = app.admin().token().await;
    let head = |path: &str| {
        let fields = "Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: 100000";
        format!("POST {path} HTTP/1.1\r\nAuthorization: Bearer {token}\r\n{fields}\r\n")
    };
    // What each sends at first, and whether it then goes on a byte at a time.
    let senders = [
        (String::new(), false),
        (head(RESOURCE) + "X-Slow: ", true),
        (head(RESOURCE) + "\r\n{\"n\": 1}", false),
        (head(RESOURCE) + "\r\n{\"n\": 1}", true),
        (head("/mcp") + "\r\n{", true),
    ];
    let mut sockets = Vec::new();
    for (start, drips) in senders {
        let mut socket = TcpStream::connect(app.url.trim_start_matches("http://")).await.unwrap();
        socket.write_all(start.as_bytes()).await.unwrap();
        sockets.push((socket, drips));
    }
    let until_closed = async |(mut socket, drips): (TcpStream, bool)| {
        let ((mut reader, mut writer), mut answer) = (socket.split(), Vec::new());
        let dripping = async {
            while drips && writer.write_all(b" ").await.is_ok() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        // A reset is as good as a close.
        let _ = tokio::join!(reader.read_to_end(&mut answer), dripping);
        assert!(!answer.starts_with(b"HTTP/1.1 2"), "{}", String::from_utf8_lossy(&answer));
    };
    let all_closed = tokio::time::timeout(PATIENCE, join_all(sockets.into_iter().map(until_closed)));
    let (closed, served) = tokio::join!(all_closed, app.admin().get(RESOURCE).into_future());
    closed.expect("every slow sender is cut off");
    assert_eq!(served.expect(200).json(), json!([]));
    assert_eq!(app.mongo.find(ITEMS, json!({})).await.len(), 0);
    expect_no_task_left(app).await;
}
