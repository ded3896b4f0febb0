//! Tokens from outside identity providers.

use aws_lc_rs::hmac;
use serde_json::{Value, json};

use super::issuer::{Issuer, SigningKey};
use super::{
    BASE, MCP, changed, jwt, may_write, mcp_reply, post_form, seconds_from_now, shop, visible_items,
};
use crate::support::{PASSWORD, eventually};

fn provider(issuer: &Issuer, changes: Value) -> Value {
    changed(
        &json!({"name": "corp", "issuer": issuer.url, "role_map": {"stock": "clerk"}, "attributes": {"site": "site"}}),
        changes,
    )
}

fn config(providers: Value) -> String {
    json!({"auth": {"providers": providers}}).to_string()
}

fn claims(issuer: &Issuer, changes: Value) -> Value {
    changed(
        &json!({"iss": issuer.url, "sub": "7", "aud": MCP, "exp": seconds_from_now(600), "roles": ["stock"], "site": "south"}),
        changes,
    )
}

#[tokio::test]
async fn claims_are_read_as_keycloak_auth0_and_entra_shape_them() {
    let key = SigningKey::rsa();
    let start = || Issuer::start(vec![json!({"kty": "unheard-of"}), key.jwk("a")]);
    let (keycloak, auth0, entra) = tokio::join!(start(), start(), start());
    let providers = json!([
        provider(
            &keycloak,
            json!({
                "name": "keycloak", "name_claim": "preferred_username", "scopes": ["stock"], "api_audience": ["api"],
                "role_claims": ["realm_access.roles", "resource_access.docent.test.roles"],
            })
        ),
        provider(
            &auth0,
            json!({"name": "auth0", "role_claims": ["https://docent.test/roles"], "jwks_url": format!("{}/keys", auth0.url)})
        ),
        provider(
            &entra,
            json!({"name": "entra", "name_claim": "oid", "audience": ["an-app-id"], "write_scope": "Items.Write"})
        ),
    ]);
    let app = shop().config(&config(providers)).start().await;
    let caller = |issuer, changes| app.bearer(&key.sign("a", &claims(issuer, changes)));

    let in_realm = json!({"preferred_username": "clerk", "roles": null, "realm_access": {"roles": ["admin", "stock"]}, "aud": ["account", MCP]});
    let in_entra = json!({"oid": "1", "aud": "an-app-id", "scp": "Items.Read Items.Write"});
    for (issuer, changes) in [
        (&keycloak, in_realm.clone()),
        (
            &keycloak,
            json!({"preferred_username": "clerk", "resource_access": {"docent.test": {"roles": ["stock"]}}}),
        ),
        (&auth0, json!({"sub": "auth0|7", "roles": null, "https://docent.test/roles": "stock"})),
        (&entra, in_entra.clone()),
    ] {
        let caller = caller(issuer, changes);
        assert_eq!(visible_items(caller.clone()).await, ["s"]);
        assert!(may_write(caller.clone()).await);
        caller.get("/shop/items").await.expect(403);
    }
    assert!(!may_write(caller(&entra, changed(&in_entra, json!({"scp": "Items.Read"})))).await);

    let everywhere = caller(&keycloak, changed(&in_realm, json!({"aud": "api"})));
    assert_eq!(everywhere.get("/roles/keycloak:clerk").await.expect(200).json()["roles"], json!(["clerk"]));
    everywhere.get("/roles/clerk").await.expect(403);
    everywhere.get("/token?renew").await.expect(403);

    let metadata = app.anonymous().get("/.well-known/oauth-protected-resource/mcp").await.json();
    assert_eq!(metadata["authorization_servers"], json!([keycloak.url, auth0.url, entra.url, BASE]));
    assert_eq!(metadata["scopes_supported"], json!(["stock"]));
}

