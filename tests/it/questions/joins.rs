//! An agent's joins read each collection as if it held only what the caller may read.

use bson::doc;

use super::*;
use crate::support::{Cluster, Topology, eventually};

fn names() -> Value {
    json!({"$project": {"names": "$by.name", "credit": "$by.credit"}})
}

fn join_by_let(key: Value) -> Value {
    let condition = json!({"$match": {"$expr": {"$eq": ["$_id", key]}}});
    json!({"$lookup": {"from": "buyers", "let": {"id": "$buyer", "code": "$code"}, "pipeline": [condition], "as": "by"}})
}

#[tokio::test]
async fn every_form_of_join_sees_only_the_callers_rows_and_fields() {
    let app = shop().start().await;
    let (clerk, admin) = (app.user("clerk").agent().await, app.admin().agent().await);
    let both = json!({"$lookup": {"from": "buyers", "localField": "buyer", "foreignField": "_id", "pipeline": [{"$limit": 5}], "as": "by"}});
    let search = json!({"$graphLookup": {"from": "buyers", "startWith": "$buyer", "connectFromField": "parent", "connectToField": "_id", "maxDepth": 0, "as": "by"}});
    for join in
        [join_buyers(), both, search, join_by_let(json!("$$id")), join_by_let(json!({"$toInt": "$$code"}))]
    {
        let expected = json!([
            {"_id": 1, "names": ["Alpha"], "credit": []},
            {"_id": 2, "names": ["Beta"], "credit": []},
            {"_id": 3, "names": [], "credit": []},
        ]);
        assert_eq!(rows(&clerk, ORDERS, json!([join, names()])).await, expected, "{join}");
        assert_eq!(
            rows(&clerk, ORDERS, json!([{"$facet": {"all": [join, names()]}}])).await,
            json!([{"all": expected}])
        );
        assert_eq!(
            rows(&admin, ORDERS, json!([join, names()])).await[2],
            json!({"_id": 3, "names": ["Gamma"], "credit": [300]})
        );
    }

    let summary = json!({"$group": {"_id": null, "rows": {"$sum": 1}, "credit": {"$sum": "$credit"}}});
    let nested = json!({"$unionWith": {"coll": "orders", "pipeline": [{"$match": {"_id": 0}}, {"$unionWith": "buyers"}]}});
    for union in [json!({"$unionWith": "buyers"}), json!({"$unionWith": {"coll": "buyers"}}), nested] {
        assert_eq!(
            rows(&clerk, ORDERS, json!([union, summary])).await,
            json!([{"_id": null, "rows": 6, "credit": 0}])
        );
    }
    let made = json!({"$lookup": {"as": "found", "pipeline": [{"$documents": [{"buyer": 1}, {"buyer": 3}]}, join_buyers()]}});
    let found = rows(
        &clerk,
        ORDERS,
        json!([{"$limit": 1}, made, {"$project": {"_id": 0, "names": "$found.by.name"}}]),
    )
    .await;
    assert_eq!(found, json!([{"names": [["Alpha"], []]}]));
}

#[tokio::test]
async fn a_self_join_does_not_pass_through_a_hidden_row() {
    let mut keeping = confined(
        BUYERS,
        json!({"readFilter": {"site": "north"}, "projectResponse": {"_id": 1, "name": 1, "parent": 1}}),
    );

    keeping["roles"] = json!(["keeper"]);
    let app = shop().user("keeper", &["keeper"]).permission(keeping).start().await;
    let search = json!({"$graphLookup": {"from": "buyers", "startWith": "$parent", "connectFromField": "parent", "connectToField": "_id", "depthField": "steps", "as": "up"}});
    let pipeline = json!([{"$match": {"_id": 1}}, search, {"$project": {"name": 1, "up.name": 1, "up.credit": 1, "up.steps": 1}}]);
    for user in ["clerk", "keeper"] {
        let found = rows(&app.user(user).agent().await, BUYERS, pipeline.clone()).await;
        assert_eq!(
            found,
            json!([{"_id": 1, "name": "Alpha", "up": [{"name": "Beta", "steps": 0}]}]),
            "{user}"
        );
    }
}

#[tokio::test]
async fn a_hidden_field_cannot_be_joined_on() {
    let app = shop().start().await;
    let clerk = app.user("clerk").agent().await;
    let search = |more: Value| {
        let mut options = json!({"from": "buyers", "startWith": 1, "connectFromField": "parent", "connectToField": "_id", "as": "by"});
        options.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({"$graphLookup": options})
    };
    for stage in [
        json!({"$lookup": {"from": "buyers", "localField": "total", "foreignField": "credit", "as": "by"}}),
        search(json!({"connectToField": "credit"})),
        search(json!({"connectFromField": "credit"})),
        search(json!({"restrictSearchWithMatch": {"credit": {"$gt": 150}}})),
    ] {
        refused(aggregate(&clerk, ORDERS, &json!([stage])).await, "forbidden");
    }
}

