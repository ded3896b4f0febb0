//! MCP's `resources/list`, templates and `resources/read`.

use serde_json::{Value, json};

use super::{ITEMS, shop};
use crate::support::definitions::{block, opted_in};
use crate::support::{Agent, Protocol};

/// Every page of a listing: the `field` of each entry, and how many pages there were.
async fn list(agent: &Agent, method: &str, entries: &str, field: &str) -> (Vec<String>, usize) {
    let (mut found, mut pages, mut params) = (Vec::new(), 0, json!({}));
    loop {
        let page = agent.rpc(method, params).await.unwrap();
        found.extend(
            page[entries].as_array().unwrap().iter().map(|entry| entry[field].as_str().unwrap().to_owned()),
        );
        pages += 1;
        match page.get("nextCursor") {
            Some(cursor) => params = json!({"cursor": cursor}),
            None => return (found, pages),
        }
    }
}

async fn read(agent: &Agent, uri: &str) -> Result<Vec<Value>, Value> {
    let result = agent.rpc("resources/read", json!({"uri": uri})).await?;
    assert_eq!(
        [&result["contents"][0]["uri"], &result["contents"][0]["mimeType"]],
        [uri, "application/json"]
    );
    let parse = |content: &Value| serde_json::from_str(content["text"].as_str().unwrap()).unwrap();
    Ok(result["contents"].as_array().unwrap().iter().map(parse).collect())
}

#[tokio::test]
async fn listings_are_paged_and_hold_what_the_caller_may_read() {
    let counts = (0..130).map(|n| json!({"uri": format!("n{n}"), "stages": [], "mcp": block("Counts.")}));
    let app = shop()
        .collection("office.pay", json!({"aggrs": Value::from_iter(counts)}))
        .database("office", opted_in("The office."))
        .start()
        .await;
    let paths = |uris: Vec<String>| {
        uris.iter().map(|uri| uri.strip_prefix(&app.url).unwrap().to_owned()).collect::<Vec<_>>()
    };
    for protocol in [Protocol::SESSION, Protocol::STATELESS] {
        let agent = app.user("analyst").agent_speaking(protocol).await;
        assert_eq!(
            agent.server["capabilities"]["resources"],
            json!({"subscribe": true, "listChanged": true})
        );
        let (uris, _) = list(&agent, "resources/list", "resources", "uri").await;
        assert_eq!(paths(uris), ["/shop/items", "/shop/items/_size", "/shop/items/_aggrs/total"]);
        let templates =
            paths(list(&agent, "resources/templates/list", "resourceTemplates", "uriTemplate").await.0);
        for start in [
            "/shop/items{?filter,",
            "/shop/items/{id}",
            "/shop/items/_size{?filter",
            "/shop/items/_aggrs/at{?site}",
        ] {
            assert!(templates.iter().any(|template| template.starts_with(start)), "{start} in {templates:?}");
        }
        assert_eq!(templates.len(), 4, "{templates:?}");

        let admin = app.admin().agent_speaking(protocol).await;
        let (uris, pages) = list(&admin, "resources/list", "resources", "uri").await;
        let distinct = std::collections::BTreeSet::from_iter(&uris).len();
        assert_eq!((uris.len(), distinct, pages), (133, 133, 2));
        assert_eq!(admin.rpc("resources/list", json!({"cursor": "?"})).await.unwrap_err()["code"], -32602);
    }
}

#[tokio::test]
async fn a_read_obeys_permissions_and_the_agent_limits() {
    let item = |n: usize| json!({"_id": format!("i{n:02}"), "site": if n < 2 { "north" } else { "south" }, "cost": n});
    let app = shop()
        .documents(ITEMS, (0..60).map(item).collect())
        .collection("shop.private", json!({}))
        .start()
        .await;
    let uri = |rest: &str| format!("{}/shop/{rest}", app.url);
    let clerk = app.user("clerk").agent().await;
    let north = json!([{"_id": "i00", "site": "north"}, {"_id": "i01", "site": "north"}]);
    for (rest, expected) in [
        ("items?sort=%7B%22_id%22%3A1%7D&filter=", north.clone()),
        ("items?filter=%7B%22_id%22%3A%22i01%22%7D", json!([north[1]])),
        ("items/i00", north[0].clone()),
        ("items/_size", json!({"_size": 2})),
        ("items/_aggrs/total", json!([{"items": 2}])),
        ("items/_aggrs/at?site=north", north.clone()),
        ("items/_aggrs/at?site=south", json!([])),
    ] {
        let contents = read(&clerk, &uri(rest)).await.unwrap();
        assert_eq!(contents[0], expected, "{rest}");
        assert_eq!(contents.len() > 1, expected == json!([]), "only an empty answer has hints: {contents:?}");
    }
    for (rest, code) in [
        ("items/i02", -32002),
        ("private", -32002),
        ("absent", -32002),
        ("items/_aggrs/at", -32602),
        ("items?filter=%7B", -32602),
        ("items?page=5000", -32602),
        ("items/_streams/all", -32602),
        ("items?filter=%7B%22cost%22%3A1%7D", -32003),
    ] {
        assert_eq!(read(&clerk, &uri(rest)).await.unwrap_err()["code"], code, "{rest}");
    }

    let analyst = app.user("analyst").agent_speaking(Protocol::STATELESS).await;
    let first = read(&analyst, &uri("items")).await.unwrap();
    assert_eq!(first[0], analyst.read("/shop/items", "query", json!({})).await.unwrap()["body"]);
    let rest = read(&analyst, &uri(&format!("items?cursor={}", first[1]["next_cursor"].as_str().unwrap())))
        .await
        .unwrap();
    assert_eq!([&first[0], &rest[0]].map(|page| page.as_array().unwrap().len()), [50, 10]);
}