#[tokio::test]
async fn an_outside_token_is_checked_in_full_and_gains_nothing_unmapped() {
    let key = SigningKey::elliptic();
    let issuer = Issuer::start(vec![
        key.jwk("a"),
        json!({"kty": "oct", "kid": "shared", "k": super::base64("public")}),
    ])
    .await;
    let app = shop()
        .user("corp:7", &["admin"])
        .config(&config(json!([provider(&issuer, json!({}))])))
        .start()
        .await;
    let with = |changes| key.sign("a", &claims(&issuer, changes));
    let good = claims(&issuer, json!({}));
    let by_hmac =
        |message: &[u8]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"public"), message).as_ref().to_vec();
    assert_eq!(visible_items(app.bearer(&with(json!({})))).await, ["s"]);
    for (fault, token) in [
        ("alg none", jwt(&json!({"alg": "none", "kid": "a"}), &good, |_| Vec::new())),
        ("a published secret", jwt(&json!({"alg": "HS256", "kid": "shared"}), &good, by_hmac)),
        ("another key", SigningKey::elliptic().sign("a", &good)),
        ("another audience", with(json!({"aud": "https://other.test/mcp"}))),
        ("no audience", with(json!({"aud": null}))),
        ("another issuer", with(json!({"iss": format!("{}/other", issuer.url)}))),
        ("expired", with(json!({"exp": seconds_from_now(-2)}))),
        ("no name", with(json!({"sub": null}))),
    ] {
        assert_eq!(mcp_reply(app.bearer(&token)).await.status, 401, "{fault}");
    }
    for changes in [
        json!({"roles": ["admin", "clerk"]}),
        json!({"sub": "admin", "roles": null}),
        json!({"site": {"$ne": null}}),
    ] {
        let agent = app.bearer(&with(changes.clone())).agent().await;
        assert!(agent.read("/shop/items", "query", json!({})).await.is_err(), "{changes}");
    }
    let namesake = [("grant_type", "password"), ("username", "corp:7"), ("password", PASSWORD)];
    post_form(&app.anonymous(), "/token", &namesake).await.expect(401);
}

#[tokio::test]
async fn keys_are_cached_rotated_and_not_refetched_for_every_unknown_id() {
    let (old, new) = (SigningKey::elliptic(), SigningKey::elliptic());
    let issuer = Issuer::start(vec![old.jwk("old")]).await;
    let timed = |seconds: u32| {
        config(json!([provider(
            &issuer,
            json!({"keys_ttl_seconds": seconds, "min_refetch_seconds": seconds})
        )]))
    };
    let app = shop().config(&timed(600)).start().await;
    let good = claims(&issuer, json!({}));
    let (by_old, by_new) = (old.sign("old", &good), new.sign("new", &good));
    for round in 0..10 {
        mcp_reply(app.bearer(&by_old)).await.expect(200);
        mcp_reply(app.bearer(&new.sign(&round.to_string(), &good))).await.expect(401);
    }
    assert_eq!(issuer.published.lock().fetches, 1);

    let eager = app.another_node(&timed(1)).await;
    let status = async |token: &str| mcp_reply(eager.bearer(token)).await.status;
    issuer.published.lock().keys = None;
    assert_eq!(status(&by_old).await, 503);
    issuer.published.lock().keys = Some(vec![old.jwk("old")]);
    eventually("the issuer is back", async || status(&by_old).await == 200).await;
    issuer.published.lock().keys = Some(vec![old.jwk("old"), new.jwk("new")]);
    eventually("the new key is known", async || status(&by_new).await == 200).await;
    issuer.published.lock().keys = Some(vec![new.jwk("new")]);
    eventually("the old key is dropped", async || status(&by_old).await == 401).await;

    issuer.published.lock().keys = None;
    let before = issuer.published.lock().fetches;
    eventually("two refetches fail", async || {
        assert_eq!(status(&by_new).await, 200);
        issuer.published.lock().fetches >= before + 2
    })
    .await;
}
