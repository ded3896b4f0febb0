use serde_json::json;

use super::{Console, between, element, says, shop};

#[tokio::test]
async fn a_key_is_shown_once_keeps_its_limits_and_can_be_revoked() {
    let app = shop().start().await;
    let console = Console::sign_in(&app, "admin").await;
    let mistyped = console.post("keys", &[("user", "ghost"), ("read_only", "on")]).await.expect(404);
    says(&mistyped, r#"name="read_only" checked"#);
    for days in ["0", "-1", "soon"] {
        console.post("keys", &[("user", "clerk"), ("days", days)]).await.expect(400);
    }
    let created = console
        .post("keys", &[("user", "clerk"), ("label", "scanner"), ("days", "7"), ("read_only", "on")])
        .await;
    let token = element(&created.expect(200), "pre", "token");
    app.bearer(&token).get("/shop/items").await.expect(200);
    app.bearer(&token).post("/shop/items", json!({})).await.expect(403);

    let listed = console.get("keys").await.expect(200);
    says(&listed, "scanner");
    assert!(!listed.text.contains(token.rsplit('_').next().unwrap()));
    let id = super::field(&listed, "id");
    console.post("revoke", &[("id", &id)]).await.expect(303);
    app.bearer(&token).get("/shop/items").await.expect(401);
    console.post("revoke", &[("id", &id)]).await.expect(404);
}

#[tokio::test]
async fn the_audit_log_is_filtered_and_paged_newest_first() {
    let app = shop().start().await;
    let agent = app.user("clerk").agent().await;
    for number in 0..51 {
        agent
            .call("/shop/items", "create", json!({"body": {"_id": format!("part-{number}")}}))
            .await
            .unwrap();
    }
    agent.call("/shop/items", "delete", json!({"id": "bolt"})).await.unwrap_err();

    let console = Console::sign_in(&app, "admin").await;
    let failed = console.get("audit?outcome=failed").await.expect(200);
    says(&failed, "forbidden");
    assert!(!failed.text.contains("part-"));
    says(&console.get("audit?user=admin").await, "no such records");
    let newest = console.get("audit?outcome=committed&user=clerk").await;
    assert_eq!(between(&newest, "part-", "&"), "50");
    assert_eq!(newest.text.matches("part-").count(), 50);
    let older = console.get(&between(&newest, r#"class="button" href=""#, "\"")).await;
    assert_eq!((between(&older, "part-", "&").as_str(), older.text.matches("part-").count()), ("0", 1));
}
