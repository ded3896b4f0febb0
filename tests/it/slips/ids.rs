//! Ids of every type, and UUIDs as old drivers stored them.

use bson::uuid::UuidRepresentation::{CSharpLegacy, JavaLegacy, PythonLegacy};
use bson::{Binary, Uuid, doc};
use serde_json::{Value, json};

use super::{column, expect_hint, query};
use crate::questions::{aggregate, open, patient, refused};

const UUID: &str = "00112233-4455-4677-8899-aabbccddeeff";
const HEX: &str = "65a1b2c3d4e5f60718293a4b";
const THINGS: &str = "/shop/things";

#[tokio::test]
async fn any_id_works_in_get_update_and_delete() {
    let ids = [
        json!({"$uuid": UUID}),
        json!({"$binary": {"base64": "AQI=", "subType": "00"}}),
        json!({"site": "a/b", "n": 1}),
        json!({"$timestamp": {"t": 1, "i": 2}}),
        json!({"$oid": HEX}),
        json!(HEX),
        json!("_size"),
        json!(""),
        json!(".."),
        json!(7),
        json!("7"),
        json!(1.5),
        json!(true),
        Value::Null,
    ];
    let rows = ids.iter().enumerate().map(|(n, id)| json!({"_id": id, "n": n})).collect();
    let app = patient().collection("shop.things", open()).documents("shop.things", rows).start().await;
    let admin = app.admin().agent().await;
    let read = async |path: &str| {
        let contents = admin
            .rpc("resources/read", json!({"uri": format!("{}{THINGS}/{path}", app.url)}))
            .await
            .expect(path);
        serde_json::from_str::<Value>(contents["contents"][0]["text"].as_str().unwrap()).unwrap()["n"].clone()
    };
    for (path, n) in [(UUID, 0), (HEX, 5), ("7?id_type=NUMBER", 9), ("7", 10), ("1.5", 11), ("true", 12)] {
        assert_eq!(read(path).await, n, "{path}");
    }
    for (n, id) in ids.iter().enumerate() {
        assert_eq!(admin.read(THINGS, "get", json!({"id": id})).await.unwrap()["body"]["n"], n, "{id}");
        assert_eq!(
            admin.describe_and_send(THINGS, "get", json!({"id": id})).await.expect(200).json()["n"],
            n
        );
        admin.call(THINGS, "update", json!({"id": id, "body": {"n": -1}})).await.unwrap();
        assert_eq!(app.mongo.find("shop.things", json!({"n": -1})).await.len(), 1, "{id}");
        admin.call(THINGS, "delete", json!({"id": id})).await.unwrap();
        // A repeat must not go on to the id that looks the same.
        refused(admin.call(THINGS, "delete", json!({"id": id})).await, "not_found");
        assert_eq!(app.mongo.find("shop.things", json!({})).await.len(), ids.len() - n - 1, "{id}");
    }
}

#[tokio::test]
async fn uuid_text_matches_a_legacy_uuid_in_each_byte_order() {
    let orders = [("python", PythonLegacy), ("java", JavaLegacy), ("csharp", CSharpLegacy)];
    let app = orders
        .iter()
        .fold(patient(), |app, (name, _)| app.collection(&format!("shop.{name}"), open()))
        .start()
        .await;
    let admin = app.admin().agent().await;
    for (name, order) in orders {
        let row = |n: i32, text: &str| doc! { "_id": Binary::from_uuid_with_representation(Uuid::parse_str(text).unwrap(), order), "n": n };
        let rows = [row(1, UUID), row(2, "f0e1d2c3-b4a5-4697-a879-6a5b4c3d2e1f")];
        app.mongo.collection(&format!("shop.{name}")).insert_many(rows).await.unwrap();
        let resource = &format!("/shop/{name}");
        for (filter, n) in [
            (json!({"_id": UUID}), 1),
            (json!({"_id": {"$in": [{"$uuid": UUID}]}}), 1),
            (json!({"_id": {"$ne": UUID.to_uppercase()}}), 2),
            (json!({"$expr": {"$eq": ["$_id", UUID]}}), 1),
        ] {
            let result = query(&admin, resource, json!({"filter": filter})).await;
            assert_eq!(column(&result, "n"), json!([n]), "{name} {filter}");
            expect_hint(&result, "legacy UUIDs");
            assert_eq!(
                aggregate(&admin, resource, &json!([{"$match": filter}])).await.unwrap()["body"],
                result["body"]
            );
        }
        admin.call(resource, "delete", json!({"id": UUID})).await.unwrap();
    }
}
