//! `expand`, with references as people store them and with `keys`.

use serde_json::{Value, json};

use super::{column, expect_hint, query};
use crate::questions::{aggregate, open, patient};
use crate::support::TestAppBuilder;

const HEX: &str = "65a1b2c3d4e5f60718293a4b";
const UUID: &str = "00112233-4455-4677-8899-aabbccddeeff";
const ITEMS: &str = "/shop/items";

fn shop(suppliers: Value, items: Value) -> TestAppBuilder {
    let relation = |name: &str, kind: &str, field: &str| json!({"rel": name, "type": kind, "role": "OWNING", "target-coll": "suppliers", "ref-field": field});
    let mut metadata = open();
    metadata["rels"] =
        json!([relation("supplier", "MANY_TO_ONE", "by"), relation("all", "MANY_TO_MANY", "by")]);
    patient()
        .collection("shop.items", metadata)
        .documents("shop.items", items)
        .collection("shop.suppliers", open())
        .documents("shop.suppliers", suppliers)
}

#[tokio::test]
async fn references_are_followed_in_each_form() {
    let ids = [json!({"$oid": HEX}), json!({"$uuid": UUID}), json!(5), json!(7), json!("7")];
    let suppliers = ids.iter().enumerate().map(|(n, id)| json!({"_id": id, "n": n})).collect();
    let references = [
        json!(HEX),
        json!({"$ref": "suppliers", "$id": {"$oid": HEX}}),
        json!(UUID),
        json!("5"),
        json!(7),
        json!("7"),
    ];
    let items = references.iter().enumerate().map(|(id, by)| json!({"_id": id, "by": by})).collect();
    let app = shop(suppliers, items).start().await;
    let admin = app.admin().agent().await;
    let result = query(
        &admin,
        ITEMS,
        json!({"expand": ["supplier", "all"], "sort": "_id", "keys": "supplier.n,all.n,-_id"}),
    )
    .await;
    assert_eq!(
        result["body"],
        json!([0, 0, 1, 2, 3, 4].map(|n| json!({"supplier": {"n": n}, "all": [{"n": n}]})))
    );
    expect_hint(&result, "were converted to follow them");
    let inverse =
        query(&admin, "/shop/suppliers", json!({"expand": "items", "filter": {"n": 0}, "keys": "items._id"}))
            .await;
    assert_eq!(column(&inverse, "items"), json!([[{"_id": 0}, {"_id": 1}]]));
    let twins = json!({"expand": "items", "filter": {"n": {"$gt": 2}}, "keys": "items._id", "sort": "n"});
    assert_eq!(
        column(&query(&admin, "/shop/suppliers", twins).await, "items"),
        json!([[{"_id": 4}], [{"_id": 5}]])
    );
    app.mongo.insert("shop.items", json!({"_id": 9, "by": {"$ref": "buyers", "$id": 5}})).await;
    let elsewhere = admin.read(ITEMS, "get", json!({"id": 9, "expand": "supplier"})).await.unwrap();
    assert_eq!(elsewhere["body"]["supplier"], Value::Null);
}

#[tokio::test]
async fn keys_narrow_related_documents() {
    let supplier = json!({"_id": {"$oid": HEX}, "name": "Acme", "vector": vec![0.123_456_789_012; 4000]});
    let app = shop(supplier, json!({"_id": 1, "sku": "a", "by": HEX, "tags": [1, 2]})).start().await;
    let admin = app.admin().agent().await;
    let named = json!({"name": "Acme"});
    for (keys, expected) in [
        (json!({"supplier.name": 1}), json!({"_id": 1, "supplier": named})),
        (json!({"supplier.name": 1, "supplier._id": 0}), json!({"_id": 1, "supplier": named})),
        (json!({"sku": 1, "supplier": {"name": 1}}), json!({"_id": 1, "sku": "a", "supplier": named})),
        (
            json!({"supplier.vector": 0, "supplier._id": 0, "by": 0, "tags": 0}),
            json!({"_id": 1, "sku": "a", "supplier": named}),
        ),
        (
            json!({"supplier.name": 1, "tags": {"$slice": 1}}),
            json!({"_id": 1, "tags": [1], "supplier": named}),
        ),
    ] {
        let result =
            admin.read(ITEMS, "get", json!({"id": 1, "expand": "supplier", "keys": keys})).await.unwrap();
        assert_eq!(
            (&result["body"], result["hints"].as_array().map(Vec::len)),
            (&expected, Some(1)),
            "{keys}: {result}"
        );
    }
    let misspelt = json!({"expand": "supplier", "keys": "supplier.nmae"});
    expect_hint(&query(&admin, ITEMS, misspelt).await, "has a value for `nmae`");
    let whole = admin.read(ITEMS, "query", json!({"expand": "supplier"})).await.unwrap_err();
    assert!(whole.mentions(r#"{"supplier.vector":0}"#), "{whole:?}");
    let join =
        json!([{"$lookup": {"from": "suppliers", "localField": "by", "foreignField": "_id", "as": "by"}}]);
    expect_hint(&aggregate(&admin, ITEMS, &join).await.unwrap(), "so no rows join");
}
