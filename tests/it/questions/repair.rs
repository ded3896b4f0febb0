//! A value is converted to the type of what it is compared with, anywhere in a pipeline.

use super::*;

#[tokio::test]
async fn types_are_followed_through_stages_and_expressions() {
    let app = shop().start().await;
    let clerk = app.user("clerk").agent().await;
    let (day, count) = ("2025-01-09", json!({"$count": "n"}));
    let late = |field: &str| json!({"$match": {field: {"$gte": day}}});
    let sum_if = |test: Value| json!({"$group": {"_id": null, "n": {"$sum": {"$cond": [test, 1, 0]}}}});
    let joined = json!({"$lookup": {"from": "buyers", "let": {"at": "$at"}, "pipeline": [{"$match": {"since": {"$gte": day}, "$expr": {"$gte": ["$$at", day]}}}], "as": "by"}});
    for (pipeline, expected) in [
        (json!([sum_if(json!({"$gte": ["$at", day]}))]), 2),
        (json!([sum_if(json!({"$lt": [day, "$at"]}))]), 2),
        (json!([sum_if(json!({"$in": ["$total", ["10", "40"]]}))]), 2),
        (json!([sum_if(json!({"$eq": [{"$year": "$at"}, "2025"]}))]), 3),
        (json!([sum_if(json!({"$let": {"vars": {"when": "$at"}, "in": {"$gte": ["$$when", day]}}}))]), 2),
        (
            json!([sum_if(
                json!({"$anyElementTrue": {"$map": {"input": "$lines", "in": {"$gt": ["$$this.qty", "2"]}}}})
            )]),
            1,
        ),
        (json!([{"$group": {"_id": "$status", "first": {"$min": "$at"}}}, late("first"), count]), 1),
        (json!([{"$group": {"_id": {"on": "$at"}}}, late("_id.on"), count]), 2),
        (
            json!([{"$project": {"when": {"$dateTrunc": {"date": "$at", "unit": "day"}}}}, late("when"), count]),
            2,
        ),
        (json!([{"$replaceWith": {"order": "$$ROOT"}}, late("order.at"), count]), 2),
        (json!([{"$unwind": "$lines"}, {"$match": {"lines.qty": {"$gt": "1"}}}, count]), 2),
        (json!([join_buyers(), {"$unwind": "$by"}, late("by.since"), count]), 1),
        (json!([joined, {"$unwind": "$by"}, count]), 2),
        (json!([{"$unionWith": "buyers"}, late("since"), count]), 1),
        (
            json!([{"$bucket": {"groupBy": "$at", "boundaries": [day, "2026-01-01"], "default": "early"}}, {"$match": {"count": "2"}}, count]),
            1,
        ),
    ] {
        let result = aggregate(&clerk, ORDERS, &pipeline).await.unwrap();
        assert_eq!(result["body"][0]["n"], expected, "{pipeline}: {result}");
        assert!(hints(&result).contains("was converted"), "{pipeline}: {result}");
    }
}

#[tokio::test]
async fn text_stays_text_where_a_stage_has_made_text() {
    let app = shop().start().await;
    let admin = app.admin().agent().await;
    let as_text = json!({"$dateToString": {"date": "$at", "format": "%Y-%m-%d"}});
    for pipeline in [
        json!([{"$set": {"at": as_text}}, {"$match": {"at": "2025-01-10"}}]),
        json!([{"$group": {"_id": as_text}}, {"$match": {"_id": "2025-01-10"}}]),
        json!([{"$project": {"total": "$code"}}, {"$match": {"total": "2"}}]),
        json!([{"$set": {"total": {"$cond": [{"$gt": ["$total", 15]}, "$total", "1"]}}}, {"$match": {"total": "1"}}]),
        json!([{"$group": {"_id": "$status", "codes": {"$push": "$code"}}}, {"$match": {"codes.1": {"$exists": true}}}]),
    ] {
        let result = aggregate(&admin, ORDERS, &pipeline).await.unwrap();
        assert_eq!((result["body"].as_array().unwrap().len(), result.get("hints")), (1, None), "{pipeline}");
    }
}

#[tokio::test]
async fn a_comparison_in_an_expression_that_cannot_be_repaired_gets_a_hint() {
    let app = shop().start().await;
    let admin = app.admin().agent().await;
    let counting = |test: Value| json!([{"$group": {"_id": null, "n": {"$sum": {"$cond": [test, 1, 0]}}}}]);
    let since = json!({"$let": {"vars": {"day": "2025-01-09"}, "in": {"$gte": ["$at", "$$day"]}}});
    for (test, words) in [
        (json!({"$gte": ["$at", "02/20/2025"]}), "`at` is of type date, but an expression"),
        (since, "`at` is of type date, but an expression"),
        (json!({"$lt": [1, "$code"]}), "`code` is of type string, but an expression"),
        (json!({"$eq": ["$status", "paid"]}), r#"`status` has "Paid""#),
    ] {
        let result = aggregate(&admin, ORDERS, &counting(test)).await.unwrap();
        assert!(hints(&result).contains(words), "{result}");
    }
    for test in
        [json!({"$eq": ["$status", "Paid"]}), json!({"$ne": ["$at", null]}), json!({"$gt": ["$total", 1.5]})]
    {
        assert_eq!(hints(&aggregate(&admin, ORDERS, &counting(test)).await.unwrap()), "");
    }
}
