//! Settings, the first user, and shutdown.

use std::net::TcpListener;

use bson::doc;
use rustix::process::Signal;
use serde_json::json;

use crate::support::definitions::opted_in;
use crate::support::{CommandOutput, Protocol, TestApp, docent};

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_the_file() {
    let app = TestApp::builder()
        .config("{public_url: 'https://file.example', read_only: true, limits: {max_pagesize: 5}}")
        .env("DOCENT_PUBLIC_URL", "https://variable.example")
        .env("DOCENT_LIMITS_MAX_PAGESIZE", "7")
        .flags(&["--public-url", "https://flag.example"])
        .collection("shop.orders", opted_in("Orders."))
        .start()
        .await;
    let admin = app.admin();
    assert_eq!(
        admin.agent().await.catalog().await["resources"][0]["uri"],
        "https://flag.example/shop/orders"
    );
    admin.get("/shop/orders?pagesize=7").await.expect(200);
    admin.get("/shop/orders?pagesize=8").await.expect(400);
    admin.post("/shop/orders", json!({})).await.expect(403);
    for probe in ["/ping", "/ready"] {
        app.anonymous().get(probe).await.expect(200);
    }
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_and_is_named() {
    // Held, so that nothing else can be listening there, and never answered.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let unreachable = format!("mongo_uri: mongodb://docent:hunter2@{}", silent.local_addr().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("docent.yaml");
    for (yaml, variable, named) in [
        ("{}", None, "--mongo-uri"),
        ("limits: {max_pagesze: 5}", None, "max_pagesze"),
        ("limits: {max_pagesize: 0}", None, "limits.max_pagesize"),
        ("public_url: 'ftp://data.example'", None, "public_url"),
        ("{}", Some(("DOCENT_READ_ONYL", "true")), "DOCENT_READ_ONLY"),
        ("{}", Some(("DOCENT_READ_ONLY", "perhaps")), "DOCENT_READ_ONLY"),
        ("mongo_uri: 'docent:hunter2@nowhere'", None, "mongo_uri"),
        (&unreachable, None, "cannot reach MongoDB"),
    ] {
        std::fs::write(&file, yaml).unwrap();
        let mut command = docent();
        command.args(["serve", "--listen", "127.0.0.1:0", "--config"]).arg(&file).envs(variable);
        let output = CommandOutput::of(command).await;
        assert!(!output.status.success() && output.stderr.contains(named), "{yaml}: {output:?}");
        assert!(!output.stderr.contains("hunter2"), "{output:?}");
    }
}

#[tokio::test]
async fn a_misplaced_connection_string_is_not_quoted() {
    let cases: [&[&str]; 2] = [&[], &["serve"]];
    for before in cases {
        let mut command = docent();
        command.args(before).arg("mongodb://docent:hunter2@127.0.0.1:1");
        let output = CommandOutput::of(command).await;
        assert!(!output.status.success() && output.stderr.contains("a URI with credentials"), "{output:?}");
        assert!(!output.stderr.contains("hunter2"), "{output:?}");
    }
}

#[tokio::test]
async fn the_first_start_creates_admin_and_later_ones_leave_it_alone() {
    let app = TestApp::builder()
        .without_users()
        .config("auth: {bcrypt_cost: 4}")
        .env("DOCENT_ADMIN_PASSWORD", "first")
        .start()
        .await;
    app.basic("admin", "first").get("/").await.expect(200);
    app.basic("admin", "secret").get("/").await.expect(401);
    let stored = app.mongo.find("restheart.users", json!({})).await;
    assert!(stored[0]["password"].as_str().unwrap().starts_with("$2"), "{stored:?}");

    let _later = app.another_node("{}").await;
    assert_eq!(app.mongo.find("restheart.users", json!({})).await, stored);
}

#[tokio::test]
async fn a_generated_password_is_printed_once() {
    let app = TestApp::builder().without_users().config("auth: {bcrypt_cost: 4}").start().await;
    let stored = app.mongo.find("restheart.users", json!({})).await;
    let is_password = |word: &&str| {
        word.len() >= 16 && bcrypt::verify(word, stored[0]["password"].as_str().unwrap()).unwrap()
    };
    let passwords_in = |logs: String| logs.split([' ', '"', '\n', '`']).filter(is_password).count();
    assert_eq!(passwords_in(app.logs()), 1);
    assert_eq!(passwords_in(app.another_node("{}").await.logs()), 0);
}

#[tokio::test]
async fn a_signal_lets_requests_finish_and_closes_streams() {
    let mut app = TestApp::builder().collection("shop.orders", opted_in("Orders.")).start().await;
    let admin = app.admin();
    let mut streams = Vec::new();
    for protocol in [Protocol::SESSION, Protocol::STATELESS] {
        streams.push(admin.agent_speaking(protocol).await.notifications().await);
    }

    let slow = doc! { "failCommands": ["insert"], "namespace": "shop.orders", "blockConnection": true, "blockTimeMS": 1500 };
    let armed = app
        .mongo
        .admin_command(doc! { "configureFailPoint": "failCommand", "mode": { "times": 1 }, "data": slow })
        .await;
    let in_flight = tokio::spawn(admin.post("/shop/orders", json!({"_id": "late"})).into_future());
    let entered = armed.get_i32("count").unwrap() + 1;
    app.mongo
        .admin_command(
            doc! { "waitForFailPoint": "failCommand", "timesEntered": entered, "maxTimeMS": 30_000 },
        )
        .await;
    app.signal(Signal::TERM);

    in_flight.await.unwrap().expect(201);
    for stream in &mut streams {
        stream.expect_end().await;
    }
    assert!(app.exit_status().await.success());
    assert_eq!(app.mongo.find("shop.orders", json!({})).await.len(), 1);
}
