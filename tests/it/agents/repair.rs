//! Values are converted to their field's type where that leaves no doubt.

use serde_json::{Value, json};

use super::*;

fn deliveries() -> Value {
    json!([
        {"_id": 1, "supplier": {"$oid": SUPPLIER}, "at": {"$date": "2024-12-31T23:30:00Z"}, "quantity": 3,
         "serial": 9_007_199_254_740_992_i64, "price": {"$numberDecimal": "19.99"}, "open": true,
         "code": SUPPLIER, "day": "2025-01-01", "zip": "01234", "either": SUPPLIER,
         "lines": [{"part": {"$oid": SUPPLIER}, "due": {"$date": "2025-02-01T00:00:00Z"}}]},
        {"_id": 2, "supplier": {"$oid": OTHER_SUPPLIER}, "at": {"$date": "2025-01-01T10:00:00Z"}, "quantity": 8,
         "serial": 9_007_199_254_740_993_i64, "price": {"$numberDecimal": "5.10"}, "open": false,
         "code": "plain", "day": "2025-01-02", "zip": "42", "either": {"$oid": OTHER_SUPPLIER},
         "lines": [{"part": {"$oid": OTHER_SUPPLIER}, "due": {"$date": "2025-03-01T00:00:00Z"}}]},
    ])
}

async fn start() -> (TestApp, Agent) {
    let app = shop(opted_in_with(json!({"aggregate": true})), deliveries()).start().await;
    let agent = app.admin().agent().await;
    (app, agent)
}

/// Each filter finds these ids, and says that it was repaired.
async fn assert_repaired(agent: &Agent, cases: &[(Value, Value)]) {
    for (filter, expected) in cases {
        let result = query(agent, filter).await;
        assert_eq!(&ids(&result), expected, "{filter}");
        assert_hint(&result, "converted");
    }
}

#[tokio::test]
async fn a_hex_string_matches_an_object_id_field() {
    let (_app, agent) = start().await;
    let result = query(&agent, &json!({"supplier": SUPPLIER})).await;
    assert_eq!(ids(&result), json!([1]));
    assert_hint(&result, "`supplier`");
    let exact = query(&agent, &json!({"supplier": {"$oid": SUPPLIER}})).await;
    assert_eq!((ids(&exact), exact.get("hints")), (json!([1]), None));
}

#[tokio::test]
async fn an_iso_string_matches_a_date_field_with_or_without_time_and_offset() {
    let (_app, agent) = start().await;
    let since = |text: &str| json!({"at": {"$gte": text}});
    let cases = [
        (since("2025-01-01"), json!([2])),
        (since("2024-12-31T23:30:00"), json!([1, 2])),
        (since("2024-12-31 23:31"), json!([2])),
        (since("2024-12-31T23:30:00.001Z"), json!([2])),
        (since("2025-01-01T00:30:00+01:00"), json!([1, 2])),
        (since("2024-12-31T18:31:00-0500"), json!([2])),
        (json!({"at": "2025-01-01T10:00:00Z"}), json!([2])),
    ];
    assert_repaired(&agent, &cases).await;
}

#[tokio::test]
async fn a_date_that_cannot_be_read_is_an_invalid_argument() {
    let (_app, agent) = start().await;
    for text in ["next tuesday", "2025-02-30", ""] {
        let args = json!({"filter": {"at": {"$date": text}}});
        assert!(
            refused(agent.read(ITEMS, "query", args.clone()).await, "invalid_argument").mentions("$date")
        );
        refused(agent.how_to_call(ITEMS, "query", args).await, "invalid_argument");
    }
    assert_hint(&query(&agent, &json!({"at": {"$gt": "next tuesday"}})).await, "date");
}

