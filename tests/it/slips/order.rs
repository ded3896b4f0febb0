//! Orders that a read must keep, and pages of rows whose ids repeat.

use serde_json::{Value, json};

use super::{column, create, query};
use crate::questions::{aggregate, create_index, open, patient};
use crate::support::Agent;
use crate::support::definitions::may_read;

/// One field of every row, by following cursors.
async fn paged(agent: &Agent, resource: &str, args: Value, field: &str) -> Vec<Value> {
    let (mut values, mut cursor) = (Vec::new(), Value::Null);
    loop {
        let call = json!({"resource": resource, "action": "query", "args": args, "cursor": cursor});
        let mut page = agent.tool("read_api", call).await.unwrap();
        values.extend(column(&page, field).as_array().unwrap().clone());
        cursor = page["next_cursor"].take();
        if cursor.is_null() {
            return values;
        }
    }
}

fn sorted(mut values: Vec<Value>) -> Vec<Value> {
    values.sort_by_key(Value::as_i64);
    values
}

#[tokio::test]
async fn near_gives_the_nearest_first_wherever_it_stands() {
    let place = |id: i32, x: i32| json!({"_id": id, "open": id != 2, "loc": {"type": "Point", "coordinates": [x, 0]}, "xy": [x, 0]});
    let near = json!({"loc": {"$near": {"$geometry": {"type": "Point", "coordinates": [0, 0]}, "$maxDistance": 400_000}}});
    let mapping = json!({"db": "shop", "collection": "places", "find": {"xy": {"_$near": [0, 0]}}});
    let graph = json!({"_id": "map", "descriptor": {"uri": "map", "enabled": true},
        "schema": "type Place { _id: Int } type Query { near: [Place] }", "mappings": {"Query": {"near": mapping}}});
    let mut only_open = may_read("clerk", "/shop/places");
    only_open["mongo"] = json!({"readFilter": {"open": true}, "projectResponse": {"xy": 0}});
    let app = patient()
        .collection("shop.places", open())
        .documents("shop.places", json!([place(1, 2), place(2, 1), place(3, 3), place(4, 9)]))
        .documents("restheart.gql-apps", graph)
        .user("clerk", &["clerk"])
        .permission(only_open)
        .start()
        .await;
    create_index(&app, "shop.places", json!({"loc": "2dsphere"})).await;
    create_index(&app, "shop.places", json!({"xy": "2d"})).await;
    for (caller, expected) in [(app.admin(), json!([2, 1, 3])), (app.user("clerk"), json!([1, 3]))] {
        let agent = caller.agent().await;
        assert_eq!(
            json!(paged(&agent, "/shop/places", json!({"filter": near, "pagesize": 1}), "_id").await),
            expected
        );
        let staged = aggregate(&agent, "/shop/places", &json!([{"$match": near}])).await.unwrap();
        assert_eq!(
            (column(&staged, "_id"), staged["body"][0].get("docentDistance")),
            (expected.clone(), None)
        );
        let counted = agent.read("/shop/places", "size", json!({"filter": near})).await.unwrap();
        assert_eq!(counted["body"]["_size"], expected.as_array().unwrap().len());
        assert_eq!(
            column(&json!({"body": caller.get("/shop/places").query("filter", &near).await.json()}), "_id"),
            expected
        );
    }
    let reply = app.admin().post("/graphql/map", json!({"query": "{near{_id}}"})).await.expect(200).json();
    assert_eq!(column(&json!({"body": reply["data"]["near"]}), "_id"), json!([2, 1, 3, 4]));
}

#[tokio::test]
async fn a_view_keeps_its_order_and_pages_give_each_row_once() {
    let order = |id: i32| json!({"_id": id, "rank": id * 7 % 10, "even": id % 2 == 0, "line": [id * 3, id * 3 + 1, id * 3 + 2]});
    let app = patient().documents("shop.orders", (0..10).map(order).collect()).start().await;
    let view = |on: &str, stages: Value| json!({"viewOn": on, "pipeline": stages});
    create(&app, "ranked", view("orders", json!([{"$sort": {"rank": 1}}]))).await;
    create(&app, "above", view("ranked", json!([{"$project": {"rank": 1}}]))).await;
    create(&app, "lines", view("orders", json!([{"$unwind": "$line"}]))).await;
    create(&app, "tied", view("lines", json!([{"$sort": {"even": 1}}]))).await;
    create(&app, "series", json!({"timeseries": {"timeField": "at"}})).await;
    let reading = |line: i32| json!({"_id": line / 3, "line": line, "at": {"$date": "2025-01-01T00:00:00Z"}});
    app.mongo.insert("shop.series", (0..30).map(reading).collect()).await;

    let (admin, agent) = (app.admin(), app.admin().agent().await);
    let up_to = |end: i32| Vec::from_iter((0..end).map(Value::from));
    for resource in ["/shop/ranked", "/shop/above"] {
        assert_eq!(paged(&agent, resource, json!({"pagesize": 4}), "rank").await, up_to(10));
        assert_eq!(
            column(&query(&agent, resource, json!({"sort": "-rank", "pagesize": 1})).await, "rank"),
            json!([9])
        );
    }
    for resource in ["/shop/lines", "/shop/tied", "/shop/series"] {
        for args in [
            json!({"pagesize": 4}),
            json!({"pagesize": 1}),
            json!({"pagesize": 4, "sort": "even", "keys": "line"}),
        ] {
            assert_eq!(
                sorted(paged(&agent, resource, args.clone(), "line").await),
                up_to(30),
                "{resource} {args}"
            );
        }
        let mut lines = Vec::new();
        for page in 1..=8 {
            let rows = admin.get(resource).query("pagesize", 4).query("page", page).await.json();
            lines.extend(rows.as_array().unwrap().iter().map(|row| row["line"].clone()));
        }
        assert_eq!(sorted(lines), up_to(30), "{resource}");
    }
}