#[tokio::test]
async fn a_target_that_is_hidden_not_opted_in_or_absent_gets_one_error() {
    let conditional = json!({"roles": ["clerk"], "predicate": "method(GET) and path('/shop/picky') and qparams-blacklist(filter)"});
    let app = shop()
        .collection("shop.denied", open())
        .collection("shop.shy", open_with(json!({"hide_from_roles": ["clerk"]})))
        .collection("shop.by_id", open_with(json!({"actions": ["get"]})))
        .collection("shop.picky", open())
        .documents("shop.plain", json!({"_id": 1}))
        .permission(may_read("clerk", "/shop/shy"))
        .permission(may_read("clerk", "/shop/by_id"))
        .permission(may_read("clerk", "/shop/plain"))
        .permission(conditional)
        .start()
        .await;
    let clerk = app.user("clerk").agent().await;
    for name in ["denied", "shy", "by_id", "picky", "plain", "absent"] {
        let error =
            refused(aggregate(&clerk, ORDERS, &json!([{"$unionWith": name}])).await, "unknown_resource");
        assert_eq!(error.message, format!("There is no collection `{name}` to join"));
        assert_eq!(error.hint.as_deref(), Some("Use one of: buyers, orders."));
    }
    let misspelt = aggregate(&clerk, ORDERS, &json!([{"$unionWith": "/shop/buyer"}])).await.unwrap_err();
    assert!(misspelt.mentions("`buyers`"), "{misspelt:?}");
}

#[tokio::test]
async fn no_error_comes_from_a_hidden_row() {
    let app = shop().start().await;
    let clerk = app.user("clerk").agent().await;
    let fails_in_oslo =
        json!({"$expr": {"$eq": [{"$toInt": {"$cond": [{"$eq": ["$city", "Oslo"]}, "$city", "1"]}}, 1]}});
    for pipeline in [
        json!([{"$lookup": {"from": "buyers", "pipeline": [{"$match": fails_in_oslo}], "as": "by"}}]),
        json!([{"$unionWith": "buyers"}, {"$match": fails_in_oslo}]),
        json!([{"$unionWith": {"coll": "buyers", "pipeline": [{"$match": fails_in_oslo}]}}]),
    ] {
        assert!(aggregate(&clerk, ORDERS, &pipeline).await.is_ok(), "{pipeline}");
        assert!(aggregate(&app.admin().agent().await, ORDERS, &pipeline).await.is_err(), "{pipeline}");
    }
}

#[tokio::test]
async fn an_equality_join_uses_the_targets_index() {
    let many: Value = (10..3000).map(|id| json!({"_id": id, "site": "north"})).collect();
    let app = shop().documents("shop.buyers", many).start().await;
    let clerk = app.user("clerk").agent().await;
    rows(&clerk, ORDERS, json!([join_buyers()])).await;
    for join in [join_buyers(), join_by_let(json!("$$id")), join_by_let(json!({"$toInt": "$$code"}))] {
        let examined = examined_during(
            &app,
            rows(&clerk, ORDERS, json!([join, {"$match": {"$expr": {"$gt": [{"$size": "$by"}, 0]}}}])),
        )
        .await;
        assert!((3..20).contains(&examined), "{join} examined {examined}");
    }
}

#[tokio::test]
async fn views_can_be_joined_and_collations_must_agree_on_a_text_filter() {
    let app = shop()
        .permission(confined("/shop/towns", json!({"readFilter": {"site": "north"}})))
        .permission(confined("/shop/folded", json!({"readFilter": {"site": {"$ne": "south"}}})))
        .permission(confined("/shop/numbered", json!({"readFilter": {"_id": 1}})))
        .start()
        .await;
    let shop = app.mongo.client.database("shop");
    shop.run_command(doc! { "create": "towns", "viewOn": "buyers", "pipeline": [{ "$project": { "name": "$city", "site": 1 } }] }).await.unwrap();
    for name in ["folded", "numbered"] {
        shop.run_command(doc! { "create": name, "collation": { "locale": "en", "strength": 2 } })
            .await
            .unwrap();
        app.mongo
            .insert(
                &format!("shop.{name}"),
                json!([{"_id": 1, "site": "north"}, {"_id": 2, "site": "South"}]),
            )
            .await;
    }
    for name in ["towns", "folded", "numbered"] {
        app.mongo.set_metadata(&format!("shop.{name}"), open()).await;
    }
    let clerk = app.user("clerk").agent().await;
    eventually("all are listed", async || clerk.paths().await.len() == 5).await;
    let join = |from: &str| json!([{"$lookup": {"from": from, "localField": "buyer", "foreignField": "_id", "as": "by"}}, {"$unwind": "$by"}, {"$project": {"name": "$by.name"}}]);
    assert_eq!(
        rows(&clerk, ORDERS, join("towns")).await,
        json!([{"_id": 1, "name": "Los Angeles"}, {"_id": 2, "name": "São Paulo"}])
    );
    assert!(refused(aggregate(&clerk, ORDERS, &join("folded")).await, "forbidden").mentions("collation"));
    assert_eq!(rows(&clerk, ORDERS, join("numbered")).await, json!([{"_id": 1}]));
}

