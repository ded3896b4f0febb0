//! `docent stdio`.

use serde_json::{Value, json};

use crate::support::definitions::{may_read, opted_in};
use crate::support::{LIST_CHANGED, StdioClient, TestApp};

#[tokio::test]
async fn stdio_serves_the_tools_as_a_user_or_a_role() {
    let app = TestApp::builder()
        .collection("shop.orders", opted_in("Orders."))
        .collection("shop.salaries", opted_in("Salaries."))
        .documents("shop.orders", json!({"_id": "first"}))
        .user("analyst", &["reader"])
        .permission(may_read("reader", "/shop/orders"))
        .start()
        .await;

    for identity in [["--as", "analyst"], ["--role", "reader"]] {
        let mut client = StdioClient::connect(
            app.command(&[&["stdio", "--public-url", &app.url], &identity[..]].concat()),
        )
        .await;
        assert_eq!(client.call("tools/list", json!({})).await["tools"].as_array().unwrap().len(), 4);
        assert_eq!(client.tool("mcp_discover", json!({})).await["total"], 1);
        let query = json!({"resource": "/shop/orders", "action": "query"});
        assert_eq!(client.tool("read_api", query.clone()).await["body"], json!([{"_id": "first"}]));
        app.user("analyst").send_descriptor(&client.tool("how_to_call", query).await).await.expect(200);
        let delete = json!({"resource": "/shop/orders", "action": "delete", "args": {"id": "first"}});
        assert_eq!(client.tool("call_api", delete).await["error"]["code"], "forbidden");

        app.admin().patch("/shop/orders", json!({"mcp.description": identity[1]})).await.expect(200);
        client.receive("method", LIST_CHANGED).await;
        assert_eq!(client.tool("mcp_discover", json!({})).await["resources"][0]["description"], identity[1]);

        assert!(client.close().await.success());
    }

    for (arguments, named) in [(&["stdio"][..], "--as"), (&["stdio", "--as", "nobody"], "nobody")] {
        let output = app.run(arguments).await;
        assert!(
            !output.status.success() && output.stdout.is_empty() && output.stderr.contains(named),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn an_export_is_saved_to_a_file() {
    let app = TestApp::builder()
        .collection("shop.items", opted_in("Items."))
        .documents("shop.items", json!([{"_id": 1}, {"_id": 2}]))
        .start()
        .await;
    let mut client = StdioClient::connect(app.command(&["stdio", "--as", "admin"])).await;
    let arguments = json!({"resource": "/shop/items", "action": "export", "args": {"format": "jsonl"}});
    let reply = client.call("tools/call", json!({"name": "read_api", "arguments": arguments})).await;
    let result: Value = serde_json::from_str(reply["content"][0]["text"].as_str().unwrap()).unwrap();
    let path = result["body"]["path"].as_str().unwrap();
    assert_eq!(
        (std::fs::read_to_string(path).unwrap().as_str(), &result["body"]["rows"]),
        ("{\"_id\":2}\n{\"_id\":1}\n", &json!(2))
    );
    std::fs::remove_file(path).unwrap();
}
