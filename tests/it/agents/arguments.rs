//! Arguments are accepted in the forms that agents really send, and refused by name otherwise.

use serde_json::{Value, json};

use super::*;

async fn start() -> (TestApp, Agent) {
    let documents = numbered(4, |number| json!({"_id": number, "quantity": 10 - number, "name": "bolt"}));
    let app = shop(opted_in_with(json!({"aggregate": true})), documents).start().await;
    let agent = app.admin().agent().await;
    (app, agent)
}

#[tokio::test]
async fn json_text_numeric_text_either_form_of_sort_and_null_are_accepted() {
    let (app, agent) = start().await;
    let cases = [
        (json!(r#"{"filter": {"_id": 2}}"#), json!([2])),
        (json!({"filter": r#"{"quantity": {"$gt": 8}}"#}), json!([1])),
        (json!({"pagesize": "2", "page": "2"}), json!([2, 1])),
        (json!({"pagesize": 1.0, "with_count": "true"}), json!([4])),
        (json!({"sort": {"quantity": -1}}), json!([1, 2, 3, 4])),
        (json!({"sort": r#"{"quantity": -1}"#}), json!([1, 2, 3, 4])),
        (json!({"sort": "-quantity"}), json!([1, 2, 3, 4])),
        (json!({"sort": "name, quantity desc"}), json!([1, 2, 3, 4])),
        (json!({"sort": "quantity", "keys": ["name"]}), json!([4, 3, 2, 1])),
        (
            json!({"filter": null, "sort": null, "keys": null, "page": null, "expand": null}),
            json!([4, 3, 2, 1]),
        ),
        (Value::Null, json!([4, 3, 2, 1])),
    ];
    for (args, expected) in cases {
        assert_eq!(
            agent.read(ITEMS, "query", args.clone()).await.map(|result| ids(&result)),
            Ok(expected),
            "{args}"
        );
    }
    let unset = json!({"dry_run": null, "confirm": null, "idempotency_key": null});
    call_with(&agent, "create", &json!({"body": r#"[{"_id": 5}, {"_id": 6}]"#}), unset).await.unwrap();
    agent.call(ITEMS, "update", json!({"id": 5, "body": r#"{"name": "{not: parsed}"}"#})).await.unwrap();
    assert_eq!(stored(&app).await[4]["name"], "{not: parsed}");
    call_with(&agent, "delete", &json!({"id": 6}), json!({"dry_run": "true"})).await.unwrap();
    refused(
        call_with(&agent, "delete", &json!({"id": 6}), json!({"dry_run": "yes"})).await,
        "invalid_argument",
    );
    assert_eq!(stored(&app).await.len(), 6);
}

#[tokio::test]
async fn an_unknown_argument_is_refused_with_the_name_of_the_right_one() {
    let (app, agent) = start().await;
    let cases = [
        ("query", json!({"skip": 2}), "`page`"),
        ("query", json!({"limit": 2}), "`pagesize`"),
        ("query", json!({"projection": {"name": 1}}), "`keys`"),
        ("query", json!({"fliter": {}}), "`filter`"),
        ("get", json!({"_id": 1}), "`id`"),
        ("create", json!({"document": {}}), "`body`"),
        ("delete", json!({"id": 1, "dry_run": true}), "beside `args`"),
        ("delete", json!({"filter": {"_id": 1}}), "`id`"),
    ];
    for (action, args, right) in cases {
        let error = refused(agent.call(ITEMS, action, args).await, "invalid_argument");
        assert!(error.mentions(right), "{right} is not in {error:?}");
    }
    let misspelt = call_with(&agent, "delete", &json!({"id": 1}), json!({"dryRun": true})).await;
    assert!(refused(misspelt, "invalid_argument").mentions("`dry_run`"));
    assert_eq!(stored(&app).await.len(), 4);
}

#[tokio::test]
async fn field_names_are_only_names_and_code_is_never_run() {
    let (app, agent) = start().await;
    let code = json!({"$function": {"body": "function() { return true }", "args": [], "lang": "js"}});
    for args in [
        json!({"filter": {"$where": "true"}}),
        json!({"filter": {"$or": [{"$expr": code}]}}),
        json!({"keys": {"computed": code}}),
        json!({"sort": {"$where": 1}}),
    ] {
        let error = agent.read(ITEMS, "query", args.clone()).await.expect_err(&args.to_string());
        assert!(["invalid_argument", "forbidden"].contains(&error.code.as_str()), "{args}: {error:?}");
    }
    let name = r#"a"}&pagesize=1&filter={"_id":1}#"#;
    let args = json!({"sort": {name: 1}, "filter": {name: null}});
    assert_eq!(ids(&agent.read(ITEMS, "query", args.clone()).await.unwrap()), json!([1, 2, 3, 4]));
    assert_eq!(
        agent.describe_and_send(ITEMS, "query", args).await.expect(200).json().as_array().unwrap().len(),
        4
    );
    for id in [json!("*"), json!("_meta"), json!(".."), json!("1/../*"), json!({"$ne": null}), json!("")] {
        let error = agent.call(ITEMS, "delete", json!({"id": id})).await.expect_err(&id.to_string());
        assert!(["invalid_argument", "not_found"].contains(&error.code.as_str()), "{id}: {error:?}");
    }
    assert_eq!(stored(&app).await.len(), 4);
}

fn odd_value(random: &mut fastrand::Rng, depth: u32) -> Value {
    const KEYS: [&str; 22] = [
        "name",
        "quantity",
        "_id",
        "",
        ".",
        "a..b",
        "name.0",
        "\0",
        "$",
        "$in",
        "$or",
        "$not",
        "$elemMatch",
        "$date",
        "$oid",
        "$regex",
        "$set",
        "$inc",
        "$rename",
        "$match",
        "$expr",
        "$facet",
    ];
    match random.u8(..if depth == 0 { 4 } else { 10 }) {
        0 => random.choice(KEYS).into(),
        1 => random.choice([0, 1, -1, i64::MAX, i64::MIN]).into(),
        2 => random.choice([json!(null), json!(true), json!(1e308), json!(0.5), json!(u64::MAX)]).into(),
        3 => random.choice(["{", "[]", "é\u{1F600}", "-", "2025-13-01", "$name"]).into(),
        4 | 5 => (0..random.u8(..3)).map(|_| odd_value(random, depth - 1)).collect(),
        _ => (0..random.u8(1..3))
            .map(|_| (KEYS[random.usize(..KEYS.len())], odd_value(random, depth - 1)))
            .collect(),
    }
}

#[tokio::test]
async fn malformed_arguments_never_cause_an_internal_error_or_a_write() {
    let (app, agent) = start().await;
    let before = stored(&app).await;
    let targets = [
        ("query", "filter"),
        ("query", "sort"),
        ("query", "keys"),
        ("query", "page"),
        ("query", "pagesize"),
        ("query", "expand"),
        ("get", "id"),
        ("aggregate", "pipeline"),
        ("create", "body"),
        ("update", "body"),
        ("delete", "id"),
        ("delete_many", "filter"),
    ];
    let (mut random, mut faults) = (fastrand::Rng::with_seed(6), Vec::new());
    for (action, name) in targets.into_iter().cycle().take(600) {
        let mut args = if action == "update" { json!({"id": 1}) } else { json!({}) };
        args[name] = odd_value(&mut random, 3);
        if let Err(error) = call_with(&agent, action, &args, json!({"dry_run": true})).await
            && ["internal", "unavailable", "outcome_unknown"].contains(&error.code.as_str())
        {
            faults.push(format!("{action} {args}: {}", error.message));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert_eq!(stored(&app).await, before);
}
