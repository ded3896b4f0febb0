//! Tools, catalogs, contexts, MCP resources and OpenAPI.

use docent::{Function, Transaction};
use serde_json::{Value, json};

use super::{Transcript, shop};
use crate::support::{Protocol, embed};

const RESOURCES: [&str; 10] = [
    "/shop",
    "/shop/items",
    "/shop/orders",
    "/shop/rates",
    "/shop/scraps",
    "/shop/items/_aggrs/low",
    "/shop/items/_aggrs/totals",
    "/shop/items/_aggrs/tagged",
    "/shop/items/_streams/scarce",
    "/graphql/stock",
];

const SEARCHES: &str = r#"
    {"query": "running out"}
    {"query": "cost"}
    {"kind": "aggregation"}
    {"limit": 2}
"#;

const LISTS: &str = r#"
    resources/list {}
    resources/templates/list {}
    prompts/list {}
"#;

#[tokio::test]
async fn what_callers_discover_is_as_recorded() {
    let app = shop().start().await;
    let mut transcript = Transcript::default();
    let admin = app.admin().agent().await;
    admin.call("/shop/items", "annotate", json!({"note": "Quantities are in boxes."})).await.unwrap();

    transcript.rpcs(&admin, "tools/list {}").await;
    transcript.add("instructions", admin.server["instructions"].as_str().unwrap());
    transcript.add_indented("capabilities", &admin.server["capabilities"]);
    transcript.assert_matches("tools");

    for user in ["admin", "clerk"] {
        let agent = app.user(user).agent().await;
        transcript.add_indented("mcp_discover", &agent.catalog().await);
        transcript.tools(&agent, "mcp_discover", SEARCHES).await;
        transcript.assert_matches(&format!("catalog_of_{user}"));

        for resource in RESOURCES {
            match agent.context(resource).await {
                Ok(context) => transcript.add_indented(resource, &context),
                Err(error) => transcript.add(resource, &error.code),
            }
        }
        transcript.assert_matches(&format!("contexts_of_{user}"));

        transcript.rpcs(&agent, LISTS).await;
        for path in ["/shop/items/_size", "/shop/items/bolt", "/shop/items?pagesize=1", "/shop/payroll"] {
            transcript.rpcs(&agent, &format!(r#"resources/read {{"uri": "{}{path}"}}"#, app.url)).await;
        }
        transcript.assert_matches(&format!("resources_of_{user}"));

        transcript
            .add_indented("GET /openapi.json", &agent.caller.get("/openapi.json").await.expect(200).json());
        transcript.assert_matches(&format!("openapi_of_{user}"));
    }

    let read_only = app.another_node("read_only: true").await;
    let agent = read_only.admin().agent_speaking(Protocol::SESSION).await;
    transcript.rpcs(&agent, "tools/list {}").await;
    transcript.add_indented("mcp_discover", &agent.catalog().await);
    transcript.tools(&agent, "call_api", r#"/shop/orders delete {"id": 1}"#).await;
    transcript.requests(&agent.caller, "DELETE /shop/items/bolt").await;
    transcript.assert_matches("read_only");
}

#[tokio::test]
async fn a_function_is_as_recorded() {
    let parameters = json!({"type": "object", "required": ["item"], "properties": {
        "item": {"type": "string", "description": "The item's id."},
        "amount": {"type": "integer", "minimum": 1, "default": 1}}});
    let take = async |transaction: Transaction, args: Value| {
        let amount = args["amount"].as_i64().unwrap_or(1);
        transaction.update("shop.items", &args["item"], json!({"$inc": {"quantity": -amount}})).await?;
        let left = transaction.find("shop.items", json!({"_id": args["item"]})).await?;
        Ok(json!({"left": left[0]["quantity"]}))
    };
    let function = Function::new("take", "Takes stock out.", parameters, take);
    let app = embed(shop(), |docent| docent.with_function(function)).await;
    let (agent, mut transcript) = (app.admin().agent().await, Transcript::default());

    transcript.tools(&agent, "mcp_discover", r#"{"kind": "function"}"#).await;
    transcript.add_indented("context", &agent.context("/_functions/take").await.unwrap());
    let openapi = app.admin().get("/openapi.json").await.expect(200).json();
    transcript.add_indented("OpenAPI", &openapi["paths"]["/_functions/take"]);
    transcript
        .tools(&agent, "how_to_call", r#"/_functions/take execute {"item": "nut", "amount": "2"}"#)
        .await;
    transcript.tools(&agent, "read_api", r#"/_functions/take execute {"item": "nut"}"#).await;
    let calls = r#"
        /_functions/take execute {"item": "nut"} | {"dry_run": true}
        /_functions/take execute {"item": "nut", "amount": 2} | {"idempotency_key": "a"}
        /_functions/take execute {"item": "nut", "amount": 2} | {"idempotency_key": "a"}
        /_functions/take execute {"item": "nut", "amount": 3} | {"idempotency_key": "a"}
        /_functions/take execute {"item": "nut"} | {"confirm": "yes"}
        /_functions/take execute {}
        /_functions/take execute {"item": "nut", "amuont": 1}
        /_functions/take execute {"item": "nut", "amount": 0}
        /_functions/take execute {"item": "nut", "amount": 99}
        /_functions/take execute {"item": "absent"}
    "#;
    transcript.tools(&agent, "call_api", calls).await;
    let requests = r#"
        POST /_functions/take | {"item": "nut"}
        POST /_functions/take | {"item": 1}
        POST /_functions/take | []
        POST /_functions/absent | {}
        GET /_functions/take
    "#;
    transcript.requests(&app.admin(), requests).await;
    transcript.assert_matches("function");
}
