//! `--catalog`.

use std::os::unix::fs::symlink;

use super::*;

/// Writes a catalog in which the analyst reads the orders, which have this description.
fn fill(root: &Path, description: &str) {
    let hash = bcrypt::hash(PASSWORD, 4).unwrap();
    write(root, ORDERS_FILE, &opted_in(description).to_string());
    write(root, "permissions/read.yaml", &may_read("reader", "/shop").to_string());
    write(root, "users/analyst.yaml", &format!("roles: [reader]\npassword: {hash}\n"));
    write(root, "users/admin.yaml", &format!("roles: [admin]\npassword: {hash}\n"));
}

async fn serving(root: &Path) -> TestApp {
    bare_shop().env("DOCENT_CATALOG", text_of(root)).start().await
}

async fn expect_description(agent: &Agent, description: &str) {
    eventually(description, async || agent.context(ORDERS).await.unwrap()["description"] == description)
        .await;
}

#[tokio::test]
async fn the_folder_takes_the_place_of_everything_stored() {
    let folder = TempDir::new().unwrap();
    fill(folder.path(), "From a file.");
    let app = bare_shop()
        .user("stored", &["admin"])
        .permission(may_read("reader", "/hr"))
        .collection("hr.staff", opted_in("Stored."))
        .env("DOCENT_CATALOG", text_of(folder.path()))
        .start()
        .await;
    assert_eq!(app.admin().agent().await.paths().await, [ORDERS]);
    app.user("stored").get(ORDERS).await.expect(401);
    app.script(
        "
        GET /shop/orders/_meta                  => 200 && says From a file
        PATCH /shop/orders {mcp: {}}            => 403 && says databases/shop/orders.yaml
        DELETE /shop/orders                     => 403 && says databases/shop/orders.yaml
        PUT /shop/new {}                        => 403 && says databases/shop/new.yaml
        PATCH /shop {a: 1}                      => 403 && says databases/shop/_meta.yaml
        POST /shop/_schemas {_id: 'order'}      => 403 && says databases/shop/_schemas/order.yaml
        DELETE /restheart/acl/read              => 403 && says permissions/read.yaml
        POST /restheart/users {_id: 'clerk'}    => 403 && says users/clerk.yaml
        PUT /restheart/gql-apps/shop {}         => 403 && says apps/shop.yaml
        POST /shop/orders {_id: 3}              => 201
        as analyst
        GET /shop/orders/3?id_type=number       => 200 && {_id: 3}
        GET /hr/staff                           => 403
        ",
    )
    .await;
}

#[tokio::test]
async fn a_reload_is_all_or_nothing() {
    let folder = TempDir::new().unwrap();
    let root = folder.path();
    fill(root, "First.");
    let app = serving(root).await;
    let agent = app.user("analyst").agent().await;
    let mut notifications = agent.notifications().await;

    // As an editor saves: a new file takes the place of the old.
    write(root, "databases/shop/.orders.yaml.swp", &opted_in("Second.").to_string());
    fs::rename(root.join("databases/shop/.orders.yaml.swp"), root.join(ORDERS_FILE)).unwrap();
    notifications.expect(LIST_CHANGED).await;
    expect_description(&agent, "Second.").await;

    write(root, "permissions/broken.yaml", "roles: [reader]\npredicate: method(\n");
    write(root, ORDERS_FILE, &opted_in("Third.").to_string());
    app.expect_log(&["ERROR", "last good catalog", "broken.yaml:2"]).await;
    assert_eq!(agent.context(ORDERS).await.unwrap()["description"], "Second.");
    let refused = app.run(&["serve"]).await;
    assert!(!refused.status.success() && refused.stderr.contains("broken.yaml:2"), "{refused:?}");
    fs::remove_file(root.join("permissions/broken.yaml")).unwrap();
    expect_description(&agent, "Third.").await;

    // As git checks out: a subfolder goes with its last file, and comes back.
    fs::remove_dir_all(root.join("permissions")).unwrap();
    agent.expect_paths(&[]).await;
    write(root, "permissions/again.yaml", &may_read("reader", "/shop").to_string());
    agent.expect_paths(&[ORDERS]).await;
    fs::remove_file(root.join("users/analyst.yaml")).unwrap();
    notifications.expect_end().await;
}

#[tokio::test]
async fn swapped_links_reload_each_time() {
    let folder = TempDir::new().unwrap();
    let swap = |link: &Path, version: &str| {
        let parent = link.parent().unwrap();
        fill(&parent.join(version), version);
        symlink(version, parent.join("..new")).unwrap();
        fs::rename(parent.join("..new"), link).unwrap();
    };
    // Kubernetes swaps a link inside the folder, and git-sync one that is the folder.
    let (volume, checkout) = (folder.path().join("volume"), folder.path().join("sync/current"));
    swap(&volume.join("..data"), "..first");
    for section in ["databases", "permissions", "users"] {
        symlink(format!("..data/{section}"), volume.join(section)).unwrap();
    }
    swap(&checkout, "..first");
    for (root, link) in [(&volume, &volume.join("..data")), (&checkout, &checkout)] {
        let app = serving(root).await;
        let agent = app.user("analyst").agent().await;
        for version in ["..second", "..third"] {
            swap(link, version);
            expect_description(&agent, version).await;
        }
        write(root, ORDERS_FILE, &opted_in("Edited.").to_string());
        expect_description(&agent, "Edited.").await;
    }
}

#[tokio::test]
async fn suggest_is_the_way_from_expose_to_a_folder() {
    let (mongo, folder) = (bare_cluster(false, false).await, TempDir::new().unwrap());
    mongo.insert("shop.fs.files", json!({"_id": 1, "length": 0})).await;
    mongo.insert("shop.fs.chunks", json!({"_id": 1, "files_id": 1})).await;
    let root = text_of(folder.path());
    let failing = vec![doc! { "$project": { "n": { "$toInt": "$city" } } }];
    mongo
        .client
        .database("shop")
        .create_collection("bad")
        .view_on("customers".to_owned())
        .pipeline(failing)
        .await
        .unwrap();
    let suggested = run(&["suggest", "shop", "--enable", "--out", root, "--mongo-uri", &mongo.uri, "--json"])
        .await
        .json();
    assert!(suggested["warnings"].to_string().contains("cannot be sampled"), "{suggested}");
    let drafted = fs::read_to_string(folder.path().join("databases/shop/customers.yaml")).unwrap();
    assert!(drafted.contains("aggregate: true") && drafted.contains("role: INVERSE"), "{drafted}");

    let mut client = stdio(&mongo.uri, &["--catalog", root, "--role", "reader"]).await;
    let customer = client.read(CUSTOMERS, "get", json!({"id": 2, "expand": ["orders"]})).await;
    assert_eq!(customer["body"], json!({"_id": 2, "city": "Oslo", "orders": [orders()[1]]}));

    // Beside `--expose`, a file wins, and the other collections are drafted.
    write(folder.path(), ORDERS_FILE, "mcp: {enabled: false}");
    mongo.insert("shop.refunds", json!({"_id": 1})).await;
    let mut client = stdio(&mongo.uri, &["--catalog", root, "--expose", "shop"]).await;
    assert_eq!(client.read("/shop/refunds", "size", json!({})).await["body"]["_size"], 1);
    assert_eq!(client.read(ORDERS, "size", json!({})).await["error"]["code"], "unknown_resource");

    run(&["apply", root, "--mongo-uri", &mongo.uri, "--json"]).await.json();
}
