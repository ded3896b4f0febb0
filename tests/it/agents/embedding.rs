//! A program that embeds the library adds providers, functions and hooks.

use std::sync::Arc;

use docent::{
    Action, Call, CallResult, Docent, Error, ErrorCode, Function, Hook, InvalidationHook, McpAware,
    McpContext, McpResource, OperationInfo, OperationKind, Param, ParamType, Transaction, async_trait,
};
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::support::embed;

const MOVE: &str = "/_functions/move_stock";

fn bins() -> TestAppBuilder {
    let metadata = with_properties(json!({"quantity": {"type": "integer", "minimum": 0}}));
    shop(metadata, json!([{"_id": 1, "quantity": 10}, {"_id": 2, "quantity": 0}]))
}

async fn quantities(app: &TestApp) -> Value {
    stored(app).await.iter().map(|item| item["quantity"].clone()).collect()
}

/// Adds to bin 2 before it takes from bin 1, so a failure has something to undo.
fn move_stock() -> Function {
    let parameters = json!({"type": "object", "required": ["amount"], "properties": {
        "amount": {"type": "integer", "minimum": 1}, "then": {"enum": ["fail", "panic"]}}});
    Function::new(
        "move_stock",
        "Moves stock between bins.",
        parameters,
        async |transaction: Transaction, args: Value| {
            let amount = args["amount"].as_i64().unwrap();
            transaction.update(STORED, &json!(2), json!({"$inc": {"quantity": amount}})).await?;
            transaction.update(STORED, &json!(1), json!({"$inc": {"quantity": -amount}})).await?;
            assert!(args["then"] != "panic", "a private value");
            if args["then"] == "fail" {
                return Err(Error::new(ErrorCode::Conflict, "The bin is locked"));
            }
            let left = transaction.find(STORED, json!({"_id": 1})).await?;
            Ok(json!({"left": left[0]["quantity"], "by": transaction.caller().name()}))
        },
    )
}

async fn execute(agent: &Agent, args: Value, more: Value) -> Result<Value, ToolError> {
    agent.tool("call_api", joined(json!({"resource": MOVE, "action": "execute", "args": args}), more)).await
}

#[tokio::test]
async fn a_function_is_listed_validated_and_permission_checked() {
    let may_move = json!({"roles": ["mover"], "predicate": format!("path('{MOVE}') and method(POST)")});
    let builder =
        with_clerk(bins(), "GET, POST, PATCH", json!({})).user("mover", &["mover"]).permission(may_move);
    let app = embed(builder, |docent| docent.with_function(move_stock())).await;
    let (mover, clerk) = (app.user("mover").agent().await, app.user("clerk").agent().await);
    let entry = json!({"uri": format!("{}{MOVE}", app.url), "kind": "function",
        "description": "Moves stock between bins.", "actions": {"execute": ["amount"]}});
    assert_eq!(mover.catalog().await["resources"], json!([entry]));
    assert_eq!(clerk.paths().await, [ITEMS]);
    refused(execute(&clerk, json!({"amount": 1}), json!({})).await, "unknown_resource");
    app.user("clerk").post(MOVE, json!({"amount": 1})).await.expect(403);
    for args in
        [json!({}), json!({"amount": 0}), json!({"amount": "many"}), json!({"amount": 1, "amuont": 1})]
    {
        assert!(refused(execute(&mover, args, json!({})).await, "invalid_argument").mentions("amount"));
    }
    app.user("mover").post(MOVE, json!({"amount": 0})).await.expect(400);
    refused(mover.read(MOVE, "execute", json!({"amount": 1})).await, "invalid_argument");
    assert_eq!(quantities(&app).await, json!([10, 0]));

    assert_eq!(
        execute(&mover, json!({"amount": "3"}), json!({})).await.unwrap()["body"],
        json!({"left": 7, "by": "mover"})
    );
    assert_eq!(
        mover.describe_and_send(MOVE, "execute", json!({"amount": 1})).await.expect(200).json()["left"],
        6
    );
    assert_eq!(quantities(&app).await, json!([6, 4]));
}

