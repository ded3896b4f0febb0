//! What the catalog says of a change stream, and that what it prints works.

use serde_json::{Value, json};

use super::{BELOW, BY_TEAM, ITEMS, items_metadata, shop};
use crate::support::definitions::block;
use crate::support::{Agent, Subscriber, open_socket};

const LOW_STOCK: &str = "/shop/items/_streams/low-stock";
const EVENT_TYPE: &str = "Update events where fullDocument.quantity < 10";

fn with_low_stock() -> Value {
    let mut metadata = items_metadata();
    metadata["streams"].as_array_mut().unwrap().extend([
        json!({
            "uri": "low-stock",
            "stages": [{"_$match": {"fullDocument::quantity": {"_$lt": 10}}}],
            "mcp": {"enabled": true, "description": "Low-stock alerts.", "event_type": EVENT_TYPE},
        }),
        json!({"uri": "private", "stages": []}),
        json!({"uri": "undeclared", "stages": [{"_$match": {"fullDocument::site": {"_$var": "site"}}}], "mcp": block("A site.")}),
        json!({"uri": "summed-up", "stages": [], "mcp": {"enabled": true, "description": "All.", "pipeline_summary": "Unfiltered"}}),
    ]);
    metadata
}

async fn describe(agent: &Agent, resource: &str, transport: &str, args: &Value) -> Value {
    let input = json!({"resource": resource, "action": "subscribe", "transport": transport, "args": args});
    agent.tool("how_to_call", input).await.unwrap()
}

#[tokio::test]
async fn the_context_gives_transports_schemes_event_type_summary_and_params() {
    let app = shop().collection(ITEMS, with_low_stock()).start().await;
    let secure = app.another_node("public_url: https://data.example.com").await;

    for (node, base, socket_base) in [
        (&*app, app.url.clone(), app.url.replace("http:", "ws:")),
        (&secure, "https://data.example.com".to_owned(), "wss://data.example.com".to_owned()),
    ] {
        let agent = node.user("analyst").agent().await;
        let context = agent.context(LOW_STOCK).await.unwrap();
        assert_eq!(context["uri"], format!("{base}{LOW_STOCK}"));
        assert_eq!(context["kind"], "change-stream");
        assert_eq!(context["description"], "Low-stock alerts.");
        assert_eq!(context["event_type"], EVENT_TYPE);
        let (socket, events) = (&context["transports"][0], &context["transports"][1]);
        let scheme = socket_base.split(':').next().unwrap();
        assert_eq!(*socket, json!({"name": "websocket", "actions": ["subscribe"], "url_scheme": scheme}));
        assert_eq!([&events["name"], &events["media_type"]], ["sse", "text/event-stream"]);
        assert_eq!(events["actions"], json!(["subscribe"]));

        let socket = describe(&agent, LOW_STOCK, "websocket", &json!({})).await;
        assert_eq!([&socket["transport"], &socket["method"]], ["websocket", "GET"]);
        assert_eq!(socket["url"], format!("{socket_base}{LOW_STOCK}"));
        assert_eq!(socket["headers"], json!({"Authorization": "Bearer <token>"}));
        assert_eq!(agent.how_to_call(LOW_STOCK, "subscribe", json!({})).await.unwrap(), socket);
        let events = describe(&agent, LOW_STOCK, "sse", &json!({})).await;
        assert_eq!([&events["transport"], &events["headers"]["Accept"]], ["sse", "text/event-stream"]);
        assert_eq!(events["url"], format!("{base}{LOW_STOCK}"));
    }

    let agent = app.user("analyst").agent().await;
    let context = async |uri: &str| agent.context(&format!("/shop/items/_streams/{uri}")).await;
    let summary = context("low-stock").await.unwrap()["pipeline_summary"].to_string();
    assert!(
        summary.contains("match") && summary.contains("quantity") && !summary.contains("10"),
        "{summary}"
    );
    assert_eq!(context("summed-up").await.unwrap()["pipeline_summary"], "Unfiltered");
    assert_eq!(context("all").await.unwrap().get("event_type"), None);
    assert_eq!(context("private").await.unwrap_err().code, "unknown_resource");

    let (below, undeclared) = (context("below").await.unwrap(), context("undeclared").await.unwrap());
    for action in ["subscribe", "poll"] {
        let limit = &below["actions"][action]["params"]["limit"];
        assert_eq!((&limit["type"], &limit["required"]), (&json!("integer"), &json!(true)));
        assert_eq!(undeclared["actions"][action]["params"]["site"]["type"], "string");
        let error = agent.how_to_call(BELOW, action, json!({})).await.unwrap_err();
        assert!(error.code == "invalid_argument" && error.mentions("limit"), "{error:?}");
    }
    assert!(undeclared["warnings"].to_string().contains("site"), "{undeclared}");

    let linked = agent.context("/shop/items").await.unwrap()["streams"].to_string();
    assert!(linked.contains(LOW_STOCK) && !linked.contains("private"), "{linked}");
    let pigeon = json!({"resource": LOW_STOCK, "action": "subscribe", "transport": "pigeon"});
    assert_eq!(agent.tool("how_to_call", pigeon).await.unwrap_err().code, "invalid_argument");
    for run in [
        agent.read(LOW_STOCK, "subscribe", json!({})).await,
        agent.call(LOW_STOCK, "subscribe", json!({})).await,
    ] {
        assert!(run.unwrap_err().mentions("poll"));
    }
}

#[tokio::test]
async fn both_descriptors_work_as_printed() {
    let app = shop().collection(ITEMS, with_low_stock()).start().await;
    let analyst = app.user("analyst");
    let agent = analyst.agent().await;
    let mut subscribers = Vec::new();
    for (resource, args, expected) in [
        (LOW_STOCK, json!({}), json!(["few", "one", "none"])),
        (BELOW, json!({"limit": 2}), json!(["one", "none"])),
        (BELOW, json!({"avars": {"limit": 1}}), json!(["none"])),
        (BY_TEAM, json!({"team": "r&d"}), json!(["one"])),
        ("/shop/items/_streams/undeclared", json!({"site": "a/b c"}), json!(["few"])),
    ] {
        let printed = describe(&agent, resource, "websocket", &args).await;
        let socket = open_socket(printed["url"].as_str().unwrap(), &analyst.token().await).await.unwrap();
        let events = analyst.follow(&describe(&agent, resource, "sse", &args).await).await.events().await;
        subscribers.extend([(Subscriber::from(socket), expected.clone()), (events.into(), expected)]);
    }

    let items = json!([
        {"_id": "many", "quantity": 50},
        {"_id": "few", "quantity": 5, "site": "a/b c"},
        {"_id": "one", "quantity": 1, "team": "r&d"},
        {"_id": "none", "quantity": 0},
    ]);
    app.admin().post("/shop/items", items).await.expect(200);

    for (mut subscriber, expected) in subscribers {
        assert_eq!(subscriber.ids(expected.as_array().unwrap().len()).await, expected);
    }
}
