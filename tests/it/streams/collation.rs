//! A row filter means the same on every path, on a collection that compares text without regard to case.

use bson::doc;
use serde_json::{Value, json};

use super::{ALL, ITEMS, delete, ids, items_metadata, listen, poll, reads_shop, update};
use crate::support::definitions::block;
use crate::support::{Cluster, Subscriber, TestApp};

const UPDATED: &str = "notifications/resources/updated";

/// The first is kept from `secret` rows by `$ne`, and the second to `public` rows by equality.
const READERS: [&str; 2] = ["unequal", "equal"];

/// Both readers may see those with an even `_id`.
fn rows() -> Value {
    json!([
        {"_id": 1, "level": "Secret"},
        {"_id": 2, "level": "PUBLIC"},
        {"_id": 3, "level": "secret"},
        {"_id": 4, "level": "public"},
    ])
}

/// `shop.items` ignores case. `shop.orders`, which points at it, does not.
async fn shop(images: bool) -> TestApp {
    let mongo = Cluster::start(false, false).await;
    let create = doc! { "create": "items", "collation": { "locale": "en", "strength": 2 },
    "changeStreamPreAndPostImages": { "enabled": images } };
    mongo.client.database("shop").run_command(create).await.unwrap();
    let relation = json!({"rel": "item", "type": "MANY_TO_ONE", "role": "OWNING", "target-coll": "items", "ref-field": "item_id"});
    let graphql_app = json!({
        "_id": "shop",
        "descriptor": {"enabled": true, "runAs": "caller"},
        "schema": "type Item { _id: Int } type Order { item: Item } type Query { items: [Item], orders: [Order] }",
        "mappings": {
            "Order": {"item": {"db": "shop", "collection": "items", "find": {"_id": {"$fk": "item_id"}}}},
            "Query": {
                "items": {"db": "shop", "collection": "items", "sort": {"_id": 1}},
                "orders": {"db": "shop", "collection": "orders", "sort": {"_id": 1}},
            },
        },
    });
    TestApp::builder()
        .collection(ITEMS, items_metadata())
        .collection("shop.orders", json!({"mcp": block("Orders."), "rels": [relation]}))
        .documents(
            "shop.orders",
            (1..=4).map(|id| json!({"_id": id, "item_id": id, "level": "public"})).collect(),
        )
        .documents("restheart.gql-apps", graphql_app)
        .user("unequal", &["unequal"])
        .user("equal", &["equal"])
        .permission(reads_shop("unequal", json!({"readFilter": {"level": {"$ne": "secret"}}})))
        .permission(reads_shop("equal", json!({"readFilter": {"level": "public"}})))
        .permission(json!({"roles": READERS, "predicate": "path('/graphql/shop')"}))
        .start_on(mongo)
        .await
}

/// The ids in a subscriber's events, up to and including `last`.
async fn ids_until(subscriber: &mut Subscriber, last: i32) -> Value {
    let mut ids = Vec::new();
    while ids.last() != Some(&json!(last)) {
        ids.push(subscriber.event().await["documentKey"]["_id"].take());
    }
    ids.into()
}

