//! The catalog, `check`, Cluster, the editor and View as agree on what is exposed, and why not.

use serde_json::{Value, json};

use super::{Console, field, lacks, row_with, says, shop};
use crate::support::TestAppBuilder;
use crate::support::definitions::{block, opted_in};

fn troubled() -> TestAppBuilder {
    let app = |id: &str, enabled: bool| {
        json!({"_id": id, "descriptor": {"enabled": enabled}, "mcp": block("An app."), "schema": "type Query {n: [Int]}",
            "mappings": {"Query": {"n": {"db": "shop", "collection": "items"}}}})
    };
    let aggrs = json!([
        {"uri": "malformed", "stages": 3, "mcp": block("Malformed.")},
        {"uri": "copying", "stages": [{"_$out": "copy"}], "mcp": block("Copies.")},
    ]);
    let with = |more: Value| {
        let mut block = block("Some.");
        block.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({"mcp": block})
    };
    shop()
        .config("mounts: [{what: /shop, where: /shop}]")
        .user("lost", &["lost"])
        .permission(json!({"_id": "half-written", "roles": ["lost"], "predicate": "path("}))
        .collection("shop.narrow", with(json!({"actions": ["get", "size"]})))
        .collection("shop.idle", with(json!({"actions": []})))
        .collection("shop.off", with(json!({"enabled": false})))
        .collection("shop.misled", with(json!({"examples": [{"args": {"pagesze": 5}}]})))
        .collection("shop.reports", json!({"aggrs": aggrs}))
        .collection("shop.dropped", opted_in("Dropped."))
        .collection("attic.boxes", opted_in("Boxes."))
        .documents("restheart.gql-apps", json!([app("open", true), app("closed", false)]))
}

#[tokio::test]
async fn each_cause_is_named_on_every_page() {
    let app = troubled().start().await;
    app.mongo.collection("shop.dropped").drop().await.unwrap();
    let node = app.another_node("{}").await;
    let console = Console::sign_in(&node, "admin").await;
    let (cluster, clerk) = (console.get("").await, console.get("view-as?user=clerk").await);
    let listed = node.admin().agent().await.paths().await;
    for (name, badge, cause) in [
        ("narrow", "Exposed", "No permission of this user's roles matches GET /shop/narrow/{id}"),
        ("open", "Exposed", "matches POST /graphql/open"),
        ("off", "Not enabled", "Its block is not enabled"),
        ("idle", "No actions", "lists none that it can have"),
        ("drafts", "Invalid", "It is invalid at mcp.descripton"),
        ("malformed", "Invalid", "It is invalid at aggrs[0].stages"),
        ("copying", "Cannot run", "It cannot be called"),
        ("boxes", "Not mounted", "mounts"),
        ("closed", "Not served", "descriptor.enabled"),
    ] {
        let (row, reason) = (row_with(&cluster, &format!("{name} ")), row_with(&clerk, &format!("{name} ")));
        assert!(row.ends_with(badge) && reason.contains(cause), "{row}\n{reason}");
        assert_eq!(listed.iter().any(|path| path.ends_with(name)), badge == "Exposed", "{name}");
    }
    says(&console.get("view-as?user=lost").await, "The permission half-written is invalid");

    let problems = console.get("?show=problems").await;
    for (name, words) in [
        ("half-written", "predicate"),
        ("misled", "pagesze"),
        ("dropped", "does not exist"),
        ("malformed", "aggregation of reports"),
    ] {
        assert!(row_with(&problems, name).contains(words), "{name}");
    }
    lacks(&problems, " nested");
    let report = node.run(&["check"]).await.stdout;
    assert!(
        ["pagesze", "shop.dropped, which does not exist", "no mount gives", "no action"]
            .iter()
            .all(|words| report.contains(words)),
        "{report}"
    );
}

#[tokio::test]
async fn a_save_says_whether_agents_get_it_and_an_unmounted_block_can_be_switched_off() {
    let app = troubled().start().await;
    let console = Console::sign_in(&app, "admin").await;
    let save = async |console: &Console, place: &[(&str, &str)], enabled: &str| {
        let version = field(&console.editor(place).await, "version");
        let form = [("version", &*version), ("enabled", enabled), ("description", "Changed."), ("save", "1")];
        console.post("block", &[place, &form].concat()).await
    };
    for (uri, cause) in [("malformed", "It is invalid at"), ("copying", "It cannot be called")] {
        let saved = save(&console, &[("db", "shop"), ("coll", "reports"), ("aggrs", uri)], "on").await;
        says(&console.follow(saved).await, &format!("Saved, but agents do not get it. {cause}"));
    }
    app.mongo.collection("shop.dropped").drop().await.unwrap();
    let saved = save(&console, &[("db", "shop"), ("coll", "dropped")], "").await;
    says(&console.follow(saved).await, "The collection did not exist, so saving created it");
    let boxes = [("db", "attic"), ("coll", "boxes")];
    says(&save(&console, &boxes, "on").await.expect(400), "No mount serves this");
    says(&console.follow(save(&console, &boxes, "").await).await, "Its block is not enabled");

    let without = app.another_node("mongo: {mcp: false}").await;
    let console = console.on(&without);
    let saved = save(&console, &[("db", "shop"), ("coll", "payroll")], "on").await;
    says(&console.follow(saved).await, "do not get it. The setting <code>mongo.mcp</code> is off");
    assert_eq!(without.run(&["check"]).await.stdout.matches("`mongo.mcp` is off").count(), 1);
}

#[tokio::test]
async fn all_that_is_hidden_can_be_paged_through_and_searched() {
    let many = (0..230)
        .fold(shop(), |shop, number| shop.collection(&format!("vault.c{number:03}"), opted_in("Locked.")));
    let app = many.start().await;
    let console = Console::sign_in(&app, "admin").await;
    says(&console.get("view-as?user=clerk").await, "1 to 100 of 233");
    says(&console.get("view-as?user=clerk&from=200").await, "/vault/c229");
    let found = console.get("view-as?user=clerk&q=C229").await;
    says(&found, "agent finds nothing by this search");
    says(&found, "/vault/c229");
    lacks(&found, "/vault/c228");
}

#[tokio::test]
async fn access_lists_only_what_can_be_called_and_a_missing_variable_is_named_beside_an_invalid_permission() {
    let reads = |path: &str| format!("path-prefix('/shop/{path}')");
    let app = troubled()
        .permission(json!([
            {"_id": "reports", "roles": ["lost"], "predicate": reads("reports")},
            {"_id": "by-region", "roles": ["lost"], "predicate": reads("items"), "mongo": {"readFilter": {"site": "@user.region"}}},
            {"_id": "by-team", "roles": ["lost"], "predicate": reads("payroll") + " and equals(@user.team, 'hr')"},
        ]))
        .start()
        .await;
    let of_role = app.run(&["access", "--role", "lost"]).await.stdout;
    assert!(of_role.contains("/shop/items") && !of_role.contains("copying"), "{of_role}");

    let context = app.user("lost").agent().await.context("/shop/items").await.unwrap();
    assert_eq!(Vec::from_iter(context["actions"].as_object().unwrap().keys()), ["create"]);
    let page = Console::sign_in(&app, "admin").await.get("view-as?user=lost").await;
    let reason = row_with(&page, "payroll ");
    assert!(reason.contains("@user.team") && reason.contains("half-written is invalid"), "{reason}");
}
