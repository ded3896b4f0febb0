//! The `aggregate` action.

use serde_json::json;

use super::*;

fn sales() -> TestAppBuilder {
    let rows = json!([
        {"_id": 1, "site": "north", "quantity": 2, "margin": 7},
        {"_id": 2, "site": "north", "quantity": 3, "margin": 7},
        {"_id": 3, "site": "south", "quantity": 100, "margin": 7},
    ]);
    shop(opted_in_with(json!({"aggregate": true})), rows)
}

#[tokio::test]
async fn aggregate_exists_only_where_the_block_allows_it() {
    let app = sales().collection("shop.plain", opted_in()).start().await;
    let agent = app.admin().agent().await;
    let args = json!({"pipeline": [{"$group": {"_id": "$site", "sold": {"$sum": "$quantity"}}}, {"$sort": {"sold": 1}}]});
    let expected = json!([{"_id": "north", "sold": 5}, {"_id": "south", "sold": 100}]);
    assert_eq!(agent.read(ITEMS, "aggregate", args.clone()).await.unwrap()["body"], expected);
    assert_eq!(agent.describe_and_send(ITEMS, "aggregate", args.clone()).await.expect(200).json(), expected);
    refused(agent.read("/shop/plain", "aggregate", args).await, "unknown_action");
    app.admin().get("/shop/plain").query("pipeline", "[]").await.expect(403);
}

#[tokio::test]
async fn no_stage_writes_or_reads_another_collection_at_any_depth() {
    // With the operator's blacklist empty, only the allowlist is left to refuse them. `other` is no resource.
    let app = sales()
        .config("aggregation: {stage_blacklist: []}")
        .documents("shop.other", json!({"_id": 1}))
        .start()
        .await;
    let agent = app.admin().agent().await;
    let stages = [
        json!({"$out": "copy"}),
        json!({"$merge": {"into": "copy"}}),
        json!({"$lookup": {"from": "other", "pipeline": [], "as": "all"}}),
        json!({"$graphLookup": {"from": "other", "startWith": 1, "connectFromField": "a", "connectToField": "_id", "as": "all"}}),
        json!({"$unionWith": "other"}),
        json!({"$collStats": {"count": {}}}),
        json!({"$indexStats": {}}),
        json!({"$match": {}, "$unionWith": "other"}),
    ];
    for stage in stages {
        for pipeline in [json!([stage]), json!([{"$facet": {"safe": [{"$limit": 1}], "inner": [stage]}}])] {
            let error = agent
                .read(ITEMS, "aggregate", json!({"pipeline": pipeline}))
                .await
                .expect_err(&pipeline.to_string());
            assert!(
                ["forbidden", "invalid_argument", "unknown_resource"].contains(&error.code.as_str()),
                "{pipeline}: {error:?}"
            );
            assert_eq!(
                agent.how_to_call(ITEMS, "aggregate", json!({"pipeline": pipeline})).await,
                Err(error)
            );
        }
    }
    assert!(app.mongo.find("shop.copy", json!({})).await.is_empty());
}

#[tokio::test]
async fn a_pipeline_runs_behind_the_row_filter_and_the_projection() {
    let rules = json!({"readFilter": {"site": "@user.site"}, "projectResponse": {"margin": 0}});
    let app = with_clerk(sales(), "GET", rules).start().await;
    let clerk = app.user("clerk").agent().await;
    let run = async |pipeline| {
        clerk
            .read(ITEMS, "aggregate", json!({"pipeline": pipeline}))
            .await
            .map(|result| result["body"].clone())
    };
    let total = json!([{"$facet": {"all": [{"$group": {"_id": null, "sold": {"$sum": "$quantity"}}}]}}]);
    assert_eq!(run(total).await, Ok(json!([{"all": [{"_id": null, "sold": 5}]}])));
    let whole = json!([{"$match": {"_id": {"$in": [1, 3]}}}, {"$project": {"_id": 0, "copy": "$$ROOT"}}]);
    assert_eq!(run(whole).await, Ok(json!([{"copy": {"_id": 1, "site": "north", "quantity": 2}}])));
    match run(json!([{"$match": {"margin": 7}}])).await {
        Ok(rows) => assert_eq!(rows, json!([])),
        Err(error) => assert_eq!(error.code, "forbidden"),
    }
}
