//! What a collection's context says of its fields.

use bson::doc;
use serde_json::{Map, Value, json};

use super::*;

/// Each path in the context, with its type.
fn types(context: &Value) -> Value {
    let fields = context["fields"].as_object().unwrap();
    fields.iter().map(|(path, field)| (path.clone(), field["type"].clone())).collect::<Map<_, _>>().into()
}

#[tokio::test]
async fn fields_come_from_the_schema_else_the_validator_else_a_sample() {
    let document = json!({"_id": 1, "sampled": "a stored value", "at": {"$date": "2025-01-01T00:00:00Z"},
        "lines": [{"supplier": {"$oid": SUPPLIER}}]});
    let app = shop(
        with_properties(json!({"name": {"type": "string", "description": "On the label."}})),
        json!([document]),
    )
    .collection("shop.validated", opted_in())
    .documents("shop.validated", document.clone())
    .collection("shop.plain", opted_in())
    .documents("shop.plain", document)
    .start()
    .await;
    let validator = doc! { "$jsonSchema": { "properties": { "due": { "bsonType": "date" } } } };
    for collection in ["items", "validated"] {
        let change = doc! { "collMod": collection, "validator": &validator };
        app.mongo.client.database("shop").run_command(change).await.unwrap();
    }
    let agent = app.admin().agent().await;
    crate::support::eventually("the validator's fields are shown", async || {
        types(&agent.context("/shop/validated").await.unwrap()) == json!({"_id": "integer", "due": "date"})
    })
    .await;

    let declared = agent.context(ITEMS).await.unwrap();
    assert_eq!(types(&declared), json!({"_id": "integer", "name": "string"}));
    assert_eq!(declared["fields"]["name"]["description"], "On the label.");

    let sampled = agent.context("/shop/plain").await.unwrap();
    let expected = json!({"_id": "integer", "sampled": "string", "at": "date", "lines": "array<object>",
        "lines.supplier": "objectId"});
    assert_eq!(types(&sampled), expected);
    assert_eq!(sampled["fields"]["sampled"]["values"], json!(["a stored value"]));
    for value in ["2025-01-01", SUPPLIER] {
        assert!(!sampled.to_string().contains(value), "{value} is in {sampled}");
    }
}

#[tokio::test]
async fn the_sample_covers_only_what_the_caller_may_read_and_is_taken_once() {
    let documents = json!([
        {"_id": 1, "site": "north", "name": "bolt", "margin": 3},
        {"_id": 2, "site": "south", "name": "nut", "recall": true},
    ]);
    let rules = json!({"readFilter": {"site": "@user.site"}, "projectResponse": {"margin": 0}});
    let app = with_clerk(shop(opted_in(), documents), "GET", rules).start().await;
    let indexes = doc! { "createIndexes": "items", "indexes": [
        { "name": "by_name", "key": { "name": 1 }, "unique": true },
        { "name": "by_site", "key": { "site": 1, "margin": 1 } },
    ] };
    app.mongo.client.database("shop").run_command(indexes).await.unwrap();
    let (admin, clerk) = (app.admin().agent().await, app.user("clerk").agent().await);
    crate::support::eventually("the indexes are shown", async || {
        admin.context(ITEMS).await.unwrap()["indexes"].as_array().unwrap().len() == 3
    })
    .await;
    assert_eq!(admin.context(ITEMS).await.unwrap()["fields"]["recall"]["type"], "boolean");

    let context = clerk.context(ITEMS).await.unwrap();
    assert_eq!(types(&context), json!({"_id": "integer", "site": "string", "name": "string"}));
    assert_eq!(context["indexes"], json!([{"keys": {"_id": 1}}, {"keys": {"name": 1}, "unique": true}]));
    assert_eq!(context["limits"]["max_result_bytes"], 40_000);
    for (misspelt, secret) in [("margn", "`margin`"), ("recal", "`recall`")] {
        let result = query(&clerk, &json!({misspelt: 1})).await;
        assert!(!result.to_string().contains(secret), "{result}");
    }

    let again = async {
        clerk.context(ITEMS).await.unwrap();
        clerk.how_to_call(ITEMS, "query", json!({"filter": {"name": "bolt"}})).await.unwrap();
    };
    assert_eq!(commands_during(&app, STORED, again).await, [] as [Value; 0]);
}

