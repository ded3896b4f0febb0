//! The prompt, and completion.

use serde_json::{Value, json};

use crate::support::definitions::{may_read, opted_in};
use crate::support::{Agent, Protocol, TestApp};

/// The clerk may read orders without their margin, and may not read salaries.
async fn shop() -> TestApp {
    let report = json!({
        "uri": "report",
        "stages": [{"_$match": {"status": {"_$var": "status"}, "urgent": {"_$var": ["urgent", false]}}}],
        "mcp": {"enabled": true, "description": "A report.", "params": {
            "status": {"type": "string", "enum": ["open", "paid", "unpaid"]}, "urgent": {"type": "boolean"},
        }},
    });
    let (mut orders, mut salaries) = (opted_in("Customer orders."), opted_in("Salaries."));
    (orders["aggrs"], salaries["aggrs"]) = (json!([report]), json!([report]));
    let mut permission = may_read("clerk", "/shop/orders");
    permission["mongo"] = json!({"projectResponse": {"margin": 0}});
    TestApp::builder()
        .user("clerk", &["clerk"])
        .permission(permission)
        .collection("shop.orders", orders)
        .collection("shop.salaries", salaries)
        .documents("shop.orders", json!([{"status": "paid", "shipped": true, "margin": 3}]))
        .start()
        .await
}

async fn explore(agent: &Agent, resource: &str) -> Result<Value, Value> {
    agent.rpc("prompts/get", json!({"name": "explore_resource", "arguments": {"resource": resource}})).await
}

async fn complete(agent: &Agent, reference: &Value, name: &str, typed: &str) -> Value {
    let params = json!({"ref": reference, "argument": {"name": name, "value": typed}});
    agent.rpc("completion/complete", params).await.unwrap()["completion"]["values"].clone()
}

#[tokio::test]
async fn the_prompt_holds_the_callers_own_context() {
    let app = shop().await;
    for protocol in [Protocol::SESSION, Protocol::STATELESS] {
        let clerk = app.user("clerk").agent_speaking(protocol).await;
        let prompt = explore(&clerk, "/shop/orders").await.unwrap();
        assert_eq!(prompt["description"], "Customer orders.");
        let text = prompt["messages"][0]["content"]["text"].as_str().unwrap();
        assert!(text.contains("read_api") && text.contains("shipped") && !text.contains("margin"), "{text}");

        let hidden = explore(&clerk, "/shop/salaries").await.unwrap_err();
        assert_eq!(hidden["data"]["code"], "unknown_resource");
        for params in [json!({"name": "explore"}), json!({"name": "explore_resource"})] {
            assert_eq!(clerk.rpc("prompts/get", params).await.unwrap_err()["code"], -32602);
        }
    }
}

#[tokio::test]
async fn completion_offers_the_uris_and_values_that_the_caller_may_see() {
    let app = shop().await;
    let uri = |path: &str| format!("{}/shop/{path}", app.url);
    let prompt = json!({"type": "ref/prompt", "name": "explore_resource"});
    let template =
        |of: &str| json!({"type": "ref/resource", "uri": uri(of) + "/_aggrs/report{?status,urgent}"});
    for protocol in [Protocol::SESSION, Protocol::STATELESS] {
        let clerk = app.user("clerk").agent_speaking(protocol).await;
        let listed = clerk.rpc("resources/templates/list", json!({})).await.unwrap().to_string();
        assert!(listed.contains(&template("orders")["uri"].to_string()), "{listed}");
        for (reference, name, typed, expected) in [
            (&prompt, "resource", "", json!([uri("orders"), uri("orders/_aggrs/report")])),
            (&prompt, "resource", "REP ", json!([uri("orders/_aggrs/report")])),
            (&json!({"type": "ref/prompt", "name": "another"}), "resource", "", json!([])),
            (
                &json!({"type": "ref/resource", "uri": "{uri}"}),
                "uri",
                "rep",
                json!([uri("orders/_aggrs/report")]),
            ),
            (&template("orders"), "status", "pa", json!(["paid", "unpaid"])),
            (&template("orders"), "urgent", "t", json!(["true"])),
            (&template("orders"), "colour", "", json!([])),
            (&template("salaries"), "status", "", json!([])),
        ] {
            assert_eq!(
                complete(&clerk, reference, name, typed).await,
                expected,
                "{reference} {name}={typed}"
            );
        }
        let admin = app.admin().agent_speaking(protocol).await;
        assert_eq!(complete(&admin, &template("salaries"), "status", "o").await, json!(["open"]));
    }
}