#[tokio::test]
async fn a_hidden_field_does_not_decide_the_order_of_a_view() {
    let mut masked = may_read("clerk", "/shop/by_pay");
    masked["mongo"] = json!({"projectResponse": {"pay": 0}});
    let mut without_id = may_read("clerk", "/shop/per_pay");
    without_id["mongo"] = json!({"projectResponse": {"n": 1}});
    for pays in [[10, 20, 30], [20, 30, 10]] {
        let rows = pays.iter().zip(1..).map(|(pay, id)| json!({"_id": id, "pay": pay})).collect();
        let app = patient()
            .documents("shop.staff", rows)
            .user("clerk", &["clerk"])
            .permission(masked.clone())
            .permission(without_id.clone())
            .start()
            .await;
        let view = |stage: Value| json!({"viewOn": "staff", "pipeline": [stage]});
        create(&app, "by_pay", view(json!({"$sort": {"pay": 1}}))).await;
        create(&app, "per_pay", view(json!({"$group": {"_id": "$pay", "n": {"$sum": "$_id"}}}))).await;
        let clerk = app.user("clerk").agent().await;
        assert_eq!(paged(&clerk, "/shop/by_pay", json!({"pagesize": 2}), "_id").await, [3, 2, 1], "{pays:?}");
        let groups = aggregate(&clerk, "/shop/per_pay", &json!([{"$match": {}}])).await.unwrap();
        assert_eq!(column(&groups, "n"), json!([1, 2, 3]), "{pays:?}");
    }
}

#[tokio::test]
async fn pages_of_groups_and_of_ids_that_only_mongodb_finds_equal_give_each_row_once() {
    let name = |k: usize| ["a", "A", "b", "B"][k % 4];
    let number = |k: usize| if k.is_multiple_of(2) { json!(k / 4) } else { json!((k / 4) as f64) };
    let row = |k: usize| json!({"_id": k, "k": k, "g": k % 3, "name": name(k), "number": number(k)});
    let app = patient().documents("shop.rows", (0..40).map(row).collect()).start().await;
    let (group, by_total) =
        (json!({"$group": {"_id": "$k", "t": {"$sum": "$g"}}}), json!({"$sort": {"t": 1}}));
    let without_id = json!({"$project": {"_id": 0, "k": "$_id", "total": "$t"}});
    let (admin, agent) = (app.admin(), app.admin().agent().await);
    for (view, stages, field) in [
        ("counted", json!([{"$sortByCount": "$k"}]), "_id"),
        ("sorted", json!([group, by_total]), "_id"),
        ("bare", json!([group, without_id]), "k"),
        ("both", json!([group, by_total, without_id]), "k"),
        ("cased", json!([{"$set": {"_id": "$name"}}]), "k"),
        ("numbered", json!([{"$set": {"_id": "$number"}}]), "k"),
    ] {
        let locale = if view == "cased" {
            json!({"locale": "en", "strength": 2})
        } else {
            json!({"locale": "simple"})
        };
        create(&app, view, json!({"viewOn": "rows", "pipeline": stages, "collation": locale})).await;
        let (resource, all) = (&format!("/shop/{view}"), Vec::from_iter((0..40).map(Value::from)));
        assert_eq!(sorted(paged(&agent, resource, json!({"pagesize": 3}), field).await), all, "{view}");
        let mut rows = Vec::new();
        for page in 1..=10 {
            rows.extend(
                admin
                    .get(resource)
                    .query("pagesize", 4)
                    .query("page", page)
                    .await
                    .json()
                    .as_array()
                    .unwrap()
                    .clone(),
            );
        }
        assert_eq!(sorted(rows.iter().map(|row| row[field].clone()).collect()), all, "{view}");
    }
    let first_three = json!([{"$limit": 3}, {"$project": {"t": 0}}]);
    assert_eq!(
        column(&aggregate(&admin.agent().await, "/shop/sorted", &first_three).await.unwrap(), "_id"),
        json!([0, 3, 6])
    );
    let totals = paged(&agent, "/shop/both", json!({"pagesize": 7}), "total").await;
    assert_eq!(totals, sorted(totals.clone()));
}
