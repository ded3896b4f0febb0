//! An identity provider on loopback.

use std::sync::Arc;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{base64, jwt};

pub enum SigningKey {
    Rsa(RsaKeyPair),
    Elliptic(EcdsaKeyPair),
}

impl SigningKey {
    pub fn rsa() -> Self {
        Self::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap())
    }

    pub fn elliptic() -> Self {
        Self::Elliptic(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
    }

    pub fn jwk(&self, id: &str) -> Value {
        match self {
            Self::Rsa(pair) => {
                let (modulus, exponent) = (pair.public_key().modulus(), pair.public_key().exponent());
                let [n, e] =
                    [modulus, exponent].map(|number| base64(number.big_endian_without_leading_zero()));
                json!({"kty": "RSA", "kid": id, "use": "sig", "n": n, "e": e})
            }
            Self::Elliptic(pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                json!({"kty": "EC", "kid": id, "alg": "ES256", "crv": "P-256", "x": base64(x), "y": base64(y)})
            }
        }
    }

    pub fn sign(&self, id: &str, claims: &Value) -> String {
        let random = SystemRandom::new();
        match self {
            Self::Rsa(pair) => jwt(&json!({"alg": "RS256", "kid": id}), claims, |message| {
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &random, message, &mut signature).unwrap();
                signature
            }),
            Self::Elliptic(pair) => jwt(&json!({"alg": "ES256", "kid": id}), claims, |message| {
                pair.sign(&random, message).unwrap().as_ref().into()
            }),
        }
    }
}

#[derive(Default)]
pub struct Published {
    /// `None` is an outage.
    pub keys: Option<Vec<Value>>,
    pub fetches: usize,
}

pub struct Issuer {
    pub url: String,
    pub published: Arc<Mutex<Published>>,
    _server: AbortOnDropHandle<()>,
}

impl Issuer {
    pub async fn start(keys: Vec<Value>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let published = Arc::new(Mutex::new(Published { keys: Some(keys), fetches: 0 }));
        let (configuration, shared) =
            (json!({"issuer": url, "jwks_uri": format!("{url}/keys")}), published.clone());
        let keys = move || {
            let mut published = shared.lock();
            published.fetches += 1;
            std::future::ready(
                published
                    .keys
                    .as_ref()
                    .map(|keys| Json(json!({"keys": keys})))
                    .ok_or(StatusCode::BAD_GATEWAY),
            )
        };
        let router = Router::new()
            .route("/.well-known/openid-configuration", get(Json(configuration)))
            .route("/keys", get(keys));
        let server = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, published, _server: AbortOnDropHandle::new(server) }
    }
}
