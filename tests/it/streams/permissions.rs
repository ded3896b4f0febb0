//! Row filters and projections bind events.

use bson::doc;
use serde_json::{Value, json};

use super::{ALL, ITEMS, delete, ids, items_metadata, listen, poll, reads_shop, shop, update};
use crate::support::definitions::block;
use crate::support::{Subscriber, TestApp, eventually};

async fn subscribe(app: &TestApp, user: &str) -> Subscriber {
    listen(&app.user(user), ALL).await.into()
}

async fn warnings(app: &TestApp, user: &str) -> String {
    app.user(user).agent().await.context(ALL).await.unwrap()["warnings"].to_string()
}

#[tokio::test]
async fn without_images_a_row_filter_withholds_deletes_and_update_descriptions() {
    let rows = json!([{"_id": "n", "site": "north", "cost": 1}, {"_id": "s", "site": "south", "cost": 2}]);
    let app = shop().documents(ITEMS, rows).start().await;
    let warned = warnings(&app, "clerk").await;
    assert!(warned.contains("deletes") && warned.contains("updateDescription"), "{warned}");
    assert!(!warnings(&app, "analyst").await.contains("deletes"));
    let mut subscribers = Subscriber::both(&app, &app.user("clerk").token().await, ALL).await;
    let agent = app.user("clerk").agent().await;
    let start = poll(&agent, ALL, json!({}), &Value::Null).await.unwrap();

    update(&app, "s", json!({"$set": {"quantity": 1}})).await;
    update(&app, "n", json!({"$set": {"quantity": 2, "cost": 3}})).await;
    let updated = json!({
        "fullDocument": {"_id": "n", "site": "north", "quantity": 2}, "documentKey": {"_id": "n"}, "operationType": "update",
    });
    for subscriber in &mut subscribers {
        assert_eq!(subscriber.event().await, updated);
    }
    let polled = poll(&agent, ALL, json!({"wait_seconds": 25}), &start["next_cursor"]).await.unwrap();
    assert_eq!(polled["body"], json!([updated]));

    delete(&app, "s").await;
    delete(&app, "n").await;
    app.mongo.insert(ITEMS, json!([{"_id": "nowhere"}, {"_id": "last", "site": "north"}])).await;
    for subscriber in &mut subscribers {
        assert_eq!(subscriber.ids(1).await, json!(["last"]));
    }
    let polled = poll(&agent, ALL, json!({"wait_seconds": 25}), &polled["next_cursor"]).await.unwrap();
    assert_eq!(ids(&polled["body"]), json!(["last"]));
}

#[tokio::test]
async fn with_images_each_event_is_judged_by_the_row_as_it_was() {
    let app = shop()
        .documents(ITEMS, json!([{"_id": "n", "site": "north"}, {"_id": "s", "site": "south"}]))
        .start()
        .await;
    let keep_images = doc! { "collMod": "items", "changeStreamPreAndPostImages": { "enabled": true } };
    app.mongo.client.database("shop").run_command(keep_images).await.unwrap();
    eventually("the warning goes", async || !warnings(&app, "clerk").await.contains("deletes")).await;
    let mut subscriber = subscribe(&app, "clerk").await;
    let agent = app.user("clerk").agent().await;
    let start = poll(&agent, ALL, json!({}), &Value::Null).await.unwrap();

    // A later lookup would find this row in the north, and so reveal the first update.
    update(&app, "s", json!({"$set": {"note": "southern secret"}})).await;
    update(&app, "s", json!({"$set": {"site": "north", "note": "moved", "cost": 7}})).await;
    update(&app, "n", json!({"$set": {"site": "south", "note": "southern secret"}})).await;
    delete(&app, "n").await;
    delete(&app, "s").await;

    let expected = json!([
        {
            "fullDocument": {"_id": "s", "site": "north", "note": "moved"},
            "documentKey": {"_id": "s"},
            "updateDescription": {"updatedFields": {"note": "moved", "site": "north"}, "removedFields": []},
            "operationType": "update",
        },
        {"documentKey": {"_id": "s"}, "operationType": "delete"},
    ]);
    assert_eq!(json!([subscriber.event().await, subscriber.event().await]), expected);
    let polled = poll(&agent, ALL, json!({"wait_seconds": 25}), &start["next_cursor"]).await.unwrap();
    assert_eq!(polled["body"], expected);
}

