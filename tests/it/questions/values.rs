//! The action `values`, and the values and formats in a context.

use super::*;
use crate::support::definitions::keys_of;

async fn values(agent: &Agent, resource: &str, args: Value) -> Value {
    agent.read(resource, "values", args).await.unwrap()["body"].take()
}

#[tokio::test]
async fn values_are_counted_by_element_and_the_commonest_comes_first() {
    let app = shop().start().await;
    let clerk = app.user("clerk").agent().await;
    let skus = json!([{"value": "bolt", "count": 2}, {"value": "Nut", "count": 1}]);
    for field in ["lines.sku", "$lines.sku", " lines.sku "] {
        assert_eq!(values(&clerk, ORDERS, json!({"field": field})).await, skus);
    }
    assert_eq!(
        clerk.describe_and_send(ORDERS, "values", json!({"field": "lines.sku"})).await.expect(200).json(),
        skus
    );
    let filtered = json!({"field": "status", "filter": {"at": {"$gt": "2025-01-12"}}});
    assert_eq!(values(&clerk, ORDERS, filtered).await, json!([{"value": "Open", "count": 1}]));
    let cut = clerk.read(ORDERS, "values", json!({"field": "status", "limit": 1})).await.unwrap();
    assert_eq!(cut["body"], json!([{"value": "Paid", "count": 2}]));
    assert!(hints(&cut).contains("There are more"));
    assert!(
        hints(&clerk.read(ORDERS, "values", json!({"field": "staus"})).await.unwrap())
            .contains("Did you mean `status`")
    );

    assert_eq!(
        values(&clerk, BUYERS, json!({"field": "site"})).await,
        json!([{"value": "north", "count": 3}])
    );
    refused(clerk.read(BUYERS, "values", json!({"field": "credit"})).await, "forbidden");
    for field in ["", "a..b", "$$ROOT"] {
        refused(clerk.read(ORDERS, "values", json!({"field": field})).await, "invalid_argument");
    }
}

#[tokio::test]
async fn like_finds_a_value_however_it_was_guessed() {
    let app = shop().start().await;
    let admin = app.admin().agent().await;
    for (guess, city) in [
        ("OSLO", "Oslo"),
        ("sao paulo", "São Paulo"),
        ("Los Angelse", "Los Angeles"),
        ("lim", "Lima"),
        ("angeles", "Los Angeles"),
        ("LA", "Los Angeles"),
        ("L.A.", "Los Angeles"),
    ] {
        assert_eq!(
            values(&admin, BUYERS, json!({"field": "city", "like": guess})).await[0]["value"],
            city,
            "{guess}"
        );
    }
    let none = admin.read(BUYERS, "values", json!({"field": "city", "like": ".*("})).await.unwrap();
    assert_eq!(
        (&none["body"], hints(&none).as_str()),
        (&json!([]), "No value is like that. Leave out `like` to see the commonest.")
    );
}

#[tokio::test]
async fn the_new_actions_follow_query_and_count_as_a_filter() {
    let no_filter = json!({"roles": ["picky"], "predicate": "method(GET) and qparams-blacklist(filter)"});
    let app = shop()
        .collection("shop.listed", open_with(json!({"actions": ["query", "values"]})))
        .collection("shop.orphan", open_with(json!({"actions": ["get", "values", "explain", "export"]})))
        .user("picky", &["picky"])
        .permission(no_filter)
        .start()
        .await;
    let admin = app.admin().agent().await;
    assert_eq!(keys_of(&admin.context("/shop/listed").await.unwrap()["actions"]), ["query", "values"]);
    assert_eq!(keys_of(&admin.context("/shop/orphan").await.unwrap()["actions"]), ["get"]);
    let picky = app.user("picky").agent().await;
    for (action, args) in
        [("values", json!({"field": "status"})), ("explain", json!({})), ("export", json!({}))]
    {
        refused(picky.read(ORDERS, action, args).await, "forbidden");
    }
    assert_eq!(picky.context(ORDERS).await.unwrap()["fields"]["status"], json!({"type": "string"}));
}

#[tokio::test]
async fn a_context_has_the_values_and_formats_of_the_callers_own_rows() {
    let people: Value = (0..20).map(|id| json!({"_id": id, "email": "a@example.org", "apiKey": "k", "essay": "x".repeat(200), "tier": id % 2})).collect();
    let app = shop()
        .collection("shop.people", open())
        .documents("shop.people", people)
        .collection("shop.quiet", open_with(json!({"values": false})))
        .documents("shop.quiet", json!({"_id": 1, "kind": "Rare"}))
        .start()
        .await;
    let (clerk, admin) = (app.user("clerk").agent().await, app.admin().agent().await);
    let orders = clerk.context(ORDERS).await.unwrap()["fields"].take();
    assert_eq!(orders["status"], json!({"type": "string", "values": ["Paid", "Open"]}));
    assert_eq!(
        (&orders["day"]["format"], &orders["code"]["format"]),
        (&json!("DD/MM/YYYY"), &json!("number"))
    );
    assert_eq!(clerk.context(BUYERS).await.unwrap()["fields"]["site"]["values"], json!(["north"]));

    let people = admin.context("/shop/people").await.unwrap()["fields"].take();
    let with_values: Vec<_> =
        keys_of(&people).into_iter().filter(|name| people[name].get("values").is_some()).collect();
    assert_eq!(with_values, ["tier"]);
    assert!(!admin.context("/shop/quiet").await.unwrap().to_string().contains("Rare"));
    let empty = admin.read("/shop/quiet", "query", json!({"filter": {"kind": "rare"}})).await.unwrap();
    assert_eq!(hints(&empty), r#"No row matches {"kind":"rare"}."#);
}
