//! `docent user`, and `docent key` on a folder.

use std::io::Write;
use std::process::Stdio;

use super::*;

/// Adds a clerk, gives them a key and takes both away, with commands that have the settings of `app`.
async fn manages_accounts(app: &TestApp) {
    let add = [
        "user",
        "add",
        "Zoë/1",
        "--role",
        "clerk,other",
        "--set",
        "total=10",
        "--set",
        "home.zip=01234",
        "--json",
    ];
    let password = app.run(&add).await.json()["password"].take();
    let clerk = app.basic("Zoë/1", password.as_str().unwrap());
    eventually("the user signs in", async || clerk.get(ORDERS).await.status == 200).await;
    assert_eq!(clerk.get(ORDERS).await.json(), json!([orders()[0]]));
    assert!(app.run(&add).await.stderr.contains("already a user"));
    let listed =
        json!([{"_id": "Zoë/1", "roles": ["clerk", "other"], "total": 10, "home": {"zip": "01234"}}]);
    let users = app.run(&["user", "list", "--json"]).await.json();
    assert_eq!(json!([users[0]]), listed);

    let (first, second) =
        tokio::join!(app.create_key("Zoë/1", &["--mcp-only"]), app.create_key("Zoë/1", &["--expires", "1d"]));
    let [confined, plain] = [&first, &second].map(|key| app.bearer(key["key"].as_str().unwrap()));
    eventually("the keys work", async || {
        plain.get(ORDERS).await.status == 200 && confined.get(ORDERS).await.status == 403
    })
    .await;
    app.run(&["key", "revoke", first["id"].as_str().unwrap(), "--json"]).await.json();
    eventually("one key is revoked", async || confined.get(ORDERS).await.status == 401).await;
    assert_eq!(app.run(&["key", "list", "--json"]).await.json()[0]["expires_at"], second["expires_at"]);

    app.run(&["user", "remove", "Zoë/1", "--json"]).await.json();
    eventually("the user is gone", async || plain.get(ORDERS).await.status == 401).await;
    assert_eq!(app.run(&["key", "list", "--json"]).await.json(), json!([]));
    assert!(app.run(&["user", "remove", "Zoë/1"]).await.stderr.contains("no user"));

    let mut command = app.command(&["user", "add", "piped", "--role", "admin", "--password-stdin"]);
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    process.stdin.take().unwrap().write_all(format!("\u{feff}{PASSWORD}\r\n").as_bytes()).unwrap();
    assert!(process.wait().unwrap().success());
    eventually("the password works", async || app.user("piped").get(ORDERS).await.status == 200).await;
}

fn own_orders() -> Value {
    json!({"roles": ["clerk"], "predicate": "method(GET)", "mongo": {"readFilter": {"total": "@user.total"}}})
}

#[tokio::test]
async fn users_are_managed_in_the_cluster() {
    manages_accounts(&bare_shop().config("auth: {bcrypt_cost: 4}").permission(own_orders()).start().await)
        .await;
}

#[tokio::test]
async fn users_are_managed_in_a_folder() {
    let folder = TempDir::new().unwrap();
    write(folder.path(), "permissions/own.yaml", &own_orders().to_string());
    let builder = bare_shop().config("auth: {bcrypt_cost: 4}").env("DOCENT_CATALOG", text_of(folder.path()));
    let app = builder.mongo_roles(&[("read", "shop")]).start().await;
    manages_accounts(&app).await;
    assert_eq!(collections(&app.mongo).await, ["shop.customers", "shop.orders"]);
}

#[tokio::test]
async fn check_names_the_line_of_a_slip_in_a_user() {
    for (text, named) in [
        ("roles: [a]\npassword: hunter2\n", "clerk.yaml:2: error: password: must be a bcrypt hash"),
        ("role: [a]\n", "roles: is required"),
        ("roles: [a]\nkeys:\n  - {id: a, hash: b, readonly: true}\n", "Did you mean `read_only`?"),
    ] {
        let folder = TempDir::new().unwrap();
        write(folder.path(), ORDERS_FILE, "{}");
        write(folder.path(), "users/clerk.yaml", text);
        let checked = run(&["check", text_of(folder.path())]).await;
        assert!(
            !checked.status.success()
                && checked.stdout.contains(named)
                && !checked.stdout.contains("hunter2"),
            "{checked:?}"
        );
    }
}