#[tokio::test]
async fn an_integer_beyond_2_to_the_53_is_found_exactly_and_returned_as_number_long() {
    let (app, agent) = start().await;
    let wrapped = json!({"$numberLong": "9007199254740993"});
    let filters = [
        json!({"serial": 9_007_199_254_740_993_i64}),
        json!({"serial": wrapped}),
        json!({"serial": "9007199254740993"}),
        json!(r#"{"serial": 9007199254740993}"#),
    ];
    for filter in filters {
        let result = query(&agent, &filter).await;
        assert_eq!((ids(&result), &result["body"][0]["serial"]), (json!([2]), &wrapped), "{filter}");
    }
    agent.call(ITEMS, "create", json!({"body": {"_id": 3, "serial": i64::MAX}})).await.unwrap();
    assert_eq!(stored(&app).await[2]["serial"], i64::MAX);
}

#[tokio::test]
async fn an_id_is_found_as_a_number_or_as_text() {
    let app = shop(opted_in(), json!([{"_id": 42}, {"_id": 9_007_199_254_740_993_i64}]))
        .collection("shop.named", opted_in())
        .documents("shop.named", json!([{"_id": "42"}, {"_id": SUPPLIER}]))
        .collection("shop.generated", opted_in())
        .documents("shop.generated", json!({"_id": {"$oid": SUPPLIER}}))
        .start()
        .await;
    let agent = app.admin().agent().await;
    let cases = [
        (ITEMS, json!(42), json!(42)),
        (ITEMS, json!("42"), json!(42)),
        (ITEMS, json!("9007199254740993"), json!({"$numberLong": "9007199254740993"})),
        ("/shop/named", json!(42), json!("42")),
        ("/shop/named", json!("42"), json!("42")),
        ("/shop/named", json!(SUPPLIER), json!(SUPPLIER)),
        ("/shop/generated", json!(SUPPLIER), json!({"$oid": SUPPLIER})),
        ("/shop/generated", json!({"$oid": SUPPLIER}), json!({"$oid": SUPPLIER})),
    ];
    for (resource, id, expected) in cases {
        let found = agent.read(resource, "get", json!({"id": id})).await;
        assert_eq!(found.map(|result| result["body"]["_id"].clone()), Ok(expected), "{resource} {id}");
        agent.describe_and_send(resource, "get", json!({"id": id})).await.expect(200);
    }
    assert_eq!(
        agent.call(ITEMS, "delete", json!({"id": "42"})).await.unwrap()["body"],
        json!({"deleted": 1})
    );
}

#[tokio::test]
async fn a_misspelt_field_finds_nothing_and_a_hint_names_the_right_one() {
    let (_app, agent) = start().await;
    let cases = [
        (json!({"quantiy": {"$lt": 5}}), "`quantity`"),
        (json!({"$or": [{"Quantity": 3}, {"zip": "0"}]}), "`quantity`"),
        (json!({"lines": {"$elemMatch": {"prat": 1}}}), "`lines.part`"),
    ];
    for (filter, meant) in cases {
        let result = query(&agent, &filter).await;
        assert_eq!(result["body"], json!([]));
        assert_hint(&result, meant);
        assert_hint(&agent.read(ITEMS, "size", json!({"filter": filter})).await.unwrap(), meant);
    }
    assert_hint(&query(&agent, &json!({"quantity": {"$lt": 0}})).await, "from");
}

#[tokio::test]
async fn a_misspelt_field_earns_a_hint_even_where_rows_match() {
    let (_app, agent) = start().await;
    let everything = json!({"quantiy": {"$ne": 3}});
    assert_hint(&query(&agent, &everything).await, "`quantity`");
    assert_hint(
        &agent.call(ITEMS, "delete_many", json!({"filter": everything})).await.unwrap(),
        "`quantity`",
    );
    assert_hint(&agent.read(ITEMS, "query", json!({"sort": "-quantiy"})).await.unwrap(), "`quantity`");
    assert_hint(&query(&agent, &json!({"$expr": {"$lt": ["$quantiy", 5]}})).await, "`quantity`");
    let total = json!({"pipeline": [{"$group": {"_id": null, "units": {"$sum": "$quantiy"}}}]});
    assert_hint(&agent.read(ITEMS, "aggregate", total).await.unwrap(), "`quantity`");
}

#[tokio::test]
async fn values_are_repaired_at_any_depth() {
    let (_app, agent) = start().await;
    let cases = [
        (json!({"supplier": {"$in": [OTHER_SUPPLIER, null]}}), json!([2])),
        (json!({"supplier": {"$nin": [OTHER_SUPPLIER]}}), json!([1])),
        (json!({"supplier": {"$not": {"$eq": SUPPLIER}}}), json!([2])),
        (json!({"$or": [{"$and": [{"quantity": "3"}, {"open": "true"}]}, {"_id": "7"}]}), json!([1])),
        (json!({"$nor": [{"price": 19.99}]}), json!([2])),
        (json!({"lines.part": SUPPLIER}), json!([1])),
        (json!({"lines.0.part": {"$all": [SUPPLIER]}}), json!([1])),
        (
            json!({"lines": {"$elemMatch": {"part": OTHER_SUPPLIER, "due": {"$gt": "2025-02-15"}}}}),
            json!([2]),
        ),
        (json!({"$expr": {"$gte": ["$at", "2025-01-01"]}}), json!([2])),
        (
            json!({"$expr": {"$and": [{"$in": ["$supplier", [SUPPLIER]]}, {"$gt": ["5", "$quantity"]}]}}),
            json!([1]),
        ),
    ];
    assert_repaired(&agent, &cases).await;
}

#[tokio::test]
async fn a_pipeline_is_repaired_as_far_as_its_fields_are_the_stored_ones() {
    let (_app, agent) = start().await;
    let (matching, only_ids) = (json!({"$match": {"supplier": SUPPLIER}}), json!({"$project": {"_id": 1}}));
    let as_text = json!({"supplier": {"$toString": "$supplier"}});
    let cases = [
        (json!([matching, only_ids]), json!([{"_id": 1}])),
        (
            json!([{"$set": {"twice": {"$multiply": ["$quantity", 2]}}}, matching, only_ids]),
            json!([{"_id": 1}]),
        ),
        (json!([{"$project": {"supplier": 1}}, matching, only_ids]), json!([{"_id": 1}])),
        (json!([{"$set": as_text}, matching, only_ids]), json!([{"_id": 1}])),
        (json!([{"$project": as_text}, matching, only_ids]), json!([{"_id": 1}])),
        (
            json!([{"$facet": {"text": [{"$set": as_text}, matching, only_ids], "id": [matching, only_ids]}}]),
            json!([{"text": [{"_id": 1}], "id": [{"_id": 1}]}]),
        ),
    ];
    for (pipeline, expected) in cases {
        let result = agent.read(ITEMS, "aggregate", json!({"pipeline": pipeline})).await.unwrap();
        assert_eq!(result["body"], expected, "{pipeline}");
    }
}

#[tokio::test]
async fn a_field_that_really_holds_strings_is_left_alone() {
    let (_app, agent) = start().await;
    for filter in [json!({"code": SUPPLIER}), json!({"day": "2025-01-01"}), json!({"zip": "01234"})] {
        let result = query(&agent, &filter).await;
        assert_eq!((ids(&result), result.get("hints")), (json!([1]), None), "{filter}");
    }
    assert_hint(&query(&agent, &json!({"zip": 42})).await, "string");
    let mixed = query(&agent, &json!({"either": {"$in": [SUPPLIER, OTHER_SUPPLIER]}})).await;
    assert_eq!(ids(&mixed), json!([1]));
    assert_hint(&mixed, "$oid");
}

#[tokio::test]
async fn a_variable_takes_the_type_of_the_field_that_it_is_compared_with() {
    let stages = json!([{"_$match": {"supplier": {"_$var": "supplier"}, "at": {"_$lt": {"_$var": "before"}},
        "quantity": {"_$gte": {"_$var": "least"}}}}]);
    let aggregation = joined(json!({"uri": "late", "type": "pipeline", "stages": stages}), opted_in());
    let app = shop(json!({"aggrs": [aggregation]}), deliveries()).start().await;
    let (agent, resource) = (app.admin().agent().await, "/shop/items/_aggrs/late");
    let variables = json!({"supplier": SUPPLIER, "before": "2025-01-01", "least": "2"});
    for args in [variables.clone(), json!({"avars": variables})] {
        let result = agent.read(resource, "execute", args.clone()).await.unwrap();
        assert_eq!(ids(&result), json!([1]));
        assert_hint(&result, "converted");
        assert_eq!(agent.describe_and_send(resource, "execute", args).await.expect(200).json()[0]["_id"], 1);
    }
}

#[tokio::test]
async fn a_stored_value_is_converted_only_on_the_word_of_a_schema() {
    let properties = json!({"at": {"bsonType": "date"}, "quantity": {"type": "integer"}, "code": {"type": "string"},
        "lines": {"type": "array", "items": {"type": "object", "properties": {"part": {"bsonType": "objectId"}}}}});
    let app = TestApp::builder()
        .collection(STORED, with_properties(properties))
        .collection("shop.plain", opted_in())
        .documents("shop.plain", deliveries())
        .start()
        .await;
    let agent = app.admin().agent().await;
    let body = json!({"_id": 9, "at": "2025-05-01", "quantity": "4", "code": SUPPLIER, "lines": [{"part": SUPPLIER}]});
    assert_hint(&agent.call(ITEMS, "create", json!({"body": body})).await.unwrap(), "converted");
    let push = json!({"$push": {"lines": {"$each": [{"part": OTHER_SUPPLIER}]}}, "$inc": {"quantity": "1"}});
    agent.call(ITEMS, "update", json!({"id": 9, "body": push})).await.unwrap();
    let converted = json!({"at": {"$date": "2025-05-01T00:00:00Z"}, "quantity": 5, "code": SUPPLIER,
        "lines": [{"part": {"$oid": SUPPLIER}}, {"part": {"$oid": OTHER_SUPPLIER}}]});
    assert_eq!(app.mongo.find(STORED, converted).await.len(), 1, "{:?}", stored(&app).await);

    assert_hint(&agent.call("/shop/plain", "create", json!({"body": body})).await.unwrap(), "`at`");
    assert_eq!(app.mongo.find("shop.plain", body).await.len(), 1);
}

#[tokio::test]
async fn how_to_call_prints_the_repaired_request() {
    let (_app, agent) = start().await;
    let args =
        json!({"filter": {"supplier": OTHER_SUPPLIER, "at": {"$gte": "2025-01-01"}}, "keys": {"_id": 1}});
    assert_eq!(agent.describe_and_send(ITEMS, "query", args).await.expect(200).json(), json!([{"_id": 2}]));
}
