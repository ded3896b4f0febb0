//! MongoDB logins with few rights.

use super::*;

fn lines_with<'a>(log: &'a str, words: &str) -> Vec<&'a str> {
    log.lines().filter(|line| line.contains(words)).collect()
}

#[tokio::test]
async fn read_on_one_database_serves_reads_and_says_once_what_is_off() {
    for standalone in [true, false] {
        let mongo = bare_cluster(standalone, true).await;
        mongo.insert("hr.staff", json!({"_id": 1})).await;
        mongo.set_metadata("shop.orders", opted_in("Orders.")).await;
        let uri = mongo.create_mongo_user("reader", &[("read", "shop")]).await;

        let mut client = stdio(&uri, &["--expose", "*"]).await;
        assert_eq!(client.read(CUSTOMERS, "size", json!({})).await["body"]["_size"], 2);
        mongo.insert("shop.refunds", json!({"_id": 1})).await;
        while client.tool("mcp_discover", json!({})).await["total"] != 3 {
            client.receive("method", LIST_CHANGED).await;
        }

        let mut client = stdio(&uri, &["--role", "admin"]).await;
        assert_eq!(client.read(ORDERS, "size", json!({})).await["body"]["_size"], 2);
        let log = client.log();
        let [line] = lines_with(&log, "rights")[..] else { panic!("{log}") };
        assert!(
            line.contains("every write") && line.contains("signing in (grant read on `restheart`"),
            "{line}"
        );

        let address = uri.rsplit('@').next().unwrap();
        for (uri, cause) in [
            (format!("mongodb://{address}"), "needs a login"),
            (format!("mongodb://reader:hunter2@{address}"), "authSource"),
        ] {
            let refused = run(&["stdio", "--expose", "shop", "--mongo-uri", &uri]).await;
            assert!(refused.stderr.contains(cause) && !refused.stderr.contains("hunter2"), "{refused:?}");
        }
    }
}

#[tokio::test]
async fn read_write_on_one_database_keeps_its_guardrails_in_memory() {
    let builder = bare_shop().mongo_roles(&[("readWrite", "shop")]);
    let app = exposing(builder, &["--allow-writes"]).start().await;
    let agent = app.bearer(KEY).agent().await;
    assert_eq!(lines_with(&app.logs(), "grant readWrite on `docent`").len(), 1);

    let once = json!({"resource": ORDERS, "action": "update", "args": {"id": 1, "body": {"$inc": {"total": 1}}}, "idempotency_key": "a"});
    for result in futures::future::join_all((0..8).map(|_| agent.tool("call_api", once.clone()))).await {
        assert_eq!(result.unwrap()["body"]["modified"], 1);
    }
    assert_eq!(app.mongo.find("shop.orders", json!({"_id": 1})).await[0]["total"], 11);
    let other = json!({"resource": ORDERS, "action": "delete", "args": {"id": 1}, "idempotency_key": "a"});
    assert_eq!(agent.tool("call_api", other).await.unwrap_err().code, "conflict");

    // It changes nothing, so only the used token can stop its repeat.
    let mut bulk = json!({"resource": ORDERS, "action": "update_many", "args": {"filter": {"_id": 2}, "body": {"total": 20}}});
    bulk["confirm"] = agent.tool("call_api", bulk.clone()).await.unwrap()["confirm"].take();
    assert_eq!(agent.tool("call_api", bulk.clone()).await.unwrap()["body"]["matched"], 1);
    assert_eq!(agent.tool("call_api", bulk).await.unwrap_err().code, "confirmation_invalid");

    let outcomes: Vec<_> =
        app.log_events("audit").into_iter().map(|record| record["outcome"].clone()).collect();
    let count = |outcome: &str| outcomes.iter().filter(|found| *found == outcome).count();
    assert_eq!(["committed", "replayed", "dry_run", "failed"].map(count), [2, 7, 1, 2]);
    assert_eq!(collections(&app.mongo).await, ["shop.customers", "shop.orders"]);
}

#[tokio::test]
async fn a_role_without_create_index_runs_under_another_name_for_docents_database() {
    let mongo = Cluster::start(false, true).await;
    let actions = ["find", "insert", "update", "remove"];
    let privileges = ["shop", "restheart", "agents"]
        .map(|db| doc! { "resource": { "db": db, "collection": "" }, "actions": &actions[..] });
    mongo.admin_command(doc! { "createRole": "plain", "privileges": &privileges[..], "roles": [] }).await;
    mongo
        .insert("agents.audit", json!({"_id": "old", "expires_at": {"$date": "2020-01-01T00:00:00Z"}}))
        .await;
    let aggrs = json!([{"uri": "keys", "stages": [{"$merge": {"into": {"db": "agents", "coll": "keys"}}}]}]);
    let app = bare_shop()
        .user("admin", &["admin"])
        .collection("shop.orders", json!({"mcp": opted_in("Orders.")["mcp"], "aggrs": aggrs}))
        .config("{state_database: agents, aggregation: {allow_cross_database: true, stage_blacklist: []}}")
        .mongo_roles(&[("plain", "admin")])
        .start_on(mongo)
        .await;
    app.expect_log(&["grant createIndex on `agents`"]).await;
    app.admin().agent().await.call(ORDERS, "delete", json!({"id": 1})).await.unwrap();
    let audited = async || app.mongo.find("agents.audit", json!({})).await;
    eventually("only the new record is left", async || audited().await.len() == 1).await;
    assert_eq!(audited().await[0]["action"], "delete");
    assert!(!collections(&app.mongo).await.iter().any(|name| name.starts_with("docent.")));
    app.script(
        "
        GET /                         => 200 && lacks agents
        GET /agents/keys              => 403 && says reserved
        GET /AGENTS                   => 403 && says reserved
        GET /shop/orders/_aggrs/keys  => 403 && says reserved
        ",
    )
    .await;
}

#[tokio::test]
async fn atlas_says_not_allowed_with_a_code_of_its_own() {
    let mongo = bare_cluster(false, false).await;
    let commands = ["listDatabases", "createIndexes", "findAndModify", "connectionStatus"];
    let fault = doc! { "failCommands": &commands[..], "errorCode": 8000, "appName": "docent" };
    mongo
        .admin_command(doc! { "configureFailPoint": "failCommand", "mode": "alwaysOn", "data": fault })
        .await;
    let mut client = stdio(&mongo.uri, &["--expose", "shop", "--allow-writes"]).await;
    let write = |action: &str, args: Value| json!({"resource": ORDERS, "action": action, "args": args});
    assert_eq!(client.tool("call_api", write("create", json!({"body": {"_id": 3}}))).await["status"], 201);
    assert_eq!(
        client.tool("call_api", write("delete", json!({"id": 3}))).await["error"]["code"],
        "forbidden"
    );
    assert_eq!(lines_with(&client.log(), "rights").len(), 1, "{}", client.log());
}
