//! Connection strings as other tools write them, against a real mongod.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bson::doc;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{Cluster, StdioClient, docent};

/// Reads one document through `uri`, and gives the log.
async fn read_through(uri: &str) -> String {
    let mut command = docent();
    command.args(["stdio", "--expose", "shop", "--mongo-uri", uri]);
    let mut client = StdioClient::connect(command).await;
    assert_eq!(client.read("/shop/items", "query", json!({})).await["body"], json!([{"_id": 1}]), "{uri}");
    client.log()
}

#[tokio::test]
async fn compression_is_used_and_what_only_other_drivers_have_is_logged() {
    let mongo = Cluster::start(true, true).await;
    mongo.insert("shop.items", json!({"_id": 1})).await;
    for compressor in ["zstd", "snappy", "zlib"] {
        let options =
            format!("compressors={compressor}&authMechanism=DEFAULT&socketTimeoutMS=5000&retryWrites=True");
        let log = read_through(&format!("{}&{options}", mongo.uri)).await;
        assert!(
            log.contains("`authMechanism` of mongo_uri is ignored") && log.contains("`socketTimeoutMS`"),
            "{log}"
        );
        let status = json!(mongo.admin_command(doc! { "serverStatus": 1 }).await);
        assert!(status["network"]["compression"][compressor]["decompressor"]["bytesIn"].as_i64() > Some(0));
    }
}

#[tokio::test]
async fn a_socks_proxy_carries_the_connections() {
    let mongo = Cluster::start(true, false).await;
    mongo.insert("shop.items", json!({"_id": 1})).await;
    let address = mongo.uri.trim_start_matches("mongodb://").split('/').next().unwrap().to_owned();
    let (proxy, carried) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let (port, count) = (proxy.local_addr().unwrap().port(), carried.clone());
    tokio::spawn(async move {
        while let Ok((client, _)) = proxy.accept().await {
            count.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(relay(client, address.clone()));
        }
    });
    read_through(&format!("{}&proxyHost=127.0.0.1&proxyPort={port}", mongo.uri)).await;
    assert!(carried.load(Ordering::Relaxed) > 0);
}

#[tokio::test]
async fn an_encrypted_client_key_is_read_and_a_fault_in_its_file_is_named() {
    let folder = tempfile::TempDir::new().unwrap();
    let make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=client -keyout key.pem -out aes.pem \
        && openssl pkcs8 -topk8 -v2 aes256 -in key.pem -passout pass:open-sesame >> aes.pem";
    let made = std::process::Command::new("sh").args(["-c", make]).current_dir(&folder).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    // It has no TLS, so a key that is read gets as far as the handshake.
    let mongo = Cluster::start(true, false).await;
    for (options, named) in [
        (
            "aes.pem&tlsCertificateKeyFilePassword=open-sesame&serverSelectionTimeoutMS=500",
            "cannot reach MongoDB",
        ),
        ("aes.pem", "needs `tlsCertificateKeyFilePassword`"),
        ("absent.pem", "`tlsCertificateKeyFile` names absent.pem"),
    ] {
        let mut command = docent();
        let uri = format!("{}&tlsCertificateKeyFile={options}", mongo.uri);
        command.args(["stdio", "--expose", "shop", "--mongo-uri", &uri]).current_dir(&folder);
        let stderr = crate::support::CommandOutput::of(command).await.stderr;
        assert!(stderr.contains(named) && !stderr.contains("open-sesame"), "{options}: {stderr}");
    }
}

/// Speaks SOCKS 5 without authentication, and connects every request to `target`.
async fn relay(mut client: TcpStream, target: String) -> std::io::Result<()> {
    let mut message = [0; 512];
    for reply in [&[5, 0][..], &[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]] {
        let _ = client.read(&mut message).await?;
        client.write_all(reply).await?;
    }
    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(target).await?).await.map(drop)
}