#[tokio::test]
async fn streams_and_polls_hide_the_rows_that_queries_hide() {
    for images in [false, true] {
        let app = shop(images).await;
        let mut readers = Vec::new();
        for user in READERS {
            let agent = app.user(user).agent().await;
            let cursor = poll(&agent, ALL, json!({}), &Value::Null).await.unwrap()["next_cursor"].take();
            readers.push((Subscriber::from(listen(&agent.caller, ALL).await), agent, cursor));
        }
        app.mongo.insert(ITEMS, rows()).await;
        for id in [1, 2] {
            update(&app, id, json!({"$set": {"quantity": 1}})).await;
        }
        app.mongo.insert(ITEMS, json!({"_id": 6, "level": "public"})).await;

        let mut seen = Vec::new();
        for (subscriber, agent, cursor) in &mut readers {
            let queried = agent.caller.get("/shop/items?sort=_id&keys={_id:1}").await.expect(200).json();
            assert_eq!(queried, json!([{"_id": 2}, {"_id": 4}, {"_id": 6}]));
            seen.push(ids_until(subscriber, 6).await);
            let mut events = Vec::new();
            while events.last().is_none_or(|event: &Value| event["documentKey"]["_id"] != 6) {
                let mut page = poll(agent, ALL, json!({"wait_seconds": 25}), cursor).await.unwrap();
                assert_ne!(page["body"], json!([]), "the last insert was not delivered");
                events.append(page["body"].as_array_mut().unwrap());
                *cursor = page["next_cursor"].take();
            }
            seen.push(ids(&events.into()));
        }
        assert_eq!(seen, vec![json!([2, 4, 2, 6]); 4], "images: {images}");

        if images {
            for id in [1, 2, 6] {
                delete(&app, id).await;
            }
            for (subscriber, ..) in &mut readers {
                assert_eq!(ids_until(subscriber, 6).await, json!([2, 6]));
            }
        }
    }
}

#[tokio::test]
async fn a_subscription_tells_only_of_the_rows_that_queries_show() {
    let app = shop(false).await;
    let mut listeners = Vec::new();
    for user in READERS {
        let agent = app.user(user).agent().await;
        agent.rpc("resources/subscribe", json!({"uri": format!("{}/shop/items", app.url)})).await.unwrap();
        listeners.push((agent.notifications().await, agent));
    }
    app.mongo.insert(ITEMS, json!({"level": "Secret"})).await;
    for (notifications, _) in &mut listeners {
        assert_eq!(notifications.drain().await, [""; 0]);
    }
    app.mongo.insert(ITEMS, json!({"level": "PUBLIC"})).await;
    for (notifications, _) in &mut listeners {
        assert_eq!(notifications.expect(UPDATED).await["uri"], format!("{}/shop/items", app.url));
    }
}

#[tokio::test]
async fn relations_and_graphql_hide_the_rows_that_queries_hide() {
    let app = shop(false).await;
    app.mongo.insert(ITEMS, rows()).await;
    let item_ids = |orders: &Value| -> Value {
        orders.as_array().unwrap().iter().map(|order| order["item"]["_id"].clone()).collect()
    };
    for user in READERS {
        let (caller, expected) = (app.user(user), json!([null, 2, null, 4]));
        let expanded = caller.get("/shop/orders?sort=_id&expand=item").await.expect(200).json();
        assert_eq!(item_ids(&expanded), expected, "{user}");
        let query = json!({"query": "{ items { _id } orders { item { _id } } }"});
        let answer = caller.post("/graphql/shop", query).await.expect(200).json();
        assert_eq!(answer["data"]["items"], json!([{"_id": 2}, {"_id": 4}]), "{user}");
        assert_eq!(item_ids(&answer["data"]["orders"]), expected, "{user}");
    }
}

#[tokio::test]
async fn the_collation_is_known_to_a_mongodb_user_who_may_not_list_collections() {
    let mongo = Cluster::start(false, true).await;
    let create = doc! { "create": "items", "collation": { "locale": "en", "strength": 2 } };
    mongo.client.database("shop").run_command(create).await.unwrap();
    let privilege =
        doc! { "resource": { "db": "shop", "collection": "" }, "actions": ["find", "changeStream"] };
    mongo.admin_command(doc! { "createRole": "follower", "privileges": [privilege], "roles": [] }).await;
    let app = TestApp::builder()
        .mongo_roles(&[("follower", "admin"), ("read", "restheart")])
        .collection(ITEMS, items_metadata())
        .user("unequal", &["unequal"])
        .permission(reads_shop("unequal", json!({"readFilter": {"level": {"$ne": "secret"}}})))
        .start_on(mongo)
        .await;
    let mut subscriber = Subscriber::from(listen(&app.user("unequal"), ALL).await);
    app.mongo.insert(ITEMS, rows()).await;
    assert_eq!(ids_until(&mut subscriber, 4).await, json!([2, 4]));
}