#[tokio::test]
async fn projections_bind_the_document_and_the_update_description() {
    let mut metadata = items_metadata();
    metadata["streams"].as_array_mut().unwrap().extend([
        json!({"uri": "costly", "stages": [{"_$match": {"_$or": [{"fullDocument::cost": {"_$gt": 0}}, {"documentKey::_id": 2}]}}]}),
        json!({"uri": "by-cost", "stages": [{"_$set": {"fullDocument::copy": "$fullDocument.cost"}}], "mcp": block("Copies.")}),
    ]);
    let app = shop()
        .collection(ITEMS, metadata)
        .user("dropping", &["dropping"])
        .user("keeping", &["keeping"])
        .user("keyless", &["keyless"])
        .permission(reads_shop("keyless", json!({"projectResponse": {"name": 1}})))
        .permission(reads_shop("dropping", json!({"projectResponse": {"cost": 0, "parts.cost": 0}})))
        .permission(reads_shop("keeping", json!({"projectResponse": {"_id": 1, "name": 1, "parts.name": 1}})))
        .documents(ITEMS, json!({"_id": 1, "name": "a", "cost": 777, "parts": [{"name": "p", "cost": 777}]}))
        .start()
        .await;
    let mut subscribers = [subscribe(&app, "dropping").await, subscribe(&app, "keeping").await];
    let mut costly = Subscriber::from(listen(&app.user("dropping"), "/shop/items/_streams/costly").await);
    let mut copying = Subscriber::from(listen(&app.user("dropping"), "/shop/items/_streams/by-cost").await);

    for (change, updated, removed) in [
        (json!({"$set": {"name": "b", "cost": 7770}}), json!({"name": "b"}), json!([])),
        (
            json!({"$set": {"parts.0.name": "q", "parts.0.cost": 7771}}),
            json!({"parts.0.name": "q"}),
            json!([]),
        ),
        (
            json!({"$push": {"parts": {"name": "r", "cost": 777}}}),
            json!({"parts.1": {"name": "r"}}),
            json!([]),
        ),
        (
            json!({"$set": {"parts": [{"name": "s", "cost": 777}]}}),
            json!({"parts": [{"name": "s"}]}),
            json!([]),
        ),
        (json!({"$set": {"parts": {"name": "t", "cost": 777}}}), json!({"parts": {"name": "t"}}), json!([])),
        (json!({"$set": {"cost": {"net": 777}}}), json!({}), json!([])),
        (json!({"$set": {"cost.net": 7772}}), json!({}), json!([])),
        (json!({"$unset": {"parts": 1}}), json!({}), json!(["parts"])),
        (json!({"$unset": {"cost": 1, "name": 1}}), json!({}), json!(["name"])),
    ] {
        update(&app, 1, change.clone()).await;
        for subscriber in &mut subscribers {
            let event = subscriber.event().await;
            assert!(!event.to_string().contains("777") && !event.to_string().contains("cost"), "{event}");
            assert_eq!(
                event["updateDescription"],
                json!({"updatedFields": updated, "removedFields": removed}),
                "{change}"
            );
            assert_eq!(event["documentKey"], json!({"_id": 1}));
        }
        assert!(
            !copying.event().await.to_string().contains("777"),
            "the stream's own stages see no hidden field"
        );
    }
    let mut keyless = subscribe(&app, "keyless").await;
    app.mongo.insert(ITEMS, json!({"_id": 2, "name": "z"})).await;
    assert_eq!(keyless.event().await, json!({"fullDocument": {"name": "z"}, "operationType": "insert"}));
    assert_eq!(costly.ids(1).await, json!([2]), "a hidden field cannot be matched on");
    delete(&app, 1).await;
    for subscriber in &mut subscribers {
        assert_eq!(subscriber.ids(2).await, json!([2, 1]));
    }
}

