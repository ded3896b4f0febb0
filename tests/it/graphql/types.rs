use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{APPS, SHOP, app_document, ask, data, expect_error, from};
use crate::support::{PASSWORD, TestApp, TestAppBuilder, run_node_test};

const OID: &str = "65f000000000000000000001";

const PETS_SDL: &str = r#"
    "How big a pet is."
    enum Size { SMALL LARGE "Not weighed yet." UNKNOWN @deprecated(reason: "Weigh it.") }
    interface Named { name: String }
    type Cat implements Named { name: String, purrs: Boolean, size: Size }
    type Dog implements Named { name: String, size: Size, age: Int!, tricks: [ String! ], toys: [Toy] }
    type Toy { kind: String! }
    union Pet = Cat | Dog
    input Search { sizes: [Size!] = [SMALL], born: DateTime, text: String = "a \"b\"" @deprecated }
    type Query { pets: [Pet], named: [Named], dogs: [Dog], sized(sizes: [Size!]! = [SMALL]): [Named] }
    extend type Query { "Never null." dog(name: String!, search: Search = {sizes: [LARGE]}): Dog! }
"#;

fn pets() -> TestAppBuilder {
    let by_id = json!({"_id": 1});
    let mappings = json!({
        "Size": {"SMALL": 0, "LARGE": 2},
        "Pet": {"$typeResolver": {"Cat": "field-exists(purrs)", "Dog": "field-eq(field=kind, value='\"dog\"')"}},
        // As RESTHeart stores it.
        "Named": {"_$typeResolver": {"Cat": "field-exists(name, purrs)", "Dog": "not (field-exists(purrs) or value-eq(1))"}},
        "Query": {
            "pets": from("pets", json!({"sort": by_id})),
            "named": from("pets", json!({"sort": by_id, "limit": 2})),
            "dogs": from("pets", json!({"find": {"kind": "dog"}, "sort": by_id})),
            "sized": from("pets", json!({"find": {"size": {"_$in": {"_$arg": "sizes"}}}, "sort": by_id})),
            "dog": from("pets", json!({"find": {"name": {"$arg": "name"}}})),
        },
    });
    let pets = json!([
        {"_id": 1, "name": "tabby", "purrs": true, "size": 0},
        {"_id": 2, "name": "collie", "kind": "dog", "size": 2.0, "age": 4, "tricks": ["sit"], "toys": [null, {"kind": "ball"}, {}]},
        {"_id": 3, "name": "stray", "kind": "dog", "size": "UNKNOWN", "tricks": ["beg", null]},
        {"_id": 4, "name": "carp"},
    ]);
    TestApp::builder().documents("shop.pets", pets).documents(APPS, app_document("shop", PETS_SDL, mappings))
}

fn error_paths(reply: &Value) -> Vec<Value> {
    reply["errors"].as_array().into_iter().flatten().map(|error| error["path"].clone()).collect()
}

#[tokio::test]
async fn enums_unions_and_interfaces_follow_their_mappings() {
    let app = pets().start().await;
    let admin = app.admin();
    for (query, expected) in [
        (
            "{ named { __typename name ... on Cat { size } ... on Dog { size } } }",
            json!([{"__typename": "Cat", "name": "tabby", "size": "SMALL"}, {"__typename": "Dog", "name": "collie", "size": "LARGE"}]),
        ),
        ("{ named { ... on Cat { purrs } } }", json!([{"purrs": true}, {}])),
        ("{ named { ...pet } } fragment pet on Pet { ... on Dog { age } }", json!([{}, {"age": 4}])),
        ("{ named: sized { name } }", json!([{"name": "tabby"}])),
        ("{ named: sized(sizes: LARGE) { name } }", json!([{"name": "collie"}])),
        ("{ named: sized(sizes: [UNKNOWN]) { ... on Dog { size } } }", json!([{"size": "UNKNOWN"}])),
        ("query ($hide: Boolean = true) { named { name @skip(if: $hide) } }", json!([{}, {}])),
    ] {
        assert_eq!(data(&admin, SHOP, query).await["named"], expected, "{query}");
    }

    let query = "{ pets { ...names } } fragment names on Pet { ... on Named { name } }";
    let reply = expect_error(ask(&admin, SHOP, query).await, 200, "No `$typeResolver` of `Pet`");
    assert_eq!(
        reply["data"]["pets"],
        json!([{"name": "tabby"}, {"name": "collie"}, {"name": "stray"}, null])
    );
    assert_eq!(error_paths(&reply), [json!(["pets", 3])]);
}

