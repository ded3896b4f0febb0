//! Stored aggregations as resources.

use serde_json::{Value, json};

use crate::support::TestApp;
use crate::support::definitions::{block, keys_of};

const ORDERS: &str = "/shop/orders";

async fn shop_with(aggregations: Value) -> TestApp {
    let orders = json!([
        {"_id": 1, "status": "open", "site": "north", "total": 10},
        {"_id": 2, "status": "open", "site": "south", "total": 20},
        {"_id": 3, "status": "open", "site": "north", "total": 40},
        {"_id": 4, "status": "paid", "site": "north", "total": 80},
    ]);
    let app = TestApp::builder().documents("shop.orders", orders).start().await;
    app.admin().patch(ORDERS, json!({"aggrs": aggregations})).await.expect(200);
    app
}

fn with_params(params: Value) -> Value {
    json!({"enabled": true, "description": "Order totals.", "params": params})
}

#[tokio::test]
async fn declared_variables_are_described_checked_and_bound() {
    let status = json!({"type": "string", "enum": ["open", "paid"], "description": "The order's state."});
    let mut mcp =
        with_params(json!({"status": status, "least": {"type": "integer"}, "site": {"type": "string"}}));
    mcp["examples"] = json!([{"description": "Paid orders", "args": {"status": "paid"}}]);
    let stages = json!([
        {"$match": {"status": {"$var": "status"}, "total": {"$gte": {"$var": ["least", 0]}}}},
        {"$ifvar": ["site", {"$match": {"site": {"$var": "site"}}}]},
        {"$group": {"_id": "$site", "sum": {"$sum": "$total"}}},
        {"$sort": {"_id": 1}},
    ]);
    let app = shop_with(json!([{"uri": "totals", "stages": stages, "mcp": mcp}])).await;
    let agent = app.admin().agent().await;
    let totals = "/shop/orders/_aggrs/totals";

    assert_eq!(agent.paths().await, [totals], "an aggregation opts in without its collection");
    assert_eq!(agent.catalog().await["resources"][0]["actions"], json!({"execute": ["status"]}));
    let context = agent.context(totals).await.unwrap();
    assert_eq!(context["kind"], "aggregation");
    assert_eq!(context["transports"], json!([{"name": "http", "actions": ["execute"]}]));
    assert_eq!(context["actions"]["execute"]["method"], "GET");
    let params = &context["actions"]["execute"]["params"];
    assert_eq!(keys_of(params), ["least", "site", "status"]);
    for key in ["type", "enum", "description"] {
        assert_eq!(params["status"][key], status[key]);
    }
    assert_eq!(params["status"]["required"], true);
    assert_eq!(params["least"]["type"], "integer");
    assert_eq!(context["warnings"][0], Value::Null);
    assert_eq!(
        context["pipeline_summary"],
        "$match(status, total) → optional $match(site) → $group(site, sum) → $sort(_id)"
    );
    let example = agent.caller.send_descriptor(&context["examples"][0]["rendered"]).await.expect(200);
    assert_eq!(example.json(), json!([{"_id": "north", "sum": 80}]));

    for (variables, expected) in [
        (json!({"status": "open"}), json!([{"_id": "north", "sum": 50}, {"_id": "south", "sum": 20}])),
        (json!({"status": "open", "least": 30}), json!([{"_id": "north", "sum": 40}])),
        (json!({"status": "open", "site": "south"}), json!([{"_id": "south", "sum": 20}])),
    ] {
        let flat = agent.how_to_call(totals, "execute", variables.clone()).await.unwrap();
        assert_eq!(flat, agent.how_to_call(totals, "execute", json!({"avars": variables})).await.unwrap());
        assert!(flat["url"].as_str().unwrap().starts_with(&format!("{}{totals}?avars=", app.url)), "{flat}");
        assert_eq!(agent.caller.send_descriptor(&flat).await.expect(200).json(), expected);
        assert_eq!(agent.read(totals, "execute", variables).await.unwrap()["body"], expected);
    }

    for (args, named) in [
        (json!({}), "status"),
        (json!({"status": "lost"}), "open"),
        (json!({"status": "open", "least": "many"}), "least"),
        (json!({"status": "open", "site": {"$ne": ""}}), "site"),
        (json!({"status": "open", "lest": 1}), "least"),
    ] {
        let described = agent.how_to_call(totals, "execute", args.clone()).await.unwrap_err();
        for error in [described, agent.read(totals, "execute", args.clone()).await.unwrap_err()] {
            assert!(error.code == "invalid_argument" && error.mentions(named), "{args}: {error:?}");
        }
    }
}

#[tokio::test]
async fn lapses_in_params_are_warnings_and_the_summary_can_be_replaced() {
    let stages = json!([{"$match": {"status": {"$var": "status"}}}, {"$count": "orders"}]);
    let mut summarised =
        with_params(json!({"status": {"type": "string", "default": "paid"}, "region": {"type": "string"}}));
    summarised["pipeline_summary"] = json!("Counts the orders in one state.");
    let app = shop_with(json!([
        {"uri": "undeclared", "stages": stages, "mcp": block("Counts.")},
        {"uri": "optional", "stages": stages, "mcp": with_params(json!({"status": {"type": "string", "required": false}}))},
        {"uri": "summarised", "stages": stages, "mcp": summarised},
    ]))
    .await;
    let agent = app.admin().agent().await;

    for name in ["undeclared", "optional"] {
        let path = format!("{ORDERS}/_aggrs/{name}");
        let context = agent.context(&path).await.unwrap();
        let status = &context["actions"]["execute"]["params"]["status"];
        assert_eq!((&status["type"], &status["required"]), (&json!("string"), &json!(true)), "{name}");
        assert!(context["warnings"][0].as_str().unwrap().contains("`status`"), "{context}");
        let reply = agent.describe_and_send(&path, "execute", json!({"status": "open"})).await;
        assert_eq!(reply.expect(200).json(), json!([{"orders": 3}]));
    }

    let path = "/shop/orders/_aggrs/summarised";
    let context = agent.context(path).await.unwrap();
    assert_eq!(context["pipeline_summary"], "Counts the orders in one state.");
    assert!(!context.to_string().contains("region"), "an unused declaration is the operator's business");
    app.expect_log(&["WARN", "aggrs[2].mcp.params.region"]).await;
    assert_eq!(
        agent.describe_and_send(path, "execute", json!({})).await.expect(200).json(),
        json!([{"orders": 1}])
    );

    let strict = app.another_node("mcp: {undeclared_variables: error}").await;
    assert_eq!(strict.admin().agent().await.paths().await, ["/shop/orders/_aggrs/optional", path]);
    let undeclared = json!({"aggrs": [{"uri": "new", "stages": stages, "mcp": block("Counts.")}]});
    let refusal = strict.admin().put("/shop/refunds", undeclared).await.expect(400);
    assert!(refusal.text.contains("aggrs[0].mcp.params.status"), "{refusal:?}");
}