#[tokio::test]
async fn every_form_of_row_filter_applies_to_the_events_document() {
    let filters = [
        ("negative", json!({"site": {"_$ne": "south"}})),
        ("logical", json!({"_$or": [{"site": "north"}, {"_$nor": [{"quantity": {"_$lt": 5}}]}]})),
        ("expression", json!({"_$expr": {"_$gt": ["$quantity", "$$ROOT.floor"]}})),
        ("prefixed", json!({"fullDocument::site": "north"})),
    ];
    let mut builder = shop().user("siteless", &["clerk"]);
    for (name, filter) in &filters {
        builder = builder.user(name, &[name]).permission(reads_shop(name, json!({"readFilter": filter})));
    }
    let app = builder.start().await;
    app.user("siteless").get(ALL).header("accept", "text/event-stream").await.expect(403);
    let mut subscribers = Vec::new();
    for (name, _) in &filters {
        subscribers.push((name, subscribe(&app, name).await));
    }
    app.mongo.insert(ITEMS, json!({"_id": "hidden", "site": "south", "quantity": 1, "floor": 3})).await;
    delete(&app, "hidden").await;
    app.mongo.insert(ITEMS, json!({"_id": "shown", "site": "north", "quantity": 9, "floor": 3})).await;
    for (name, mut subscriber) in subscribers {
        assert_eq!(subscriber.ids(1).await, json!(["shown"]), "{name}");
    }
}

#[tokio::test]
async fn a_cursor_from_before_the_images_is_refused_rather_than_skipping_updates() {
    let app = shop().documents(ITEMS, json!({"_id": "n", "site": "north"})).start().await;
    let (agent, mut connected) = (app.user("clerk").agent().await, subscribe(&app, "clerk").await);
    let of_rows = async || agent.context("/shop/items").await.unwrap()["warnings"].to_string();
    assert!(of_rows().await.contains("deletes are withheld"));
    let start = poll(&agent, ALL, json!({}), &Value::Null).await.unwrap();
    update(&app, "n", json!({"$set": {"quantity": 2}})).await;
    assert_eq!(connected.ids(1).await, json!(["n"]));

    let keep_images = doc! { "collMod": "items", "changeStreamPreAndPostImages": { "enabled": true } };
    app.mongo.client.database("shop").run_command(keep_images).await.unwrap();
    assert_eq!(connected.reason().await, "definition_changed");
    assert_eq!(of_rows().await, "[]");
    let error = poll(&agent, ALL, json!({"wait_seconds": 5}), &start["next_cursor"]).await.unwrap_err();
    assert!(error.code == "invalid_argument" && error.mentions("images"), "{error:?}");
}

#[tokio::test]
async fn an_event_id_does_not_spell_out_a_hidden_key_and_still_resumes() {
    let anonymised = reads_shop("anonymised", json!({"projectResponse": {"_id": 0}}));
    let app = shop().user("counter", &["anonymised"]).permission(anonymised).start().await;
    let other = app.another_node("{}").await;
    let (mut whole, mut masked) =
        (listen(&app.user("analyst"), ALL).await, listen(&app.user("counter"), ALL).await);
    app.mongo
        .insert(ITEMS, json!([{"_id": "ann@example.com", "n": 1}, {"_id": "bo@example.com", "n": 2}]))
        .await;

    let key = hex::encode_upper("ann@example.com");
    assert!(whole.next().await.unwrap().id.unwrap().contains(&key));
    let id = masked.next().await.unwrap().id.unwrap();
    assert!(!id.contains(&key), "{id}");
    let request = other.user("counter").get(ALL).header("accept", "text/event-stream");
    let mut resumed = Subscriber::from(request.header("last-event-id", &id).events().await);
    assert_eq!(resumed.event().await["fullDocument"], json!({"n": 2}));
}
