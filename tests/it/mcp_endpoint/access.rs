//! Who may use `/mcp`, from where, and in whose session.

use serde_json::json;

use crate::support::definitions::{may_read, opted_in};
use crate::support::{Agent, Protocol, TestApp};

#[tokio::test]
async fn callers_must_sign_in_unless_anonymous_use_is_allowed() {
    let app = TestApp::builder()
        .collection("shop.prices", opted_in("Prices."))
        .collection("shop.orders", opted_in("Orders."))
        .permission(may_read("$unauthenticated", "/shop/prices"))
        .start()
        .await;
    let open = app.another_node("mcp: {allow_anonymous: true}").await;

    for caller in [
        app.anonymous(),
        open.basic("admin", "wrong"),
        open.basic("nobody", "x"),
        open.bearer("docent_00_00"),
    ] {
        let refusal = Agent::unconnected(caller, Protocol::SESSION, None).initialize().await.expect(401);
        assert!(refusal.header("www-authenticate").is_some());
    }
    assert_eq!(open.anonymous().agent().await.paths().await, ["/shop/prices"]);
}

#[tokio::test]
async fn a_session_belongs_to_its_user_and_works_on_any_node() {
    let app = TestApp::builder().user("analyst", &[]).start().await;
    let owner = app.admin().agent().await;

    let forged = Agent::unconnected(app.admin(), Protocol::SESSION, Some("made-up".into()));
    let borrower = Agent::unconnected(app.user("analyst"), Protocol::SESSION, owner.session.clone());
    for agent in [forged, borrower] {
        agent.request("tools/list", json!({})).await.expect(404);
        agent.with_headers(agent.caller.get("/mcp")).await.expect(404);
        agent.with_headers(agent.caller.delete("/mcp")).await.expect(404);
    }

    let other = app.another_node("{}").await;
    let moved = Agent::unconnected(other.admin(), Protocol::SESSION, owner.session.clone());
    assert_eq!(moved.tool_names().await, owner.tool_names().await);

    let mut notifications = owner.notifications().await;
    assert!(owner.with_headers(owner.caller.delete("/mcp")).await.status < 300);
    notifications.expect_end().await;
    owner.request("tools/list", json!({})).await.expect(404);
}

#[tokio::test]
async fn sessions_are_capped_for_each_user_and_for_the_node() {
    let limits = "limits: {max_sessions: 3, max_sessions_per_user: 2}";
    let app = TestApp::builder().config(limits).user("analyst", &[]).user("clerk", &[]).start().await;
    let mut listening = Vec::new();
    for user in ["admin", "admin"] {
        let agent = app.user(user).agent().await;
        listening.push((agent.notifications().await, agent));
    }
    let initialize = |user| Agent::unconnected(app.user(user), Protocol::SESSION, None).initialize();

    let refusal = initialize("admin").await.expect(429);
    assert!(refusal.text.contains("max_sessions_per_user"), "{refusal:?}");
    let analyst = app.user("analyst").agent().await;
    let _notifications = analyst.notifications().await;
    let refusal = initialize("clerk").await.expect(503);
    assert!(refusal.text.contains("max_sessions"), "{refusal:?}");

    analyst.with_headers(analyst.caller.delete("/mcp")).await;
    initialize("clerk").await.expect(200);
}

#[tokio::test]
async fn foreign_hosts_and_origins_are_refused_by_the_name_of_their_setting() {
    let settings = "{public_url: 'https://data.example', allowed_hosts: [docent.internal], allowed_origins: ['https://app.example']}";
    let app =
        TestApp::builder().config(settings).collection("shop.orders", opted_in("Orders.")).start().await;

    for protocol in [Protocol::SESSION, Protocol::STATELESS] {
        let agent = app.admin().agent_speaking(protocol).await;
        let discover =
            |name, value| agent.request("tools/call", json!({"name": "mcp_discover"})).header(name, value);
        for (name, value) in [
            ("host", "localhost:9"),
            ("host", "[::1]:9"),
            ("host", "data.example"),
            ("host", "docent.internal:8080"),
            ("origin", "https://app.example"),
            ("origin", "https://data.example"),
            ("x-forwarded-host", "other.example"),
        ] {
            let reply = discover(name, value).await.expect(200);
            assert!(
                reply.text.contains("https://data.example/shop/orders"),
                "{name}: {value} gave {}",
                reply.text
            );
        }
        for (name, value, setting) in [
            ("host", "other.example", "allowed_hosts"),
            ("host", "localhost.other.example", "allowed_hosts"),
            ("origin", "https://other.example", "allowed_origins"),
            ("origin", "http://app.example", "allowed_origins"),
            ("origin", "null", "allowed_origins"),
        ] {
            let refusal = discover(name, value).await.expect(403);
            assert!(refusal.text.contains(setting), "{name}: {value} gave {}", refusal.text);
        }
    }
}