#[tokio::test]
async fn a_function_runs_in_one_transaction_under_the_guardrails() {
    let app = embed(bins(), |docent| docent.with_function(move_stock())).await;
    let agent = app.admin().agent().await;
    refused(execute(&agent, json!({"amount": 11}), json!({})).await, "schema_violation");
    assert!(
        refused(execute(&agent, json!({"amount": 1, "then": "fail"}), json!({})).await, "conflict")
            .mentions("locked")
    );
    let rehearsed = execute(&agent, json!({"amount": 4}), json!({"dry_run": true})).await.unwrap();
    assert_eq!((&rehearsed["dry_run"], &rehearsed["body"]["left"]), (&json!(true), &json!(6)));
    assert_eq!(quantities(&app).await, json!([10, 0]));

    let keys = ["a", "b", "c", "a", "b", "c"];
    for result in
        join_all(keys.map(|key| execute(&agent, json!({"amount": 2}), json!({"idempotency_key": key})))).await
    {
        result.unwrap();
    }
    assert_eq!(quantities(&app).await, json!([4, 6]));
    assert_eq!(app.mongo.find("docent.audit", json!({"outcome": "committed", "ids": [2, 1]})).await.len(), 3);
}

/// Keeps what it is told, and misbehaves when a body's `quantity` asks it to.
#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<String>>>);

const REFUSE: i32 = 101;
const PANIC_BEFORE: i32 = 102;
const PANIC_AFTER: i32 = 103;
const HANG_AFTER: i32 = 104;

fn asks(operation: &OperationInfo, quantity: i32) -> bool {
    operation.body.as_ref().is_some_and(|body| body["quantity"] == quantity)
}

#[async_trait]
impl Hook for Recorder {
    async fn before(&self, operation: &OperationInfo) -> docent::Result<()> {
        let OperationInfo { caller, kind, from_agent, dry_run, .. } = operation;
        self.0.lock().push(format!("before {kind:?} by {} agent={from_agent} dry={dry_run}", caller.name()));
        assert!(!asks(operation, PANIC_BEFORE), "a private value");
        if *kind == OperationKind::Update && asks(operation, REFUSE) {
            return Err(Error::new(ErrorCode::Forbidden, "Stock is being counted"));
        }
        Ok(())
    }

    async fn after(&self, operation: &OperationInfo, failure: Option<&Error>) {
        self.0.lock().push(format!("after {:?} {:?}", operation.kind, failure.map(Error::code)));
        assert!(!asks(operation, PANIC_AFTER), "a private value");
        if asks(operation, HANG_AFTER) {
            std::future::pending::<()>().await;
        }
    }
}

