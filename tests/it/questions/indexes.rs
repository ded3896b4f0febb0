//! Pages use the index of their sort, and `explain` says which index serves or would serve.

use bson::doc;

use super::*;

const EVENTS: &str = "/shop/events";

/// 3,000 events, seven to each `t`, with an index on `t`. `clerk` reads two thirds of them, without `secret`.
async fn events() -> TestApp {
    let events = (0..3000).map(
        |id| json!({"_id": (id * 7919) % 3000, "t": id / 7, "kind": id % 5, "site": id % 3, "secret": id}),
    );
    let rules = json!({"readFilter": {"site": {"$ne": 0}}, "projectResponse": {"secret": 0}});
    let app = shop()
        .collection("shop.events", open())
        .documents("shop.events", events.collect())
        .permission(confined(EVENTS, rules))
        .start()
        .await;
    create_index(&app, "shop.events", json!({"t": 1})).await;
    app
}

async fn explain(agent: &Agent, args: Value) -> Value {
    let mut plan = agent.read(EVENTS, "explain", args).await.unwrap()["body"].take();
    assert!(plan.as_object_mut().unwrap().shift_remove("ms").unwrap().is_u64());
    plan
}

#[tokio::test]
async fn pages_follow_an_index_without_id_and_have_no_gaps_or_repeats() {
    let app = events().await;
    app.mongo.insert("shop.events", json!([{"_id": "a", "site": 1}, {"_id": "b", "t": null, "site": 1}, {"_id": "c", "t": "text", "site": 1}])).await;
    for (user, total) in [("admin", 3003), ("clerk", 2003)] {
        let agent = app.user(user).agent().await;
        agent.context(EVENTS).await.unwrap();
        for sort in ["-t", "t", "t,-kind"] {
            let mut call = json!({"resource": EVENTS, "action": "query", "args": {"sort": sort, "keys": ["t"], "pagesize": 100}});
            let mut seen = Vec::new();
            for page in 0.. {
                let mut result = Value::Null;
                let reading = async { result = agent.tool("read_api", call.clone()).await.unwrap() };
                if [1, 12].contains(&page) {
                    let examined = examined_during(&app, reading).await;
                    assert!(examined < 500, "{user}: page {page} by {sort} examined {examined}");
                } else {
                    reading.await;
                }
                seen.extend(result["body"].as_array().unwrap().iter().cloned());
                let Some(cursor) = result.get("next_cursor") else { break };
                call["cursor"] = cursor.clone();
            }
            let times: Vec<i64> = seen.iter().filter_map(|row| row["t"].as_i64()).collect();
            assert!(times.is_sorted_by_key(|time| if sort == "-t" { -time } else { *time }));
            let distinct: std::collections::HashSet<String> =
                seen.iter().map(|row| row["_id"].to_string()).collect();
            assert_eq!((seen.len(), distinct.len()), (total, total), "{user} by {sort}");
        }
    }
}

#[tokio::test]
async fn explain_gives_the_plan_and_the_index_that_would_serve() {
    let app = events().await;
    let admin = app.admin().agent().await;
    let narrowed = json!({"plan": "index", "index": "t_1", "returned": 7, "examined": 7});
    assert_eq!(explain(&admin, json!({"filter": {"t": 3}, "sort": "t"})).await, narrowed);
    assert_eq!(explain(&admin, json!({"pipeline": [{"$match": {"t": 3}}]})).await, narrowed);
    assert_eq!(
        explain(&admin, json!({"sort": "-t"})).await,
        json!({"plan": "index", "index": "t_1", "returned": 50, "examined": 53})
    );
    assert_eq!(
        admin.describe_and_send(EVENTS, "explain", json!({"filter": {"t": 3}})).await.expect(200).json()["plan"],
        "index"
    );

    let scan = explain(&admin, json!({"filter": {"kind": 1, "secret": {"$gt": 5}}, "sort": "-site"})).await;
    let advice = r#"An index on `events` with the keys {"kind":1,"site":-1,"secret":1} would serve this."#;
    assert_eq!(scan, json!({"plan": "scan", "returned": 50, "examined": 3000, "advice": advice}));
    // The default order reads the index on `_id`, which narrows nothing.
    assert_eq!(explain(&admin, json!({"filter": {"kind": 1}})).await["plan"], "scan");
    let joining = json!([{"$match": {"t": 3}}, {"$lookup": {"from": "orders", "localField": "kind", "foreignField": "buyer", "as": "all"}}]);
    assert_eq!(
        explain(&admin, json!({"pipeline": joining})).await["advice"],
        r#"An index on `orders` with the keys {"buyer":1} would serve this."#
    );
    refused(admin.read(EVENTS, "explain", json!({"pipeline": [], "filter": {}})).await, "invalid_argument");
}

#[tokio::test]
async fn a_plan_tells_nothing_of_hidden_rows_or_of_an_index_on_a_hidden_field() {
    let app = events().await;
    create_index(&app, "shop.events", json!({"kind": 1, "secret": 1})).await;
    let clerk = app.user("clerk").agent().await;
    assert_eq!(
        explain(&clerk, json!({"filter": {"t": 3}})).await,
        json!({"plan": "index", "index": "t_1", "returned": 4})
    );
    let plan = explain(&clerk, json!({"filter": {"kind": 1}})).await;
    assert!(plan["plan"] == "scan" && !plan.to_string().contains("secret"), "{plan}");
}

#[tokio::test]
async fn a_timeout_names_the_index_that_would_serve() {
    let app = events().await;
    let admin = app.admin().agent().await;
    admin.context(EVENTS).await.unwrap();
    let data = doc! { "failCommands": ["find"], "errorCode": 50, "namespace": "shop.events" };
    app.mongo
        .admin_command(doc! { "configureFailPoint": "failCommand", "mode": "alwaysOn", "data": data })
        .await;
    let error = refused(admin.read(EVENTS, "query", json!({"filter": {"kind": 1}})).await, "timeout");
    assert!(error.mentions(r#"keys {"kind":1}"#), "{error:?}");
    assert!(
        app.admin()
            .get(EVENTS)
            .query("filter", json!({"kind": 1}))
            .await
            .expect(408)
            .text
            .contains("would serve this")
    );
}

#[tokio::test]
async fn explain_counts_the_cost_of_ties_and_advises_an_index_with_id() {
    let rows = (0..6000).map(|id| json!({"_id": id, "state": if id < 3000 { "old" } else { "new" }}));
    let app =
        patient().collection("shop.events", open()).documents("shop.events", rows.collect()).start().await;
    create_index(&app, "shop.events", json!({"state": 1})).await;
    let admin = app.admin().agent().await;
    for (args, keys) in [
        (json!({"sort": "state"}), r#"{"state":1,"_id":1}"#),
        (json!({"filter": {"state": "old"}}), r#"{"state":1,"_id":-1}"#),
    ] {
        let plan = explain(&admin, args).await;
        assert!(
            plan["examined"].as_u64() >= Some(3000) && plan["advice"].as_str().unwrap().contains(keys),
            "{plan}"
        );
    }
}
