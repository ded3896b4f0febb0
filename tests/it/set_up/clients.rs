//! `docent connect`, and the variables that Kubernetes sets.

use super::*;

#[tokio::test]
async fn each_clients_entry_starts_a_server() {
    let mongo = bare_cluster(true, false).await;
    let uri = format!("{}&appName=it's$here", mongo.uri);
    for client in ["claude-code", "claude-desktop", "cursor", "vscode", "codex"] {
        let printed = run(&["connect", client, "--mongo-uri", &uri, "--expose", "shop/o*"]).await.stdout;
        let entry = match client {
            "claude-code" => {
                let words = shlex::split(&printed).unwrap();
                assert_eq!(
                    words[..7],
                    ["claude", "mcp", "add", "docent", "--env", &format!("DOCENT_MONGO_URI={uri}"), "--"]
                );
                json!({"command": words[7], "args": words[8..], "env": {"DOCENT_MONGO_URI": uri}})
            }
            // With `:` for `=`, these lines of TOML are YAML.
            "codex" => {
                let table = printed.strip_prefix("[mcp_servers.docent]").unwrap();
                serde_saphyr::from_str(&table.replace(" = ", ": ")).unwrap()
            }
            "vscode" => serde_json::from_str::<Value>(&printed).unwrap()["servers"]["docent"].take(),
            _ => serde_json::from_str::<Value>(&printed).unwrap()["mcpServers"]["docent"].take(),
        };
        let mut command = std::process::Command::new(entry["command"].as_str().unwrap());
        command.args(entry["args"].as_array().unwrap().iter().map(|argument| argument.as_str().unwrap()));
        command.env_clear().env("DOCENT_MONGO_URI", entry["env"]["DOCENT_MONGO_URI"].as_str().unwrap());
        assert_eq!(
            StdioClient::connect(command).await.tool("mcp_discover", json!({})).await["total"],
            1,
            "{client}"
        );
    }
}

#[tokio::test]
async fn a_services_variables_are_ignored_and_a_misspelt_setting_is_not() {
    let links = [
        ("DOCENT_SERVICE_HOST", "10.0.0.1"),
        ("DOCENT_SERVICE_PORT", "80"),
        ("DOCENT_SERVICE_PORT_HTTP_ALT", "80"),
        ("DOCENT_PORT", "tcp://10.0.0.1:80"),
        ("DOCENT_PORT_80_TCP", "tcp://10.0.0.1:80"),
        ("DOCENT_PORT_80_TCP_ADDR", "10.0.0.1"),
        ("DOCENT_PORT_80_TCP_PORT", "80"),
        ("DOCENT_PORT_53_UDP_PROTO", "udp"),
        ("DOCENT_MONGO_SERVICE_HOST", "10.0.0.2"),
        ("DOCENT_MONGO_PORT", "tcp://10.0.0.2:27017"),
    ];
    let folder = TempDir::new().unwrap();
    write(folder.path(), ORDERS_FILE, "{}");
    for (slip, starts) in
        [(None, true), (Some(("DOCENT_PORT", "8080")), false), (Some(("DOCENT_MONGO_URL", "x")), false)]
    {
        let mut command = docent();
        command.arg("check").arg(folder.path()).envs(links).envs(slip);
        let output = CommandOutput::of(command).await;
        assert_eq!(
            (output.status.success(), output.stderr.contains("is not a setting")),
            (starts, !starts),
            "{output:?}"
        );
    }
}
