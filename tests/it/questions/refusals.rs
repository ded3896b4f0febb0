//! When MongoDB refuses a read, the error names the stage, the operator and the cause.

use super::*;

#[tokio::test]
async fn a_mistake_in_the_pipeline_is_named_for_every_caller() {
    let app = shop().start().await;
    let months = json!({"$group": {"_id": {"$dateTrunc": {"date": "$since", "unit": "months"}}}});
    let cases: [(_, &[&str]); 5] = [
        (json!([{"$match": {}}, months]), &["stage 2 (`$group`)", "`$dateTrunc`", "unit", "The units are"]),
        (json!([{"$unwind": "items"}]), &["stage 1 (`$unwind`)", "prefixed with a '$'"]),
        (json!([{"$limit": 1}, {"$group": {"_id": null, "name": "$name"}}]), &["stage 2", "accumulator"]),
        (json!([{"$facet": {"inner": [{"$limit": -1}]}}]), &["stage 1 (`$facet`)", "$limit"]),
        (
            json!([{"$lookup": {"from": "orders", "let": {"since": "$since"}, "pipeline": [{"$sort": {"at": 2}}], "as": "all"}}]),
            &["stage 1 (`$lookup`)", "$sort"],
        ),
    ];
    for user in ["admin", "clerk"] {
        let agent = app.user(user).agent().await;
        for (pipeline, words) in &cases {
            let error = refused(aggregate(&agent, BUYERS, pipeline).await, "invalid_argument");
            assert!(words.iter().all(|word| error.mentions(word)), "{user}: {error:?}");
        }
        let error = refused(
            agent.read(BUYERS, "query", json!({"filter": {"name": {"$size": "two"}}})).await,
            "invalid_argument",
        );
        assert!(error.mentions("the filter at `$size`"), "{error:?}");
    }
}

#[tokio::test]
async fn a_stored_value_is_quoted_only_to_a_caller_from_whom_nothing_is_hidden() {
    let app = shop().start().await;
    let (clerk, admin) = (app.user("clerk").agent().await, app.admin().agent().await);
    let converting = json!([{"$match": {"_id": 1}}, {"$set": {"n": {"$toInt": "$name"}}}]);
    let joining = json!([{"$limit": 1}, join_buyers(), {"$set": {"n": {"$toInt": {"$first": "$by.name"}}}}]);
    for (resource, pipeline, place) in [
        (BUYERS, converting, "stage 2 (`$set`) at `$toInt`"),
        (ORDERS, joining, "stage 3 (`$set`) at `$toInt`"),
    ] {
        let told = aggregate(&admin, resource, &pipeline).await.unwrap_err();
        assert!(told.mentions(place) && told.mentions("Alpha"), "{told:?}");
        let told = aggregate(&clerk, resource, &pipeline).await.unwrap_err();
        assert!(
            told.mentions(place) && told.mentions("cannot be read as that type") && !told.mentions("Alpha"),
            "{told:?}"
        );
    }
    let dating = json!([{"$set": {"a": 1}}, {"$set": {"year": {"$year": "$name"}}}, {"$limit": 9}]);
    assert!(
        aggregate(&clerk, BUYERS, &dating)
            .await
            .unwrap_err()
            .mentions("stage 2 (`$set`) at `$year`: It needs a date")
    );
}