#[tokio::test]
async fn hooks_surround_every_allowed_operation_and_can_refuse_it() {
    let recorder = Recorder::default();
    let app = embed(with_clerk(bins(), "GET", json!({})), |docent| docent.with_hook(recorder.clone())).await;
    let agent = app.admin().agent().await;
    agent.read(ITEMS, "size", json!({})).await.unwrap();
    call_with(&agent, "create", &json!({"body": {}}), json!({"dry_run": true})).await.unwrap();
    refused(agent.call(ITEMS, "delete", json!({"id": 9})).await, "not_found");
    app.admin().patch("/shop/items/2?id_type=number", json!({"quantity": 1})).await.expect(200);
    app.user("clerk").post(ITEMS, json!({})).await.expect(403);
    let stopped = agent.call(ITEMS, "update", json!({"id": 1, "body": {"quantity": REFUSE}})).await;
    assert!(refused(stopped, "forbidden").mentions("being counted"));
    let expected = [
        "before Read by admin agent=true dry=false",
        "after Read None",
        "before Create by admin agent=true dry=true",
        "after Create None",
        "before Delete by admin agent=true dry=false",
        "after Delete Some(NotFound)",
        "before Update by admin agent=false dry=false",
        "after Update None",
        "before Update by admin agent=true dry=false",
    ];
    assert_eq!(*recorder.0.lock(), expected);
    assert_eq!(quantities(&app).await, json!([10, 1]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_hook_sees_each_of_many_concurrent_calls_once() {
    let recorders = [Recorder::default(), Recorder::default()];
    let app = embed(bins(), |docent| recorders.iter().cloned().fold(docent, Docent::with_hook)).await;
    let agent = app.admin().agent().await;
    for result in join_all((0..40).map(|_| agent.read(ITEMS, "get", json!({"id": 1})))).await {
        result.unwrap();
    }
    assert_eq!(recorders.map(|recorder| recorder.0.lock().len()), [80, 80]);
}

#[tokio::test]
async fn a_committed_write_is_a_success_whatever_its_after_hook_does() {
    let app = embed(bins(), |docent| docent.with_hook(Recorder::default())).await;
    let agent = app.admin().agent().await;
    for quantity in [PANIC_AFTER, HANG_AFTER] {
        assert_eq!(
            agent.call(ITEMS, "create", json!({"body": {"quantity": quantity}})).await.unwrap()["status"],
            201
        );
    }
    assert_eq!(quantities(&app).await, json!([10, 0, PANIC_AFTER, HANG_AFTER]));
}

/// A provider of one report, which only root sees until it is published.
#[derive(Clone, Default)]
struct Reports {
    published: Arc<Mutex<bool>>,
    hook: Arc<Mutex<Option<InvalidationHook>>>,
}

#[async_trait]
impl McpAware for Reports {
    fn describe_mcp(&self, ctx: &McpContext) -> Vec<Arc<McpResource>> {
        let report =
            McpResource::new(format!("{}/reports/share", ctx.base_url()), "report", "A share of 100.")
                .with_action(
                    Action::read("run").with_param("parts", Param::new(ParamType::Integer).required()),
                )
                .with_action(Action::write("reset"));
        Vec::from_iter(
            (*self.published.lock() || ctx.principal().has_role("admin")).then(|| Arc::new(report)),
        )
    }

    async fn call(&self, _ctx: &McpContext, call: Call) -> docent::Result<CallResult> {
        let parts = call.args().get("parts").and_then(Value::as_i64).unwrap_or(1);
        assert!(parts != 0, "a private value");
        Ok(CallResult::new(&json!(100 / parts)))
    }

    fn register_invalidation_hook(&self, hook: InvalidationHook) {
        *self.hook.lock() = Some(hook);
    }
}

#[tokio::test]
async fn a_provider_adds_resources_that_the_same_tools_serve() {
    let (reports, share) = (Reports::default(), "/reports/share");
    let app =
        embed(with_clerk(bins(), "GET", json!({})), |docent| docent.with_provider(reports.clone())).await;
    let (admin, clerk) = (app.admin().agent().await, app.user("clerk").agent().await);
    assert_eq!(admin.paths().await, [share, ITEMS]);
    assert_eq!(
        admin.read(share, "run", json!({"parts": "4"})).await.unwrap(),
        json!({"status": 200, "body": 25})
    );
    refused(admin.read(share, "run", json!({})).await, "invalid_argument");
    let rehearsal = json!({"resource": share, "action": "reset", "dry_run": true});
    refused(admin.tool("call_api", rehearsal).await, "invalid_argument");
    admin.call(share, "reset", json!({})).await.unwrap();
    assert_eq!(
        app.mongo.find("docent.audit", json!({"action": "reset", "outcome": "committed"})).await.len(),
        1
    );

    refused(clerk.read(share, "run", json!({"parts": 1})).await, "unknown_resource");
    let mut notifications = clerk.notifications().await;
    *reports.published.lock() = true;
    reports.hook.lock().as_ref().unwrap().invalidate();
    notifications.expect("notifications/tools/list_changed").await;
    assert_eq!(clerk.paths().await, [share, ITEMS]);
}

#[tokio::test]
async fn a_panic_becomes_internal_and_takes_nothing_down() {
    let extend = |docent: Docent| {
        docent.with_function(move_stock()).with_hook(Recorder::default()).with_provider(Reports::default())
    };
    let app = embed(bins(), extend).await;
    let agent = app.admin().agent().await;
    for result in [
        execute(&agent, json!({"amount": 1, "then": "panic"}), json!({})).await,
        agent.call(ITEMS, "create", json!({"body": {"quantity": PANIC_BEFORE}})).await,
        agent.read("/reports/share", "run", json!({"parts": 0})).await,
    ] {
        assert!(!refused(result, "internal").mentions("a private value"));
    }
    let over_http = app.admin().post(MOVE, json!({"amount": 1, "then": "panic"})).await.expect(500);
    assert!(!over_http.text.contains("a private value"));
    execute(&agent, json!({"amount": 2}), json!({})).await.unwrap();
    assert_eq!(quantities(&app).await, json!([8, 2]));
}
