//! The packages that `packaging/build.py` makes, installed from their files.

use std::process::Command;

use super::*;

#[track_caller]
fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}:\n{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}

async fn answers(mut command: Command, mongo: &Cluster) {
    command.args(["stdio", "--mongo-uri", &mongo.uri, "--expose", "shop"]);
    let mut client = StdioClient::connect(command).await;
    assert_eq!(client.read(ORDERS, "size", json!({})).await["body"]["_size"], 2);
    assert!(client.close().await.success());
}

#[tokio::test]
#[ignore = "needs Node, Python and uv; .ci/run runs it"]
async fn every_package_installs_and_answers() {
    let (mongo, folder) = (bare_cluster(true, false).await, TempDir::new().unwrap());
    let (source, out) = (Path::new(env!("CARGO_MANIFEST_DIR")), folder.path().join("out"));
    let in_folder = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder.path()).env("UV_CACHE_DIR", folder.path().join("cache"));
        command
    };
    let script = source.join("packaging/build.py");
    let binary = env!("CARGO_BIN_EXE_docent");
    succeed(&mut in_folder(
        "python3",
        &[text_of(&script), "--out", "out", "--repository", "example/docent", binary],
    ));
    let built = |ending: &str| -> Vec<String> {
        let files = fs::read_dir(&out).unwrap().map(|file| text_of(&file.unwrap().path()).to_owned());
        files.filter(|file| file.ends_with(ending)).collect()
    };

    write(folder.path(), "package.json", "{}");
    succeed(
        in_folder("npm", &["install", "--offline", "--no-audit", "--cache", "cache"]).args(built(".tgz")),
    );
    answers(in_folder("npx", &["--offline", "docent-mcp"]), &mongo).await;
    answers(in_folder("uvx", &["--offline", "--no-index", "--find-links", "out", "docent-mcp"]), &mongo)
        .await;

    // A client unpacks the bundle, and fills in what its user typed.
    crate::support::install_node_packages().await;
    let mcpb = source.join("tests/node/node_modules/.bin/mcpb");
    succeed(&mut in_folder(text_of(&mcpb), &["unpack", &built(".mcpb")[0], "bundle"]));
    succeed(&mut in_folder(text_of(&mcpb), &["validate", "bundle/manifest.json"]));
    let manifest = fs::read_to_string(folder.path().join("bundle/manifest.json")).unwrap();
    let typed = [
        ("__dirname", text_of(&folder.path().join("bundle")).to_owned()),
        ("user_config.mongo_uri", mongo.uri.clone()),
        ("user_config.expose", "shop/orders, hr".into()),
        ("user_config.allow_writes", "false".into()),
    ];
    let manifest =
        typed.iter().fold(manifest, |text, (name, value)| text.replace(&format!("${{{name}}}"), value));
    let manifest: Value = serde_json::from_str(&manifest).unwrap();
    assert_eq!(manifest["user_config"]["mongo_uri"]["sensitive"], true);
    let config = &manifest["server"]["mcp_config"];
    let mut command = in_folder(config["command"].as_str().unwrap(), &[config["args"][0].as_str().unwrap()]);
    command
        .envs(config["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
    assert_eq!(StdioClient::connect(command).await.tool("mcp_discover", json!({})).await["total"], 1);

    let server: Value = serde_json::from_str(&fs::read_to_string(out.join("server.json")).unwrap()).unwrap();
    let kinds: Vec<_> =
        server["packages"].as_array().unwrap().iter().map(|package| &package["registryType"]).collect();
    assert_eq!(kinds, ["npm", "pypi", "mcpb"]);
    assert_eq!(
        [&server["name"], &server["version"]],
        ["io.github.example/docent", env!("CARGO_PKG_VERSION")]
    );
}
