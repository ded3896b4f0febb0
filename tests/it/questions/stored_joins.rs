//! Whose rights the joins of a stored aggregation run with.

use super::*;

const REPORT: &str = "/shop/orders/_aggrs/report";
const WARNING: &str = "aggregation.stored_joins";

/// Besides `clerk`: `outsider` reads only orders, and `reporter` has a permission for the report alone and reads
/// northern buyers.
fn reporting(config: &str) -> TestAppBuilder {
    let stages = json!([join_buyers(), {"$unwind": "$by"}, {"$project": {"_id": 0, "name": "$by.name", "credit": "$by.credit"}}]);
    let mut orders = open();
    orders["aggrs"] =
        json!([{"uri": "report", "stages": stages, "mcp": {"enabled": true, "description": "Who ordered."}}]);
    let mut northern = confined(BUYERS, json!({"readFilter": {"site": "north"}}));
    northern["roles"] = json!(["reporter"]);
    shop()
        .config(config)
        .collection("shop.orders", orders)
        .user("outsider", &["outsider"])
        .permission(may_read("outsider", ORDERS))
        .user("reporter", &["reporter"])
        .permission(may_read("reporter", REPORT))
        .permission(northern)
}

/// The status, the number of rows and whether they show `credit`, for `clerk`, `outsider` and `reporter`.
async fn seen(app: &TestApp) -> Vec<(u16, usize, bool)> {
    let mut seen = Vec::new();
    for user in ["clerk", "outsider", "reporter"] {
        let reply = app.user(user).get(REPORT).await;
        seen.push((reply.status, reply.text.matches("\"name\"").count(), reply.text.contains("credit")));
    }
    seen
}

#[tokio::test]
async fn by_default_a_stored_join_needs_and_obeys_the_callers_rights() {
    for config in ["{}", "aggregation: {stage_blacklist: [], stored_joins: caller}"] {
        let app = reporting(config).start().await;
        assert_eq!(seen(&app).await, [(200, 2, false), (403, 0, false), (200, 2, true)], "{config}");
        assert!(!app.logs().contains(WARNING));
        let result = app.user("clerk").agent().await.read(REPORT, "execute", json!({})).await.unwrap();
        assert_eq!(result["body"], json!([{"name": "Alpha"}, {"name": "Beta"}]));
        assert!(app.run(&["check"]).await.stdout.contains("fails for the role `outsider`"));
    }
}

#[tokio::test]
async fn with_the_authors_rights_it_reads_past_a_missing_or_a_different_permission() {
    for (config, warns) in
        [("aggregation: {stored_joins: author}", false), ("aggregation: {stage_blacklist: [$out]}", true)]
    {
        let app = reporting(config).start().await;
        assert_eq!(seen(&app).await, [(200, 2, false), (200, 3, true), (200, 3, true)], "{config}");
        assert_eq!(app.logs().contains(WARNING), warns);
        let findings = app.run(&["check"]).await.stdout;
        let listed = ["clerk", "outsider", "reporter"]
            .map(|role| findings.contains(&format!("lets the role `{role}` join all of shop.buyers")));
        assert_eq!(listed, [false, true, true], "{findings}");
        refused(
            aggregate(&app.user("outsider").agent().await, ORDERS, &json!([join_buyers()])).await,
            "unknown_resource",
        );
    }
}

#[tokio::test]
async fn a_blacklist_that_is_set_is_obeyed() {
    let app =
        shop().config("aggregation: {stage_blacklist: [$lookup, $graphLookup, $unionWith]}").start().await;
    refused(aggregate(&app.admin().agent().await, ORDERS, &json!([join_buyers()])).await, "forbidden");
    assert!(!app.logs().contains(WARNING));
}
