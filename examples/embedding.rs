//! Docent as a library, with a function, a hook and a provider of its own. See docs/embedding.md.
//!
//! `DOCENT_MONGO_URI=mongodb://127.0.0.1:27017 cargo run --example embedding -- 127.0.0.1:8080`

use std::sync::Arc;

use docent::{
    Action, Call, CallResult, Docent, Error, ErrorCode, Function, Hook, McpAware, McpContext, McpResource,
    OperationInfo, OperationKind, Param, ParamType, Result, Settings, Transaction, async_trait,
};
use serde_json::{Value, json};

/// Both writes are stored, or neither is.
async fn ship(transaction: Transaction, args: Value) -> Result<Value> {
    let quantity = args["quantity"].as_i64().unwrap_or_default();
    let in_stock = json!({"_id": args["item"], "quantity": {"$gte": quantity}});
    if transaction.find("shop.items", in_stock).await?.is_empty() {
        return Err(Error::new(ErrorCode::Conflict, "Not enough is in stock"));
    }
    transaction.update("shop.items", &args["item"], json!({"$inc": {"quantity": -quantity}})).await?;
    let shipment = json!({"item": args["item"], "quantity": quantity, "by": transaction.caller().name()});
    Ok(json!({"shipment": transaction.insert("shop.shipments", shipment).await?}))
}

struct AgentsNeverDelete;

#[async_trait]
impl Hook for AgentsNeverDelete {
    async fn before(&self, operation: &OperationInfo) -> Result<()> {
        if operation.from_agent && operation.kind == OperationKind::Delete {
            return Err(Error::new(ErrorCode::Forbidden, "Agents do not delete here"));
        }
        Ok(())
    }
}

struct Postage;

#[async_trait]
impl McpAware for Postage {
    fn describe_mcp(&self, ctx: &McpContext) -> Vec<Arc<McpResource>> {
        let quote = Action::read("quote").with_param("kilograms", Param::new(ParamType::Number).required());
        let uri = format!("{}/postage", ctx.base_url());
        vec![Arc::new(McpResource::new(uri, "calculator", "What a parcel costs to send.").with_action(quote))]
    }

    async fn call(&self, _ctx: &McpContext, call: Call) -> Result<CallResult> {
        let kilograms = call.args()["kilograms"].as_f64().unwrap_or_default();
        Ok(CallResult::new(&json!({"euros": 4.0 + 1.5 * kilograms.ceil()})))
    }
}

#[tokio::main]
async fn main() -> std::result::Result<(), Box<dyn std::error::Error + Send + Sync>> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let parameters = json!({
        "type": "object",
        "required": ["item", "quantity"],
        "properties": {"item": {"type": "string"}, "quantity": {"type": "integer", "minimum": 1}},
    });
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8080".into());
    Docent::new(Settings::load(None)?)
        .with_function(Function::new("ship", "Takes stock out and records the shipment.", parameters, ship))
        .with_hook(AgentsNeverDelete)
        .with_provider(Postage)
        .serve(tokio::net::TcpListener::bind(address).await?, async {
            let _ = tokio::signal::ctrl_c().await;
        })
        .await
}
