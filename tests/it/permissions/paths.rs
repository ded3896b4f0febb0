//! The path that is authorised is the path that runs.

use base64::Engine;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{allow, sites};
use crate::support::{PASSWORD, TestApp};

/// Sends a GET as the clerk. HTTP clients tidy a path before they send it, so this writes the bytes itself.
async fn get_verbatim(app: &TestApp, path: &str) -> String {
    let credentials = base64::prelude::BASE64_STANDARD.encode(format!("clerk:{PASSWORD}"));
    let headers = format!("Host: localhost\r\nAuthorization: Basic {credentials}\r\nConnection: close");
    let mut socket = tokio::net::TcpStream::connect(app.url.trim_start_matches("http://")).await.unwrap();
    socket.write_all(format!("GET {path} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes()).await.unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).await.unwrap();
    response
}

#[tokio::test]
async fn no_spelling_of_a_path_reaches_another_target() {
    let app = sites()
        .documents("shop.wages", json!({"_id": "w", "amount": "confidential"}))
        .user("analyst", &["analyst"])
        .permission(allow("clerk", "path-prefix('/shop/items')", json!({})))
        .permission(allow("clerk", "path-prefix('/shop') and not regex('^/shop/wages')", json!({})))
        .start()
        .await;
    for (path, status) in [
        ("/shop/items/a", 200),
        ("/shop/%69tems/a/", 200),
        ("/shop/items/../wages", 400),
        ("/shop/items/%2e%2E/wages", 400),
        ("/shop/./wages", 400),
        ("/shop//wages", 400),
        ("//shop/wages", 400),
        ("/shop/items/..%2Fwages", 404),
        ("/shop/items%2F..%2Fwages", 404),
        ("/shop/%77ages", 403),
        ("/shop/%2577ages", 404),
        ("/shop%2Fwages", 403),
        ("/shop/items;x/../wages", 400),
        ("/shop/items/%5Fmeta", 403),
        ("/shop/items/%5Findexes", 403),
    ] {
        let response = get_verbatim(&app, path).await;
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{path}: {response}");
        assert!(!response.contains("confidential"), "{path}: {response}");
    }
    app.script("as clerk \n DELETE /shop/items/%2A?filter={qty:1} => 403").await;
}

#[tokio::test]
async fn an_id_given_to_a_tool_never_changes_the_target() {
    let metadata = json!({"mcp": {"enabled": true, "description": "Items."}});
    let odd_ids = ["../wages/w", "a/b", "a?filter={}", "%2A", "a#b"];
    let app = sites()
        .collection("shop.items", metadata)
        .documents("shop.items", odd_ids.map(|id| json!({"_id": id})).into())
        .start()
        .await;
    let agent = app.admin().agent().await;
    for id in ["_meta", "_size", "_indexes", "*", "..", ".", ""] {
        for action in ["get", "delete"] {
            let refusal = agent.call("/shop/items", action, json!({"id": id})).await.unwrap_err();
            assert_eq!(refusal.code, "not_found", "{action} {id}");
        }
    }
    for id in odd_ids {
        assert_eq!(agent.describe_and_send("/shop/items", "get", json!({"id": id})).await.json()["_id"], id);
        agent.call("/shop/items", "delete", json!({"id": id})).await.unwrap();
    }
    app.script("GET /shop/items => 200 && ids s b a").await;
}
