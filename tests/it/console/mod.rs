//! The web console, over plain HTTP and in a browser.

mod browser;
mod editing;
mod keys_and_audit;
mod sessions;
mod viewing_as;

use http::Method;
use serde_json::json;

use crate::support::{Caller, Node, PASSWORD, Reply, TestApp, TestAppBuilder};

/// A shop whose clerk keeps one site's items. `suppliers` has no metadata, and `drafts` has a broken block.
pub fn shop() -> TestAppBuilder {
    let block = |description: &str| json!({"enabled": true, "description": description});
    let site = json!({"site": "@user.site"});
    TestApp::builder()
        .user_document(json!({"_id": "clerk", "roles": ["clerk"], "site": "north"}))
        .user("trainee", &["clerk"])
        .permission(json!([
            {"_id": "clerk-keeps-items", "roles": ["clerk"],
             "predicate": "path-prefix('/shop/items') and method(GET, POST, PATCH)",
             "mongo": {"readFilter": site, "writeFilter": site, "mergeRequest": site, "projectResponse": {"cost": 0}}},
            {"_id": "clerk-reads-suppliers", "roles": ["clerk"], "predicate": "path-prefix('/shop/suppliers') and method(GET)"},
        ]))
        .database("shop", json!({"mcp": block("The shop.")}))
        .collection(
            "shop.items",
            json!({
                "mcp": block("Stock, by site."),
                "aggrs": [{"uri": "low", "stages": [{"_$match": {"quantity": {"_$lt": {"_$var": "below"}}}}]}],
                "streams": [{"uri": "changes", "stages": [], "mcp": block("Changes of stock.")}],
            }),
        )
        .collection("shop.payroll", json!({"mcp": block("Wages.")}))
        .collection("shop.plans", json!({"mcp": {"enabled": true, "description": "Plans.", "hide_from_roles": ["clerk"]}}))
        .collection("shop.drafts", json!({"mcp": {"enabled": true, "descripton": "Misspelt."}}))
        .documents(
            "shop.items",
            json!([
                {"_id": "bolt", "site": "north", "quantity": 3, "cost": 1},
                {"_id": "nut", "site": "south", "quantity": 9, "cost": 2},
            ]),
        )
        .documents(
            "shop.suppliers",
            json!([
                {"_id": "s1", "name": "Fasteners", "country": "NL", "email": "sales@example.com"},
                {"_id": "s2", "name": "Timber", "country": "SE", "email": "wood@example.com"},
            ]),
        )
}

/// A signed-in browser, without the browser.
struct Console {
    caller: Caller,
    cookie: String,
    csrf: String,
}

impl Console {
    async fn sign_in(node: &Node, user: &str) -> Self {
        let reply = post(&node.anonymous(), "sign-in", &[("user", user), ("password", PASSWORD)], &[])
            .await
            .expect(303);
        let cookie = reply.header("set-cookie").unwrap().split(';').next().unwrap().to_owned();
        let console = Self { caller: node.anonymous(), cookie, csrf: String::new() };
        Self { csrf: field(&console.get("").await.expect(200), "csrf"), ..console }
    }

    /// The same session, on another node.
    fn on(&self, node: &Node) -> Self {
        Self { caller: node.anonymous(), cookie: self.cookie.clone(), csrf: self.csrf.clone() }
    }

    async fn get(&self, page: &str) -> Reply {
        self.caller.get(&format!("/console/{page}")).header("cookie", &self.cookie).await
    }

    async fn post(&self, page: &str, fields: &[(&str, &str)]) -> Reply {
        let fields = [fields, &[("csrf", &self.csrf)]].concat();
        post(&self.caller, page, &fields, &[("cookie", &self.cookie)]).await
    }
}

async fn post(caller: &Caller, page: &str, fields: &[(&str, &str)], headers: &[(&str, &str)]) -> Reply {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let request = caller.request(Method::POST, &format!("/console/{page}")).body(body);
    headers.iter().fold(request, |request, (name, value)| request.header(name, value)).await
}

/// The value of the hidden field `name`.
fn field(page: &Reply, name: &str) -> String {
    between(page, &format!(r#"name="{name}" value=""#), "\"")
}

/// The text of the element with this id, which is a `tag`.
fn element(page: &Reply, tag: &str, id: &str) -> String {
    let inside = between(page, &format!(r#"<{tag} id="{id}""#), &format!("</{tag}>"));
    inside.split_once('>').unwrap().1.to_owned()
}

fn between(page: &Reply, start: &str, end: &str) -> String {
    let (_, rest) = page.text.split_once(start).unwrap_or_else(|| panic!("no {start} in {}", page.text));
    unescaped(rest.split_once(end).unwrap().0)
}

fn unescaped(html: &str) -> String {
    let entities = [("&#34;", "\""), ("&#39;", "'"), ("&#60;", "<"), ("&#62;", ">"), ("&#38;", "&")];
    entities.iter().fold(html.to_owned(), |text, (entity, letter)| text.replace(entity, letter))
}

#[track_caller]
fn says(page: &Reply, words: &str) {
    assert!(unescaped(&page.text).contains(words), "no `{words}` in {}", page.text);
}