#[tokio::test]
async fn a_null_in_a_non_null_field_rises_to_the_nearest_nullable_one() {
    let app = pets().start().await;
    let admin = app.admin();
    for (query, status, expected, path) in [
        (
            "{ dogs { name age } }",
            200,
            json!({"dogs": [{"name": "collie", "age": 4}, null]}),
            json!(["dogs", 1, "age"]),
        ),
        (
            "{ dogs { name } dogs { age } }",
            200,
            json!({"dogs": [{"name": "collie", "age": 4}, null]}),
            json!(["dogs", 1, "age"]),
        ),
        (
            "{ dogs { tricks } }",
            200,
            json!({"dogs": [{"tricks": ["sit"]}, {"tricks": null}]}),
            json!(["dogs", 1, "tricks", 1]),
        ),
        (
            r#"{ dog(name: "collie") { toys { kind } } }"#,
            200,
            json!({"dog": {"toys": [null, {"kind": "ball"}, null]}}),
            json!(["dog", "toys", 2, "kind"]),
        ),
        (r#"{ dogs { name } dog(name: "stray") { age } }"#, 400, Value::Null, json!(["dog", "age"])),
        (r#"{ dog(name: "none") { name } }"#, 400, Value::Null, json!(["dog"])),
    ] {
        let reply = ask(&admin, SHOP, query).await.expect(status).json();
        assert_eq!((reply.get("data"), error_paths(&reply)), (Some(&expected), vec![path]), "{query}");
    }
}

#[tokio::test]
#[ignore = "needs Node and its packages; .ci/run runs it"]
async fn graphql_js_builds_a_client_schema_from_introspection() {
    let app = pets().config("limits: {max_depth: 8}").start().await;
    let authorization = format!("Basic {}", BASE64_STANDARD.encode(format!("admin:{PASSWORD}")));
    let url = format!("{}{SHOP}", app.url);
    run_node_test(
        "graphql.test.js",
        &[("APP_URL", &url), ("APP_SDL", PETS_SDL), ("APP_AUTHORIZATION", &authorization)],
    )
    .await;
}

#[tokio::test]
async fn scalars_go_in_and_come_out_without_loss() {
    let scalars = [
        "ObjectId",
        "DateTime",
        "Long",
        "Decimal128",
        "Timestamp",
        "Regex",
        "BsonDocument",
        "Int",
        "Float",
        "ID",
        "String",
    ];
    let finders = scalars.map(|scalar| format!("by{scalar}(value: {scalar}!): Row")).join(" ");
    let readers = scalars.map(|scalar| format!("as{scalar}: {scalar}")).join(" ");
    let sdl = format!("type Row {{ id: String {readers} }} type Query {{ row(id: String!): Row {finders} }}");
    let mut mappings = json!({"Row": {"id": "_id"}, "Query": {"row": from("rows", json!({"find": {"_id": {"$arg": "id"}}}))}});
    for scalar in scalars {
        mappings["Row"][format!("as{scalar}")] = "value".into();
        mappings["Query"][format!("by{scalar}")] =
            from("rows", json!({"find": {"value": {"$arg": "value"}}}));
    }
    let (oid, date) = (json!({"$oid": OID}), json!({"$date": 1_700_000_000_000_i64}));
    let (decimal, stamp) = (json!({"$numberDecimal": "1.10"}), json!({"$timestamp": {"t": 1, "i": 2}}));
    let regex = json!({"$regularExpression": {"pattern": "^x", "options": "i"}});
    let stored = json!({
        "oid": oid, "date": {"$date": "2023-11-14T22:13:20Z"}, "long": 9_007_199_254_740_993_i64, "decimal": decimal,
        "stamp": stamp, "regex": regex, "text": "hello", "object": {"a": {"b": oid}}, "int": 5, "double": 2.5,
        "nan": {"$numberDouble": "NaN"},
    });
    let rows: Value =
        stored.as_object().unwrap().iter().map(|(id, value)| json!({"_id": id, "value": value})).collect();
    let app =
        TestApp::builder().documents("shop.rows", rows).documents(APPS, app_document("shop", &sdl, mappings));
    let app = app.start().await;
    let admin = app.admin();

    for (id, scalar, expected) in [
        ("oid", "ObjectId", oid.clone()),
        ("oid", "ID", json!(OID)),
        ("oid", "String", json!(OID)),
        ("date", "DateTime", date.clone()),
        ("long", "Long", json!(9_007_199_254_740_993_i64)),
        ("decimal", "Decimal128", decimal.clone()),
        ("decimal", "Float", json!(1.1)),
        ("stamp", "Timestamp", stamp.clone()),
        ("regex", "Regex", regex),
        ("object", "BsonDocument", json!({"a": {"b": oid}})),
        ("int", "Long", json!(5)),
        ("int", "Float", json!(5)),
        ("int", "ID", json!("5")),
        ("double", "Decimal128", json!({"$numberDecimal": "2.5"})),
        ("long", "Int", Value::Null),
        ("double", "Int", Value::Null),
        ("text", "Int", Value::Null),
        ("nan", "Float", Value::Null),
        ("object", "String", Value::Null),
    ] {
        let reply = ask(&admin, SHOP, &format!(r#"{{ row(id: "{id}") {{ value: as{scalar} }} }}"#))
            .await
            .expect(200)
            .json();
        assert_eq!(reply["data"]["row"], json!({"value": expected}), "{id} as {scalar}");
        assert_eq!(reply.get("errors").is_some(), expected.is_null(), "{reply}");
    }

    for (scalar, value, found) in [
        ("ObjectId", json!(OID), Some("oid")),
        ("ObjectId", oid.clone(), Some("oid")),
        ("ID", oid.clone(), Some("oid")),
        ("DateTime", json!("2023-11-14T23:13:20+01:00"), Some("date")),
        ("DateTime", json!("1700000000000"), Some("date")),
        ("DateTime", date, Some("date")),
        ("Long", json!(9_007_199_254_740_993_i64), Some("long")),
        ("Long", json!("9007199254740993"), Some("long")),
        ("Decimal128", json!("1.10"), Some("decimal")),
        ("Decimal128", json!(1.1), Some("decimal")),
        ("Timestamp", json!({"t": 1, "i": 2}), Some("stamp")),
        ("Timestamp", stamp, Some("stamp")),
        ("Regex", json!("^hel"), Some("text")),
        ("BsonDocument", json!({"a": {"b": oid}}), Some("object")),
        ("Float", json!(5), Some("int")),
        ("ObjectId", json!("abc"), None),
        ("DateTime", json!("14/11/2023"), None),
        ("Long", json!(1.5), None),
        ("Int", json!(2_147_483_648_i64), None),
        ("Decimal128", json!("one"), None),
        ("Regex", json!("a\u{0}"), None),
        ("String", json!(5), None),
    ] {
        let query = format!("query ($value: {scalar}!) {{ row: by{scalar}(value: $value) {{ id }} }}");
        let reply = admin.post(SHOP, json!({"query": query, "variables": {"value": value}})).await;
        match found {
            Some(id) => {
                assert_eq!(reply.expect(200).json(), json!({"data": {"row": {"id": id}}}), "{scalar} {value}")
            }
            None => drop(expect_error(reply, 400, &format!("expected a value of type `{scalar}!`"))),
        }
    }
    let literals = "{ a: byLong(value: 9007199254740993) { id } b: byTimestamp(value: {t: 1, i: 2}) { id } }";
    assert_eq!(data(&admin, SHOP, literals).await, json!({"a": {"id": "long"}, "b": {"id": "stamp"}}));
}