#[tokio::test]
async fn an_object_used_as_a_map_is_folded_to_one_entry() {
    let word = |number: i64| format!("tag_{}", char::from(b'a' + number as u8));
    let document = |number: i64| {
        json!({
            "_id": number,
            "by_day": {format!("2025-01-{number:02}"): {"sold": number}},
            "by_word": {word(number): number},
            "mixed": {word(number): if number % 2 == 0 { json!("text") } else { json!(number) }},
            "size": {"width": 1, "height": 2, "depth": 3},
        })
    };
    let app = shop(opted_in(), numbered(12, document)).start().await;
    let agent = app.admin().agent().await;
    let expected = json!({
        "_id": "integer",
        "by_day": "object", "by_day.*": "object", "by_day.*.sold": "integer",
        "by_word": "object", "by_word.*": "integer",
        "mixed": "object", "mixed.*": "string|integer",
        "size": "object", "size.width": "integer", "size.height": "integer", "size.depth": "integer",
    });
    assert_eq!(types(&agent.context(ITEMS).await.unwrap()), expected);
    assert_eq!(ids(&query(&agent, &json!({"by_day.2025-01-03.sold": "3"})).await), json!([3]));
}

#[tokio::test]
async fn a_context_stays_under_8_kb() {
    let fields = |count: i64, value: Value| -> Value {
        (0..count).map(|number| (format!("attribute_{number}"), value.clone())).collect::<Map<_, _>>().into()
    };
    let property =
        json!({"type": "string", "maxLength": 80, "description": "What the supplier prints on the box."});
    let wide = joined(fields(300, json!("text")), json!({"nested": fields(15, fields(15, json!(1)))}));
    let app = shop(opted_in(), wide)
        .collection("shop.usual", with_properties(fields(12, property.clone())))
        .collection("shop.large", with_properties(fields(35, property.clone())))
        .collection("shop.huge", with_properties(fields(120, property)))
        .start()
        .await;
    let agent = app.admin().agent().await;
    for resource in [ITEMS, "/shop/usual", "/shop/large", "/shop/huge"] {
        let context = agent.context(resource).await.unwrap();
        assert!(context.to_string().len() < 8000, "{resource} takes {} bytes", context.to_string().len());
        assert_eq!(context["fields"]["attribute_0"]["type"], "string", "{resource}");
    }
    let usual = agent.context("/shop/usual").await.unwrap();
    assert_eq!(usual["actions"]["update"]["body_schema"]["properties"]["attribute_11"]["maxLength"], 80);
    let large = agent.context("/shop/large").await.unwrap();
    assert_eq!(large["fields"].as_object().unwrap().len(), 35);
    assert!(agent.context(ITEMS).await.unwrap()["warnings"].to_string().contains("more fields"));
}

#[tokio::test]
async fn documents_too_large_to_sample_in_full_still_give_their_fields() {
    let document =
        |number| json!({"_id": number, "supplier": {"$oid": SUPPLIER}, "scan": "x".repeat(20_000)});
    let app =
        shop(opted_in(), numbered(20, document)).config("limits: {max_response_bytes: 100000}").start().await;
    let agent = app.admin().agent().await;
    assert_eq!(agent.context(ITEMS).await.unwrap()["fields"]["supplier"]["type"], "objectId");
    let size = agent.read(ITEMS, "size", json!({"filter": {"supplier": SUPPLIER}})).await.unwrap();
    assert_eq!(size["body"]["_size"], 20);
}

#[tokio::test]
async fn a_field_that_an_agent_has_just_added_is_known_at_once() {
    let app = shop(opted_in(), json!({"_id": 1, "name": "bolt"})).start().await;
    let agent = app.admin().agent().await;
    let body = json!({"due": {"$date": "2025-03-01T00:00:00Z"}});
    agent.call(ITEMS, "update", json!({"id": 1, "body": body})).await.unwrap();
    assert_eq!(ids(&query(&agent, &json!({"due": {"$gt": "2025-01-01"}})).await), json!([1]));
}
