//! The floor: the driver behind axum, with no authentication, permissions or limits.

use std::net::Ipv4Addr;

use anyhow::Result;
use axum::Router;
use axum::extract::{Query, State};
use axum::routing::get;
use axum::serve::ListenerExt;
use bson::{Document, RawDocumentBuf};
use futures::TryStreamExt;
use http::StatusCode;
use mongodb::{Client, Collection};
use serde::Deserialize;

#[derive(Deserialize)]
struct Parameters {
    filter: String,
    pagesize: u32,
}

pub async fn serve(port: u16, uri: &str) -> Result<()> {
    let inventory = Client::with_uri_str(format!("{uri}&maxPoolSize=64"))
        .await?
        .database("warehouse")
        .collection("inventory");
    let handler = async |State(inventory), Query(parameters)| {
        find(inventory, parameters).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await?
        .tap_io(|socket| drop(socket.set_nodelay(true)));
    Ok(axum::serve(listener, Router::new().route("/warehouse/inventory", get(handler)).with_state(inventory))
        .await?)
}

async fn find(inventory: Collection<RawDocumentBuf>, parameters: Parameters) -> Result<Vec<u8>> {
    let filter: Document = serde_json::from_str(&parameters.filter)?;
    let found: Vec<RawDocumentBuf> =
        inventory.find(filter).limit(parameters.pagesize.into()).await?.try_collect().await?;
    Ok(serde_json::to_vec(&found)?)
}
