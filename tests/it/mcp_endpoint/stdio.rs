//! `docent stdio`.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

use crate::support::definitions::{may_read, opted_in};
use crate::support::{LIST_CHANGED, PATIENCE, Protocol, TestApp};

struct StdioClient {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl StdioClient {
    async fn connect(app: &TestApp, arguments: &[&str]) -> Self {
        let mut command = Command::from(app.command(arguments));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let mut process = command.spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut client = Self { process, output };
        let info = json!({"name": "tests", "version": "1"});
        client
            .call(
                "initialize",
                json!({"protocolVersion": Protocol::SESSION.0, "capabilities": {}, "clientInfo": info}),
            )
            .await;
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        client
    }

    async fn send(&mut self, message: Value) {
        self.process.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    /// Every line on the way must be JSON: a log line there would break real clients.
    async fn receive(&mut self, key: &str, value: &str) -> Value {
        loop {
            let line =
                timeout(PATIENCE, self.output.next_line()).await.unwrap().unwrap().expect("more output");
            let message: Value = serde_json::from_str(&line).unwrap();
            if message[key] == value {
                return message;
            }
        }
    }

    async fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params})).await;
        self.receive("id", method).await["result"].clone()
    }

    async fn tool(&mut self, name: &str, arguments: Value) -> Value {
        let result = self.call("tools/call", json!({"name": name, "arguments": arguments})).await;
        serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
    }
}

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
        let mut client =
            StdioClient::connect(&app, &[&["stdio", "--public-url", &app.url], &identity[..]].concat()).await;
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

        drop(client.process.stdin.take());
        assert!(timeout(PATIENCE, client.process.wait()).await.unwrap().unwrap().success());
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
    let mut client = StdioClient::connect(&app, &["stdio", "--as", "admin"]).await;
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
