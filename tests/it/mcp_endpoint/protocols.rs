//! The tool list and the protocol versions.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::{Value, json};

use crate::support::definitions::opted_in;
use crate::support::{PASSWORD, Protocol, TestApp};

async fn shop() -> TestApp {
    TestApp::builder()
        .collection("shop.orders", opted_in("Orders."))
        .documents("shop.orders", json!({"_id": "first"}))
        .start()
        .await
}

#[tokio::test]
async fn every_protocol_version_serves_the_same_four_tools() {
    let app = shop().await;
    let admin = app.admin();
    for protocol in Protocol::ALL {
        let agent = admin.agent_speaking(protocol).await;
        if protocol == Protocol::STATELESS {
            let versions = agent.server["supportedVersions"].as_array().unwrap();
            assert!(Protocol::ALL.iter().all(|known| versions.contains(&json!(known.0))), "{versions:?}");
        } else {
            assert_eq!(agent.server["protocolVersion"], protocol.0);
        }
        assert_eq!(agent.server["capabilities"]["tools"]["listChanged"], true);
        assert_eq!(agent.tool_names().await, ["call_api", "how_to_call", "mcp_discover", "read_api"]);
        assert_eq!(agent.tool("list_apis", json!({})).await.unwrap(), agent.catalog().await);
        agent.describe_and_send("/shop/orders", "get", json!({"id": "first"})).await.expect(200);
        agent.call("/shop/orders", "create", json!({"body": {"_id": protocol.0}})).await.unwrap();
        assert_eq!(
            agent.read("/shop/orders", "get", json!({"id": protocol.0})).await.unwrap()["body"]["_id"],
            protocol.0
        );
    }

    let tools = admin.agent().await.rpc("tools/list", json!({})).await.unwrap();
    assert!(tools.to_string().len() <= 4096, "the tool list takes {} bytes", tools.to_string().len());
    for tool in tools["tools"].as_array().unwrap() {
        let writes = tool["name"] == "call_api";
        assert_eq!(tool["annotations"]["readOnlyHint"] == true, !writes, "{tool}");
        assert_eq!(tool["annotations"]["destructiveHint"] == true, writes, "{tool}");
        for property in tool["inputSchema"]["properties"].as_object().unwrap().values() {
            let is_flat = ["$ref", "anyOf", "oneOf", "allOf"].iter().all(|key| property.get(key).is_none());
            assert!(is_flat && property["type"].is_string(), "{property}");
        }
    }
}

#[tokio::test]
async fn the_rust_sdk_client_discovers_and_reads() {
    let app = shop().await;
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("admin:{PASSWORD}")));
    let config = StreamableHttpClientTransportConfig::with_uri(format!("{}/mcp", app.url))
        .custom_headers([(http::header::AUTHORIZATION, basic.parse().unwrap())].into());
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let client = ().serve(StreamableHttpClientTransport::with_client(http, config)).await.unwrap();
    assert_eq!(client.list_all_tools().await.unwrap().len(), 4);

    let call = async |name: &'static str, arguments: Value| {
        let request = CallToolRequestParams::new(name).with_arguments(arguments.as_object().unwrap().clone());
        let result = client.call_tool(request).await.unwrap();
        serde_json::from_str::<Value>(&result.content[0].as_text().unwrap().text).unwrap()
    };
    let uri = call("mcp_discover", json!({})).await["resources"][0]["uri"].clone();
    assert_eq!(
        call("read_api", json!({"resource": uri, "action": "query"})).await["body"],
        json!([{"_id": "first"}])
    );
    client.cancel().await.unwrap();
}

#[tokio::test]
async fn malformed_messages_are_refused_and_the_session_lives_on() {
    let app = shop().await;
    for protocol in [Protocol::SESSION, Protocol::STATELESS] {
        let agent = app.admin().agent_speaking(protocol).await;
        let list = || agent.request("tools/list", json!({}));
        for (what, request, status) in [
            ("not JSON", list().body("{nope"), 400),
            ("not JSON-RPC", list().body(r#"{"hello": 1}"#), 400),
            ("nested too deeply", list().body("[".repeat(50_000)), 400),
            ("an unknown version", list().header("mcp-protocol-version", "1999-01-01"), 400),
            ("not sent as JSON", list().header("content-type", "text/plain"), 415),
            ("no acceptable answer", list().header("accept", "text/html"), 406),
        ] {
            let reply = request.await;
            assert_eq!(reply.status, status, "{what} in {protocol:?}: {}", reply.text);
        }
        assert_eq!(agent.rpc("tools/explode", json!({})).await.unwrap_err()["code"], -32601);
        assert_eq!(agent.rpc("tools/call", json!({"name": "drop_all"})).await.unwrap_err()["code"], -32602);
        assert_eq!(agent.paths().await, ["/shop/orders"]);
    }

    let small = app.another_node("limits: {max_body_bytes: 2000}").await;
    let agent = small.admin().agent().await;
    let long = json!({"name": "mcp_discover", "arguments": {"query": "x".repeat(3000)}});
    agent.request("tools/call", long).await.expect(413);
}
