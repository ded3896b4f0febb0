//! The official MCP conformance suite, and the two ways in which a tool call is answered.

use serde_json::{Value, json};

use crate::support::TestApp;

#[tokio::test]
async fn a_plain_tool_call_and_an_unusual_one_get_the_same_reply() {
    let block = json!({"mcp": {"enabled": true, "description": "Items."}});
    let app = TestApp::builder()
        .collection("shop.items", block)
        .documents("shop.items", json!([{"_id": 1, "name": "\"é\""}]))
        .start()
        .await;
    let stateless = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let with_extras = |mut meta: Value| {
        (meta["progressToken"], meta["example/trace"]) = (json!(7), json!({"id": "a"}));
        Some(meta)
    };
    for (version, meta) in [
        ("2025-11-25", None),
        ("2025-11-25", with_extras(json!({}))),
        ("2026-07-28", with_extras(stateless.clone())),
        ("2026-07-28", Some(stateless)),
    ] {
        for (action, is_error) in [("query", false), ("quarry", true)] {
            let mut params =
                json!({"name": "read_api", "arguments": {"resource": "/shop/items", "action": action}});
            if let Some(meta) = &meta {
                params["_meta"] = meta.clone();
            }
            let message = json!({"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": params});
            let mut replies: Vec<Value> = Vec::new();
            // The second order of the same types is left to rmcp.
            for accept in ["application/json, text/event-stream", "text/event-stream, application/json"] {
                let request = app
                    .admin()
                    .post("/mcp", message.clone())
                    .header("accept", accept)
                    .header("mcp-protocol-version", version);
                replies.push(
                    request
                        .header("mcp-method", "tools/call")
                        .header("mcp-name", "read_api")
                        .await
                        .expect(200)
                        .json(),
                );
            }
            assert_eq!(replies[0], replies[1], "{version} {action}");
            assert_eq!(replies[0]["result"]["isError"], is_error);
        }
    }
}

#[tokio::test]
#[ignore = "needs Node and its packages; .ci/run runs it"]
async fn the_official_suite_passes_in_both_protocol_versions() {
    // The suite cannot sign in.
    let app = TestApp::builder()
        .config("mcp: {allow_anonymous: true}")
        .permission(
            json!({"roles": ["$unauthenticated"], "predicate": "method(GET) and path-prefix('/shop')"}),
        )
        .collection("shop.items", json!({"mcp": {"enabled": true, "description": "Items."}}))
        .documents("shop.items", json!([{"_id": 1}]))
        .start()
        .await;
    crate::support::run_node_test("conformance.test.js", &[("MCP_URL", &format!("{}/mcp", app.url))]).await;
}
