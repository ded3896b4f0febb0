//! Every public item of the crate, used as a program that embeds it would.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::process::ExitCode;
use std::sync::Arc;

use docent::{
    Action, Call, CallResult, Changes, Descriptor, Docent, Error, ErrorCode, Example, Function, Hook,
    InvalidationHook, McpAware, McpContext, McpResource, OperationInfo, OperationKind, Param, ParamType,
    Principal, Result, Settings, Transaction, async_trait, run_cli,
};
use futures::StreamExt;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;
use tokio::sync::{Notify, oneshot};

use crate::support::definitions::block;
use crate::support::{LIST_CHANGED, TestApp, embed};

/// Compiles only if each type can be shared between threads, and has these traits.
macro_rules! implements {
    ($($type:ty),+: $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: ?Sized + Send + Sync + 'static + $($bounds)+>() {}
            $(check::<$type>();)+
        };
    };
}

implements!(Docent, Function: Sized + Unpin);
implements!(Transaction: Clone + Unpin);
implements!(Call, InvalidationHook, McpContext, OperationInfo, Principal: Clone + Debug + Unpin);
implements!(Action, Descriptor, Example, McpResource: Clone + Debug + Serialize + Unpin);
implements!(CallResult: Clone + Debug + Default + Unpin);
implements!(Param: Clone + Debug + Default + Serialize + Unpin);
implements!(Settings: Clone + Debug + Default + Serialize + DeserializeOwned + Unpin);
implements!(Error: Clone + Display + Serialize + std::error::Error + Unpin + UnwindSafe + RefUnwindSafe);
implements!(ErrorCode: Copy + Debug + Eq + Hash + Serialize + Into<&'static str>);
implements!(ParamType: Copy + Debug + Eq + Serialize);
implements!(OperationKind: Copy + Debug + Eq);
implements!(dyn Hook: Hook);
implements!(dyn McpAware: McpAware);

// It reads the process's own arguments, so the tests of the binary are the ones that call it.
const _: fn() -> ExitCode = run_cli;

type BoxedError = Box<dyn std::error::Error + Send + Sync>;

#[test]
fn an_error_has_a_code_a_message_and_a_hint() {
    for (code, name) in [
        (ErrorCode::InvalidArgument, "invalid_argument"),
        (ErrorCode::UnknownResource, "unknown_resource"),
        (ErrorCode::UnknownAction, "unknown_action"),
        (ErrorCode::Forbidden, "forbidden"),
        (ErrorCode::NotFound, "not_found"),
        (ErrorCode::Conflict, "conflict"),
        (ErrorCode::SchemaViolation, "schema_violation"),
        (ErrorCode::LimitExceeded, "limit_exceeded"),
        (ErrorCode::ConfirmationInvalid, "confirmation_invalid"),
        (ErrorCode::Timeout, "timeout"),
        (ErrorCode::Unavailable, "unavailable"),
        (ErrorCode::OutcomeUnknown, "outcome_unknown"),
        (ErrorCode::Internal, "internal"),
    ] {
        assert_eq!((code.as_str(), <&str>::from(code), json!(code)), (name, name, json!(name)));
        assert_eq!(Error::new(code, String::new()).code(), code);
    }
    let plain = Error::new(ErrorCode::Conflict, "The bin is locked");
    assert_eq!((plain.message(), plain.hint()), ("The bin is locked", None));
    assert_eq!(plain.to_string(), "The bin is locked");
    assert_eq!(json!(plain), json!({"code": "conflict", "message": "The bin is locked"}));

    let hinted = plain.with_hint("Try later.");
    assert_eq!(hinted.hint(), Some("Try later."));
    assert_eq!(json!(hinted)["hint"], "Try later.");
    assert_eq!(BoxedError::from(hinted).to_string(), "The bin is locked. Try later.");
}

#[test]
fn settings_come_from_text_a_file_or_serde() -> Result<(), BoxedError> {
    let yaml = "{read_only: true, mongo_uri: 'mongodb://user:hunter2@127.0.0.1'}";
    let settings = Settings::from_yaml(yaml)?;
    assert_eq!(json!(settings)["read_only"], true);
    assert!(!format!("{settings:?}").contains("hunter2"));
    assert_eq!(json!(serde_json::from_value::<Settings>(json!(settings))?), json!(settings));
    assert_eq!(json!(Settings::default())["listen"], "127.0.0.1:8080");
    let refusal: BoxedError = Settings::from_yaml("read_olny: true").unwrap_err();
    assert!(refusal.to_string().contains("read_olny"));

    let folder = tempfile::tempdir()?;
    let file = folder.path().join("docent.yaml");
    assert!(Settings::load(Some(&file)).is_err());
    std::fs::write(&file, yaml)?;
    assert_eq!(json!(Settings::load(Some(&file))?)["read_only"], true);
    Ok(())
}

#[test]
fn a_resource_is_built_from_actions_params_and_examples() {
    for (kind, name) in [
        (ParamType::String, "string"),
        (ParamType::Integer, "integer"),
        (ParamType::Number, "number"),
        (ParamType::Boolean, "boolean"),
        (ParamType::Object, "object"),
        (ParamType::Array, "array"),
    ] {
        assert_eq!(json!(Param::new(kind)), json!({"type": name, "required": false}));
    }
    assert_eq!(json!(Param::default()), json!({"required": false}));

    let resource = forecast("https://example.com");
    assert_eq!((resource.uri(), resource.path()), ("https://example.com/forecast", "/forecast"));
    let days = json!({"type": "integer", "description": "How far ahead.", "required": true});
    let expected = json!({
        "uri": "https://example.com/forecast",
        "kind": "report",
        "description": "Expected demand.",
        "actions": {
            "run": {"method": "GET", "path_template": "", "description": "Forecasts.", "params": {"days": days}},
            "reset": {"method": "POST", "path_template": "", "params": {}},
        },
        "unit": "boxes",
        "examples": [{"description": "A week", "action": "run", "args": {"days": 7}}],
        "warnings": [],
        "subscribable": true,
    });
    assert_eq!(json!(resource), expected);
}

fn forecast(base_url: &str) -> McpResource {
    let days = Param::new(ParamType::Integer).with_description("How far ahead.").required();
    McpResource::new(format!("{base_url}/forecast"), "report", "Expected demand.")
        .with_action(Action::read("run").with_description("Forecasts.").with_param("days", days))
        .with_action(Action::write("reset"))
        .with_example(Example::new("A week", "run", json!({"days": 7})))
        .with_detail("unit", "boxes")
        .subscribable()
}

/// Overrides every method.
#[derive(Clone, Default)]
struct Forecasts {
    hook: Arc<Mutex<Option<InvalidationHook>>>,
    withdrawn: Arc<Mutex<bool>>,
    changed: Arc<Notify>,
}

#[async_trait]
impl McpAware for Forecasts {
    fn describe_mcp(&self, ctx: &McpContext) -> Vec<Arc<McpResource>> {
        if *self.withdrawn.lock() { Vec::new() } else { vec![Arc::new(forecast(ctx.base_url()))] }
    }

    async fn call(&self, ctx: &McpContext, call: Call) -> Result<CallResult> {
        let (caller, args): (&Principal, &Map<String, Value>) = (ctx.principal(), call.args());
        let roles: &[String] = caller.roles();
        let told = json!([caller.name(), roles, call.resource().path(), call.action(), args, call.cursor()]);
        Ok(CallResult::new(&told).with_next_cursor("later").with_hint("A guess."))
    }

    fn register_invalidation_hook(&self, hook: InvalidationHook) {
        *self.hook.lock() = Some(hook);
    }

    fn find(&self, ctx: &McpContext, reference: &str) -> Option<Arc<McpResource>> {
        self.describe_mcp(ctx).pop().filter(|_| reference.ends_with("/forecast") || reference == "/outlook")
    }

    async fn context(&self, ctx: &McpContext, resource: &McpResource) -> Result<McpResource> {
        Ok(resource.clone().with_detail("for_root", ctx.principal().has_role("admin")))
    }

    async fn how_to_call(&self, _ctx: &McpContext, call: Call) -> Result<Descriptor> {
        Ok(Descriptor::http("POST", call.resource().uri()).with_body(json!(call.args())))
    }

    async fn subscribe(&self, _ctx: &McpContext, _resource: &McpResource) -> Result<Changes> {
        let next = async |changed: Arc<Notify>| {
            changed.notified().await;
            Some(((), changed))
        };
        Ok(futures::stream::unfold(self.changed.clone(), next).boxed())
    }
}

/// Keeps every default, as a provider and as a hook.
struct Plain;

#[async_trait]
impl McpAware for Plain {
    fn describe_mcp(&self, ctx: &McpContext) -> Vec<Arc<McpResource>> {
        let resource = McpResource::new(format!("{}/plain", ctx.base_url()), "report", "Nothing much.");
        vec![Arc::new(resource.with_action(Action::read("run")).subscribable())]
    }

    async fn call(&self, _ctx: &McpContext, _call: Call) -> Result<CallResult> {
        Err(Error::new(ErrorCode::Unavailable, "Closed").with_hint("Come back tomorrow."))
    }
}

impl Hook for Plain {}

#[tokio::test]
async fn each_method_of_a_provider_is_called() {
    let forecasts = Forecasts::default();
    let app =
        embed(TestApp::builder(), |docent| docent.with_provider(forecasts.clone()).with_provider(Plain))
            .await;
    let (agent, uri) = (app.admin().agent().await, format!("{}/forecast", app.url));
    assert_eq!(agent.paths().await, ["/forecast", "/plain"]);
    assert_eq!(agent.context("/outlook").await.unwrap()["for_root"], true);

    let input = json!({"resource": uri, "action": "run", "args": {"days": "3"}, "cursor": "now"});
    let told = json!(["admin", ["admin"], "/forecast", "run", {"days": 3}, "now"]);
    assert_eq!(
        agent.tool("read_api", input).await.unwrap(),
        json!({"status": 200, "body": told, "next_cursor": "later", "hints": ["A guess."]})
    );
    let headers = json!({"Authorization": "Bearer <token>", "Content-Type": "application/json"});
    assert_eq!(
        agent.how_to_call(&uri, "run", json!({"days": 3})).await.unwrap(),
        json!({"transport": "http", "method": "POST", "url": uri, "headers": headers, "body": {"days": 3}})
    );

    assert_eq!(agent.context("/plain").await.unwrap()["description"], "Nothing much.");
    assert!(agent.read("/plain", "run", json!({})).await.unwrap_err().mentions("tomorrow"));
    assert!(agent.how_to_call("/plain", "run", json!({})).await.unwrap_err().mentions("no HTTP form"));
    assert!(agent.rpc("resources/subscribe", json!({"uri": format!("{}/plain", app.url)})).await.is_err());

    agent.rpc("resources/subscribe", json!({"uri": uri})).await.unwrap();
    let mut notifications = agent.notifications().await;
    forecasts.changed.notify_one();
    assert_eq!(notifications.expect("notifications/resources/updated").await["uri"], uri);
    *forecasts.withdrawn.lock() = true;
    forecasts.hook.lock().as_ref().unwrap().invalidate();
    notifications.expect(LIST_CHANGED).await;
    assert_eq!(agent.paths().await, ["/plain"]);
}

#[derive(Clone, Default)]
struct Recorder {
    before: Arc<Mutex<Vec<OperationInfo>>>,
    after: Arc<Mutex<Vec<Option<ErrorCode>>>>,
}

#[async_trait]
impl Hook for Recorder {
    async fn before(&self, operation: &OperationInfo) -> Result<()> {
        self.before.lock().push(operation.clone());
        Ok(())
    }

    async fn after(&self, _operation: &OperationInfo, failure: Option<&Error>) {
        self.after.lock().push(failure.map(Error::code));
    }
}

async fn replace_item(transaction: Transaction, args: Value) -> Result<Value> {
    let caller: &Principal = transaction.caller();
    let id: Value = transaction.insert("shop.items", json!({"_id": "new", "by": caller.name()})).await?;
    let () = transaction.update("shop.items", &id, json!({"quantity": 2})).await?;
    let () = transaction.delete("shop.items", &args["old"]).await?;
    let items: Vec<Value> = transaction.find("shop.items", json!({})).await?;
    Ok(items.iter().map(|item| json!([item["_id"], item["by"], item["quantity"]])).collect())
}

#[tokio::test]
async fn a_hook_is_told_of_each_kind_of_operation_and_a_function_uses_its_transaction() {
    let metadata = json!({"mcp": block("Items."), "streams": [{"uri": "all", "stages": []}]});
    let builder = TestApp::builder().config("mcp: {annotations: true}").collection("shop.items", metadata);
    let recorder = Recorder::default();
    let function = Function::new("replace", "Replaces an item.", json!({"type": "object"}), replace_item);
    let extend = |docent: Docent| docent.with_hook(Plain).with_hook(recorder.clone()).with_function(function);
    let app = embed(builder, extend).await;

    let admin = app.admin();
    let rehearsal =
        json!({"resource": "/shop/items", "action": "create", "args": {"body": {"n": 1}}, "dry_run": true});
    admin.agent().await.tool("call_api", rehearsal).await.unwrap();
    admin.get("/shop/items").await.expect(200);
    admin.put("/shop/items/old?wm=upsert", json!({})).await.expect(201);
    admin.delete("/shop/items/absent").await.expect(404);
    admin.get("/shop").await.expect(200);
    admin.get("/shop/items/_streams/all?poll=0").await.expect(200);
    assert!(admin.post("/shop/items/_notes", json!({"note": "Hello."})).await.status < 300);
    let replaced = admin.post("/_functions/replace", json!({"old": "old"})).await.expect(200);
    assert_eq!(replaced.json(), json!([["new", "admin", 2]]));

    let told = recorder.before.lock();
    let places: Vec<(OperationKind, &str, Option<&str>)> =
        told.iter().map(|told| (told.kind, told.path.as_str(), told.collection.as_deref())).collect();
    let items = Some("shop.items");
    let expected = [
        (OperationKind::Create, "/shop/items", items),
        (OperationKind::Read, "/shop/items", items),
        (OperationKind::Update, "/shop/items/old", items),
        (OperationKind::Delete, "/shop/items/absent", items),
        (OperationKind::Manage, "/shop", None),
        (OperationKind::Watch, "/shop/items/_streams/all", items),
        (OperationKind::Annotate, "/shop/items/_notes", items),
        (OperationKind::Function, "/_functions/replace", None),
    ];
    assert_eq!(places, expected);
    let OperationInfo { caller, body, from_agent, dry_run, .. } = &told[0];
    assert_eq!((caller.name(), body, from_agent, dry_run), ("admin", &Some(json!({"n": 1})), &true, &true));
    assert_eq!((&told[1].body, told[1].from_agent, told[1].dry_run), (&None, false, false));
    assert!(format!("{caller:?}").contains("admin") && !format!("{caller:?}").contains("password"));
    assert_eq!(*recorder.after.lock(), [None, None, None, Some(ErrorCode::NotFound), None, None, None, None]);
}

#[tokio::test]
async fn a_server_runs_until_its_shutdown_and_refuses_a_bad_function() -> Result<(), BoxedError> {
    let mut app = TestApp::start().await;
    let settings = Settings::from_yaml(&json!({"mongo_uri": app.mongo.uri}).to_string())?;

    let misnamed = Function::new("no spaces", "Is never served.", json!({}), replace_item);
    let docent = Docent::new(settings.clone()).with_function(misnamed);
    let refusal: BoxedError =
        docent.serve(TcpListener::bind("127.0.0.1:0").await?, async {}).await.unwrap_err();
    assert!(refusal.to_string().contains("no spaces"));

    let (listener, (stop, stopped)) = (TcpListener::bind("127.0.0.1:0").await?, oneshot::channel());
    app.url = format!("http://{}", listener.local_addr()?);
    let serving = tokio::spawn(Docent::new(settings).serve(listener, async { stopped.await.unwrap() }));
    app.anonymous().get("/ready").await.expect(200);
    stop.send(()).unwrap();
    serving.await?
}
