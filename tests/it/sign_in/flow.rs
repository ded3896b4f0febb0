//! An OAuth client, and the browser of its user.

use std::collections::HashMap;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::{MCP, base64, changed, encoded, post_form, text};
use crate::support::{Node, PASSWORD, Reply};

pub const CALLBACK: &str = "http://127.0.0.1:7777/callback";
pub const VERIFIER: &str = "a-verifier-that-is-at-least-forty-three-characters-long";

pub struct Client {
    pub id: String,
}

/// The query of the URL that a reply redirects to.
#[track_caller]
pub fn callback_query(reply: &Reply) -> HashMap<String, String> {
    assert_eq!(reply.status, 303, "{reply:#?}");
    url::Url::parse(reply.header("location").unwrap()).unwrap().query_pairs().into_owned().collect()
}

fn fields(object: &Value) -> Vec<(&str, &str)> {
    object.as_object().unwrap().iter().map(|(name, value)| (name.as_str(), value.as_str().unwrap())).collect()
}

impl Client {
    pub async fn register(node: &Node) -> Self {
        let metadata =
            json!({"client_name": "<b>Notes</b>", "redirect_uris": [CALLBACK, "https://app.test/done"]});
        Self { id: text(&node.anonymous().post("/register", metadata).await.expect(201).json()["client_id"]) }
    }

    /// A good authorization request, with `changes`.
    pub fn link(&self, changes: Value) -> String {
        let query = json!({
            "response_type": "code", "client_id": self.id, "redirect_uri": CALLBACK, "state": "a&b", "resource": MCP,
            "code_challenge": base64(digest(&SHA256, VERIFIER.as_bytes())), "code_challenge_method": "S256",
        });
        format!("/authorize?{}", encoded(&fields(&changed(&query, changes))))
    }

    /// Sends the consent form, as `clerk` allowing writes unless `answer` says otherwise.
    pub async fn answer(&self, node: &Node, request: Value, answer: Value) -> Reply {
        let usual =
            json!({"username": "clerk", "password": PASSWORD, "access": "write", "decision": "allow"});
        post_form(&node.anonymous(), &self.link(request), &fields(&changed(&usual, answer))).await
    }

    pub async fn code(&self, node: &Node) -> String {
        callback_query(&self.answer(node, json!({}), json!({})).await)["code"].clone()
    }

    pub async fn redeem(&self, node: &Node, code: &str, changes: Value) -> Reply {
        let usual = json!({"grant_type": "authorization_code", "client_id": self.id, "code": code, "code_verifier": VERIFIER, "redirect_uri": CALLBACK});
        post_form(&node.anonymous(), "/token", &fields(&changed(&usual, changes))).await
    }

    pub async fn refresh(&self, node: &Node, tokens: &Tokens, changes: Value) -> Reply {
        let usual =
            json!({"grant_type": "refresh_token", "client_id": self.id, "refresh_token": tokens.refresh});
        post_form(&node.anonymous(), "/token", &fields(&changed(&usual, changes))).await
    }

    /// The whole flow.
    pub async fn sign_in(&self, node: &Node, request: Value, answer: Value) -> Tokens {
        let code = &callback_query(&self.answer(node, request, answer).await)["code"];
        self.redeem(node, code, json!({})).await.into()
    }
}

pub struct Tokens {
    pub access: String,
    pub refresh: String,
}

impl From<Reply> for Tokens {
    fn from(reply: Reply) -> Self {
        let body = reply.expect(200).json();
        Self { access: text(&body["access_token"]), refresh: text(&body["refresh_token"]) }
    }
}