#[tokio::test]
async fn a_sharded_target_is_confined_on_every_shard() {
    let topology = Topology::sharded().await;
    let mongo = Cluster::connect(&topology.uri).await;
    let [first, second] = Topology::SHARDS;
    for command in [
        doc! { "enableSharding": "shop", "primaryShard": first },
        doc! { "shardCollection": "shop.buyers", "key": { "_id": 1 } },
        doc! { "moveRange": "shop.buyers", "min": { "_id": 2 }, "max": { "_id": bson::Bson::MaxKey }, "toShard": second },
    ] {
        mongo.admin_command(command).await;
    }
    let app = shop().start_on(mongo).await;
    let clerk = app.user("clerk").agent().await;
    let search = json!({"$graphLookup": {"from": "buyers", "startWith": "$buyer", "connectFromField": "parent", "connectToField": "_id", "maxDepth": 0, "as": "by"}});
    for join in [join_buyers(), join_by_let(json!("$$id")), search] {
        let found =
            rows(&clerk, ORDERS, json!([join, {"$unwind": "$by"}, names(), {"$sort": {"_id": 1}}])).await;
        assert_eq!(found, json!([{"_id": 1, "names": "Alpha"}, {"_id": 2, "names": "Beta"}]), "{join}");
    }
    assert_eq!(
        rows(&clerk, ORDERS, json!([{"$unionWith": "buyers"}, {"$count": "rows"}])).await,
        json!([{"rows": 6}])
    );
    let plan = app
        .admin()
        .agent()
        .await
        .read(BUYERS, "explain", json!({"filter": {"_id": {"$gte": 1}}}))
        .await
        .unwrap();
    assert_eq!((&plan["body"]["plan"], &plan["body"]["examined"]), (&json!("index"), &json!(4)), "{plan}");
}

#[tokio::test]
async fn a_context_shows_relations_in_both_directions() {
    let mut orders = open();
    orders["rels"] = json!([{"rel": "by", "type": "MANY_TO_ONE", "role": "OWNING", "target-coll": "buyers", "ref-field": "buyer"}]);
    let app = shop().collection("shop.orders", orders).start().await;
    let clerk = app.user("clerk").agent().await;
    let link = |kind: &str, path: &str, field: &str, target: &str| json!({"type": kind, "resource": format!("{}{path}", app.url), "field": field, "target_field": target});
    assert_eq!(
        clerk.context(ORDERS).await.unwrap()["relations"],
        json!({"by": link("MANY_TO_ONE", BUYERS, "buyer", "_id")})
    );
    assert_eq!(
        clerk.context(BUYERS).await.unwrap()["relations"],
        json!({"orders": link("ONE_TO_MANY", ORDERS, "_id", "buyer")})
    );
    let buyer = clerk.read(BUYERS, "get", json!({"id": 2, "expand": ["orders"]})).await.unwrap();
    assert_eq!(buyer["body"]["orders"][0]["total"], 20);
}

#[tokio::test]
async fn a_condition_after_a_projection_keeps_its_meaning_and_its_index() {
    let others = (100..2100).map(|id| json!({"_id": id, "site": "north"}));
    let app = shop().documents("shop.buyers", others.collect()).start().await;
    let clerk = app.user("clerk").agent().await;
    let matches = async |keys: Value| {
        let pipeline = json!([{"$project": keys}, {"$match": {"$expr": {"$eq": ["$_id", "$$buyer"]}}}]);
        let join = json!({"$lookup": {"from": "buyers", "let": {"buyer": "$buyer"}, "pipeline": pipeline, "as": "by"}});
        rows(
            &clerk,
            ORDERS,
            json!([{"$match": {"_id": 1}}, join, {"$project": {"_id": 0, "n": {"$size": "$by"}}}]),
        )
        .await
    };
    assert_eq!(matches(json!({"name": 1})).await, json!([{"n": 1}]));
    assert!(examined_during(&app, matches(json!({"name": 1}))).await < 100);
    assert_eq!(matches(json!({"name": 1, "_id": 0})).await, json!([{"n": 0}]));
}
